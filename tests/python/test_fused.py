"""attention, softmax and rms_norm on NumPy arrays, against float64."""

import numpy as np
import pytest

import kiln
from kiln import ops

RANDOM = np.random.default_rng(0)


def softmax_of(x):
    powers = np.exp(x - x.max(-1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True)


@pytest.mark.parametrize(("causal", "scale"), [(False, None), (True, 0.25)])
def test_attention(causal, scale):
    q = RANDOM.normal(size=(2, 5, 4, 24)).astype(np.float16).transpose(0, 2, 1, 3)
    k, v = RANDOM.normal(size=(2, 2, 2, 70, 24)).astype(np.float16)
    out = np.empty(q.shape, np.float16)
    ops.attention(q, k, v, out, causal=causal, scale=scale, device="reference")
    k, v = (x.astype(float).repeat(2, 1) for x in (k, v))
    scores = q @ k.swapaxes(2, 3) * (scale or 24**-0.5)
    visible = np.tri(5, 70, 65 if causal else 70, dtype=bool)
    np.testing.assert_allclose(out, softmax_of(np.where(visible, scores, -np.inf)) @ v, atol=2e-3)


def test_rms_norm_and_softmax_in_place():
    x, weight = (RANDOM.normal(size=shape).astype(np.float32) * 30 for shape in ((3, 11, 101), 101))
    wide, out = x.astype(float), np.empty_like(x)
    ops.rms_norm(x, weight, out, eps=0.5)
    np.testing.assert_allclose(out, wide / np.sqrt((wide**2).mean(-1, keepdims=True) + 0.5) * weight, rtol=1e-5)
    ops.softmax(x, x)
    np.testing.assert_allclose(x, softmax_of(wide), rtol=1e-4, atol=1e-9)


def test_a_wrong_argument_is_named():
    x = np.ones((2, 8), np.float32)
    with pytest.raises(kiln.Error, match=r"'weight' of rms_norm must have the shape \(N\) = \(8\)"):
        ops.rms_norm(x, x[0, :7], np.empty_like(x), 1e-6)
    with pytest.raises(kiln.Error, match="'eps' of rms_norm is missing"):
        ops.rms_norm(x, x[0], np.empty_like(x), None)
