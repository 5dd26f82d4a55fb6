"""A kernel from a file, as a Python function."""

import hashlib
import os
import re
from collections.abc import Mapping
from typing import Any

from kiln._call import Callee, Parameter
from kiln._extents import evaluate
from kiln._native import Error, Folders, folder_list, native
from kiln._tensors import empty

Kernel = native.Kernel


class Function(Callee):
    """A kernel to call with tensors and numbers, in the order declared or by name. Made by `compile`.

    It runs where its tensors are: on their GPU, without waiting, or on the emulator if they are in host memory.
    """

    native: Kernel

    def __init__(self, kernel: Kernel, settings: str) -> None:
        self.native = kernel
        self.name = self.emit("name")
        declared = kernel.parameters()
        self._names = tuple(name for name, *_ in declared)
        self._forms: tuple[Any, ...] = tuple(
            (dtype, extents) if kind == "output" else None for _, kind, dtype, extents in declared
        )
        self._models = tuple(place for place, (_, kind, *_) in enumerate(declared) if kind not in ("scalar", "table"))
        # So many arguments fill the parameters from the first on, and leave only outputs.
        self._least = max((place + 1 for place, form in enumerate(self._forms) if form is None), default=0)
        # The same program has the same name in PyTorch, wherever its file lies.
        program = re.sub(r'loc\("(?:[^"\\]|\\.)*"', "", self.emit("mlir"))
        super().__init__(
            re.sub(r"\W", "_", self.name, flags=re.ASCII)
            + "_"
            + hashlib.sha256(f"{settings}{program}".encode()).hexdigest()[:12],
            tuple(
                # A schema cannot hold all names that an author may choose.
                Parameter(
                    f"arg{place}", "scalar" if kind == "scalar" else "tensor", is_written=kind in ("output", "inout")
                )
                for place, (_, kind, *_) in enumerate(declared)
            ),
            tuple(place for place, (_, kind, *_) in enumerate(declared) if kind == "output"),
        )

    def __repr__(self) -> str:
        return f"<kiln.Function {self.emit('signature')}>"

    def __reduce__(self) -> Any:
        raise TypeError("a kiln.Function cannot be copied or pickled; call kiln.compile again, which is cached")

    def __call__(self, /, *arguments: Any, **named: Any) -> Any:
        """Launches, and gives the outputs. Those that are left out, or None, are allocated.

        `stream=` is by default PyTorch's current one. Kiln allocates any `workspace=` that is not given.
        """
        values, fresh = self._complete(arguments, named)
        return self.run(values, named, fresh)

    def workspace_bytes(self, /, *arguments: Any, **named: Any) -> int:
        """The scratch memory that a call with these arguments needs."""
        return self.native.workspace_bytes(self._complete(arguments, named)[0])

    @property
    def op(self) -> Any:
        """The kernel as an operator of PyTorch, which takes all of its arguments."""
        from kiln.torch import op_of

        return op_of(self)

    def emit(self, what: str = "cuda", arch: str | None = None) -> str:
        """The kernel's "cuda", "ptx", "log", "report" or "mlir", for row-major, aligned tensors. Needs no GPU."""
        return self.native.emit(what, arch).decode(errors="replace")

    def cubin(self, arch: str | None = None) -> bytes:
        """The machine code, likewise."""
        return self.native.emit("cubin", arch)

    def _complete(self, arguments: tuple[Any, ...], named: dict[str, Any]) -> tuple[list[Any], tuple[int, ...]]:
        """A value for each parameter, and the places of the new outputs. It leaves only options in `named`."""
        if named or not self._least <= len(arguments) <= len(self._names):
            values = self._bind(arguments, named)
        else:
            values = [*arguments, *[None] * (len(self._names) - len(arguments))]
        fresh: tuple[int, ...] = ()
        for place in self.outputs:
            if values[place] is None:
                values[place] = self._allocate(place, values)
                fresh += (place,)
        return values, fresh

    def _bind(self, arguments: tuple[Any, ...], named: dict[str, Any]) -> list[Any]:
        names = self._names
        for key in named:
            if key not in names and key not in ("stream", "workspace"):
                raise TypeError(f"{self.name}() got an unexpected keyword argument '{key}'")
        # An argument named as an option is given by its place, unless no place is left for it.
        keyed = [
            name
            for place, name in enumerate(names)
            if name in named and (name not in ("stream", "workspace") or place >= len(arguments))
        ]
        places = [place for place, name in enumerate(names) if name not in keyed]
        needed = [place for place in places if self._forms[place] is None]
        if len(arguments) <= len(needed):
            places = needed
        if len(arguments) > len(places) or any(place in needed for place in places[len(arguments) :]):
            raise Error(
                f"error: {self.name} takes {len(names)} argument{'' if len(names) == 1 else 's'} ({', '.join(names)}), "
                f"but was given {len(arguments) + len(keyed)}"
            )
        values = [named.pop(name) if name in keyed else None for name in names]
        for place, value in zip(places, arguments):
            values[place] = value
        return values

    def _allocate(self, place: int, values: list[Any]) -> Any:
        dtype, extents = self._forms[place]
        try:
            model = [values[other] for other in self._models if values[other] is not None][0]
            return empty(model, [max(evaluate(extent, values), 0) for extent in extents], dtype)
        except (LookupError, ArithmeticError, TypeError):
            raise Error(
                f"error: the other arguments of {self.name} do not give the shape and device of "
                f"'{self._names[place]}'\n  help: check their ranks, or pass it"
            ) from None


def compile(  # noqa: A001
    file: str | os.PathLike[str],
    name: str | None = None,
    params: Mapping[str, Any] | None = None,
    *,
    arch: str | None = None,
    device: str | None = None,
    precise: bool = False,
    line_info: bool = False,
    schedule: str | None = None,
    include_dirs: Folders = (),
    **more: Any,
) -> Function:
    """Traces the kernel `name` of a .cpp or .mlir file, or its only one, with the keywords as its parameters.

    `params` holds any whose names Python or this function has taken, such as "in". `arch` chooses an older target.
    `device` is "gpu", "emulator" or "reference"; by default the tensors of each call decide. `include_dirs`
    are searched for headers.
    """
    settings = arch, device, bool(precise), bool(line_info), schedule
    kernel = native.Kernel(file, name, {**(params or {}), **more}, folder_list(include_dirs), *settings)
    return Function(kernel, repr(settings))
