"""Evaluates the extents of a kernel's outputs, on integers or on PyTorch's symbolic ones."""

import operator
from collections.abc import Callable
from typing import Any

from kiln._tensors import shape_of


def _divide(a: int, b: int) -> int:
    return a // b if a * b >= 0 else -(-a // b)


_STEPS: dict[str, Callable[[Any, Any], Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": _divide,
    "%": lambda a, b: a - _divide(a, b) * b,
    "floor_div": operator.floordiv,
    "ceil_div": lambda a, b: (a + b - 1) // b if b > 0 else -(-a // b),
    "min": min,
    "max": max,
    "<<": operator.lshift,
    ">>": operator.rshift,
    "&": operator.and_,
    "|": operator.or_,
    "^": operator.xor,
    "<": lambda a, b: 1 if a < b else 0,
    "<=": lambda a, b: 1 if a <= b else 0,
    "==": lambda a, b: 1 if a == b else 0,
    "!=": lambda a, b: 1 if a != b else 0,
}


def evaluate(tree: Any, values: list[Any]) -> Any:
    """The value of one of the binding's trees. Raises `LookupError` if the arguments that are given do not hold it."""
    if isinstance(tree, int):
        return tree
    if tree[0] == "scalar":
        return values[tree[1]]
    if tree[0] == "extent" and values[tree[1]] is not None:
        return shape_of(values[tree[1]])[tree[2]]
    if tree[0] == "select":
        return evaluate(tree[2] if evaluate(tree[1], values) != 0 else tree[3], values)
    return _STEPS[tree[0]](evaluate(tree[1], values), evaluate(tree[2], values))
