"""The gallery's kernels on the emulator, against NumPy. Sampling is checked by its own program."""

from pathlib import Path

import numpy as np
import pytest

import kiln

GALLERY = Path(__file__).parents[2] / "examples/gallery"
F16, F32, I32 = np.float16, np.float32, np.int32
RANDOM = np.random.default_rng(0)


@pytest.fixture(params=["sm_80", "sm_90a"])
def build(request):
    def compiled(file, name=None, **params):
        function = kiln.compile(GALLERY / f"{file}.cpp", name, params, arch=request.param)
        assert "Messages from NVRTC and ptxas: none" in function.emit("report")
        assert request.param == "sm_80" or "does not run ahead" not in function.emit("report")
        return function

    return compiled


def normal(*shape):
    return RANDOM.normal(size=shape).astype(F16)


def whole(*shape):
    return RANDOM.integers(-2, 3, shape).astype(F16)


def blank(*shape):
    return np.full(shape, np.nan, F16)


def weights_of(scores):
    powers = np.exp(scores - scores.max(-1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True)


def assert_close(got, wanted):
    np.testing.assert_allclose(got, wanted, atol=4e-3 * np.abs(wanted).max())


def paged(lengths, page, *features):
    """A table of pages, a cache with NaN wherever no sequence reaches, and each sequence's rows."""
    width = -(-max(lengths) // page)
    table = RANDOM.permutation(len(lengths) * width).reshape(-1, width).astype(I32)
    cache, rows = blank(table.size, page, *features), [normal(length, *features) for length in lengths]
    for ids, own in zip(table, rows):
        places = np.arange(len(own))
        cache[ids[places // page], places % page] = own
    return table, cache, [own.astype(float) for own in rows]


def test_paged_decode(build):
    lengths = [1, 200, 77]
    table, cache, rows = paged(lengths, 16, 2, 2, 128)
    q, out = normal(3, 2, 4, 128), blank(3, 2, 4, 128)
    build("paged_decode")(q, cache[:, :, 0], cache[:, :, 1], table, np.array(lengths, I32), 2, out)
    for got, query, own in zip(out, q, rows):
        keys, values = own.transpose(1, 2, 0, 3)
        assert_close(got, weights_of(query @ keys.swapaxes(1, 2) / 128**0.5) @ values)


def test_latent_attention(build):
    table, cache, [rows] = paged([150], 64, 576)
    q, out = normal(1, 70, 576), blank(1, 70, 512)
    build("latent_attention")(q, cache, table, np.array([150], I32), out)
    assert_close(out[0], weights_of(q[0] @ rows.T / 24) @ rows[:, :512])


@pytest.mark.parametrize("cap", [0.0, 5.0])
def test_capped_attention(build, cap):
    starts = np.array([0, 5, 5, 305], I32)
    q, k, v, out = 4 * normal(305, 2, 128), normal(305, 1, 128), normal(305, 1, 128), blank(305, 2, 128)
    build("capped_attention", cap=cap)(q, k, v, starts, 300, out)
    for own in (slice(0, 5), slice(5, 305)):
        scores = q[own].swapaxes(0, 1) @ k[own, 0].astype(float).T / 128**0.5
        scores = np.where(np.tri(len(k[own])) > 0, np.tanh(scores / cap) * cap if cap else scores, -np.inf)
        assert_close(out[own].swapaxes(0, 1), weights_of(scores) @ v[own, 0])


def test_swiglu(build):
    x, g, u, out = normal(130, 136), normal(136, 136) / 8, normal(136, 136) / 8, blank(130, 136)
    build("swiglu")(x, g, u, out)
    gate, up = x.astype(float) @ g.T, x.astype(float) @ u.T
    assert_close(out, gate / (1 + np.exp(-gate)) * up)


def test_experts(build):
    tokens, experts, top = 100, 3, 2
    x, up, down = whole(tokens, 136), whole(experts, 72, 136), whole(experts, 136, 72)
    chosen = np.array([RANDOM.permutation(experts)[:top] for _ in range(tokens)])
    shares = RANDOM.integers(1, 4, (tokens, top)).astype(F32)
    order, owner = np.full((experts + 1, 128), -1, I32), np.array([*range(experts), -1], I32)
    for expert in range(experts):
        pairs = np.flatnonzero(chosen == expert)
        order[expert, : len(pairs)] = pairs
    hidden, out = blank(order.size, 72), np.zeros((tokens, 136), F32)
    build("experts", "experts_up", top=top)(x, up, order.ravel(), owner, hidden)
    build("experts", "experts_down", top=top)(hidden, down, order.ravel(), owner, shares.ravel(), out)
    wanted = np.einsum("tk,tcnk,tcmn,tc->tm", x.astype(float), up[chosen], down[chosen], shares, optimize=True)
    np.testing.assert_array_equal(out, wanted)


@pytest.mark.parametrize(("tokens", "params"), [(5, {}), (130, {"tokens": 128, "outputs": 128})])
def test_int4_weights(build, tokens, params):
    x, scale, out = whole(tokens, 384), whole(3, 96), blank(tokens, 96)
    w, zero = (RANDOM.integers(0, 16, shape, np.uint8) for shape in ((96, 384), (3, 96)))
    packed, packed_zero = (kiln.view_as(codes[:, ::2] | codes[:, 1::2] << 4, "u4") for codes in (w, zero))
    build("int4_weights", **params)(x, packed, scale, packed_zero, out)
    expanded = (w.astype(float) - zero.T.repeat(128, 1)) * scale.T.repeat(128, 1)
    np.testing.assert_array_equal(out, (x @ expanded.T).astype(F16))


def test_convolution(build):
    x, taps, out = whole(2, 5, 9, 72), whole(24, 9, 72), blank(2, 5, 9, 24)
    build("convolution", filters=64)(x, taps, out)
    padded = np.pad(x.astype(float), ((0, 0), (1, 1), (1, 1), (0, 0)))
    wanted = sum(padded[:, t // 3 : t // 3 + 5, t % 3 : t % 3 + 9] @ taps[:, t].T for t in range(9))
    np.testing.assert_array_equal(out, wanted)


def test_attention_backward(build):
    given = normal(4, 1, 200, 128)
    q, k, v, d_o = given[:, 0].astype(float)
    scores = np.where(np.tri(200) > 0, q @ k.T / 128**0.5, -np.inf)
    weights, lse = weights_of(scores), np.log(np.exp(scores).sum(1))
    delta = (weights @ v * d_o).sum(1)
    dq, dk, dv = np.zeros((1, 200, 128), F32), blank(1, 200, 128), blank(1, 200, 128)
    build("attention_backward")(*given, lse[None].astype(F32), delta[None].astype(F32), dq, dk, dv)
    ds = weights * (d_o @ v.T - delta[:, None]) / 128**0.5
    for got, wanted in ((dq, ds @ k), (dk, ds.T @ q), (dv, weights.T @ d_o)):
        assert_close(got[0], wanted)
