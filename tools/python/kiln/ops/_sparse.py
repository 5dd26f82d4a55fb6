"""2:4 sparsity."""

import sys
from typing import TYPE_CHECKING, Any

from kiln._native import Error
from kiln._tensors import Tensor, View, type_name
from kiln.ops._call import Options, call

if TYPE_CHECKING:
    from typing import Unpack

_META_BITS = {"i8": 8, "i16": 16, "i32": 32}


def _allocate(a: Any, meta_dtype: Any) -> tuple[Any, Any]:
    """Uninitialised values and metadata for `a`, of its library and on its device."""
    tensor = Tensor(a, "a")
    owner = tensor.owner
    if not tensor.from_torch and not isinstance(owner, getattr(sys.modules.get("numpy"), "ndarray", ())):
        raise Error("error: compress allocates only for PyTorch and NumPy\n  help: pass out=(values, meta)")
    if owner.ndim != 2:
        raise Error(f"error: argument 'a' of compress must have rank 2, but has the shape {tuple(owner.shape)}")
    element = a.dtype if isinstance(a, View) else type_name(owner.dtype)
    word = ("i32" if element in ("i8", "u8") else "i16") if meta_dtype is None else type_name(meta_dtype)
    if word not in _META_BITS:
        raise Error(f"error: argument 'meta_dtype' of compress must be i8, i16 or i32, but is {word}")
    (m, k), bits = owner.shape, _META_BITS[word]
    library, place = (
        (sys.modules["torch"], {"device": owner.device}) if tensor.from_torch else (sys.modules["numpy"], {})
    )
    values = library.empty((m, k // 2), dtype=owner.dtype, **place)
    factor = bits // 2 if element == "f32" else bits
    meta = library.empty((m, k // factor), dtype=getattr(library, f"int{bits}"), **place)
    return View(values, element) if isinstance(a, View) else values, meta


def compress(
    a: Any,
    *,
    meta_dtype: Any = None,
    out: tuple[Any, Any] | None = None,
    check: bool = True,
    status: Any = None,
    **options: "Unpack[Options]",
) -> tuple[Any, Any]:
    """The kept values and the metadata of a 2:4 sparse matrix (1:2 for f32), in `out` or in new tensors.

    `meta_dtype` is int8, int16 or int32: by default int32 for 8-bit integers, else int16. `check` waits for the result
    and raises `kiln.Error` for the first group with too many non-zeros. `status`, one int64 on the device, receives
    `row * K + column` of that group's start, or -1.
    """
    if out is None:
        out = _allocate(a, meta_dtype)
    elif not isinstance(out, tuple | list) or len(out) != 2:
        raise Error("error: argument 'out' of compress must be the pair (values, meta)")
    elif meta_dtype is not None and not Tensor(out[1], "meta").has_type(type_name(meta_dtype)):
        raise Error(f"error: argument 'meta' of compress must be {type_name(meta_dtype)}, as 'meta_dtype' says")
    values, meta = out
    call("compress", {"a": a, "values": values, "meta": meta, "status": status}, {"check": check}, options)
    return values, meta


def decompress(values: Any, meta: Any, out: Any, **options: "Unpack[Options]") -> None:
    """Writes the dense matrix that `compress` made `values` and `meta` from."""
    call("decompress", {"values": values, "meta": meta, "out": out}, {}, options)


def prune(a: Any, out: Any, **options: "Unpack[Options]") -> None:
    """Keeps the two largest magnitudes in each four of a row (one in two for f32). `out` may be `a`."""
    call("prune", {"a": a, "out": out}, {}, options)


def sparse_gemm(values: Any, meta: Any, b: Any, out: Any, **options: "Unpack[Options]") -> None:
    """`out = A b`, where `values` and `meta` are a compressed A and `b` is (K, N)."""
    call("sparse_gemm", {"values": values, "meta": meta, "b": b, "out": out}, {}, options)
