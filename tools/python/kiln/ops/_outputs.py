"""The shape and type of each operator's output, for a call that leaves it out.

They are Python, so that PyTorch can trace them with symbolic sizes. They never fail over a wrong rank, which the
operator refuses in better words.
"""

from collections.abc import Callable, Sequence
from typing import Any

from kiln._hook import Hook
from kiln._native import Error
from kiln._tensors import empty, shape_of, type_of

Call = dict[str, Any]
Form = tuple[Sequence[int], str]
_SUMS = {"e4m3": "bf16", "e5m2": "bf16", "e2m1": "bf16", "i8": "i32", "u8": "i32", "i4": "i32", "u4": "i32"}


def _product(call: Call, a: Any, columns: Sequence[int]) -> Form:
    if isinstance(call.get("epilogue"), Hook) and call["epilogue"].values == 2:
        columns = [size // 2 for size in columns]
    dtype = type_of(a)
    return (*shape_of(a)[:-1], *columns), _SUMS.get(dtype, dtype)


def _gemm(call: Call) -> Form:
    if call.get("beta"):
        raise Error("error: argument 'out' of gemm must be given, since 'beta' reads it")
    return _product(call, call["a"], shape_of(call["b"])[-1:])


def _scaled_gemm(call: Call) -> Form:
    return _gemm(call)[0], "f16" if "f16" in (type_of(call["a"]), type_of(call["b"])) else "bf16"


def _packed_gemm(call: Call) -> Form:
    columns = [side for part in call["format"].split(":")[2:3] for side in part.split("x")[1:2] if side.isdecimal()]
    return _product(call, call["a"], [int(side) for side in columns])


def _grouped_gemm(call: Call) -> Form:
    a, b = shape_of(call["a"]), shape_of(call["b"])
    groups = () if len(a) != len(b) else a[:-2] if call["offs"] is None else shape_of(call["offs"])
    return (*groups, *a[-2:-1], *b[-1:]), _gemm(call)[1]


def _attention(call: Call) -> Form:
    return (*shape_of(call["q"])[:-1], *shape_of(call["v"])[-1:]), type_of(call["q"])


def _rowwise(call: Call) -> Form:
    return shape_of(call["x"]), type_of(call["x"])


def _decompress(call: Call) -> Form:
    shape = shape_of(call["values"])
    return (*shape[:-1], *[2 * size for size in shape[-1:]]), type_of(call["values"])


# With the operand whose library and device the output shares.
_RULES: dict[str, tuple[str, Callable[[Call], Form]]] = {
    "attention": ("q", _attention),
    "decompress": ("values", _decompress),
    "gemm": ("a", _gemm),
    "grouped_gemm": ("a", _grouped_gemm),
    "nested_bmm": ("a", _gemm),
    "packed_gemm": ("a", _packed_gemm),
    "paged_attention": ("q", _attention),
    "prune": ("a", lambda call: (shape_of(call["a"]), type_of(call["a"]))),
    "rms_norm": ("x", _rowwise),
    "scaled_gemm": ("a", _scaled_gemm),
    "scaled_grouped_gemm": ("a", _grouped_gemm),
    "softmax": ("x", _rowwise),
    "sparse_gemm": ("b", lambda call: _product(call, call["values"], shape_of(call["b"])[-1:])),
}


def allocate(name: str, call: Call, dtype: str | None) -> Any:
    if name == "nested_bmm" and (isinstance(call["a"], (list, tuple)) or isinstance(call["b"], (list, tuple))):
        return [allocate("gemm", {"a": a, "b": b}, dtype) for a, b in zip(call["a"], call["b"])]
    model, rule = _RULES[name]
    shape, usual = rule(call)
    return empty(call[model], shape, dtype or usual)
