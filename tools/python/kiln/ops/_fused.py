"""Attention, and the operators along rows."""

from typing import TYPE_CHECKING, Any

from kiln.ops._call import Options, call

if TYPE_CHECKING:
    from typing import Unpack


def attention(
    q: Any, k: Any, v: Any, out: Any, *, causal: bool = False, scale: float | None = None, **options: "Unpack[Options]"
) -> None:
    """`out = softmax(q k' * scale) v`, for tensors of (batch, head, position, feature).

    `k` and `v` may have fewer heads. A causal mask aligns the last query with the last key. `scale` is by default one
    over the root of the number of features.
    """
    call("attention", {"q": q, "k": k, "v": v, "out": out}, {"causal": causal, "scale": scale}, options)


def softmax(x: Any, out: Any, **options: "Unpack[Options]") -> None:
    """Softmax along the last axis. `out` may be `x`."""
    call("softmax", {"x": x, "out": out}, {}, options)


def rms_norm(x: Any, weight: Any, out: Any, eps: float, **options: "Unpack[Options]") -> None:
    """`out = x / sqrt(mean(x * x) + eps) * weight` along the last axis. `out` may be `x`."""
    call("rms_norm", {"x": x, "weight": weight, "out": out}, {"eps": eps}, options)
