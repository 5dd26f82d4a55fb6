"""Shapes outside the yardstick's table, which show how well the heuristics carry over."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product

import cases
from cases import BF16, E4M3, F16, F32, I8, Case


def dense_cases() -> Iterator[Case]:
    weights = ((4096, 4096), (11008, 4096), (4096, 11008), (6144, 4096), (1280, 8192), (2304, 768))
    for (n, k), m in product(weights, (1, 32, 128, 384, 777, 2560)):
        yield cases.gemm("skinny" if m <= 128 else "dense", m, n, k)
    for size in (512, 1280, 1536, 2560, 3072, 5120):
        yield cases.gemm("dense", size, size, size)
    for form, shape in product(("nn", "tn"), ((1024, 1024, 1024), (3000, 5000, 2504))):
        yield cases.gemm("dense", *shape, F16, form)
    yield cases.gemm("dense", 4095, 4097, 4099)
    for m, k in product((16, 200, 1000, 4096), (4096, 14336)):
        yield cases.residual_gemm(m, 4096, k)
    for size in (1024, 4096):
        yield cases.gemm("f32", size, size, size, F32)
    for shape in ((2048, 2048, 2048), (32, 8192, 8192)):
        yield cases.gemm("int8", *shape, I8)


def scaled_cases() -> Iterator[Case]:
    for shape, fast in product(((16, 8192, 8192), (256, 7168, 2048), (3008, 5008, 2512)), (True, False)):
        yield cases.row_scaled_gemm(*shape, fast)
    for shape in ((64, 7168, 2048), (1024, 4096, 7168), (8192, 2048, 512)):
        yield cases.block_scaled_gemm(*shape)
    for shape, mode in product(((16, 4096, 14336), (64, 14336, 4096), (256, 8192, 4096)), ("mx32", "nv16")):
        yield cases.microscaled_gemm(*shape, mode)


def survey_cases() -> Iterator[Case]:
    yield from dense_cases()
    yield from scaled_cases()
    yield cases.grouped_gemm("2d3d", 32, 256, 2048, 4096, E4M3)
    yield cases.grouped_gemm("2d3d", 128, 16, 1536, 2048, E4M3)
    yield cases.grouped_gemm("2d3d", 16, 128, 4096, 2048, BF16)
    yield cases.grouped_gemm("2d2d", 16, 1024, 2048, 256, BF16)
    yield cases.sparse_gemm(4096, 16, 4096, F16)
    yield cases.sparse_gemm(8192, 256, 8192, BF16)
    yield cases.sparse_gemm(4096, 4096, 4096, I8)
    heads = ((32, 16, 512, 128), (16, 16, 1024, 64), (4, 8, 4096, 256), (8, 16, 2000, 96))
    for sizes, causal in product(heads, (False, True)):
        case = cases.attention(*sizes, causal)
        yield replace(case, peers={"cuDNN": case.peers["cuDNN"]})
    aligned = ((65536, 768), (16384, 5120), (4096, 32000))
    misaligned = ((65536, 1001), (16384, 4099), (4096, 20001), (1024, 50257))
    for family, shapes in (("rowwise", aligned), ("misaligned", misaligned), ("few_rows", ((1, 151936), (64, 151936)))):
        for rows, op in product(shapes, ("softmax", "rms_norm")):
            yield replace(cases.rowwise(op, *rows), family=family)
