#!/usr/bin/env python3
"""The acceptance cases. Groups: gemm, language, mistakes, sparse. Small integers make most of them exact."""

import re
import sys
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from formats import CODES, encode, pack_nibbles, sparsify
from runner import ARCHS, Case, main

PROGRAMS = Path(__file__).resolve().parent / "programs"
rng = np.random.default_rng(1)


def ints(*shape: int, dtype: str = "f16") -> np.ndarray:
    low, high = {"i8": (-128, 128), "u8": (0, 256), "i4": (-8, 8), "u4": (0, 16), "e4m3": (-2, 3), "e5m2": (-2, 3)}.get(
        dtype, (-4, 5)
    )
    return rng.integers(low, high, shape)


def accumulator(dtype: str) -> str:
    return "i32" if dtype[0] in "iu" else "f64" if dtype == "f64" else "f32"


def tile_options(dtype: str, tile: tuple[int, int, int], ta: bool, tb: bool) -> dict[str, Any]:
    return {
        "in": dtype,
        "acc": accumulator(dtype),
        "block_m": tile[0],
        "block_n": tile[1],
        "block_k": tile[2],
        "transpose_a": ta,
        "transpose_b": tb,
    }


def matmul(
    dtype: str,
    size: tuple[int, int, int],
    tile: tuple[int, int, int],
    ta: bool = False,
    tb: bool = True,
    archs: tuple[str, ...] = ARCHS,
    uses: dict[str, str] | None = None,
    group: str = "gemm",
    **more: Any,
) -> Case:
    m, n, k = size
    a, b = ints(m, k, dtype=dtype), ints(k, n, dtype=dtype)
    return Case(
        group,
        PROGRAMS / "matmul.cpp",
        "matmul",
        tile_options(dtype, tile, ta, tb) | more,
        {"A": encode(a.T if ta else a, dtype), "B": encode(b.T if tb else b, dtype)},
        {"C": a @ b},
        archs=archs,
        uses=uses or {},
    )


def gemm_cases() -> Iterator[Case]:
    cube, wgmma = (128, 128, 128), "wgmma.mma_async"
    yield matmul("f16", cube, (64, 64, 32), stages=0, uses={"sm_75": "m16n8k8", "sm_80": "m16n8k16", "sm_90a": wgmma})
    yield matmul("i8", cube, (64, 64, 64), stages=0, uses={"sm_75": "m8n8k16", "sm_80": "m16n8k32", "sm_90a": wgmma})
    yield matmul("i4", cube, (64, 64, 64), stages=0, uses={"sm_75": "m8n8k32", "sm_80": "m16n8k64"})
    yield matmul(
        "bf16",
        (384, 512, 320),
        (128, 256, 64),
        stages=4,
        threads=256,
        archs=("sm_90a",),
        uses={"sm_90a": "cp.async.bulk.tensor"},
    )
    yield matmul("f16", (200, 136, 264), (128, 128, 32), stages=3, uses={"sm_80": "cp.async.c"})
    for ta, tb in product((False, True), repeat=2):
        yield matmul("f16", (136, 72, 200), (64, 64, 32), ta, tb)
    yield matmul("f16", (67, 45, 77), (64, 64, 32))
    yield matmul("f16", (1, 1, 1), (64, 64, 32), stages=4)
    yield matmul("f16", (64, 64, 0), (64, 64, 32))
    yield matmul("f16", (0, 64, 64), (64, 64, 32))
    yield matmul("e4m3", (128, 96, 256), (64, 96, 128), archs=("sm_90a",), uses={"sm_90a": "e4m3.e4m3"})


def attention(
    length: int, head_dim: int = 64, causal: bool = False, archs: tuple[str, ...] = ARCHS, **more: Any
) -> Case:
    q, k, v = rng.standard_normal((3, 2, 2, length, head_dim)).astype(np.float16)
    score = q.astype(float) @ k.astype(float).swapaxes(-1, -2) / head_dim**0.5
    weight = np.exp(score) * (np.tri(length) if causal else 1)
    return Case(
        "language",
        PROGRAMS / "attention.cpp",
        "attention",
        {"head_dim": head_dim, "causal": causal} | more,
        {"Q": q, "K": k, "V": v},
        {"O": weight / weight.sum(-1, keepdims=True) @ v.astype(float)},
        3e-3,
        archs,
    )


def grouped_cases() -> Iterator[Case]:
    ends = np.array([70, 70, 71, 300], np.int32)
    parts = [slice(begin, end) for begin, end in zip([0, *ends], ends)]
    a, b = ints(300, 272, dtype="e4m3"), ints(4, 80, 272, dtype="e4m3")
    sa, sb = (2.0 ** rng.integers(-2, 3, shape).astype(np.float32) for shape in (300, (4, 80)))
    yield Case(
        "language",
        PROGRAMS / "grouped.cpp",
        "split_rows",
        {},
        {"A": encode(a, "e4m3"), "B": encode(b, "e4m3"), "ends": ends, "scale_a": sa, "scale_b": sb},
        {"C": np.concatenate([a[s] @ b[g].T * sa[s, None] * sb[g] for g, s in enumerate(parts)])},
    )
    for ends in np.array([[48, 48, 208, 320], [5, 70, 70, 301]], np.int32):
        a, b = ints(72, 320, dtype="e4m3"), ints(40, 320, dtype="e4m3")
        yield Case(
            "language",
            PROGRAMS / "grouped.cpp",
            "split_depth",
            {},
            {"A": encode(a, "e4m3"), "B": encode(b, "e4m3"), "ends": ends},
            {"C": np.stack([a[:, i:j] @ b[:, i:j].T for i, j in zip([0, *ends], ends)])},
        )


def norm_quantize(width: int) -> Case:
    x, gain = rng.integers(-100, 100, (10, width)), rng.random(width).astype(np.float32)
    y = x / np.sqrt((x * x).mean(1, keepdims=True) + 0.5) * gain
    scale = np.abs(y).max(1) / 448
    return Case(
        "language",
        PROGRAMS / "quantized.cpp",
        "norm_quantize",
        {"width": width},
        {"X": encode(x, "bf16"), "gain": gain, "epsilon": 0.5},
        {"scale": scale, "Y": lambda got: np.allclose(CODES["e4m3"][got], y / scale[:, None], 0.0626, 2**-9)},
        1e-5,
    )


def corner_cases() -> Iterator[Case]:
    def corner(kernel: str, inputs: dict[str, Any], expect: dict[str, Any], **defines: Any) -> Case:
        return Case("language", PROGRAMS / "corners.cpp", kernel, defines, inputs, expect)

    x = ints(8, 64).astype(np.int32)
    for trips in (0, 1, 3, 5):
        yield corner("few_trips", {"X": x, "trips": trips}, {"sum": x[:trips].sum(0)[::-1], "count": np.array([trips])})
    yield corner("partial_fill", {"X": x[0] + 9}, {"Y": np.concatenate([x[0, :10] + 9, [-1] * 6, x[0, 16:] + 9])})
    x = ints(64, 64)
    yield corner(
        "narrow_store",
        {"X": encode(x, "f16"), "Y": encode(x, "f16"), "columns": 45},
        {"Y": np.where(np.arange(64) < 45, x @ x, x)},
    )
    eight = np.arange(1, 9, dtype=np.float32)
    yield corner("small_sum", {"X": eight, "tally": eight}, {"sum": np.array([36]), "tally": 2 * eight})
    yield corner("division", {"X": np.array([-36, 5], np.int32)}, {"Y": np.array([[-7, -1, -8, -7]] * 2)})
    nibbles = ints(128, dtype="u4")
    yield corner("reverse_nibbles", {"X": pack_nibbles(nibbles)}, {"Y": pack_nibbles(nibbles[::-1])})
    for dtype, values in CODES.items():
        codes = np.arange(len(values), dtype=np.uint8)
        yield corner("decode", {"X": pack_nibbles(codes) if dtype == "e2m1" else codes}, {"Y": values}, **{"in": dtype})
    x = ints(64, 32)
    sums = (x @ x.T).cumsum(1)
    yield corner("symmetrize", {"X": encode(x, "f16")}, {"Y": (sums + sums.T) * (1 - np.eye(64))})


def language_cases() -> Iterator[Case]:
    for dtype in ("bf16", "f32", "f64", "u8", "u4", "e4m3", "e5m2"):
        yield matmul(dtype, (72, 40, 96), (64, 32, 32), tb=dtype in ("bf16", "u4", "e4m3"), group="language")
    for tile in ((64, 64, 24), (64, 24, 64), (80, 208, 32), (5, 7, 3)):
        yield matmul("f16", (100, 216, 120), tile, group="language")
    yield attention(150)
    yield attention(200, causal=True, threads=256)
    yield attention(300, 128, True, ("sm_90a",), block_m=128, block_n=176, threads=256)
    yield from grouped_cases()
    yield from (norm_quantize(width) for width in (1024, 1000, 96))
    w, scale, x = ints(100, 320, dtype="i4"), 2.0 ** rng.integers(-2, 2, (100, 5)), ints(19, 320)
    yield Case(
        "language",
        PROGRAMS / "quantized.cpp",
        "int4_weights",
        {},
        {"W": encode(w, "i4"), "scale": encode(scale, "f16"), "X": encode(x, "f16")},
        {"Y": x @ (w * scale.repeat(64, 1)).T},
    )
    yield from corner_cases()


def mistake_cases() -> Iterator[Case]:
    file, x = PROGRAMS / "mistakes.cpp", ints(64, 64)
    given = {"X": encode(x, "f16")}
    yield Case("mistakes", file, "mistaken", {"which": 0}, given, {"Y": x @ x})
    for number, line in enumerate(file.read_text().splitlines(), 1):
        if mark := re.search(r"// (\d) ([\w-]+)$", line):
            yield Case(
                "mistakes",
                file,
                "mistaken",
                {"which": mark[1]},
                given,
                {"Y": x @ x},
                refused_at=number,
                devices=("emulator", "reference"),
            )


def sparse(
    dtype: str,
    meta: str,
    size: tuple[int, int, int],
    tile: tuple[int, int, int],
    ta: bool = False,
    tb: bool = False,
    uses: dict[str, str] | None = None,
    archs: tuple[str, ...] = ARCHS,
    **more: Any,
) -> Case:
    m, n, k = size
    a, values, e = sparsify(rng, ints(m, k, dtype=dtype), dtype, meta)
    b = ints(k, n, dtype=dtype)
    return Case(
        "sparse",
        PROGRAMS / "sparse_matmul.cpp",
        "sparse_matmul",
        tile_options(dtype, tile, ta, tb) | {"meta": meta} | more,
        {"A": encode(values.T if ta else values, dtype), "E": e.T if ta else e, "B": encode(b.T if tb else b, dtype)},
        {"C": a @ b},
        archs=archs,
        uses=uses or {},
    )


def sparse_cases() -> Iterator[Case]:
    warp, both = {"sm_80": "mma.sp"}, {"sm_80": "mma.sp", "sm_90a": "wgmma.mma_async.sp"}
    for dtype, meta in product(("f16", "i8", "f32"), ("i8", "i16", "i32")):
        yield sparse(dtype, meta, (64, 64, 64), (64, 64, 64), uses=warp, stages=0)
    for dtype in ("f16", "bf16", "i8", "u8"):
        yield sparse(dtype, "i16", (136, 72, 384), (64, 64, 128), tb=True, uses=both)
    yield sparse("e4m3", "i16", (128, 64, 256), (128, 64, 128), tb=True, uses=both, archs=("sm_90a",), threads=256)
    yield sparse("f32", "i16", (128, 64, 128), (64, 64, 32), tb=True, uses=both)
    for tb in (False, True):
        yield sparse("f16", "i16", (72, 40, 160), (64, 64, 64), True, tb, stages=3)
    yield sparse("f16", "i16", (64, 64, 96), (64, 64, 48))


if __name__ == "__main__":
    sys.exit(main([*gemm_cases(), *language_cases(), *mistake_cases(), *sparse_cases()]))
