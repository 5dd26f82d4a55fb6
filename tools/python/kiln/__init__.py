"""Kiln's kernels and operators as functions of PyTorch and NumPy tensors."""

import importlib
from typing import Any

from kiln._function import Function, compile
from kiln._native import Error, has_gpu, version
from kiln._tensors import View, view_as

__all__ = ["Error", "Function", "View", "compile", "has_gpu", "version", "view_as"]


def __getattr__(name: str) -> Any:
    if name == "ops":
        return importlib.import_module("kiln.ops")
    raise AttributeError(f"module 'kiln' has no attribute {name!r}")
