"""The user's C++ functions, for the operators' kernels."""

import hashlib
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from kiln._native import Error, Folders, folder_list, native


@dataclass(frozen=True, eq=False)
class Hook:
    """An epilogue, a change of scores or a mask. Calling it gives the same with the tensors that it reads."""

    name: str
    key: str  # by which PyTorch's graphs know it
    values: int  # how many it takes
    function: native.Hook
    tensors: tuple[Any, ...] = ()

    def __call__(self, *tensors: Any) -> "Hook":
        return Hook(self.name, self.key, self.values, self.function, tensors)


_loaded: dict[str, Hook] = {}


def hook(file: "str | os.PathLike[str]", name: str, include_dirs: Folders = ()) -> Hook:
    """The function that a `.cpp` offers by `KILN_EXPORT_HOOK(name)`. The file is built and executed."""
    function = native.Hook(file, name, folder_list(include_dirs))
    key = f"{name}_{hashlib.sha256(Path(file).read_bytes()).hexdigest()[:12]}"
    # The same text means another function if its headers differ.
    while not (made := _loaded.setdefault(key, Hook(name, key, function.values(), function))).function.is_same(
        function
    ):
        key += "+"
    return made


def find_hook(key: str) -> Hook:
    if key not in _loaded:
        raise Error(f"error: this graph uses the hook '{key}', which is not loaded\n  help: call ops.hook on its file")
    return _loaded[key]
