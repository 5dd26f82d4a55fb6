"""Finds libkiln.so and calls its C API."""

import ctypes
import os
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any


class Error(RuntimeError):
    """A mistake in a kernel, its arguments or the installation."""

    __module__ = "kiln"


def _library_path() -> str:
    if named := os.environ.get("KILN_LIBRARY"):
        return named
    package = Path(__file__).resolve().parent
    roots = [package, *(root for checkout in package.parents[2:3] for root in (checkout / "build", checkout))]
    for root in roots:
        if (root / "lib/libkiln.so").is_file():
            return str(root / "lib/libkiln.so")
    return "libkiln.so"


@cache
def library() -> ctypes.CDLL:
    try:
        loaded = ctypes.CDLL(_library_path())
        loaded.kiln_last_error.restype = loaded.kiln_version.restype = ctypes.c_char_p
    except (OSError, AttributeError) as error:
        raise Error(
            f"error: cannot load Kiln's library: {error}\n"
            "  help: install Kiln's wheel, run `tools/dev build`, or set KILN_LIBRARY to libkiln.so"
        ) from error
    for folder in sys.path:
        if Path(folder, "nvidia").is_dir():
            loaded.kiln_add_packages_folder(os.fsencode(Path(folder).absolute()))
    return loaded


def native(name: str, *types: Any) -> Callable[..., None]:
    """The C function `name`, whose parameters have these ctypes types and whose failure raises `Error`."""

    @cache
    def bound() -> Any:
        return ctypes.CFUNCTYPE(ctypes.c_int, *types)((name, library()))

    def call(*arguments: Any) -> None:
        if bound()(*arguments):
            raise Error(library().kiln_last_error().decode(errors="replace"))

    return call


def c_text(text: "str | os.PathLike[str] | None") -> bytes | None:
    """Text for a `const char*`, which a NUL would cut short."""
    encoded = None if text is None else os.fsencode(text)
    if encoded and b"\0" in encoded:
        raise Error(f"error: {text!r} holds a NUL character")
    return encoded


def version() -> str:
    """The version of the library, such as "0.1.0"."""
    return str(library().kiln_version().decode())


def has_gpu() -> bool:
    """Whether there is a GPU that Kiln can use."""
    return bool(library().kiln_has_gpu())
