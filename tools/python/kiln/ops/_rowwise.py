"""The operators along rows."""

from typing import TYPE_CHECKING, Any

from kiln.ops._call import Options, call

if TYPE_CHECKING:
    from typing import Unpack


def softmax(x: Any, out: Any, **options: "Unpack[Options]") -> None:
    """Softmax along the last axis. `out` may be `x`."""
    call("softmax", {"x": x, "out": out}, {}, options)


def rms_norm(x: Any, weight: Any, out: Any, eps: float, **options: "Unpack[Options]") -> None:
    """`out = x / sqrt(mean(x * x) + eps) * weight` along the last axis. `out` may be `x`."""
    call("rms_norm", {"x": x, "weight": weight, "out": out}, {"eps": eps}, options)
