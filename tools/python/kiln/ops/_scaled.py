"""Products of quantised matrices."""

from typing import TYPE_CHECKING, Any, Literal

from kiln.ops._call import Options, call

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
    fast_accum: bool = False,
    swizzled: bool = False,
    **options: "Unpack[Options]",
) -> None:
    """`out = (a * sa) @ (b * sb)`, where `mode` says how many elements each scale stands for.

    One side may be float16 or bfloat16, with None for its scales. `swizzled` scales are flat, in the order of cuBLAS.
    """
    keywords = {"mode": mode, "fast_accum": bool(fast_accum), "swizzled": bool(swizzled)}
    call("scaled_gemm", {"a": a, "b": b, "sa": sa, "sb": sb, "out": out}, keywords, options)
