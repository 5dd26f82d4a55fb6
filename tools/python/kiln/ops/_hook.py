"""The user's C++ functions, for the operators' kernels."""

import os
from ctypes import POINTER, byref, c_char_p, c_int, c_size_t
from dataclasses import dataclass, replace
from typing import Any

from kiln._function import Folders, c_folders
from kiln._native import c_text, native

_load = native("kiln_operator_load_hook", c_char_p, c_char_p, POINTER(c_char_p), c_size_t, POINTER(c_int))


@dataclass(frozen=True, eq=False)
class Hook:
    """An epilogue, a change of scores or a mask. Calling it gives the same with the tensors that it reads."""

    name: str
    number: int  # by which the library knows it
    tensors: tuple[Any, ...] = ()

    def __call__(self, *tensors: Any) -> "Hook":
        return replace(self, tensors=tensors)


def hook(file: "str | os.PathLike[str]", name: str, include_dirs: Folders = ()) -> Hook:
    """The function that a `.cpp` offers by `KILN_EXPORT_HOOK(name)`. The file is built and executed."""
    number, folders = c_int(), c_folders(include_dirs)
    _load(c_text(file), c_text(name), folders, len(folders), byref(number))
    return Hook(name, number.value)
