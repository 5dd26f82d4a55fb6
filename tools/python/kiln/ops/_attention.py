"""Attention."""

from typing import TYPE_CHECKING, Any

from kiln.ops._call import Options, call
from kiln.ops._hook import Hook

if TYPE_CHECKING:
    from typing import Unpack


class AttentionOptions(Options, total=False):
    """Of a sequence's m queries and n keys, query i stands at the position p = n - m + i."""

    scale: float | None  # by default one over the root of the number of features
    window: int | None  # it sees only the keys after p - window
    soft_cap: float | None  # a scaled score s becomes soft_cap * tanh(s / soft_cap)
    sinks: Any  # float32 (H): one more logit for each head, which has no value
    lse: Any  # a float32 output, shaped as `out` without its last axis: the log of the denominator
    batch_invariant: bool  # a sequence's bits do not depend on the others in the call
    score: Hook | None  # changes a score, after the cap and the bias
    mask: Hook | None  # whether a query sees a key; tiles that it hides are skipped


def _attend(name: str, operands: dict[str, Any], keywords: dict[str, Any], options: Any) -> None:
    operands |= {key: options.pop(key, None) for key in ("sinks", "lse", "score", "mask")}
    keywords |= {key: options.pop(key, None) for key in ("scale", "window", "soft_cap", "batch_invariant")}
    call(name, operands, keywords, options)


def attention(
    q: Any, k: Any, v: Any, out: Any, *, causal: bool = False, bias: Any = None, **options: "Unpack[AttentionOptions]"
) -> None:
    """`out = softmax(q k' * scale + bias) v`, for tensors of (batch, head, position, feature).

    `k` and `v` may have fewer heads. A causal mask aligns the last query with the last key.
    """
    _attend("attention", {"q": q, "k": k, "v": v, "out": out, "bias": bias}, {"causal": causal}, options)


def paged_attention(
    q: Any,
    k: Any,
    v: Any,
    out: Any,
    pages: Any,
    kv_lengths: Any,
    *,
    q_starts: Any = None,
    causal: bool = True,
    k_scale: float = 1,
    v_scale: float = 1,
    **options: "Unpack[AttentionOptions]",
) -> None:
    """Attention for all sequences' queries (token, head, feature), over a cache of (page, slot, head, feature).

    `pages` (B, W) lists each sequence's pages, `kv_lengths` (B) counts its keys, and `q_starts` (B + 1) says where its
    queries begin, unless each has one. All three are int32. The cache's elements are multiplied by their scale.
    """
    operands = {"q": q, "k": k, "v": v, "out": out, "pages": pages, "kv_lengths": kv_lengths, "q_starts": q_starts}
    _attend("paged_attention", operands, {"causal": causal, "k_scale": k_scale, "v_scale": v_scale}, options)
