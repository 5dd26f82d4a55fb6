"""Loads the native module, which lies beside libkiln.so."""

import os
import sys
from collections.abc import Iterable
from pathlib import Path


def _folder() -> Path:
    if named := os.environ.get("KILN_LIBRARY"):
        return Path(named).absolute().parent
    package = Path(__file__).resolve().parent
    roots = [package, *(root for checkout in package.parents[2:3] for root in (checkout / "build", checkout))]
    return next((root for root in roots if (root / "lib/libkiln.so").is_file()), package) / "lib"


FOLDER = _folder()
sys.path.insert(0, str(FOLDER))
try:
    import _kiln as native
except ImportError as error:
    raise ImportError(
        f"error: cannot load Kiln's binding from {FOLDER}: {error}\n"
        "  help: install Kiln's wheel, run `tools/dev build`, or set KILN_LIBRARY to libkiln.so in a built lib/"
    ) from error
finally:
    sys.path.remove(str(FOLDER))

for _packages in sys.path:
    if Path(_packages, "nvidia").is_dir():
        native.add_packages_folder(Path(_packages).absolute())

Error, has_gpu, version = native.Error, native.has_gpu, native.version
Folders = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]


def folder_list(folders: Folders) -> "list[str | os.PathLike[str]]":
    return [folders] if isinstance(folders, str | os.PathLike) else list(folders)


__all__ = ["FOLDER", "Error", "Folders", "folder_list", "has_gpu", "native", "version"]
