"""The way of a call, for operators and kernels alike: its outputs, then the binding or PyTorch's dispatcher."""

import sys
from typing import Any, NamedTuple
from weakref import WeakSet

from kiln._native import native

_FOR_DISPATCHER = 2  # what the binding gives for a call that it has not run; 1 is for one that autograd follows


class Parameter(NamedTuple):
    name: str
    kind: str  # as in the operators' schema, or "scalar"
    is_optional: bool = False
    is_written: bool = False
    is_option: bool = False
    default: Any = None


def is_traced() -> bool:
    """Whether `torch.compile` is reading the caller, and so cannot enter the binding."""
    torch = sys.modules.get("torch")
    return torch is not None and torch.compiler.is_dynamo_compiling()


class Callee:
    """An operator or a kernel. `outputs` are the places of the parameters that may be left out, and are returned."""

    all: "WeakSet[Callee]" = WeakSet()
    native: "native.Operator | native.Kernel"

    def __init__(self, op_name: str, parameters: tuple[Parameter, ...], outputs: tuple[int, ...]) -> None:
        self.op_name, self.parameters, self.outputs = op_name, parameters, outputs
        Callee.all.add(self)
        if registry := sys.modules.get("kiln.torch"):
            registry.register(self)

    def run(self, values: list[Any], options: Any, fresh: tuple[int, ...]) -> Any:
        """`values` has one for each parameter, and `fresh` holds the places of those that Kiln has allocated."""
        outcome = _FOR_DISPATCHER if is_traced() else self.native.run(values, options, False)
        if outcome:
            from kiln.torch import dispatch, refuse_gradients

            if outcome == _FOR_DISPATCHER:
                dispatch(self, values, options)
            refuse_gradients(self, values, fresh)
        return self.results(values)

    def results(self, values: list[Any]) -> Any:
        if len(self.outputs) == 1:
            return values[self.outputs[0]]
        return tuple(values[place] for place in self.outputs) or None
