"""Describes PyTorch, NumPy and other DLPack tensors to the C API, without copying them."""

import ctypes
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

from kiln._native import Error

HOST, GPU = 1, 2  # DLPack's device types

# Each of Kiln's types: DLPack's code, its bits, and its name in PyTorch, NumPy and ml_dtypes.
_TYPES = {
    "f64": (2, 64, "float64"),
    "f32": (2, 32, "float32"),
    "f16": (2, 16, "float16"),
    "bf16": (4, 16, "bfloat16"),
    "e4m3": (10, 8, "float8_e4m3fn"),
    "e5m2": (12, 8, "float8_e5m2"),
    "e8m0": (14, 8, "float8_e8m0fnu"),
    "e2m1": (17, 4, "float4_e2m1fn_x2"),
    "i4": (0, 4, ""),
    "u4": (1, 4, ""),
    "boolean": (6, 8, "bool"),
    **{f"i{bits}": (0, bits, f"int{bits}") for bits in (8, 16, 32, 64)},
    **{f"u{bits}": (1, bits, f"uint{bits}") for bits in (8, 16, 32, 64)},
}
_BY_FOREIGN_NAME = {foreign: name for name, (_, _, foreign) in _TYPES.items() if foreign}


class CTensor(ctypes.Structure):
    """`kiln_tensor`, which is DLPack's `DLTensor`."""

    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


class _VersionedTensor(ctypes.Structure):
    """DLPack's `DLManagedTensorVersioned`."""

    _fields_ = (
        ("version", ctypes.c_uint32 * 2),
        ("manager", ctypes.c_void_p * 2),
        ("flags", ctypes.c_uint64),
        ("tensor", CTensor),
    )


TensorPointer = ctypes.POINTER(CTensor)
_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


@dataclass(frozen=True)
class View:
    """A tensor whose bits are read as another type. Made by `view_as`."""

    tensor: Any
    dtype: str


def view_as(tensor: Any, dtype: Any) -> View:
    """Reads `tensor` as a type that its library lacks, such as `uint16` as "bf16".

    For "i4", "u4" and "e2m1" each byte holds two elements along the last axis that has stride 1, the even one low.
    """
    return View(tensor, type_name(dtype))


@cache
def type_name(dtype: Any) -> str:
    """Kiln's name for a type of its own, of PyTorch or of NumPy."""
    text = dtype.__name__ if isinstance(dtype, type) else str(dtype).removeprefix("torch.")
    if text in _TYPES:
        return text
    if text in _BY_FOREIGN_NAME:
        return _BY_FOREIGN_NAME[text]
    raise Error(f"error: Kiln has no element type for {text}\n  help: use one of {', '.join(_TYPES)}")


def _type_fields(name: str) -> tuple[int, int, int]:
    code, bits, _ = _TYPES[name]
    return code, bits, 2 if bits == 4 else 1


def _describe(address: int, device: tuple[int, int], dtype: Any, shape: Sequence[int], steps: Sequence[int]) -> CTensor:
    sizes = ctypes.c_int64 * len(shape)
    return CTensor(address, *device, len(shape), *_type_fields(type_name(dtype)), sizes(*shape), sizes(*steps))


def _is_instance(value: Any, module: str, name: str) -> bool:
    """Without importing the module: if nobody has, no value is of its types."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def is_tensor(value: Any) -> bool:
    return isinstance(value, View) or hasattr(value, "__dlpack__")


class Tensor:
    """One tensor for the length of a call. It can be passed for a `TensorPointer`."""

    def __init__(self, value: Any, name: str, stream: Any = None) -> None:
        """`name` is for messages. `stream` is the one that the caller chose, if any."""
        self.owner = value.tensor if isinstance(value, View) else value
        self.read_only = False
        self.from_torch = _is_instance(self.owner, "torch", "Tensor")
        try:
            if self.from_torch:
                self.c = self._from_torch(self.owner)
            elif _is_instance(self.owner, "numpy", "ndarray"):
                self.c = self._from_numpy(self.owner)
            else:
                self.c = self._from_dlpack(self.owner, stream)
            if isinstance(value, View):
                self._reinterpret(value.dtype)
        except Error as error:
            raise Error(f"error: argument '{name}': {str(error).removeprefix('error: ')}") from None
        self._as_parameter_ = ctypes.pointer(self.c)

    @property
    def gpu_index(self) -> int | None:
        """None in host memory."""
        return None if self.c.device_type in (HOST, 3) else int(self.c.device_id)  # 3 is pinned host memory

    def has_type(self, name: str) -> bool:
        return (self.c.code, self.c.bits, self.c.lanes) == _type_fields(name)

    @staticmethod
    def _from_torch(tensor: Any) -> CTensor:
        device = tensor.device
        if device.type not in ("cpu", "cuda"):
            raise Error(f"it is on the device '{device}', not on the CPU or a CUDA GPU")
        if tensor.is_nested or tensor.layout != sys.modules["torch"].strided or tensor.is_neg():
            raise Error("it is not a plain strided tensor")
        place = (GPU, device.index) if device.type == "cuda" else (HOST, 0)
        return _describe(tensor.data_ptr(), place, tensor.dtype, tensor.shape, tensor.stride())

    def _from_numpy(self, array: Any) -> CTensor:
        if not array.dtype.isnative:
            raise Error("its bytes are in the other order\n  help: convert it with astype()")
        dtype, size = type_name(array.dtype), array.itemsize
        if any(stride % size and extent > 1 for stride, extent in zip(array.strides, array.shape, strict=True)):
            raise Error(f"its strides of {array.strides} bytes are not whole elements\n  help: pass a copy")
        address, self.read_only = array.__array_interface__["data"]
        return _describe(address, (HOST, 0), dtype, array.shape, [stride // size for stride in array.strides])

    def _from_dlpack(self, value: Any, stream: Any) -> CTensor:
        if not hasattr(value, "__dlpack__"):
            raise Error(f"it is a {type(value).__name__}, not a tensor of PyTorch, NumPy or DLPack")
        # The producer orders its pending work before this stream. DLPack numbers the default one 1.
        ordered = {"stream": stream_handle(stream) or 1} if value.__dlpack_device__()[0] in (GPU, 13) else {}
        try:
            self._capsule = value.__dlpack__(max_version=(1, 1), **ordered)
        except TypeError:
            self._capsule = value.__dlpack__(**ordered)
        kind = _capsule_name(self._capsule)
        address = _capsule_pointer(self._capsule, kind)
        if kind == b"dltensor":
            return CTensor.from_buffer_copy(CTensor.from_address(address))
        managed = _VersionedTensor.from_address(address)
        if managed.version[0] != 1:
            raise Error(f"it uses version {managed.version[0]} of DLPack, and Kiln reads version 1")
        self.read_only = bool(managed.flags & 1)
        return CTensor.from_buffer_copy(managed.tensor)

    def _reinterpret(self, dtype: str) -> None:
        code, bits, lanes = _type_fields(dtype)
        if bits * lanes != self.c.bits * self.c.lanes:
            raise Error(f"{dtype} is stored in {bits * lanes} bits, but its elements have {self.c.bits * self.c.lanes}")
        self.c.code, self.c.bits, self.c.lanes = code, bits, lanes


def stream_handle(stream: Any) -> int:
    """The `CUstream` of an integer, or of a stream of PyTorch or CuPy. None is the default stream."""
    handle = getattr(stream, "cuda_stream", getattr(stream, "ptr", 0 if stream is None else stream))
    if not isinstance(handle, int) or handle < 0:
        raise Error(f"error: {stream!r} is not a stream\n  help: pass a torch.cuda.Stream, or a handle as an integer")
    return handle


def stream_for(tensors: Iterable[Tensor], stream: Any = None) -> int:
    """The stream that the caller chose, else PyTorch's current one on the tensors' GPU, else the default."""
    if stream is None:
        for tensor in tensors:
            if tensor.from_torch and tensor.gpu_index is not None:
                return stream_handle(sys.modules["torch"].cuda.current_stream(tensor.gpu_index))
    return stream_handle(stream)


def workspace_span(workspace: Any, gpu_index: int | None, stream: Any = None) -> tuple[int | None, int]:
    """The address and bytes of a workspace that the caller gave for a call on that GPU, or on the host for None."""
    if workspace is None:
        return None, 0
    tensor = Tensor(workspace, "workspace", stream)
    c = tensor.c
    if c.ndim != 1 or (c.strides and c.shape[0] > 1 and c.strides[0] != 1) or tensor.read_only:
        raise Error("error: the workspace must be a writable, contiguous tensor of one axis")
    if tensor.gpu_index != gpu_index:
        raise Error("error: the workspace is not on the same device as the arguments")
    return (c.data or 0) + c.byte_offset, c.shape[0] * c.bits * c.lanes // 8
