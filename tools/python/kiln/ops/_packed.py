"""Products with 4-bit weights that were packed beforehand."""

import os
from dataclasses import dataclass
from importlib import import_module
from operator import index
from typing import TYPE_CHECKING, Any, Literal

from kiln._call import is_traced
from kiln._hook import Hook
from kiln._native import Error, native
from kiln._tensors import StandIn, empty, is_torch, shape_of, stored, type_of
from kiln.ops import _generated
from kiln.ops._call import Options, Request, plan_of

if TYPE_CHECKING:
    from typing_extensions import Unpack


@dataclass(frozen=True, eq=False)
class PackedWeights:
    """A (K, N) matrix. Its two members are all of it, so they can also be kept in a checkpoint of your own."""

    format: str  # such as "v1:u4:4096x14336:g128:f16:zeros"
    data: Any  # uint8, of one axis

    def save(self, file: "str | os.PathLike[str]", stream: Any = None) -> None:
        """Waits for the stream's work, and replaces the file once it is whole."""
        native.save_packed(file, self.format, self.data, stream)

    @staticmethod
    def load(file: "str | os.PathLike[str]", device: Any = None) -> "PackedWeights":
        """Into a PyTorch tensor on `device`, such as "cuda", or without one into a NumPy array."""
        text, count = native.describe_packed(file)
        library = import_module("numpy" if device is None else "torch")
        data = library.empty(count, dtype=library.uint8, **({} if device is None else {"device": device}))
        native.load_packed(file, data)
        return PackedWeights(text, data)


def packed_form(operands: tuple[Any, ...], group: int | None, layout: str) -> tuple[str, int]:
    """The format and the bytes, for the codes, scales, zeros and g_idx, or a shape and type in place of each."""
    codes, scales, zeros, g_idx = (StandIn(*each) if isinstance(each, tuple) else each for each in operands)
    request = Request(native.Operator("pack_weights"), [codes, scales, zeros, None, group, layout, g_idx], {})
    plan = plan_of(request, "check")
    return plan.format, plan.packed_bytes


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
    if is_traced():
        import kiln.torch  # noqa: F401, which tells PyTorch that the form is a constant

    operands = tuple(
        (tuple(index(size) for size in shape_of(each)), type_of(each)) if is_torch(stored(each)) else each
        for each in (codes, scales, zeros, g_idx)
    )
    text, count = packed_form(operands, group, layout)
    data = empty(scales, (count,), "u8") if out is None else out
    _generated.pack_weights(codes, scales, zeros, data, group=group, layout=layout, g_idx=g_idx, **options)
    return PackedWeights(text, data)


def packed_gemm(
    a: Any,
    weights: PackedWeights,
    out: Any = None,
    bias: Any = None,
    *,
    alpha: Any = 1,
    epilogue: Hook | None = None,
    interleaved: bool = False,
    **options: "Unpack[Options]",
) -> Any:
    """`out = alpha * a @ weights + bias`, where `alpha` is a number or a float32 tensor of one element."""
    if not isinstance(weights, PackedWeights):
        raise Error("error: argument 'weights' of packed_gemm must be what pack_weights gave")
    return _generated.packed_gemm(
        a,
        weights.data,
        out,
        weights.format,
        alpha=alpha,
        bias=bias,
        epilogue=epilogue,
        interleaved=interleaved,
        **options,
    )
