"""Kiln's operators and kernels in `torch.ops.kiln`. Importing it registers them; tracing a call does so too.

Each writes into its outputs and returns nothing. What a schema cannot hold, such as `arch` or the types of views,
travels in its last argument, `settings`, as "name=value;name=value".
"""

from functools import partial
from typing import Any

import torch

from kiln._call import Callee, Parameter, is_traced
from kiln._hook import find_hook
from kiln._native import Error
from kiln._tensors import stored, torch_tensors
from kiln._types import View, parameter_text
from kiln.ops._packed import packed_form

_library = torch.library.Library("kiln", "FRAGMENT")
_registered: set[str] = set()
_TYPES = {"tensor": "Tensor", "matrices": "Tensor", "hook": "str", "whole": "SymInt", "truth": "bool", "word": "str"}


def _declarations(parameter: Parameter, place: int) -> list[str]:
    name, kind, default = parameter.name, parameter.kind, parameter.default
    name += "_" * (name == "mode")  # PyTorch's tracing passes the arguments by name, beside a `mode` of its own
    text = _TYPES.get(kind, "Scalar" if kind == "scalar" else "float")
    text += f"(w{place}!)" * parameter.is_written + "[]" * (kind == "matrices")
    text += "?" * (parameter.is_optional and default is None) + f" {name}" + f"={default}" * parameter.is_option
    return [
        text,
        *{"hook": [f"Tensor[]? {name}_tensors=None"], "factor": [f"Tensor? {name}_tensor=None"]}.get(kind, []),
    ]


def _plain(value: Any, name: str, settings: list[str]) -> Any:
    """A tensor or a list of them, outside autograd. The types of views go into `settings`."""
    if isinstance(value, (list, tuple)):
        return [_plain(member, f"{name}.{number}", settings) for number, member in enumerate(value)]
    if isinstance(value, View):
        settings.append(f"view.{name}={value.dtype}")
    tensor = stored(value)
    return tensor.detach() if isinstance(tensor, torch.Tensor) and tensor.requires_grad else tensor


def _viewed(value: Any, name: str, settings: dict[str, str]) -> Any:
    if isinstance(value, (list, tuple)):
        return [_viewed(member, f"{name}.{number}", settings) for number, member in enumerate(value)]
    return View(value, settings.pop(f"view.{name}")) if f"view.{name}" in settings else value


def dispatch(callee: Callee, values: list[Any], options: dict[str, Any]) -> None:
    """Makes the call through PyTorch's dispatcher."""
    if options.get("stream") is not None:
        raise Error(
            "error: a call that PyTorch traces takes no stream\n  help: make it current, with torch.cuda.stream"
        )
    settings = [f"{key}={options[key]}" for key in ("device", "arch", "sm_count") if options.get(key) is not None]
    if options.get("configuration") is not None:
        settings.append(f"configuration={getattr(options['configuration'], 'name', options['configuration'])}")
    if options.get("params") is not None:
        pairs = [f"{key}={parameter_text(value)}" for key, value in options["params"].items() if value is not None]
        settings.append(f"params={' '.join(pairs)}")
    arguments: list[Any] = []
    for place, (parameter, value) in enumerate(zip(callee.parameters, values)):
        if parameter.kind == "hook":
            arguments += (
                [None, None] if value is None else [value.key, _plain(value.tensors, str(place), settings) or None]
            )
        elif parameter.kind == "factor":
            arguments += [1.0, _plain(value, str(place), settings)] if torch_tensors(value) else [value, None]
        elif parameter.kind == "matrices" and not isinstance(value, (list, tuple)):
            members = list(_plain(stored(value), "", []).unbind())
            viewed = [View(member, value.dtype) for member in members] if isinstance(value, View) else members
            arguments.append(_plain(viewed, str(place), settings))
        else:
            arguments.append(_plain(parameter.default if value is None else value, str(place), settings))
    op_of(callee)(*arguments, options.get("workspace"), ";".join(settings))
    if not is_traced():
        # The kernel has seen only what a wrapper holds.
        torch.autograd.graph.increment_version(_written(callee, values))


def _written(callee: Callee, values: list[Any]) -> list[Any]:
    return torch_tensors([value for parameter, value in zip(callee.parameters, values) if parameter.is_written])


def _perform(callee: Callee, defaults: list[Any], *given: Any) -> None:
    """The way back from `dispatch`."""
    *arguments, workspace, text = (*given, *defaults[len(given) :])
    options: dict[str, Any] = dict(setting.partition("=")[::2] for setting in text.split(";") if setting)
    rest, values = iter(arguments), []
    for place, parameter in enumerate(callee.parameters):
        value = next(rest)
        if parameter.kind in ("hook", "factor"):
            tensors = _viewed(next(rest), str(place), options)
            if parameter.kind == "hook":
                value = value and find_hook(value)(*tensors or ())
            elif tensors is not None:
                value = tensors
        values.append(_viewed(value, str(place), options) if options else value)
    if "sm_count" in options:
        options["sm_count"] = int(options["sm_count"])
    if "params" in options:
        options["params"] = dict(pair.partition("=")[::2] for pair in options["params"].split())
    if workspace is not None:
        options["workspace"] = workspace
    callee.native.run(values, options, True)


def op_of(callee: Callee) -> Any:
    return getattr(torch.ops.kiln, callee.op_name).default


def register(callee: Callee) -> None:
    name = callee.op_name
    if name in _registered:
        return
    _registered.add(name)
    parts = [part for place, each in enumerate(callee.parameters) for part in _declarations(each, place)]
    _library.define(f'{name}({", ".join([*parts, "Tensor(scratch!)? workspace=None"])}, str settings="") -> ()')
    defaults = [argument.default_value for argument in op_of(callee)._schema.arguments]
    _library.impl(name, partial(_perform, callee, defaults), "CompositeExplicitAutograd")
    _library.impl(name, torch.library.fallthrough_kernel, "Autograd")
    torch.library.register_fake(f"kiln::{name}", lambda *_, **__: None, lib=_library)


def _no_gradient(name: str, *_: Any) -> Any:
    raise Error(f"error: {name} has no gradient\n  help: detach its tensors, or wrap it in a torch.autograd.Function")


# An operator, so that a compiled backward pass fails only if it runs.
_library.define("no_gradient(str name, Tensor gradient) -> Tensor")
_library.impl("no_gradient", _no_gradient, "CompositeExplicitAutograd")
torch.library.register_fake("kiln::no_gradient", lambda _, gradient: gradient.new_empty(()), lib=_library)


class _NoGradient(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(ctx: Any, name: str, result: Any, *sources: Any) -> Any:
        ctx.op_name, ctx.forms = name, [(source.dtype, source.shape) for source in sources]
        return result.detach()

    @staticmethod
    def backward(ctx: Any, gradient: Any) -> tuple[Any, ...]:
        failure = torch.ops.kiln.no_gradient(ctx.op_name, gradient)
        return None, None, *[failure.to(dtype).expand(shape) for dtype, shape in ctx.forms]


def refuse_gradients(callee: Callee, values: list[Any], fresh: tuple[int, ...]) -> None:
    """Makes a backward pass fail if it reaches a new output, or the history of a tensor that was overwritten."""
    sources = [tensor for tensor in torch_tensors(values) if tensor.requires_grad] if torch.is_grad_enabled() else []
    if not sources:
        return
    for tensor in [] if is_traced() else _written(callee, values):
        if (history := (tensor if tensor._base is None else tensor._base).grad_fn) is not None:
            history.register_prehook(partial(_no_gradient, callee.op_name))
    for place in fresh:
        if isinstance(values[place], list):
            values[place] = [_NoGradient.apply(callee.op_name, member, *sources) for member in values[place]]
        elif isinstance(values[place], torch.Tensor):
            values[place] = _NoGradient.apply(callee.op_name, values[place], *sources)


torch.compiler.assume_constant_result(packed_form)
for _callee in list(Callee.all):
    register(_callee)
