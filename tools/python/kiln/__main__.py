"""Runs the `kilnc` that came with this package."""

import os
import sys

from kiln._native import FOLDER


def main() -> None:
    os.execv(FOLDER.parent / "bin/kilnc", ["kilnc", *sys.argv[1:]])


if __name__ == "__main__":
    main()
