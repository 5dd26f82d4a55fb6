"""kiln.ops on NumPy arrays: gemm, the options that all operators share, the catalogue and the tuner."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import kiln
from kiln import ops


def operands(m=20, n=32, k=24, dtype=np.float16):
    random = np.random.default_rng(0)
    a, b = (random.integers(-2, 3, shape).astype(dtype) for shape in ((m, k), (n, k)))
    return a, b.T, np.full((m, n), 7, dtype)


def test_gemm_runs_on_the_emulator():
    a, b, out = operands()
    bias = np.arange(32, dtype=np.float32)
    ops.gemm(a, b, out, alpha=np.float32(0.5), beta=-1, bias=bias, arch="sm_80")
    assert (out == 0.5 * (a @ b) - 7 + bias).all()


def test_the_functions_are_those_of_the_schemas():
    folder = Path(__file__).parents[2] / "tools/python"
    printed = subprocess.run([sys.executable, folder / "generate.py"], capture_output=True, text=True, check=True)
    assert printed.stdout == (folder / "kiln/ops/_generated.py").read_text()


def test_an_output_that_is_left_out_is_allocated():
    a, b, out = operands()
    made = ops.gemm(b=b, a=a, device="reference")
    assert made.dtype == np.float16 and (made == a @ b).all()
    assert ops.gemm(a, b, out_dtype=np.float32, device="reference").dtype == np.float32
    assert ops.gemm(a, b, out, device="reference") is out
    bits = ops.gemm(a, b, out_dtype="bf16", device="reference")  # NumPy has no such type
    assert bits.dtype == "bf16" and (bits.tensor == (a @ b).astype(np.float32).view(np.uint32) >> 16).all()
    with pytest.raises(kiln.Error, match="'out' of gemm must be given, since 'beta' reads it"):
        ops.gemm(a, b, beta=1)
    with pytest.raises(kiln.Error, match="'out' of gemm must be f32, as 'out_dtype' says"):
        ops.gemm(a, b, out, out_dtype="f32")
    with pytest.raises(kiln.Error, match="'a' of gemm must have rank"):
        ops.gemm(a[0], b)


def test_gemm_takes_packed_elements():
    packed, out = np.full((3, 4), 0xF2, np.uint8), np.zeros((3, 3), np.int32)  # 2 and -1
    ops.gemm(kiln.view_as(packed, "i4"), kiln.view_as(packed.T, "i4"), out, alpha=3, device="reference")
    assert (out == 3 * 4 * 5).all()


def test_mistakes_name_the_argument():
    a, b, out = operands()
    with pytest.raises(kiln.Error, match="'b' of gemm must have the shape"):
        ops.gemm(a, b.T, out)
    with pytest.raises(kiln.Error, match="argument 'bias': it is a str"):
        ops.gemm(a, b, out, bias="none")
    with pytest.raises(kiln.Error, match="did you mean 'stages'"):
        ops.gemm(a, b, out, params={"stage": 2})
    with pytest.raises(TypeError, match="unexpected keyword argument 'streams'"):
        ops.gemm(a, b, out, streams=0)
    out.flags.writeable = False
    with pytest.raises(kiln.Error, match="'out' of gemm is written, but its view is read-only"):
        ops.gemm(a, b, out)
    assert (out == 7).all()


def test_a_dry_run_gives_the_plan_and_the_workspace_then_serves():
    a, b, out = operands(k=520)
    params = {"splits": 2}
    with ops.dry_run("inspect") as plans:
        ops.gemm(a, b, out, params=params, arch="sm_90a")
    (plan,) = plans
    assert (out == 7).all() and plan.operator == "gemm" and params.items() <= plan.params.items()
    assert ["wgmma" in kernel["source"] for kernel in plan.kernels] == [True]
    workspace = np.zeros(plan.workspace_bytes + 256, np.uint8)
    workspace = workspace[-workspace.ctypes.data % 256 :]
    ops.gemm(a, b, out, params=params, workspace=workspace, arch="sm_90a")
    assert (out == a.astype(float) @ b).all() and workspace.any()


def test_prepare_reports_each_call_and_runs_none():
    a, b, out = operands()
    good, wrong, broken = ops.prepare([lambda: ops.gemm(a, b, out), lambda: ops.gemm(a, a, out), lambda: 1 / 0])
    assert good[0].operator == "gemm" and (out == 7).all()
    assert isinstance(wrong, kiln.Error) and isinstance(broken, ZeroDivisionError)


def test_the_catalogue_lists_refuses_and_runs():
    a, b, out = operands()
    fitting = ops.catalogue(lambda: ops.gemm(a[:, 1:], b[1:], out, arch="sm_80"))
    everything = ops.catalogue("gemm", arch="sm_80")
    assert [entry.operands[0].alignment for entry in fitting] == [2] and fitting[0] in everything
    assert {"gemm", "softmax"} <= {entry.operator for entry in ops.catalogue(arch="sm_75")}
    assert "multiples of 16 bytes" in everything[0].why_not(lambda: ops.gemm(a[:, 1:], b[1:], out, arch="sm_80"))
    with pytest.raises(kiln.Error, match="multiples of 16 bytes"):
        ops.gemm(a[:, 1:], b[1:], out, arch="sm_80", configuration=everything[0])
    assert (out == 7).all() and fitting[0].supports(lambda: ops.gemm(a, b, out, arch="sm_80"))
    ops.gemm(a[:, 1:], b[1:], out, arch="sm_80", configuration=fitting[0])
    assert (out == a[:, 1:] @ b[1:]).all()


def test_later_calls_use_the_tuners_winner(tmp_path, monkeypatch):
    monkeypatch.setenv("KILN_TUNING_FILE", str(tmp_path / "tuning.json"))
    a, b, out = operands(m=21)
    result = ops.tune(lambda: ops.gemm(a, b, out, device="reference"), [{"block_k": 48}, {"threads": 33}])
    assert [trial["outcome"] for trial in result.trials] == ["timed", "refused"] and (out == a @ b).all()
    with ops.dry_run() as plans:
        ops.gemm(a, b, out, device="reference")
    assert plans[0].params == result.params and result.params["block_k"] == 48


def test_a_users_plain_gemm_neither_spills_nor_serialises():
    tuned = {"block_m": 128, "block_n": 256, "block_k": 64, "stages": 4, "threads": 256, "out": "f16"}
    matmul = kiln.compile(Path(__file__).parents[1] / "accept/programs/matmul.cpp", params=tuned, arch="sm_90a")
    log = matmul.emit("log")
    assert "wgmma.mma_async" in matmul.emit("ptx")
    assert " 0 bytes spill stores, 0 bytes spill loads" in log and "C75" not in log
