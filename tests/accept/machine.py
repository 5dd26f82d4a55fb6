"""Lets a script that needs a GPU show as skipped without one."""

import ctypes
import importlib.util
import sys

SKIPPED = 77


def has_gpu() -> bool:
    try:
        driver, count = ctypes.CDLL("libcuda.so.1"), ctypes.c_int()
    except OSError:
        return False
    return driver.cuInit(0) == 0 and driver.cuDeviceGetCount(ctypes.byref(count)) == 0 and count.value > 0


def require_gpu(*modules: str) -> None:
    """Exits as skipped unless there is a GPU and each of `modules` is installed."""
    missing = [name for name in modules if not importlib.util.find_spec(name)] if has_gpu() else ["a GPU"]
    if missing:
        print(f"skipped: needs {' and '.join(missing)}")
        sys.exit(SKIPPED)
