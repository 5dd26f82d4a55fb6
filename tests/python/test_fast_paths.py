"""Plain programs that are one step away from a GEMM. Each must be right, and reach its fast path or draw a remark."""

import re
from pathlib import Path

import numpy as np
import pytest

import kiln

PLAIN, GALLERY = Path(__file__).with_name("plain"), Path(__file__).parents[2] / "examples/gallery"
PROGRAMS = Path(__file__).parents[1] / "accept/programs"
F16, F32, I32 = np.float16, np.float32, np.int32
RANDOM = np.random.default_rng(0)
both_targets = pytest.mark.parametrize("arch", ["sm_80", "sm_90a"])


def build(name, arch="sm_90a", folder=PLAIN, **params):
    function = kiln.compile(folder / f"{name}.cpp", params=params, arch=arch)
    report = function.emit("report")
    assert "Messages from NVRTC and ptxas: none" in report
    return function, report


def stages(report, tile):
    found = re.search(rf"\d  {tile} .* (\d+) stages of", report)
    return int(found[1]) if found else 1


def engine(arch):
    return "TMA" if arch == "sm_90a" else "cp.async of 16 bytes"


def whole(*shape):
    return RANDOM.integers(-2, 3, shape).astype(F16)


def result(function, *inputs, shape, dtype=F16):
    out = np.full(shape, np.nan, dtype)
    function(*inputs, out)
    return out


@both_targets
@pytest.mark.parametrize("pieces", [1, 4])
def test_copies_into_slices_run_ahead(arch, pieces):
    function, report = build("pages", arch, pieces=pieces)
    assert f"copy K to k: {engine(arch)}" in report and stages(report, "k") == 3 and "Remarks: none" in report
    q, k, pages = whole(64, 128), whole(7, 64 // pieces, 128), RANDOM.integers(0, 7, 4 * pieces).astype(I32)
    wanted = q.astype(F32) @ k[pages].reshape(4, 64, 128).sum(0).T
    np.testing.assert_array_equal(result(function, q, k, pages, shape=(64, 64), dtype=F32), wanted)


@both_targets
@pytest.mark.parametrize("index", [0, 1, 2])
def test_a_gather_runs_ahead_wherever_its_index_is_kept(arch, index):
    function, report = build("gather", arch, index=index)
    assert "writing x: cp.async of 16 bytes" in report and stages(report, "x") == 4 and "Remarks: none" in report
    assert arch == "sm_80" or re.search(r"producer .*writing x.*consumer ", report, re.S)
    x, w, rows = whole(50, 328), whole(128, 328), RANDOM.integers(-1, 51, 128).astype(I32)
    wanted = np.vstack([x, np.zeros((1, 328), F16)])[rows] @ w.T
    np.testing.assert_array_equal(result(function, x, w, rows, shape=(128, 128)), wanted)


@pytest.mark.parametrize("depth", [0, 136])
def test_two_accumulators_keep_their_gemms_in_flight(depth):
    function, report = build("dual")
    assert "wait for all gemms but the last" in report and "Remarks: none" in report
    x, w = whole(70, depth), whole(2, 136, depth)
    np.testing.assert_array_equal(result(function, x, w, shape=(70, 136)), (x @ w[0].T) * (x @ w[1].T))


def test_a_staged_store_costs_no_stage():
    _, report = build("latent_attention", folder=GALLERY)
    assert stages(report, "kv") == 2 and "room for" not in report


# Of 227 KiB, a stage takes 32 with 128 columns and 48 with 256.
@pytest.mark.parametrize(
    ("columns", "asked", "kept", "is_staged"),
    [(128, 6, 6, True), (128, 7, 7, False), (128, 9, 7, False), (256, 6, 4, True)],
)
def test_staging_gets_what_the_stages_leave(columns, asked, kept, is_staged):
    function, report = build("matmul", folder=PROGRAMS, block_n=columns, stages=asked, threads=256)
    assert stages(report, "a") == kept and ("room for" in report) == (kept < asked)
    assert ("  staging " in report) == is_staged
    a, b = whole(136, 520), whole(264, 520)
    np.testing.assert_array_equal(result(function, a, b, shape=(136, 264), dtype=F32), a.astype(F32) @ b.T)


@pytest.mark.parametrize("form", range(5))
def test_packed_weights_are_read_widely_or_remarked(form):
    _, report = build("packed", format=form)
    assert "copy S to s: TMA" in report
    assert re.findall(r" (\d)-byte loads", report) == {1: ["4", "4"], 2: ["8"]}.get(form, [])
    assert ("each thread takes" in report) == (form == 1)
    assert ("waited for at once" in report) == (form == 4)


@pytest.mark.parametrize("form", [1, 2])
def test_inline_code_reaches_the_instruction_for_tanh(form):
    assert "tanh.approx" in build("squash", form=form)[0].emit("ptx")


def test_fast_tanh_is_that_instruction():
    function, report = build("capped_attention", folder=GALLERY)
    assert "tanh.approx" in function.emit("ptx") and "Remarks: none" in report


def test_a_box_becomes_rows_by_reshape():
    with pytest.raises(kiln.Error, match="reshape"):
        build("box", form=0)
    assert "waited for at once" in build("box", form=1)[1]
    function, report = build("box", form=2)
    assert "copy X to x: TMA" in report and stages(report, "x") == 4 and "Remarks: none" in report
    x, f = whole(5, 20, 72), whole(128, 72)
    box = np.pad(x, [(1, 0), (1, 11), (0, 0)])[:4]
    np.testing.assert_array_equal(result(function, x, f, shape=(128, 128)), box.reshape(128, 72) @ f.T)


@both_targets
def test_a_page_that_a_length_cuts_off_keeps_its_engine(arch):
    function, report = build("bounded", arch)
    assert f"copy V to v: {engine(arch)}" in report and stages(report, "v") == 3 and "Remarks: none" in report
    a, v, pages = whole(64, 64), whole(3, 64, 8, 128), np.array([2, 0, 1], I32)
    v[0, 36:] = v[1] = np.nan
    wanted = np.einsum("ik,kgd->gid", a, np.nan_to_num(v).sum(0))
    np.testing.assert_array_equal(result(function, 100, a, v, pages, shape=(8, 64, 128)), wanted)


@pytest.mark.parametrize("queue", [False, True])
def test_unequal_blocks_keep_their_ring(queue):
    function, report = build("queue", queue=queue)
    assert "copy K to k: TMA" in report and stages(report, "k") == 3 and "Remarks: none" in report
    assert "the producer's" in report and (queue or "dispatch=first_free" in report)
    lengths = np.array([128, 0, 384, 256, 128, 0, 128], I32)
    q, k = whole(7, 128, 128), whole(7, 384, 128)
    wanted = [q[b] @ k[b, :length].reshape(-1, 128, 128).sum(0).T for b, length in enumerate(lengths)]
    np.testing.assert_array_equal(result(function, q, k, lengths, shape=(7, 128, 128)), wanted)


def test_an_fp8_cache_is_read_by_ldmatrix_and_its_widening_is_remarked():
    _, report = build("cache")
    assert "load v for the tensor cores: ldmatrix" in report and not re.search(r"[12]-byte loads", report)
    assert re.search(r"f16 times e4m3 is widened .*; help: ", report)


@both_targets
@pytest.mark.parametrize("form", range(3))
def test_a_transpose_is_wide_and_free_of_conflicts(arch, form):
    function, report = build("flip", arch, form=form)
    assert "Bank conflicts: none" in report and "16-byte stores of Y" in report and "each thread takes" not in report
    x = RANDOM.normal(size=(72, 136)).astype(F16)
    np.testing.assert_array_equal(result(function, x, shape=(136, 72)), x.T)


@pytest.mark.parametrize("example", sorted(file.stem for file in GALLERY.parent.glob("0*.cpp")))
def test_no_example_draws_a_message_from_ptxas(example):
    assert "Spills         none" in build(example, folder=GALLERY.parent)[1]


def test_a_tile_that_is_mostly_out_of_range_is_remarked():
    assert "takes 64 along axis 2 of K, which has only 8" in build("heads")[1]
