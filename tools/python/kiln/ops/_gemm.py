"""Dense matrix products."""

from typing import TYPE_CHECKING, Any

from kiln.ops._call import Options, call

if TYPE_CHECKING:
    from typing import Unpack


def gemm(
    a: Any,
    b: Any,
    out: Any,
    *,
    alpha: float = 1,
    beta: float = 0,
    bias: Any = None,
    tf32: bool = False,
    **options: "Unpack[Options]",
) -> None:
    """`out = alpha * a @ b + beta * out + bias`, for (M, K), (K, N), (M, N) and (N), or a batch of such matrices.

    `tf32` lets float32 operands lose their low 13 bits, for the tensor cores.
    """
    keywords = {"alpha": None if alpha == 1 else float(alpha), "beta": float(beta) or None, "tf32": bool(tf32) or None}
    call("gemm", {"a": a, "b": b, "out": out, "bias": bias}, keywords, options)
