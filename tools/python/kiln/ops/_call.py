"""Calls an operator of the library by its name."""

import ctypes
import json
import os
import random
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from ctypes import POINTER, byref, c_char_p, c_int, c_size_t, c_uint, c_void_p
from dataclasses import dataclass
from typing import Any, Literal, TypedDict

from kiln._function import parameter_text
from kiln._native import Error, c_text, native
from kiln._tensors import CTensor, Tensor, TensorPointer, is_tensor, stream_for, workspace_span
from kiln.ops._hook import Hook

_LIST, _READ_ONLY = 1, 2
_ACTIONS = {"prepare": 1, "inspect": 2, "check": 3}


class Options(TypedDict, total=False):
    """The keywords that every operator takes."""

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


class _Operand(ctypes.Structure):
    """`kiln_operand`."""

    _fields_ = (("name", c_char_p), ("tensors", TensorPointer), ("count", c_size_t), ("flags", c_uint))


class CCall(ctypes.Structure):
    """`kiln_call`."""

    _fields_ = (
        ("name", c_char_p),
        ("operands", POINTER(_Operand)),
        ("operand_count", c_size_t),
        ("keywords", c_char_p),
        ("params", c_char_p),
        ("device", c_char_p),
        ("arch", c_char_p),
        ("configuration", c_char_p),
        ("stream", c_void_p),
        ("workspace", c_void_p),
        ("workspace_bytes", c_size_t),
        ("sm_count", c_int),
        ("action", c_int),
    )


@dataclass
class Request:
    """One call, ready for the C API."""

    operator: str
    c: CCall
    tensors: list[Tensor]  # which must outlive `c`


_call = native("kiln_operator_call", POINTER(CCall), POINTER(c_char_p))
_receiver: ContextVar[Callable[[Request], None] | None] = ContextVar("receiver", default=None)


@contextmanager
def diverting(receive: Callable[[Request], None]) -> Iterator[None]:
    """Inside it, this thread's calls go to `receive` instead of running."""
    token = _receiver.set(receive)
    try:
        yield
    finally:
        _receiver.reset(token)


def words(values: Mapping[str, Any]) -> bytes | None:
    """Such as b"alpha=0.5 tf32=true". None is left out."""
    parts = [f"{name}={parameter_text(value)}" for name, value in values.items() if value is not None]
    for part in parts:
        if " " in part:
            raise Error(f"error: '{part}' holds a space")
    return c_text(" ".join(parts))


def factor(value: Any) -> tuple[Any, float | None]:
    """A tensor or a number, as an operand and a keyword of which one is None."""
    return (value, None) if is_tensor(value) else (None, None if value == 1 else float(value))


def _operand(name: str, value: Any, stream: Any, tensors: list[Tensor]) -> _Operand:
    if callable(value):
        raise Error(f"error: argument '{name}' is a Python function\n  help: write it in C++, and load it by ops.hook")
    if is_list := isinstance(value, list | tuple):
        members = [Tensor(member, f"{name}[{i}]", stream) for i, member in enumerate(value)]
    else:
        members = [Tensor(value, name, stream)]
    tensors += members
    flags = _LIST * is_list | _READ_ONLY * any(member.read_only for member in members)
    return _Operand(name.encode(), (CTensor * len(members))(*(member.c for member in members)), len(members), flags)


def call(name: str, operands: Mapping[str, Any], keywords: Mapping[str, Any], options: Options) -> None:
    """An operand is a tensor, a list of tensors, a hook or None. A keyword that is None keeps its default."""
    if hooks := {key: value for key, value in operands.items() if isinstance(value, Hook)}:
        keywords = {**keywords, **{key: hook.number for key, hook in hooks.items()}}
        operands = {**operands, **{key: hook.tensors for key, hook in hooks.items()}}
    for key in options.keys() - Options.__optional_keys__:
        raise TypeError(f"{name}() got an unexpected keyword argument '{key}'")
    stream, params, configuration = options.get("stream"), options.get("params"), options.get("configuration")
    tensors: list[Tensor] = []
    given = [_operand(key, value, stream, tensors) for key, value in operands.items() if value is not None]
    gpu_index = next((tensor.gpu_index for tensor in tensors if tensor.gpu_index is not None), None)
    c = CCall(
        name.encode(),
        (_Operand * len(given))(*given),
        len(given),
        words(keywords),
        None if params is None else words(params),
        c_text(options.get("device")),
        c_text(options.get("arch")),
        c_text(getattr(configuration, "name", configuration)),
        stream_for(tensors, stream),
        *workspace_span(options.get("workspace"), gpu_index, stream),
        options.get("sm_count", 0),
    )
    if (receive := _receiver.get()) is not None:
        receive(Request(name, c, tensors))
    else:
        _call(byref(c), None)


def plan_of(request: Request, action: str) -> Plan:
    text = c_char_p()
    request.c.action = _ACTIONS[action]
    _call(byref(request.c), byref(text))
    return Plan(request.operator, **json.loads(text.value or b""))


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
