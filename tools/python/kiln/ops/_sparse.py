"""`compress`, whose outputs are a pair."""

from typing import TYPE_CHECKING, Any

from kiln._native import Error
from kiln._tensors import empty, shape_of, type_of
from kiln._types import TYPES, type_name
from kiln.ops import _generated
from kiln.ops._call import Options

if TYPE_CHECKING:
    from typing_extensions import Unpack


def _allocate(a: Any, meta_dtype: Any) -> tuple[Any, Any]:
    shape, element = shape_of(a), type_of(a)
    if len(shape) != 2:
        raise Error(f"error: argument 'a' of compress must have rank 2, but has the shape {tuple(shape)}")
    word = ("i32" if element in ("i8", "u8") else "i16") if meta_dtype is None else type_name(meta_dtype)
    if word not in ("i8", "i16", "i32"):
        raise Error(f"error: argument 'meta_dtype' of compress must be i8, i16 or i32, but is {word}")
    factor = TYPES[word][0] // (2 if element == "f32" else 1)
    return empty(a, (shape[0], shape[1] // 2), element), empty(a, (shape[0], shape[1] // factor), word)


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
    elif not isinstance(out, (tuple, list)) or len(out) != 2 or out[0] is None:
        raise Error("error: argument 'out' of compress must be the pair (values, meta)")
    elif meta_dtype is not None and type_of(out[1]) != type_name(meta_dtype):
        raise Error(f"error: argument 'meta' of compress must be {type_name(meta_dtype)}, as 'meta_dtype' says")
    return _generated.compress(a, out[0], out[1], check=check, status=status, **options)
