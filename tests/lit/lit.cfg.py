"""Runs each .mlir file here through its RUN lines. By hand: lit -v tests/lit, with -Dbuild=DIR for another build."""

import os
from pathlib import Path

import lit.formats

here = Path(__file__).resolve().parent
build = Path(lit_config.params.get("build", here.parents[1] / "build")).resolve()
llvm_tools = lit_config.params.get("llvm_tools", "/usr/lib/llvm-22/bin")

config.name = "kiln"
config.test_format = lit.formats.ShTest()
config.suffixes = [".mlir"]
config.excludes = ["inputs"]
config.test_source_root = str(here)
config.test_exec_root = str(build / "tests" / "lit")
config.environment["PATH"] = os.pathsep.join([str(build / "bin"), llvm_tools, os.environ["PATH"]])
config.environment["KILN_CACHE_DIR"] = str(build / "tests" / "cache")
# kiln-opt on the test's own text, after the aliases that the tests share.
config.substitutions.append(("%opt", f"cat '{here}/inputs/aliases.mlir' %s | kiln-opt --mlir-print-local-scope"))
