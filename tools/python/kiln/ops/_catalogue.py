"""The kernel configurations behind the operators, and the tuner that chooses among them."""

import json
from collections.abc import Callable, Mapping, Sequence
from ctypes import POINTER, byref, c_char_p, c_int, c_size_t
from dataclasses import dataclass
from typing import Any

from kiln._native import Error, c_text, native
from kiln.ops._call import CCall, Request, diverting, words

_catalogue = native("kiln_operator_catalogue", POINTER(CCall), POINTER(c_char_p))
_tune = native("kiln_operator_tune", POINTER(CCall), POINTER(c_char_p), c_size_t, c_int, POINTER(c_char_p))


@dataclass(frozen=True)
class OperandSpec:
    """What a configuration demands of one operand."""

    name: str
    dtype: str
    sample: list[int]  # the extents in one call that the configuration supports
    role: str
    unit_axis: int | None  # the axis of stride 1
    alignment: int  # divides the address and the other strides, in bytes
    whole_rows: bool  # whether the extent along `unit_axis` must be a multiple of 16 bytes
    is_list: bool
    scale_mode: str | None
    scale_dtype: str | None
    swizzled: bool


@dataclass(frozen=True)
class Configuration:
    """One fixed way to run an operator. Pass it to that operator as `configuration=`."""

    name: str
    operator: str
    operands: list[OperandSpec]
    keywords: dict[str, Any]
    params: dict[str, Any]

    def why_not(self, call: Callable[[], Any]) -> str:
        """Why it would refuse the operator's call that `call` makes, or "" if it would not. Nothing runs."""
        request = _request_of(call)
        reasons = {entry["name"]: entry["why_not"] for entry in _entries(request.c)}
        return reasons.get(self.name, f"it is no configuration of {request.operator} for this device")

    def supports(self, call: Callable[[], Any]) -> bool:
        return not self.why_not(call)


@dataclass(frozen=True)
class TuneResult:
    params: dict[str, Any]  # the winner's
    microseconds: float
    trials: list[dict[str, Any]]  # for each candidate its "params", "outcome", "microseconds" and "reason"


def _request_of(call: Callable[[], Any]) -> Request:
    requests: list[Request] = []
    with diverting(requests.append):
        call()
    if len(requests) != 1:
        raise Error(f"error: the function must call one operator once, but made {len(requests)} calls")
    return requests[0]


def _entries(call: CCall) -> list[dict[str, Any]]:
    text = c_char_p()
    _catalogue(byref(call), byref(text))
    return json.loads(text.value or b"")


def catalogue(
    of: str | Callable[[], Any] | None = None, *, arch: str | None = None, device: str | None = None
) -> list[Configuration]:
    """The configurations of the operator with that name, or of all, for a target or device.

    Given a function such as `lambda: ops.gemm(a, b, out)`, those that support its call. Nothing runs.
    """
    request = _request_of(of) if callable(of) else Request("", CCall(name=c_text(of)), [])
    request.c.arch = c_text(arch) or request.c.arch
    request.c.device = c_text(device) or request.c.device or (b"emulator" if arch and not request.tensors else None)
    return [
        Configuration(operands=[OperandSpec(**operand) for operand in entry.pop("operands")], **entry)
        for entry in _entries(request.c)
        if not entry.pop("why_not", "")
    ]


def tune(call: Callable[[], Any], candidates: Sequence[Mapping[str, Any]] = (), *, store: bool = True) -> TuneResult:
    """Compiles, checks and times `params` for the operator's call that `call` makes, and stores the fastest.

    By default the candidates are the operator's own choice and the catalogue's.
    """
    request, text = _request_of(call), c_char_p()
    texts = (c_char_p * len(candidates))(*map(words, candidates))
    _tune(byref(request.c), texts, len(candidates), store, byref(text))
    return TuneResult(**json.loads(text.value or b""))
