"""Products of quantised matrices."""

from typing import TYPE_CHECKING, Any, Literal

from kiln.ops._call import Options, call, factor
from kiln.ops._hook import Hook

if TYPE_CHECKING:
    from typing import Unpack


def scaled_gemm(
    a: Any,
    b: Any,
    sa: Any,
    sb: Any,
    out: Any,
    mode: Literal["row", "block128", "mx32", "nv16"],
    *,
    alpha: Any = 1,
    bias: Any = None,
    epilogue: Hook | None = None,
    fast_accum: bool = False,
    swizzled: bool = False,
    **options: "Unpack[Options]",
) -> None:
    """`out = alpha * (a * sa) @ (b * sb) + bias`, where `mode` says how many elements each scale stands for.

    One side may be float16 or bfloat16, with None for its scales. `swizzled` scales are flat, in the order of cuBLAS.
    `alpha` is a number, or a float32 tensor of one element.
    """
    tensor, number = factor(alpha)
    keywords = {"mode": mode, "alpha": number, "fast_accum": bool(fast_accum), "swizzled": bool(swizzled)}
    operands = {"a": a, "b": b, "sa": sa, "sb": sb, "out": out, "alpha": tensor, "bias": bias, "epilogue": epilogue}
    call("scaled_gemm", operands, keywords, options)
