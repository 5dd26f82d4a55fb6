"""The files that kilnc reads: it finds them, sees them change, and replaces none."""

import os
from pathlib import Path

import numpy as np
import pytest

SOURCE = """#include <kiln/language.h>
#include "k.h"
using namespace kiln;
Kernel k(const Params& p) {
  return kernel("k", [&] {
    Tensor X = input("X", f32, {1}), Y = output("Y", f32, {1});
    grid({1}, p.get("threads", 32));
    Y(0) = X(0) * factor;
  });
}
KILN_EXPORT(k);
"""


@pytest.fixture
def files(kilnc):
    Path("k.cpp").write_text(SOURCE)
    Path("k.h").write_text("constexpr int factor = 3;\n")
    np.save("x.npy", np.ones(1, np.float32))


def result(kilnc, *words, file="k.cpp"):
    kilnc("run", file, "X=x.npy", "Y=y.npy", *words, errors="replace")
    return np.load("y.npy")[0]


@pytest.mark.parametrize(
    "line",
    [
        "k.cpp --emit lib --arch sm_80 -o .",
        "k.cpp -o k.h",
        "k.cpp -o link",
        "k.cpp --emit mlir -o twin",
        "run k.cpp X=x.npy Y=k.cpp --device reference",
        "run k.cpp X=x.npy Y=x.npy --device reference",
        "run k.cpp X=x.npy Y=y.npy --emit cuda -o x.npy --device reference",
        "tune k.cpp X=x.npy -D threads=32 -o k.h --device reference",
    ],
)
def test_no_output_replaces_what_was_read(kilnc, files, line):
    os.symlink("k.h", "link")
    os.link("k.cpp", "twin")
    before = {name: Path(name).read_bytes() for name in os.listdir()}
    assert "would overwrite" in kilnc(*line.split(), status=2).stderr
    assert {name: Path(name).read_bytes() for name in os.listdir()} == before


def test_headers_are_searched_in_order(kilnc, files):
    for folder in ("first", "second one"):
        os.mkdir(folder)
    os.rename("k.h", "second one/k.h")
    words = ("-Ifirst", "-I", "second one", "--device", "reference")
    assert result(kilnc, *words) == 3
    Path("first/k.h").write_text("constexpr int factor = 4;\n")
    assert result(kilnc, *words) == 4


@pytest.mark.parametrize("name", ['a"b\\', "größe 行 %s {0} ??-", "-x\n*"])
def test_any_file_name(kilnc, files, name):
    file = f"./{name}.cpp"
    os.rename("k.cpp", file)
    assert result(kilnc, "--device", "emulator", "--line-info", "--emit", "ptx", file=file) == 3
