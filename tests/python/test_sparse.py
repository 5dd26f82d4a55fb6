"""The 2:4 operators on NumPy arrays."""

import numpy as np
import pytest

import kiln
from kiln import ops

RANDOM = np.random.default_rng(0)
HERE = {"device": "reference"}


@pytest.mark.parametrize(
    ("dtype", "asked", "word", "words"),
    [(np.float16, None, np.int16, 4), (np.int8, None, np.int32, 2), (np.float32, np.int8, np.int8, 16)],
)
def test_prune_compress_multiply_and_decompress(dtype, asked, word, words):
    a, b = (RANDOM.integers(-2, 3, shape).astype(dtype) for shape in ((9, 64), (64, 5)))
    ops.prune(a, a, **HERE)
    values, meta = ops.compress(a, meta_dtype=asked, **HERE)
    assert (values.shape, values.dtype, meta.shape, meta.dtype) == ((9, 32), dtype, (9, words), word)
    out, again = np.empty((9, 5), np.int32 if dtype == np.int8 else np.float32), np.ones_like(a)
    ops.sparse_gemm(values, meta, b, out, **HERE)
    np.testing.assert_array_equal(out, a.astype(float) @ b)
    ops.decompress(values, meta, again, **HERE)
    np.testing.assert_array_equal(again, a)


def test_a_type_that_numpy_lacks():
    bits = np.array([[0x8000, 0x3F80, 0, 0x4000] * 4], np.uint16)
    values, meta = ops.compress(kiln.view_as(bits, "bf16"), **HERE)
    assert (values.dtype, values.tensor.tolist()) == ("bf16", [[0x3F80, 0x4000] * 4])
    assert meta.view(np.uint16).tolist() == [[0xDDDD]]


def test_a_crowded_group_raises_or_goes_to_the_status():
    a = np.zeros((4, 32), np.float16)
    a[2, 20:23] = 1
    with pytest.raises(kiln.Error, match="row 2 has more than 2 non-zeros in columns 20 to 23"):
        ops.compress(a)
    out, status = (np.empty((4, 16), np.float16), np.empty((4, 2), np.int16)), np.zeros(1, np.int64)
    assert ops.compress(a, out=out, check=False, status=status)[1] is out[1]
    assert status[0] == 2 * 32 + 20


@pytest.mark.parametrize(
    ("shape", "keywords", "message"),
    [
        ((2, 2, 16), {}, "'a' of compress must have rank 2"),
        ((2, 24), {}, "K = 24, which does not fill whole i16 words"),
        ((2, 16), {"meta_dtype": np.uint8}, "'meta_dtype' of compress must be i8, i16 or i32"),
        ((2, 16), {"out": np.empty((2, 8), np.float16)}, "must be the pair"),
        ((2, 16), {"meta_dtype": "i8", "out": (np.empty((2, 8), np.float16), np.empty((2, 1), np.int16))}, "be i8"),
    ],
)
def test_wrong_arguments(shape, keywords, message):
    with pytest.raises(kiln.Error, match=message):
        ops.compress(np.zeros(shape, np.float16), **keywords)
