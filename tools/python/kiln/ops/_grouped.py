"""Many products in one launch: grouped and nested."""

from typing import TYPE_CHECKING, Any

from kiln.ops._call import Options, call

if TYPE_CHECKING:
    from typing import Unpack


def grouped_gemm(a: Any, b: Any, offs: Any, out: Any, **options: "Unpack[Options]") -> None:
    """One product for each group, as `torch._grouped_mm` forms it.

    `offs` is an int32 tensor on the device with each group's end. It splits K if `a` and `b` are both 2-D, M if only
    `a` is, and N if only `b` is. It is None if both are 3-D.
    """
    call("grouped_gemm", {"a": a, "b": b, "offs": offs, "out": out}, {}, options)


def scaled_grouped_gemm(
    a: Any, b: Any, sa: Any, sb: Any, offs: Any, out: Any, *, fast_accum: bool = False, **options: "Unpack[Options]"
) -> None:
    """`grouped_gemm` for fp8 with float32 scales of the rows and columns, as `torch._scaled_grouped_mm` forms it."""
    operands = {"a": a, "b": b, "sa": sa, "sb": sb, "offs": offs, "out": out}
    call("scaled_grouped_gemm", operands, {"fast_accum": bool(fast_accum)}, options)


def _members(matrices: Any) -> Any:
    return list(matrices.unbind()) if getattr(matrices, "is_nested", False) else matrices


def nested_bmm(a: Any, b: Any, out: Any, **options: "Unpack[Options]") -> None:
    """`out[i] = a[i] @ b[i]`. Each operand is a list of matrices, a 3-D tensor or a nested tensor of PyTorch."""
    call("nested_bmm", {"a": _members(a), "b": _members(b), "out": _members(out)}, {}, options)
