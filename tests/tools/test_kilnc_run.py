"""`kilnc run` and `kilnc tune`, on files as NumPy writes them."""

import io
import os
from pathlib import Path

import numpy as np
import pytest

KERNELS = Path(__file__).resolve().parent / "kernels.cpp"


@pytest.fixture
def run(kilnc):
    def run_kernel(kernel, line, *more, device="reference", status=0):
        return kilnc("run", KERNELS, "--kernel", kernel, "--device", device, *line.split(), *more, status=status)

    return run_kernel


def saved(array):
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


@pytest.mark.parametrize("version, order, code", [(1, "C", "<f4"), (1, "F", ">f4"), (2, "F", "<f4"), (3, "C", ">f4")])
def test_every_way_that_numpy_writes(run, version, order, code):
    x = np.arange(30, dtype=np.float32).reshape(2, 3, 5)
    with open("x in.npy", "wb") as file:
        np.lib.format.write_array(file, np.asarray(x, code, order), (version, 0))
    run("same", "", "X=x in.npy", "Y=y=out.npy")
    assert Path("y=out.npy").read_bytes() == saved(x)


@pytest.mark.parametrize(
    "dtype, stored",
    {"f16": "f2", "f64": "f8", "bf16": "u2", "e4m3": "u1", "i4": "u1", "i64": "i8", "boolean": "?"}.items(),
)
def test_how_each_type_is_stored(run, dtype, stored):
    x = (np.arange(12).reshape(2, 2, 3) * 9).astype(stored)
    np.save("x.npy", x)
    run("same", f"-D type={dtype} X=x.npy Y=y.npy")
    assert Path("y.npy").read_bytes() == saved(x)


def test_an_empty_tensor(run):
    np.save("x.npy", np.zeros((2, 0, 4), np.float32))
    run("same", "X=x.npy Y=y.npy")
    assert np.load("y.npy").shape == (2, 0, 4)


@pytest.mark.parametrize("device", ["reference", "emulator"])
def test_scalars_a_given_dim_an_inout_and_poison(run, device):
    np.save("tally.npy", np.array([2**40]))
    run("ramp", "N=34 start=-0.5 step=-2 Y=y.npy tally=tally.npy --completion late --seed 7", device=device)
    np.testing.assert_array_equal(np.load("y.npy"), [*(-0.5 - 2 * np.arange(32)), np.nan, np.nan])
    assert np.load("tally.npy").tolist() == [2**40 + 1]


@pytest.mark.parametrize("given, want", [("", [11, 22, 13, 24]), ("N=3", [11, 22, 13])])
def test_a_table_and_packed_rows_of_odd_length(run, given, want):
    np.save("x.npy", np.array([0x21, 0x43], np.uint8))
    np.save("offsets.npy", np.array([10, 20], np.int32))
    run("unpack", f"X=x.npy offsets=offsets.npy Y=y.npy {given}")
    assert np.load("y.npy").tolist() == want


@pytest.mark.parametrize(
    "kernel, line, status, message",
    [
        ("ramp", "start=0 step=1 Y=y.npy tally=one.npy", 2, "add N=NUMBER"),
        ("ramp", "N=4 start=0 tally=one.npy", 2, "also needs step=NUMBER Y=FILE.npy"),
        ("ramp", "N=4 start=0 step=1 Y=y.npy taly=one.npy", 2, "did you mean 'tally'?"),
        ("ramp", "N=4 start=zero step=1 Y=y.npy tally=one.npy", 2, "'zero' is not a number"),
        ("ramp", "N=-4 start=0 step=1 Y=y.npy tally=one.npy", 2, "'-4' is not a size"),
        (
            "ramp",
            "N=4 start=0 step=1 Y=./one.npy tally=one.npy",
            2,
            "Y would overwrite ./one.npy, which is read as tally",
        ),
        ("ramp", "N=4 start=0 step=1.5 Y=y.npy tally=one.npy", 1, "step"),
        ("ramp", "N=4 start=0 step=0 Y=y.npy tally=one.npy", 1, "the step is zero"),
        ("ramp", "N=4 start=0 step=1 Y=absent/y.npy tally=one.npy", 1, "cannot write absent/y.npy"),
        ("ramp", "N=4 start=0 step=1 Y=/dev/full tally=one.npy", 1, "No space left"),
        ("twice", "X=one.npy Y=y.npy", 1, "X is f32, but one.npy holds int64"),
        ("twice", "X=absent.npy Y=y.npy", 1, "cannot read absent.npy"),
        ("twice", "X=y.npy Y=one.npy N=5", 1, "the inputs make N 4"),
        ("twice", "X=y.npy Y=one.npy -D block=32768 --arch sm_75", 1, "shared memory"),
        ("same", "X=y.npy Y=one.npy", 1, "X has rank 3, but y.npy has shape (4)"),
    ],
)
def test_a_failure_says_why_and_changes_no_file(run, kernel, line, status, message):
    np.save("one.npy", np.array([1]))
    np.save("y.npy", np.ones(4, np.float32))
    before = {name: Path(name).read_bytes() for name in os.listdir()}
    assert message in run(kernel, line, status=status).stderr
    assert {name: Path(name).read_bytes() for name in os.listdir()} == before


def test_the_variant_that_runs_can_be_emitted(run, kilnc):
    np.save("x.npy", np.ones(64, np.float32))
    aligned = run("twice", "X=x.npy Y=y.npy --arch sm_80 --emit cuda").stdout
    assert aligned == kilnc(KERNELS, "--kernel", "twice", "--arch", "sm_80").stdout


def test_the_default_device_says_which_it_is(kilnc):
    np.save("x.npy", np.ones(3, np.float32))
    assert "running on " in kilnc("run", KERNELS, "--kernel", "twice", "X=x.npy", "Y=y.npy").stderr
    assert np.load("y.npy").tolist() == [2, 2, 2]


def test_tuning_drops_what_is_wrong_or_too_large_and_records_the_winner(kilnc):
    np.save("x.npy", np.arange(100, dtype=np.float32))
    line = "--kernel twice --device emulator -D block=32,64,1000000,33 X=x.npy -o records.json"
    done = kilnc("tune", KERNELS, *line.split())
    assert "timed 2 of 2" in done.stderr
    assert "refused  -D block=1000000: " in done.stdout and "wrong  -D block=33: " in done.stdout
    winner = done.stdout.split("best: -D block=")[1].split()[0]
    assert winner in ("32", "64") and done.stdout.splitlines()[0].endswith(f"us  -D block={winner}")
    assert '"twice"' in Path("records.json").read_text()
