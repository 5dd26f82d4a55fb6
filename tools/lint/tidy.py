"""Runs clang-tidy on the files of a finished build, and remembers by content which were clean.

A file is checked again only when it, a header it includes, its flags, the settings or clang-tidy has changed. The
memory lies in the user's cache folder and holds no path of the checkout, so all checkouts share it.
"""

import argparse
import hashlib
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
TIDY = "clang-tidy-22"
MEMORY = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "kiln-tidy"


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def portable(text: str) -> str:
    return text.replace(str(ROOT), "")


@cache
def digest(file: Path) -> str:
    return hashlib.sha256(file.read_bytes().replace(bytes(ROOT), b"")).hexdigest()


def included_files(build: Path) -> dict[Path, list[Path]]:
    """For each source, the files that the compiler read: the source itself, then its headers."""

    @cache
    def locate(name: str) -> Path:
        return Path(os.path.normpath(build / name.strip()))

    found: dict[Path, list[Path]] = {}
    for record in output_of("ninja", "-C", build, "-t", "deps").split("\n\n"):
        files = [locate(line) for line in record.splitlines() if line.startswith(" ") and not line.endswith(".pch")]
        found |= {file: files for file in files if file.suffix == ".cpp"}
    return found


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", type=Path, help="sources or folders; all by default")
    parser.add_argument("--build", type=Path, default=ROOT / "build")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    options = parser.parse_args()
    build = options.build.resolve()

    commands = {Path(e["file"]): e["command"] for e in json.loads((build / "compile_commands.json").read_text())}
    wanted = [file.resolve() for file in options.files] or [ROOT]
    sources = [
        source
        for source in commands
        if source.suffix == ".cpp"
        and any(map(source.is_relative_to, wanted))
        and not any(map(source.is_relative_to, (build, ROOT / "tests/accept/programs")))
    ]
    if not sources:
        parser.error("the build compiles none of these files")
    includes = included_files(build)
    version = output_of(TIDY, "--version").splitlines()[0]

    def receipt(source: Path) -> Path | None:
        if source not in includes:
            return None
        settings = [folder / ".clang-tidy" for folder in source.parents if (folder / ".clang-tidy").exists()]
        facts = [version, portable(commands[source]), *sorted(map(digest, settings + includes[source]))]
        return MEMORY / hashlib.sha256("\n".join(facts).encode()).hexdigest()

    def check(source: Path) -> bool:
        done = subprocess.run([TIDY, "--quiet", "-p", build, source], capture_output=True, text=True)
        if done.returncode:
            print(done.stdout or done.stderr, end="", flush=True)
        elif file := receipt(source):
            file.touch()
        return not done.returncode

    MEMORY.mkdir(parents=True, exist_ok=True)
    stale = [source for source in sources if not ((file := receipt(source)) and file.exists())]
    with ThreadPoolExecutor(options.jobs) as pool:
        failed = list(pool.map(check, stale)).count(False)
    print(f"clang-tidy: {len(sources)} files, {len(sources) - len(stale)} remembered, {failed} with findings")
    return int(failed > 0)


if __name__ == "__main__":
    sys.exit(main())
