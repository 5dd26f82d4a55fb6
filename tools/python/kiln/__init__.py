"""Kiln's kernels and operators as functions of PyTorch and NumPy tensors."""

from kiln import ops
from kiln._function import Function, compile
from kiln._native import Error, has_gpu, version
from kiln._types import View, view_as

__all__ = ["Error", "Function", "View", "compile", "has_gpu", "ops", "version", "view_as"]
