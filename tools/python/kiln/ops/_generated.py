"""The operators, as tools/python/generate.py writes them from their schemas. Do not edit it."""

from typing import TYPE_CHECKING, Any

from kiln._hook import Hook
from kiln.ops._call import Operator, Options

if TYPE_CHECKING:
    from typing_extensions import Unpack

_attention = Operator("attention")


def attention(
    q: Any,
    k: Any,
    v: Any,
    out: Any = None,
    *,
    causal: bool = False,
    scale: float | None = None,
    window: int | None = None,
    soft_cap: float | None = None,
    sinks: Any = None,
    lse: Any = None,
    batch_invariant: bool = False,
    score: Hook | None = None,
    mask: Hook | None = None,
    bias: Any = None,
    **options: "Unpack[Options]",
) -> Any:
    """`out = softmax(q k' * scale + bias) v`, for tensors of (batch, head, position, feature)."""
    return _attention.call(
        [q, k, v, out, causal, scale, window, soft_cap, sinks, lse, batch_invariant, score, mask, bias], options
    )


_compress = Operator("compress")


def compress(
    a: Any,
    values: Any = None,
    meta: Any = None,
    *,
    check: bool = True,
    status: Any = None,
    **options: "Unpack[Options]",
) -> Any:
    """The kept values and the metadata of a 2:4 sparse matrix, or 1:2 for f32."""
    return _compress.call([a, values, meta, check, status], options)


_decompress = Operator("decompress")


def decompress(values: Any, meta: Any, out: Any = None, **options: "Unpack[Options]") -> Any:
    """The dense matrix that `compress` made `values` and `meta` from."""
    return _decompress.call([values, meta, out], options)


_gemm = Operator("gemm")


def gemm(
    a: Any,
    b: Any,
    out: Any = None,
    *,
    alpha: float = 1.0,
    beta: float = 0.0,
    bias: Any = None,
    tf32: bool = False,
    batch_invariant: bool = False,
    epilogue: Hook | None = None,
    interleaved: bool = False,
    **options: "Unpack[Options]",
) -> Any:
    """`out = alpha * a @ b + beta * out + bias`, for (M, K), (K, N), (M, N) and (N), or a batch of such matrices."""
    return _gemm.call([a, b, out, alpha, beta, bias, tf32, batch_invariant, epilogue, interleaved], options)


_grouped_gemm = Operator("grouped_gemm")


def grouped_gemm(a: Any, b: Any, offs: Any, out: Any = None, **options: "Unpack[Options]") -> Any:
    """One product for each group, as `torch._grouped_mm` forms it. `offs` holds each group's end."""
    return _grouped_gemm.call([a, b, offs, out], options)


_nested_bmm = Operator("nested_bmm")


def nested_bmm(a: Any, b: Any, out: Any = None, **options: "Unpack[Options]") -> Any:
    """`out[i] = a[i] @ b[i]`, for lists of matrices or 3-D tensors."""
    return _nested_bmm.call([a, b, out], options)


_pack_weights = Operator("pack_weights")


def pack_weights(
    codes: Any,
    scales: Any,
    zeros: Any,
    out: Any = None,
    *,
    group: int | None = None,
    layout: str | None = None,
    g_idx: Any = None,
    **options: "Unpack[Options]",
) -> Any:
    """Packs `w[k, n] = (codes[k, n] - zeros[k / group, n]) * scales[k / group, n]`."""
    return _pack_weights.call([codes, scales, zeros, out, group, layout, g_idx], options)


_packed_gemm = Operator("packed_gemm")


def packed_gemm(
    a: Any,
    weights: Any,
    out: Any = None,
    format: str | None = None,
    *,
    alpha: Any = 1.0,
    bias: Any = None,
    epilogue: Hook | None = None,
    interleaved: bool = False,
    **options: "Unpack[Options]",
) -> Any:
    """`out = alpha * a @ weights + bias`, for packed 4-bit weights."""
    return _packed_gemm.call([a, weights, out, format, alpha, bias, epilogue, interleaved], options)


_paged_attention = Operator("paged_attention")


def paged_attention(
    q: Any,
    k: Any,
    v: Any,
    out: Any = None,
    pages: Any = None,
    kv_lengths: Any = None,
    *,
    causal: bool = True,
    scale: float | None = None,
    window: int | None = None,
    soft_cap: float | None = None,
    sinks: Any = None,
    lse: Any = None,
    batch_invariant: bool = False,
    score: Hook | None = None,
    mask: Hook | None = None,
    q_starts: Any = None,
    k_scale: float = 1.0,
    v_scale: float = 1.0,
    **options: "Unpack[Options]",
) -> Any:
    """Attention for queries of (token, head, feature), over a cache of (page, slot, head, feature)."""
    return _paged_attention.call(
        [
            q,
            k,
            v,
            out,
            pages,
            kv_lengths,
            causal,
            scale,
            window,
            soft_cap,
            sinks,
            lse,
            batch_invariant,
            score,
            mask,
            q_starts,
            k_scale,
            v_scale,
        ],
        options,
    )


_prune = Operator("prune")


def prune(a: Any, out: Any = None, **options: "Unpack[Options]") -> Any:
    """Keeps the two largest magnitudes in each four of a row, or one in two for f32. `out` may be `a`."""
    return _prune.call([a, out], options)


_rms_norm = Operator("rms_norm")


def rms_norm(x: Any, weight: Any, out: Any = None, eps: float | None = None, **options: "Unpack[Options]") -> Any:
    """`out = x / sqrt(mean(x * x) + eps) * weight` along the last axis. `out` may be `x`."""
    return _rms_norm.call([x, weight, out, eps], options)


_scaled_gemm = Operator("scaled_gemm")


def scaled_gemm(
    a: Any,
    b: Any,
    sa: Any,
    sb: Any,
    out: Any = None,
    mode: str | None = None,
    *,
    fast_accum: bool = False,
    swizzled: bool = False,
    alpha: Any = 1.0,
    bias: Any = None,
    epilogue: Hook | None = None,
    **options: "Unpack[Options]",
) -> Any:
    """`out = alpha * (a * sa) @ (b * sb) + bias`, where `mode` is row, block128, mx32 or nv16."""
    return _scaled_gemm.call([a, b, sa, sb, out, mode, fast_accum, swizzled, alpha, bias, epilogue], options)


_scaled_grouped_gemm = Operator("scaled_grouped_gemm")


def scaled_grouped_gemm(
    a: Any,
    b: Any,
    sa: Any,
    sb: Any,
    offs: Any,
    out: Any = None,
    *,
    fast_accum: bool = False,
    **options: "Unpack[Options]",
) -> Any:
    """`grouped_gemm` for fp8, with f32 scales of the rows and columns."""
    return _scaled_grouped_gemm.call([a, b, sa, sb, offs, out, fast_accum], options)


_softmax = Operator("softmax")


def softmax(x: Any, out: Any = None, **options: "Unpack[Options]") -> Any:
    """Softmax along the last axis. `out` may be `x`."""
    return _softmax.call([x, out], options)


_sparse_gemm = Operator("sparse_gemm")


def sparse_gemm(values: Any, meta: Any, b: Any, out: Any = None, **options: "Unpack[Options]") -> Any:
    """`out = A @ b`, where `values` and `meta` are a compressed A, and `b` is (K, N)."""
    return _sparse_gemm.call([values, meta, b, out], options)
