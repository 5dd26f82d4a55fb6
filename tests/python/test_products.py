"""The grouped, nested and scaled products on NumPy arrays, against float64."""

import numpy as np
import pytest

import kiln
from kiln import ops

RANDOM = np.random.default_rng(0)
E4M3_CODES = np.array([0xC0, 0xB8, 0x00, 0x38, 0x40], np.uint8)  # of -2 to 2
E2M1_VALUES = np.outer([1, -1], [0, 0.5, 1, 1.5, 2, 3, 4, 6]).ravel()


def integers(*shape):
    return RANDOM.integers(-2, 3, shape)


def e4m3(values):
    return kiln.view_as(E4M3_CODES[values + 2], "e4m3")


def test_grouped_gemm_leaves_the_rows_past_the_last_end():
    a, b, out = integers(20, 8), integers(2, 8, 5), np.full((20, 5), 77, np.float32)
    ops.grouped_gemm(a.astype(np.float16), b.astype(np.float16), np.array([7, 18], np.int32), out)
    np.testing.assert_array_equal(out, np.concatenate([a[:7] @ b[0], a[7:18] @ b[1], np.full((2, 5), 77)]))


def test_scaled_grouped_gemm_without_ends():
    a, b, out = integers(3, 4, 32), integers(3, 32, 5), np.empty((3, 4, 5), np.float32)
    sa, sb = (2 ** integers(3, count).astype(np.float32) for count in (4, 5))
    ops.scaled_grouped_gemm(e4m3(a), e4m3(b), sa, sb, None, out, fast_accum=True)
    np.testing.assert_array_equal(out, a @ b * sa[:, :, None] * sb[:, None])


class Nested:
    """What `nested_bmm` uses of PyTorch's nested tensors."""

    is_nested = True

    def __init__(self, members):
        self.unbind = lambda: tuple(members)


@pytest.mark.parametrize("kind", [list, tuple, Nested])
def test_nested_bmm_of_a_list_and_a_dense_tensor(kind):
    a, b = [integers(m, 7).astype(float) for m in (3, 0, 70)], integers(3, 7, 5).astype(float)
    out = [np.empty((len(x), 5)) for x in a]
    ops.nested_bmm(kind(a), b, kind(out))
    for x, y, z in zip(a, b, out, strict=True):
        np.testing.assert_array_equal(z, x @ y)


def test_nested_bmm_refuses_a_read_only_output():
    a, out = np.ones((1, 2, 2)), np.zeros((2, 2))
    out.flags.writeable = False
    with pytest.raises(kiln.Error, match=r"'out\[0\]' of nested_bmm is written, but its view is read-only"):
        ops.nested_bmm(a, a, [out])


def test_scaled_gemm_of_packed_weights_with_swizzled_scales():
    m, n, k = 3, 130, 160
    x, codes, powers = integers(m, k), RANDOM.integers(0, 16, (n, k), np.uint8), integers(n, k // 32)
    packed = codes[:, ::2] | codes[:, 1::2] << 4
    padded = np.pad(powers + 127, ((0, -n % 128), (0, -(k // 32) % 4)), constant_values=255).astype(np.uint8)
    scales = padded.reshape(2, 4, 32, 2, 4).transpose(0, 3, 2, 1, 4).flatten()
    out = np.empty((m, n), np.float32)
    weights = kiln.view_as(packed.T, "e2m1")
    ops.scaled_gemm(x.astype(np.float16), weights, None, kiln.view_as(scales, "e8m0"), out, "mx32", swizzled=True)
    np.testing.assert_array_equal(out, x @ (E2M1_VALUES[codes] * 2.0 ** powers.repeat(32, 1)).T)


def test_scaled_gemm_names_its_modes():
    a, scale = e4m3(integers(1, 1)), np.ones((1, 1), np.float32)
    with pytest.raises(kiln.Error, match="must be row, block128, mx32 or nv16, but is 'rows'"):
        ops.scaled_gemm(a, a, scale, scale, np.empty((1, 1), np.float32), mode="rows")
