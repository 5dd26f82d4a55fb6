"""kilnc's command line: help, suggestions and exit statuses."""

import re
from pathlib import Path

import pytest

KERNELS = Path(__file__).resolve().parent / "kernels.cpp"


@pytest.mark.parametrize("command", [[], ["run"], ["tune"]])
def test_help_has_examples_and_the_manual_has_every_option(kilnc, command):
    text = kilnc(*command, "--help").stdout
    assert "Examples:\n  " + " ".join(["kilnc", *command, "matmul.cpp"]) in text
    manual = (KERNELS.parents[2] / "docs/kilnc.md").read_text()
    assert [option for option in re.findall(r"--[a-z-]+", text) if option not in manual] == []


def test_version(kilnc):
    assert re.fullmatch(r"kilnc \d+\.\d+\.\d+\n", kilnc("--version").stdout)


@pytest.mark.parametrize(
    "line, message",
    [
        ("", "no FILE is given"),
        ("a.cpp --kernal x", "did you mean '--kernel'?"),
        ("a.cpp --emit cubn", "did you mean 'cubin'?"),
        ("a.cpp --emit", "--emit"),
        ("a.cpp b.cpp", "kilnc takes one FILE"),
        ("a.cpp stages=2", "-D sets a parameter"),
        ("rnu a.cpp", "did you mean 'run'?"),
        ("a.cpp -D stages", "NAME=VALUE"),
        ("a.cpp --arch sm_70", "'sm_70' is not an architecture"),
        ("a.cpp --arch sm_75,sm_80", "only --emit lib takes several"),
        ("a.cpp --emit lib", "needs -o FOLDER"),
        ("a.cpp --operand A:alignment=3", "choose from 1, 2, 4, 8, 16"),
        ("run a.cpp --device emulater", "did you mean 'emulator'?"),
        ("run a.cpp --completion never", "choose from random, early, late"),
        ("run a.cpp X=a.npy X=b.npy", "X is given twice"),
        ("run a.cpp x.npy", "NAME=FILE.npy"),
        ("run a.cpp -o y.npy", "-o needs --emit"),
    ],
)
def test_wrong_usage_is_found_before_the_file_is_read(kilnc, line, message):
    done = kilnc(*line.split(), status=2)
    assert message in done.stderr and done.stderr.startswith("kilnc: error: ") and not done.stdout


@pytest.mark.parametrize(
    "line, message",
    [
        ("", "ramp, same, twice, unpack"),
        ("--kernel twise", "did you mean 'twice'?"),
        ("--kernel twice -D blok=32", "did you mean 'block'?"),
        ("--kernel twice -D block=big", "big"),
    ],
)
def test_a_name_that_the_file_lacks(kilnc, line, message):
    assert message in kilnc(KERNELS, *line.split(), status=1).stderr


def test_list(kilnc):
    assert kilnc(KERNELS, "--list").stdout == "ramp\nsame\ntwice\nunpack\n"


def test_files_that_cannot_be_compiled(kilnc):
    assert "absent.cpp" in kilnc("absent.cpp", status=1).stderr
    Path("broken.cpp").write_text("\nint x = ;\n")
    assert "broken.cpp:2" in kilnc("broken.cpp", status=1).stderr
    Path("broken.mlir").write_text("\ntile.kernal\n")
    assert "broken.mlir" in kilnc("broken.mlir", status=1).stderr
