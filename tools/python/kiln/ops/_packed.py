"""Products with 4-bit weights that were packed beforehand."""

import os
import sys
from ctypes import POINTER, byref, c_char_p, c_int64, c_void_p
from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING, Any, Literal

from kiln._native import Error, c_text, native
from kiln._tensors import Tensor, TensorPointer, stream_for
from kiln.ops._call import Options, call, dry_run, factor
from kiln.ops._hook import Hook

if TYPE_CHECKING:
    from typing import Unpack

_save = native("kiln_packed_save", c_char_p, c_char_p, TensorPointer, c_void_p)
_load = native("kiln_packed_load", c_char_p, TensorPointer, c_void_p)
_describe = native("kiln_packed_describe", c_char_p, POINTER(c_char_p), POINTER(c_int64))


def _new_bytes(count: int, device: Any) -> Any:
    """Of PyTorch on that device, or of NumPy for None."""
    library = import_module("numpy" if device is None else "torch")
    return library.empty(count, dtype=library.uint8, **({} if device is None else {"device": device}))


@dataclass(frozen=True, eq=False)
class PackedWeights:
    """A (K, N) matrix. Its two members are all of it, so they can also be kept in a checkpoint of your own."""

    format: str  # such as "v1:u4:4096x14336:g128:f16:zeros"
    data: Any  # uint8, of one axis

    def save(self, file: "str | os.PathLike[str]", stream: Any = None) -> None:
        """Waits for the stream's work, and replaces the file once it is whole."""
        data = Tensor(self.data, "weights", stream)
        _save(c_text(file), c_text(self.format), data, stream_for([data], stream))

    @staticmethod
    def load(file: "str | os.PathLike[str]", device: Any = None) -> "PackedWeights":
        """Into a PyTorch tensor on `device`, such as "cuda", or without one into a NumPy array."""
        text, count = c_char_p(), c_int64()
        _describe(c_text(file), byref(text), byref(count))
        weights = PackedWeights((text.value or b"").decode(), _new_bytes(count.value, device))
        data = Tensor(weights.data, "weights")
        _load(c_text(file), data, stream_for([data]))
        return weights


def pack_weights(
    codes: Any,
    scales: Any,
    zeros: Any = None,
    *,
    group: int | None = None,
    layout: Literal["plain", "gptq", "awq"] = "plain",
    g_idx: Any = None,
    out: Any = None,
    **options: "Unpack[Options]",
) -> PackedWeights:
    """`w[k, n] = (codes[k, n] - zeros[k / group, n]) * scales[k / group, n]`, in `out` or in a new tensor.

    Absent zeros are 8. `g_idx` gives each row's group, and the call then waits to read it.
    """
    operands = {"codes": codes, "scales": scales, "zeros": zeros, "g_idx": g_idx}
    keywords = {"group": group, "layout": layout}
    with dry_run() as plans:
        call("pack_weights", operands, keywords, {"stream": options.get("stream")})
    if out is None:
        like = Tensor(scales, "scales")
        if not like.from_torch and not isinstance(like.owner, getattr(sys.modules.get("numpy"), "ndarray", ())):
            raise Error(
                "error: pack_weights allocates only for PyTorch and NumPy\n"
                f"  help: pass {plans[0].packed_bytes} of uint8 as out="
            )
        out = _new_bytes(plans[0].packed_bytes, like.owner.device if like.from_torch else None)
    call("pack_weights", operands | {"out": out}, keywords, options)
    return PackedWeights(plans[0].format, out)


def packed_gemm(
    a: Any,
    weights: PackedWeights,
    out: Any,
    bias: Any = None,
    *,
    alpha: Any = 1,
    epilogue: Hook | None = None,
    interleaved: bool = False,
    **options: "Unpack[Options]",
) -> None:
    """`out = alpha * a @ weights + bias`, where `alpha` is a number or a float32 tensor of one element."""
    if not isinstance(weights, PackedWeights):
        raise Error("error: argument 'weights' of packed_gemm must be what pack_weights gave")
    tensor, number = factor(alpha)
    operands = {"a": a, "weights": weights.data, "out": out, "bias": bias, "alpha": tensor, "epilogue": epilogue}
    call(
        "packed_gemm",
        operands,
        {"format": weights.format, "alpha": number, "interleaved": interleaved or None},
        options,
    )
