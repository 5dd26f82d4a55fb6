"""The fuzzer's printed programs are what it ran, under each C++ compiler."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from conftest import KILNC, ROOT

COMPILERS = ["g++", "clang++-22"]


def show(*words):
    return subprocess.run(
        [KILNC.with_name("kiln-fuzz"), "--show", *words], capture_output=True, text=True, check=True
    ).stdout


def without_lines(mlir):
    return re.sub(r" loc\(([^()]|\([^()]*\))*\)", "", mlir)


def using(compiler):
    if not shutil.which(compiler):
        pytest.skip(f"there is no {compiler}")
    return os.environ | {"CXX": compiler}


@pytest.mark.parametrize("seed", range(4))
def test_a_printed_program_traces_to_the_same_kernel(kilnc, seed):
    Path("fuzzed.cpp").write_text(show("--seed", str(seed)))
    traced = kilnc("fuzzed.cpp", "--emit", "mlir", env=using(COMPILERS[seed % 2])).stdout
    assert without_lines(traced) == without_lines(show("--seed", str(seed), "--stored"))


def test_habits_give_a_seed_another_program_that_is_always_the_same():
    assert show("--habits") == show("--habits") != show()


def test_compilers_that_evaluate_arguments_in_other_orders_agree(kilnc):
    words = ROOT / "tests/accept/programs/grouped.cpp", "--kernel", "split_rows", "--emit", "mlir"
    first, second = (kilnc(*words, env=using(compiler)).stdout for compiler in COMPILERS)
    assert first == second
    assert re.findall(r'tile.alloc "(\w+)"', first) == ["c", "a", "b"]
    assert {"begin", "rows", "tiles", "row", "col", "tile"} <= set(re.findall(r'loc\("(\w+)"\(', first))
