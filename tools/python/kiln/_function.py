"""A kernel from a file, as a Python function."""

import ctypes
import numbers
import os
import weakref
from collections.abc import Iterable, Mapping
from ctypes import POINTER, Array, byref, c_char_p, c_int, c_size_t, c_uint, c_void_p
from typing import Any

from kiln._native import Error, c_text, library, native
from kiln._tensors import Tensor, TensorPointer, is_tensor, stream_for, type_name, workspace_span

_TENSOR, _READ_ONLY_TENSOR, _SIGNED, _UNSIGNED, _REAL = range(5)


class _Argument(ctypes.Structure):
    """`kiln_argument`."""

    _fields_ = (
        ("kind", ctypes.c_int32),
        ("tensor", TensorPointer),
        ("integer", ctypes.c_int64),
        ("real", ctypes.c_double),
    )


_Texts, _Arguments, _Out = POINTER(c_char_p), POINTER(_Argument), POINTER(c_void_p)
_load = native("kiln_kernel_load_with_includes", c_char_p, c_char_p, c_size_t, _Texts, _Texts, c_size_t, _Texts, _Out)
_set_schedule = native("kiln_kernel_set_schedule", c_void_p, c_char_p)
_emit = native("kiln_kernel_emit", c_void_p, c_char_p, c_char_p, c_uint, _Out, POINTER(c_size_t))
_create = native("kiln_function_create", c_void_p, c_char_p, c_char_p, c_int, c_uint, _Out)
_workspace_bytes = native("kiln_function_workspace_bytes", c_void_p, _Arguments, c_size_t, POINTER(c_size_t))
_launch = native("kiln_function_launch", c_void_p, _Arguments, c_size_t, c_void_p, c_void_p, c_size_t)


def _is_boolean(value: Any) -> bool:
    return isinstance(value, bool) or (type(value).__module__ == "numpy" and type(value).__name__ in ("bool", "bool_"))


def parameter_text(value: Any) -> str:
    if _is_boolean(value):
        return "true" if value else "false"
    if isinstance(value, str | numbers.Real):
        return str(value)
    return type_name(value)


def _scalar(value: Any, name: str) -> _Argument:
    if _is_boolean(value) or isinstance(value, numbers.Integral):
        if not -(2**63) <= int(value) < 2**64:
            raise Error(f"error: argument '{name}' is {value}, which does not fit 64 bits")
        return _Argument(_SIGNED if value < 0 else _UNSIGNED, integer=int(value))
    if isinstance(value, numbers.Real):
        return _Argument(_REAL, real=float(value))
    raise Error(f"error: argument '{name}' is a {type(value).__name__}, which is neither a tensor nor a number")


class Function:
    """A kernel to call with tensors and numbers, in the order declared. Made by `compile`.

    It runs where its tensors are: on their GPU, without waiting, or on the emulator if they are in host memory.
    """

    def __init__(self, kernel: c_void_p, arch: str | None, device: str | None, flags: int) -> None:
        self._kernel, self._arch, self._device, self._flags = kernel, arch, device, flags
        self._handles: dict[int | None, c_void_p] = {}
        # At exit another thread may still be in a call, so nothing is freed then.
        weakref.finalize(self, self._free, kernel, self._handles).atexit = False
        self.name = self.emit("name")
        self._names = self.emit("arguments").splitlines()

    @staticmethod
    def _free(kernel: c_void_p, handles: dict[int | None, c_void_p]) -> None:
        for handle in handles.values():
            library().kiln_function_free(handle)
        library().kiln_kernel_free(kernel)

    def __repr__(self) -> str:
        return f"<kiln.Function {self.emit('signature')}>"

    def __reduce__(self) -> Any:
        raise TypeError("a kiln.Function cannot be copied or pickled; call kiln.compile again, which is cached")

    def __call__(self, *arguments: Any, stream: Any = None, workspace: Any = None) -> None:
        """Launches on `stream`, by default PyTorch's current one. Kiln allocates any workspace that is not given."""
        converted, tensors, gpu_index = self._convert(arguments, stream)
        scratch = workspace_span(workspace, gpu_index, stream)
        _launch(self._handle(gpu_index), converted, len(converted), stream_for(tensors, stream), *scratch)

    def workspace_bytes(self, *arguments: Any) -> int:
        """The scratch memory that a call with these arguments needs."""
        converted, _tensors, gpu_index = self._convert(arguments, None)
        size = c_size_t()
        _workspace_bytes(self._handle(gpu_index), converted, len(converted), byref(size))
        return size.value

    def emit(self, what: str = "cuda", arch: str | None = None) -> str:
        """The kernel's "cuda", "ptx", "log", "report" or "mlir", for row-major, aligned tensors. Needs no GPU."""
        return self._bytes(what, arch).decode(errors="replace")

    def cubin(self, arch: str | None = None) -> bytes:
        """The machine code, likewise."""
        return self._bytes("cubin", arch)

    def _bytes(self, what: str, arch: str | None) -> bytes:
        address, size = c_void_p(), c_size_t()
        _emit(self._kernel, c_text(what), c_text(arch or self._arch), self._flags, byref(address), byref(size))
        return ctypes.string_at(address, size.value)

    def _convert(self, arguments: tuple[Any, ...], stream: Any) -> tuple[Any, list[Tensor], int | None]:
        """The C arguments, the tensors that must outlive them, and the GPU that those are on."""
        converted, tensors = (_Argument * len(arguments))(), []
        for place, value in enumerate(arguments):
            name = self._names[place] if place < len(self._names) else str(place)
            if is_tensor(value):
                tensors.append(tensor := Tensor(value, name, stream))
                converted[place] = _Argument(
                    _READ_ONLY_TENSOR if tensor.read_only else _TENSOR, ctypes.pointer(tensor.c)
                )
            else:
                converted[place] = _scalar(value, name)
        return converted, tensors, next((each.gpu_index for each in tensors if each.gpu_index is not None), None)

    def _handle(self, gpu_index: int | None) -> c_void_p:
        if gpu_index not in self._handles:
            device, made = self._device or ("emulator" if gpu_index is None else "gpu"), c_void_p()
            index = -1 if gpu_index is None else gpu_index
            _create(self._kernel, c_text(device), c_text(self._arch), index, self._flags, byref(made))
            if self._handles.setdefault(gpu_index, made) is not made:  # another thread came first
                library().kiln_function_free(made)
        return self._handles[gpu_index]


Folders = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]


def c_folders(folders: Folders) -> "Array[c_char_p]":
    """One folder or several, as C takes them."""
    texts = list(map(c_text, [folders] if isinstance(folders, str | os.PathLike) else folders))
    return (c_char_p * len(texts))(*texts)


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
    given = {**(params or {}), **more}
    texts = c_char_p * len(given)
    names, values = texts(*map(c_text, given)), texts(*(c_text(parameter_text(value)) for value in given.values()))
    kernel, folders = c_void_p(), c_folders(include_dirs)
    _load(c_text(file), c_text(name), len(given), names, values, len(folders), folders, byref(kernel))
    function = Function(kernel, arch, device, bool(precise) | bool(line_info) << 1)
    if schedule:
        _set_schedule(kernel, c_text(schedule))
    return function
