"""Calls an operator of the library, or only plans the call."""

import json
import os
import random
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from numbers import Real
from typing import Any, Literal, TypedDict

from kiln._call import Callee, Parameter, is_traced
from kiln._native import Error, native
from kiln._tensors import type_of
from kiln._types import type_name
from kiln.ops._outputs import allocate

Request = native.Request
_ACTIONS = {"prepare": 1, "inspect": 2, "check": 3}


class Options(TypedDict, total=False):
    """The keywords that every operator takes."""

    out_dtype: Any  # of an output that is left out
    stream: Any  # by default PyTorch's current one
    workspace: Any  # a contiguous tensor of at least `Plan.workspace_bytes`; by default Kiln allocates
    params: Mapping[str, Any] | None  # overrides the operator's choices, such as {"block_n": 128}
    configuration: Any  # an entry of the catalogue, or its name
    device: str | None  # "gpu", "emulator" or "reference"; by default the tensors decide
    arch: str | None  # an older target, such as "sm_80"
    sm_count: int  # for the emulator and the reference


@dataclass(frozen=True)
class Plan:
    """What one call would do."""

    operator: str
    params: dict[str, Any]  # every choice that `params=` can override
    shape: str  # what a tuning record for the call is stored under
    workspace_bytes: int
    kernels: list[dict[str, str]]  # after "inspect": the "name", "source" and "report" of each
    format: str = ""  # of the result of `pack_weights`
    packed_bytes: int = 0


_OPTIONS = tuple(Options.__annotations__)
_receiver: ContextVar[Callable[[Request], None] | None] = ContextVar("receiver", default=None)


class Operator(Callee):
    native: native.Operator

    def __init__(self, name: str) -> None:
        self.native = native.Operator(name)
        parameters = tuple(
            Parameter(name, kind, optional, written, is_option, bool(default) if kind == "truth" else default)
            for name, kind, optional, written, is_option, default in self.native.parameters()
        )
        own = [place for place, parameter in enumerate(parameters) if not parameter.is_option]
        outputs = tuple(place for place in own if parameters[place].is_written)
        self._names = tuple(parameter.name for parameter in parameters)
        self._trailing = tuple(own[outputs[-1] + 1 :])
        super().__init__(name, parameters, outputs)

    def call(self, values: list[Any], options: Any) -> Any:
        """`values` has one for each parameter, with None for those that are left out."""
        out = self.outputs[0]
        for place in self._trailing:
            # The output's place may hold what was meant for the next, as in rms_norm(x, weight, 1e-6).
            if values[place] is None and (self.parameters[place].kind == "tensor" or isinstance(values[out], Real)):
                values[out : place + 1] = [None, *values[out:place]]
        wanted = self._check(options) if options else None
        fresh: tuple[int, ...] = ()
        if values[out] is None:
            values[out], fresh = allocate(self.op_name, dict(zip(self._names, values)), wanted), (out,)
        elif wanted is not None and type_of(values[out]) != wanted:
            raise Error(f"error: argument 'out' of {self.op_name} must be {wanted}, as 'out_dtype' says")
        if is_traced() or (receive := _receiver.get()) is None:
            return self.run(values, options, fresh)
        receive(Request(self.native, values, options))
        return self.results(values)

    def _check(self, options: Any) -> str | None:
        """The type that they ask of the output."""
        for key in options:
            if key not in _OPTIONS:
                raise TypeError(f"{self.op_name}() got an unexpected keyword argument '{key}'")
        return None if options.get("out_dtype") is None else type_name(options["out_dtype"])


@contextmanager
def diverting(receive: Callable[[Request], None]) -> Iterator[None]:
    """Inside it, this thread's calls go to `receive` instead of running."""
    token = _receiver.set(receive)
    try:
        yield
    finally:
        _receiver.reset(token)


def plan_of(request: Request, action: str) -> Plan:
    return Plan(request.operator, **json.loads(request.plan(_ACTIONS[action])))


@contextmanager
def dry_run(action: Literal["check", "prepare", "inspect"] = "check") -> Iterator[list[Plan]]:
    """Inside it this thread's operator calls touch no memory, and each adds its `Plan` to the list.

    "check" compiles nothing, "prepare" compiles and loads all that the call needs, and "inspect" gives the kernels.
    """
    if action not in _ACTIONS:
        raise Error(f"error: '{action}' is no action\n  help: use {', '.join(_ACTIONS)}")
    plans: list[Plan] = []
    with diverting(lambda request: plans.append(plan_of(request, action))):
        yield plans


def prepare(calls: Iterable[Callable[[], Any]], jobs: int | None = None) -> list[list[Plan] | Exception]:
    """Compiles and loads, on `jobs` threads, all that these functions' operator calls need. None of those runs.

    For each function it gives the plans of its calls, or the first exception.
    """
    requests: list[list[Request]] = []
    failures: dict[int, Exception] = {}
    for number, function in enumerate(calls):
        requests.append([])
        try:
            with diverting(requests[-1].append):
                function()
        except Exception as error:
            failures[number] = error
    # Neighbours often need the same kernel, and would only wait for each other.
    order = [request for group in requests for request in group]
    random.Random(0).shuffle(order)
    with ThreadPoolExecutor(jobs or 2 * len(os.sched_getaffinity(0))) as pool:
        futures = {id(request): pool.submit(plan_of, request, "prepare") for request in order}
    results: list[list[Plan] | Exception] = []
    for number, group in enumerate(requests):
        try:
            plans = [futures[id(request)].result() for request in group]
            results.append(failures.get(number, plans))
        except Error as error:
            results.append(error)
    return results
