"""What the binding asks about tensors of PyTorch, NumPy and other libraries, and new tensors of the first two."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from kiln._hook import Hook
from kiln._native import Error
from kiln._types import TYPES, View, type_name

_DLPACK_GPUS = (2, 13)  # plain and managed memory


@dataclass(frozen=True)
class StandIn:
    """A row-major tensor without memory, for a call that is only checked."""

    shape: tuple[int, ...]
    dtype: str


def is_torch(value: Any) -> bool:
    """Without importing it: if nobody has, no value is of its types."""
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def _is_numpy(value: Any) -> bool:
    return isinstance(value, getattr(sys.modules.get("numpy"), "ndarray", ()))


def kind_of(cls: type) -> int:
    """1 for `View`, 2 for PyTorch's ordinary tensors, 3 for its subclasses that take operations over, and else 0."""
    tensor: Any = getattr(sys.modules.get("torch"), "Tensor", None)
    if tensor is None or not issubclass(cls, tensor):
        return int(issubclass(cls, View))
    return 2 if getattr(cls, "__torch_dispatch__", None) is tensor.__torch_dispatch__ else 3


def stored(value: Any) -> Any:
    return value.tensor if isinstance(value, View) else value


def torch_tensors(value: Any) -> list[Any]:
    """All of PyTorch's in an argument or a list of them, those of views and hooks included."""
    members = value.tensors if isinstance(value, Hook) else value
    if isinstance(members, (list, tuple)):
        return [tensor for member in members for tensor in torch_tensors(member)]
    return [stored(value)] if is_torch(stored(value)) else []


def stream_for(values: Any, stream: Any) -> int:
    """The `CUstream` that the caller chose, else PyTorch's current one on the tensors' GPU, else the default."""
    if stream is None:
        tensor = next((tensor for tensor in torch_tensors(values) if tensor.is_cuda), None)
        stream = 0 if tensor is None else sys.modules["torch"].cuda.current_stream(tensor.device)
    handle = getattr(stream, "cuda_stream", getattr(stream, "ptr", stream))
    if not isinstance(handle, int) or not 0 <= handle < 2**64:
        raise Error(f"error: {stream!r} is not a stream\n  help: pass a torch.cuda.Stream, or a handle as an integer")
    return handle


def _describe_torch(tensor: Any) -> Any:
    if tensor.is_nested or tensor.layout != sys.modules["torch"].strided or tensor.is_neg():
        return "it is not a plain strided tensor"
    if tensor.is_meta or kind_of(type(tensor)) == 3:
        return None
    if tensor.device.type not in ("cpu", "cuda"):
        return f"it is on the device '{tensor.device}', not on the CPU or a CUDA GPU"
    try:
        has_memory = tensor.untyped_storage().data_ptr() != 0 or tensor.numel() == 0
    except RuntimeError:
        has_memory = False
    if not has_memory:
        return "it has no memory of its own"
    gpu = tensor.device.index if tensor.is_cuda else None
    return tensor.data_ptr(), gpu, type_name(tensor.dtype), tuple(tensor.shape), tensor.stride(), False


def _describe_numpy(array: Any) -> Any:
    if not array.dtype.isnative:
        return "its bytes are in the other order\n  help: convert it with astype()"
    dtype, size = type_name(array.dtype), array.itemsize
    if any(stride % size and extent > 1 for stride, extent in zip(array.strides, array.shape, strict=True)):
        return f"its strides of {array.strides} bytes are not whole elements\n  help: pass a copy"
    address, read_only = array.__array_interface__["data"]
    return address, None, dtype, array.shape, [stride // size for stride in array.strides], read_only


def describe(value: Any, values: Any, stream: Any) -> Any:
    """A tensor's facts or its DLPack capsule; why it is refused; or None if only PyTorch's dispatcher can read it."""
    try:
        if is_torch(value):
            return _describe_torch(value)
        if _is_numpy(value):
            return _describe_numpy(value)
    except Error as error:
        return str(error).removeprefix("error: ")
    if isinstance(value, StandIn):
        return 0, None, value.dtype, value.shape, None, False
    if not hasattr(value, "__dlpack__"):
        return f"it is a {type(value).__name__}, not a tensor of PyTorch, NumPy or DLPack"
    # The producer orders its pending work before the launch's stream. DLPack numbers the default one 1.
    ordered = {"stream": stream_for(values, stream) or 1} if value.__dlpack_device__()[0] in _DLPACK_GPUS else {}
    try:
        return value.__dlpack__(max_version=(1, 1), **ordered)
    except TypeError:
        return value.__dlpack__(**ordered)


def _own(value: Any) -> Any:
    tensor = stored(value)
    if not (is_torch(tensor) or _is_numpy(tensor)):
        raise Error(
            f"error: Kiln allocates outputs only beside tensors of PyTorch and NumPy, not a {type(tensor).__name__}\n"
            "  help: pass the outputs"
        )
    return tensor


def type_of(value: Any) -> str:
    if isinstance(value, View):
        return value.dtype
    return type_name((value if hasattr(value, "dtype") else _own(value)).dtype)


def shape_of(value: Any) -> tuple[int, ...]:
    """As Kiln counts it, in elements."""
    if hasattr(value, "itemsize") and value.itemsize > 1:
        return tuple(value.shape)
    tensor = _own(value)
    shape, bits = list(tensor.shape), TYPES[type_of(value)][0]
    if bits == 8 * tensor.itemsize:
        return tuple(shape)
    steps = tensor.stride() if is_torch(tensor) else [stride // tensor.itemsize for stride in tensor.strides]
    adjacent = [axis for axis, step in enumerate(steps) if step == 1]
    for axis in (adjacent or [axis for axis, size in enumerate(shape) if size < 2])[-1:]:
        shape[axis] = shape[axis] * 8 * tensor.itemsize // bits
    return tuple(shape)


def empty(like: Any, shape: Sequence[int], dtype: str) -> Any:
    """A new row-major tensor of the library and on the device of `like`; a `View` for a type that the library lacks."""
    bits, name = TYPES[dtype]
    if bits == 4 and shape:
        shape = (*shape[:-1], (shape[-1] + 1) // 2)
    tensor = stored(like)
    if is_torch(tensor):
        torch = sys.modules["torch"]
        own = getattr(torch, name, None)
        # PyTorch reads separate sizes faster than a tuple.
        made = tensor.new_empty(*shape or ((),), dtype=own or torch.uint8)
    else:
        usual, numpy = _own(tensor).dtype, sys.modules["numpy"]
        own = usual if usual.name == name else getattr(numpy, name.replace("bool", "bool_"), None)
        made = numpy.empty(shape, f"uint{max(bits, 8)}" if own is None else own)
    return View(made, dtype) if own is None else made
