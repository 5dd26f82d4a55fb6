"""Dense matrix products."""

from typing import TYPE_CHECKING, Any

from kiln.ops._call import Options, call
from kiln.ops._hook import Hook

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
    batch_invariant: bool = False,
    epilogue: Hook | None = None,
    interleaved: bool = False,
    **options: "Unpack[Options]",
) -> None:
    """`out = alpha * a @ b + beta * out + bias`, for (M, K), (K, N), (M, N) and (N), or a batch of such matrices.

    `tf32` lets float32 operands lose their low 13 bits, for the tensor cores. With `batch_invariant` a row's bits do
    not depend on M. An `epilogue` of two values joins column j with j + N / 2, or 2 j with 2 j + 1 if `interleaved`.
    """
    keywords = {"alpha": None if alpha == 1 else float(alpha), "beta": float(beta) or None, "tf32": bool(tf32) or None}
    keywords |= {"batch_invariant": bool(batch_invariant) or None, "interleaved": bool(interleaved) or None}
    call("gemm", {"a": a, "b": b, "out": out, "bias": bias, "epilogue": epilogue}, keywords, options)
