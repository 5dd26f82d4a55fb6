"""Element types under each library's names, and tensors that are read as another."""

import numbers
from dataclasses import dataclass
from typing import Any

from kiln._native import Error

# Each of Kiln's types: its bits, and its name in PyTorch, NumPy and ml_dtypes.
TYPES = {
    "f64": (64, "float64"),
    "f32": (32, "float32"),
    "f16": (16, "float16"),
    "bf16": (16, "bfloat16"),
    "e4m3": (8, "float8_e4m3fn"),
    "e5m2": (8, "float8_e5m2"),
    "e8m0": (8, "float8_e8m0fnu"),
    "e2m1": (4, "float4_e2m1fn_x2"),
    "i4": (4, ""),
    "u4": (4, ""),
    "boolean": (8, "bool"),
    **{f"i{bits}": (bits, f"int{bits}") for bits in (8, 16, 32, 64)},
    **{f"u{bits}": (bits, f"uint{bits}") for bits in (8, 16, 32, 64)},
}
_NAMES = {other: name for name, (_, own) in TYPES.items() for other in (name, own, f"torch.{own}") if other}


def type_name(dtype: Any) -> str:
    """Kiln's name for a type of its own, of PyTorch or of NumPy."""
    text = dtype.__name__ if isinstance(dtype, type) else str(dtype)
    if text not in _NAMES:
        raise Error(f"error: Kiln has no element type for {text}\n  help: use one of {', '.join(TYPES)}")
    return _NAMES[text]


def parameter_text(value: Any) -> str:
    """A parameter of a kernel, as `-D` would give it."""
    if type(value).__name__ in ("bool", "bool_"):
        return "true" if value else "false"
    return str(value) if isinstance(value, (str, numbers.Real)) else type_name(value)


@dataclass(frozen=True)
class View:
    """A tensor whose bits are read as another type. Made by `view_as`."""

    tensor: Any
    dtype: str


def view_as(tensor: Any, dtype: Any) -> View:
    """Reads `tensor` as a type that its library lacks, such as `uint16` as "bf16", or `int32` words as "u4".

    Narrower elements lie along the last axis that has stride 1, the first in the lowest bits.
    """
    return View(tensor, type_name(dtype))
