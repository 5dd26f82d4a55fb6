"""Paged attention, packed weights and the examples' hooks, on NumPy arrays."""

import hashlib
import pickle
from pathlib import Path

import numpy as np
import pytest

import kiln
from kiln import ops

HOOKS = Path(__file__).resolve().parents[2] / "examples/hooks"
RANDOM = np.random.default_rng(0)
F16, F32, I32, U8 = np.float16, np.float32, np.int32, np.uint8


def attend(q, k, v, visible):
    """For (head, position, feature)."""
    weights = np.exp(q.astype(float) @ k.swapaxes(1, 2) / q.shape[2] ** 0.5) * visible
    return weights / weights.sum(2, keepdims=True) @ v, np.log(weights.sum(2))


def test_paged_attention():
    q, (k, v) = RANDOM.normal(size=(4, 2, 32)).astype(F16), RANDOM.normal(size=(2, 5, 16, 1, 32)).astype(F16)
    pages, lengths, starts = np.array([[4, 0], [2, -1]], I32), np.array([20, 7], I32), np.array([0, 3, 4], I32)
    out, lse = np.empty_like(q), np.empty((4, 2), F32)
    ops.paged_attention(q, k, v, out, pages=pages, kv_lengths=lengths, q_starts=starts, window=9, lse=lse, v_scale=2)
    for table, n, rows in zip(pages, lengths, (slice(0, 3), slice(3, 4)), strict=True):
        m = len(q[rows])
        keys, values = (cache[table].reshape(1, -1, 32)[:, :n] for cache in (k, v))
        wanted = attend(q[rows].swapaxes(0, 1), keys, values, np.tri(m, n, n - m) - np.tri(m, n, n - m - 9))
        np.testing.assert_allclose(out[rows].swapaxes(0, 1), 2 * wanted[0], atol=5e-3)
        np.testing.assert_allclose(lse[rows].T, wanted[1], atol=1e-3)


def test_the_swiglu_example():
    x, weights = RANDOM.integers(-2, 3, (5, 40)).astype(F16), RANDOM.integers(-2, 3, (48, 40)).astype(F16)
    out = np.empty((5, 24), F32)
    ops.gemm(x, weights.T, out, epilogue=ops.hook(HOOKS / "swiglu.cpp", "swiglu"))
    gate, up = np.split(x.astype(float) @ weights.T, 2, 1)
    np.testing.assert_allclose(out, gate / (1 + np.exp(-gate)) * up, rtol=1e-5, atol=1e-6)


def test_the_example_of_documents():
    q, k, v = RANDOM.normal(size=(3, 1, 2, 200, 32)).astype(F16)
    out, document = np.empty_like(q), np.repeat([7, 3, 5], [128, 2, 70]).astype(I32)
    ops.attention(q, k, v, out, causal=True, mask=ops.hook(HOOKS / "documents.cpp", "same_document")(document))
    wanted, _ = attend(q[0], k[0], v[0], np.tri(200) * (document[:, None] == document))
    np.testing.assert_allclose(out[0], wanted, atol=3e-3)


@pytest.mark.parametrize("spelled", [str, Path, lambda folder: [folder]])
def test_a_hook_takes_one_include_folder_or_several(tmp_path, spelled):
    (tmp_path / "outer.cpp").write_text("#include <swiglu.cpp>\n")
    x, out = np.ones((1, 8), F16), np.empty((1, 4), F32)
    ops.gemm(x, np.ones((8, 8), F16), out, epilogue=ops.hook(tmp_path / "outer.cpp", "swiglu", spelled(HOOKS)))
    np.testing.assert_allclose(out, 64 / (1 + np.exp(-8)), rtol=1e-5)


def test_a_wrong_hook_is_named():
    x = np.ones((8, 8), F16)
    with pytest.raises(kiln.Error, match="exports no hook named 'relu'"):
        ops.hook(HOOKS / "swiglu.cpp", "relu")
    with pytest.raises(kiln.Error, match="cannot read the file"):
        ops.hook(HOOKS / "missing.cpp", "relu")
    with pytest.raises(kiln.Error, match="'epilogue' is a Python function"):
        ops.gemm(x, x, x.copy(), epilogue=abs)
    with pytest.raises(kiln.Error, match="'epilogue' of gemm must be a hook"):
        ops.gemm(x, x, x.copy(), epilogue=x)
    with pytest.raises(kiln.Error, match=r"documents.cpp:\d+: error: argument 'epilogue' of gemm cannot take a Query"):
        ops.gemm(x, x, x.copy(), epilogue=ops.hook(HOOKS / "documents.cpp", "same_document"))


class Layer:
    def __init__(self, k=384, n=20, group=64):
        self.codes, self.zeros = RANDOM.integers(0, 16, (k, n), U8), RANDOM.integers(0, 256, (k // group, n), U8)
        self.scales = (2.0 ** RANDOM.integers(-3, 1, self.zeros.shape)).astype(F16)
        self.wide = (self.codes - self.zeros.repeat(group, 0).astype(float)) * self.scales.repeat(group, 0)
        stored = kiln.view_as(np.asfortranarray(self.codes[::2] | self.codes[1::2] << 4), "u4")
        self.packed = ops.pack_weights(stored, self.scales, self.zeros)

    def check(self, weights):
        a, out = RANDOM.integers(-2, 3, (3, len(self.wide))).astype(F16), np.empty((3, self.wide.shape[1]), F32)
        ops.packed_gemm(a, weights, out, alpha=np.array([0.5], F32))
        np.testing.assert_array_equal(out, a @ self.wide / 2)


def test_packed_weights_can_be_stored(tmp_path):
    layer = Layer()
    layer.packed.save(tmp_path / "layer")
    for weights in (layer.packed, ops.PackedWeights.load(tmp_path / "layer"), pickle.loads(pickle.dumps(layer.packed))):
        layer.check(weights)


def test_version_1_is_as_the_manual_describes_it(tmp_path):
    layer = Layer()
    mirrored = layer.zeros > 128
    codes = np.zeros((512, 20), np.uint32)
    codes[:384] = np.where(mirrored.repeat(64, 0), 15 - layer.codes, layer.codes)
    # K as (step, block, w, p, t, h) becomes the words (step, n, block, t, w), with nibble p + 4 h.
    shifts = 4 * (np.arange(4)[:, None] + 4 * np.arange(2))
    words = (codes.reshape(2, 2, 4, 4, 4, 2, 20).transpose(0, 6, 1, 4, 2, 3, 5) << shifts).sum((-1, -2))

    def by_block(numbers):
        return np.pad(numbers, ((0, 2), (0, 12))).reshape(4, 2, 32).swapaxes(1, 2).tobytes()

    data = words.astype("<u4").tobytes() + by_block(np.where(mirrored, -layer.scales, layer.scales))
    data += by_block(layer.zeros)
    whole = f"kiln-weights v1:u4:384x20:g64:f16:zeros {hashlib.sha256(data).hexdigest()}\n".encode() + data
    layer.packed.save(tmp_path / "layer")
    assert (tmp_path / "layer").read_bytes() == whole


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda whole: whole[:-1], "cut short or saved as text"),
        (lambda whole: whole.replace(b"\n", b"\r\n"), "cut short or saved as text"),
        (lambda whole: b"\xef\xbb\xbf" + whole, "does not start with 'kiln-weights'"),
        (lambda whole: b"", "does not start with 'kiln-weights'"),
        (lambda whole: whole[:-1] + b"\1", "is damaged"),
        (lambda whole: whole.replace(b" v1:", b" v2:"), "have version 2"),
    ],
)
def test_a_damaged_file_is_refused(tmp_path, damage, message):
    file = tmp_path / "layer"
    Layer().packed.save(file)
    file.write_bytes(damage(file.read_bytes()))
    with pytest.raises(kiln.Error, match=message):
        ops.PackedWeights.load(file)


def test_a_file_that_cannot_be_used_is_named(tmp_path):
    with pytest.raises(kiln.Error, match="cannot write"):
        Layer().packed.save(tmp_path / "missing/layer")
    with pytest.raises(kiln.Error, match="is no file that can be read"):
        ops.PackedWeights.load(tmp_path)


@pytest.mark.parametrize("tokens", [1, 16, 200])
@pytest.mark.parametrize("gated", [False, True])
def test_packed_weights_are_read_in_wide_loads(tokens, gated):
    k = n = 4096
    weights = ops.PackedWeights(f"v1:u4:{k}x{n}:g128:f16:zeros", np.empty(k * n // 2 + k // 128 * n * 3, U8))
    a, out = np.empty((tokens, k), F16), np.empty((tokens, n // 2 if gated else n), F16)
    epilogue = ops.hook(HOOKS / "swiglu.cpp", "swiglu") if gated else None
    with ops.dry_run("inspect") as plans:
        ops.packed_gemm(a, weights, out, epilogue=epilogue, arch="sm_90a", sm_count=132)
    report = plans[0].kernels[-1]["report"]
    assert "copy codes to words: TMA" in report and "loads of words" not in report
