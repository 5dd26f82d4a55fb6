"""The kernel configurations behind the operators, and the tuner that chooses among them."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from kiln._native import Error, native
from kiln.ops._call import Request, diverting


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
        reasons = {entry["name"]: entry.get("why_not", "") for entry in json.loads(request.catalogue(None, None))}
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


def catalogue(
    of: str | Callable[[], Any] | None = None, *, arch: str | None = None, device: str | None = None
) -> list[Configuration]:
    """The configurations of the operator with that name, or of all, for a target or device.

    Given a function such as `lambda: ops.gemm(a, b, out)`, those that support its call. Nothing runs.
    """
    if callable(of):
        text = _request_of(of).catalogue(device, arch)
    else:
        text = native.catalogue(of, device or ("emulator" if arch else None), arch)
    return [
        Configuration(operands=[OperandSpec(**operand) for operand in entry.pop("operands")], **entry)
        for entry in json.loads(text)
        if not entry.pop("why_not", "")
    ]


def tune(call: Callable[[], Any], candidates: Sequence[Mapping[str, Any]] = (), *, store: bool = True) -> TuneResult:
    """Compiles, checks and times `params` for the operator's call that `call` makes, and stores the fastest.

    By default the candidates are the operator's own choice and the catalogue's.
    """
    return TuneResult(**json.loads(_request_of(call).tune(list(candidates), bool(store))))
