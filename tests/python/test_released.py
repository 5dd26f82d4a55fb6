"""The files that releases stored, in tests/released/COMMIT, open and give the right results."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import kiln

RELEASE = Path(__file__).resolve().parents[1] / "released/8201df7"
RANDOM = np.random.default_rng(0)


@pytest.fixture(params=["sm_75", "sm_80", "sm_90a"])
def stored(request):
    return lambda name: kiln.compile(RELEASE / f"{name}.mlir", arch=request.param)


def integers(*shape, dtype=np.float16):
    return RANDOM.integers(-2, 3, shape).astype(dtype)


def test_matmul(stored):
    a, b, c = integers(70, 104), integers(40, 104), np.empty((70, 40), np.float32)
    stored("matmul")(a, b, c)
    np.testing.assert_array_equal(c, a.astype(float) @ b.T)


def test_attention(stored):
    q, k, v, out = (integers(1, 2, 70, 64) / 2 for _ in range(4))
    stored("attention")(q, k, v, out)
    weights = np.exp(q.astype(float) @ k.swapaxes(2, 3) / 8)
    np.testing.assert_allclose(out, weights / weights.sum(3, keepdims=True) @ v, atol=2e-3)


def test_sparse_values_and_metadata(stored):
    dense = np.tile([1, 2, 0, 0, 0, 3, 0, 4, 0, 0, 5, 6, 7, 0, 0, 8], (9, 8))
    values, meta = np.tile(np.arange(1, 9, dtype=np.float16), (9, 8)), np.full((9, 8), 0xCED4, np.uint16).view(np.int16)
    b, c = integers(128, 24), np.empty((9, 24), np.float32)
    stored("sparse_matmul")(values, meta, b, c)
    np.testing.assert_array_equal(c, dense @ b.astype(float))


def test_split_rows(stored):
    def e4m3(numbers):
        return kiln.view_as(np.array([0xC0, 0xB8, 0, 0x38, 0x40], np.uint8)[numbers + 2], "e4m3")

    a, b, ends = integers(80, 144, dtype=int), integers(3, 24, 144, dtype=int), np.array([70, 70, 80], np.int32)
    scale_a, scale_b, c = (integers(*shape, dtype=np.float32) for shape in ((80,), (3, 24), (80, 24)))
    stored("split_rows")(e4m3(a), e4m3(b), ends, scale_a, scale_b, c)
    group = np.searchsorted(ends, np.arange(80), side="right")
    np.testing.assert_array_equal(c, np.einsum("mk,mnk,m,mn->mn", a, b[group], scale_a, scale_b[group]))


TUNED = """
import numpy as np
from kiln import ops
a, b, out = np.ones((40, 512), np.float16), np.ones((48, 512), np.float16).T, np.empty((40, 48), np.float32)
with ops.dry_run("check") as plans:
    ops.gemm(a, b, out)
ops.gemm(a, b, out)
print(plans[0].params["block_n"], plans[0].params["stages"], np.unique(out))
"""


def test_tuning_records():
    variables = os.environ | {"KILN_TUNING_FILE": str(RELEASE / "tuning.json")}
    done = subprocess.run([sys.executable, "-c", TUNED], env=variables, capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("40 6 [512.]\n", "")
