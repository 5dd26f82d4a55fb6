"""Products of lists, which may be PyTorch's nested tensors."""

from typing import TYPE_CHECKING, Any

from kiln.ops import _generated
from kiln.ops._call import Options

if TYPE_CHECKING:
    from typing_extensions import Unpack


def _members(matrices: Any) -> Any:
    return list(matrices.unbind()) if getattr(matrices, "is_nested", False) else matrices


def nested_bmm(a: Any, b: Any, out: Any = None, **options: "Unpack[Options]") -> Any:
    """`out[i] = a[i] @ b[i]`. Each operand is a list of matrices, a 3-D tensor or a nested tensor of PyTorch."""
    made = _generated.nested_bmm(_members(a), _members(b), _members(out), **options)
    return made if out is None else out
