"""Number formats as `kilnc run` stores them in .npy files."""

import numpy as np

NATIVE = {
    "f16": np.float16,
    "f32": np.float32,
    "f64": np.float64,
    "i8": np.int8,
    "u8": np.uint8,
    "i16": np.int16,
    "i32": np.int32,
}


def _float8(exponent_bits: int, mantissa_bits: int) -> np.ndarray:
    code = np.arange(256)
    exponent, mantissa = code % 128 >> mantissa_bits, code % (1 << mantissa_bits) / (1 << mantissa_bits)
    size = (mantissa + (exponent > 0)) * 2.0 ** (np.maximum(exponent, 1) - (1 << exponent_bits - 1) + 1)
    if exponent_bits == 4:
        size[code % 128 == 127] = np.nan
    else:
        size[exponent == 31] = np.where(mantissa[exponent == 31] == 0, np.inf, np.nan)
    return np.where(code < 128, size, -size)


# The value of each code.
CODES = {
    "e4m3": _float8(4, 3),
    "e5m2": _float8(5, 2),
    "e8m0": np.append(2.0 ** np.arange(-127, 128), np.nan),
    "e2m1": np.outer([1, -1], [0, 0.5, 1, 1.5, 2, 3, 4, 6]).ravel(),
}


def pack_nibbles(x: np.ndarray) -> np.ndarray:
    return (x[..., ::2] & 15 | (x[..., 1::2] & 15) << 4).astype(np.uint8)


def encode(x: np.ndarray, dtype: str) -> np.ndarray:
    """Stores values that `dtype` holds exactly."""
    if dtype in ("i4", "u4"):
        return pack_nibbles(x)
    if dtype == "bf16":
        return (x.astype(np.float32).view(np.uint32) >> 16).astype(np.uint16)
    if dtype in ("e4m3", "e5m2"):
        return (x[..., None] == CODES[dtype]).argmax(-1).astype(np.uint8)
    return x.astype(NATIVE[dtype])


def sparsify(rng: np.random.Generator, dense: np.ndarray, dtype: str, meta: str) -> tuple[np.ndarray, ...]:
    """Prunes `dense` at random. Returns the pruned matrix, its kept values and their metadata."""
    size = 2 if dtype == "f32" else 4
    groups = dense.reshape(len(dense), -1, size)
    kept = np.sort(rng.random(groups.shape).argsort(-1)[..., : size // 2])
    values = np.take_along_axis(groups, kept, -1)
    pruned = np.zeros_like(groups)
    np.put_along_axis(pruned, kept, values, -1)
    nibbles = np.where(kept[..., 0], 0xE, 0x4) if size == 2 else kept[..., 0] + 4 * kept[..., 1]
    return pruned.reshape(dense.shape), values.reshape(len(dense), -1), pack_nibbles(nibbles).view(NATIVE[meta])
