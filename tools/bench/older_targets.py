"""Older targets' code on this card: sm_80 beside a Triton GEMM that is held to `mma.sync`, and sm_75 beside CUTLASS.

This compares kernels on the older instructions. It says nothing of a Turing or Ampere card's own speed.
"""

import ctypes
import os
from collections.abc import Callable, Iterator
from dataclasses import replace
from unittest import mock

import torch
import triton
import triton.language as tl

from cases import F16, I8, Call, Case, Inputs, Program, gemm

# block_m, block_n, block_k, stages, threads
Shape = tuple[int, int, int, int, int]
AMPERE_SHAPES = [(128, 256, 64, 3, 256), (256, 128, 64, 3, 256), (128, 128, 64, 3, 128), (128, 128, 32, 4, 128)]


@triton.jit
def triton_gemm(
    a: tl.tensor,
    b: tl.tensor,
    out: tl.tensor,
    n: tl.constexpr,
    k: tl.constexpr,
    block_m: tl.constexpr,
    block_n: tl.constexpr,
    block_k: tl.constexpr,
) -> None:
    """A (m, k) times the transpose of B (n, k). Tiles divide the sizes, and go in bands of 8 rows for L2's sake."""
    tile, band_tiles = tl.program_id(0), 8 * (n // block_n)
    rows = (tile // band_tiles * 8 + tile % 8) * block_m + tl.arange(0, block_m)
    columns = tile % band_tiles // 8 * block_n + tl.arange(0, block_n)
    a_tile = a + rows[:, None] * k + tl.arange(0, block_k)[None, :]
    b_tile = b + columns[None, :] * k + tl.arange(0, block_k)[:, None]
    total = tl.zeros((block_m, block_n), tl.float32)
    for _ in range(k // block_k):
        total = tl.dot(tl.load(a_tile), tl.load(b_tile), total)
        a_tile += block_k
        b_tile += block_k
    tl.store(out + rows[:, None] * n + columns[None, :], total.to(tl.float16))


def triton_peer(shape: Shape) -> Callable[[Inputs], None]:
    block_m, block_n, _, stages, threads = shape
    checked = False

    def run(x: Inputs) -> None:
        nonlocal checked
        (m, k), n = x.a.shape, x.b.shape[1]
        with mock.patch.dict(os.environ, DISABLE_MMA_V3="1", DISABLE_MMA_V5="1"):
            launch = triton_gemm[(m // block_m * n // block_n,)]
            compiled = launch(x.a, x.b, x.out, n, k, *shape[:3], num_stages=stages, num_warps=threads // 32)
        if not checked:
            assert "mma.sync" in compiled.asm["ptx"] and "wgmma" not in compiled.asm["ptx"], "Triton left mma.sync"
            want = (x.a @ x.b).float()
            assert (x.out - want).norm() < 1e-2 * want.norm(), "the Triton GEMM is wrong"
            checked = True

    return run


def label(shape: Shape) -> str:
    return "{}x{}x{}/{}".format(*shape)


def cutlass_peer(library: str, name: str) -> Callable[[Inputs], None]:
    function = ctypes.CDLL(os.path.abspath(library))[name]
    checked = False

    def run(x: Inputs) -> None:
        nonlocal checked
        pointers = (x.a.data_ptr(), x.b.data_ptr(), x.out.data_ptr(), torch.cuda.current_stream().cuda_stream)
        assert function(*x.out.shape, x.a.shape[1], *map(ctypes.c_void_p, pointers)) == 0, "CUTLASS refuses"
        if not checked:
            want = x.a.float() @ x.b.float()
            assert (x.out - want).norm() < 1e-2 * want.norm(), "the CUTLASS GEMM is wrong"
            checked = True

    return run


def older_target_cases(turing_peer: str) -> Iterator[Case]:
    names = ("block_m", "block_n", "block_k", "stages", "threads")
    ours: dict[str, Call] = {
        label(shape): Program(
            "matmul", lambda x: (x.a, x.b.t(), x.out), {"arch": "sm_80", "out": "f16", **dict(zip(names, shape))}
        )
        for shape in AMPERE_SHAPES
    }
    for size in (4096, 8192):
        peers = {f"Triton {label(shape)}": triton_peer(shape) for shape in AMPERE_SHAPES}
        yield replace(gemm("sm_80", size, size, size, F16), peers=peers, kiln=ours)
    for name, dtype in (("f16", F16), ("i8", I8)) if turing_peer else ():
        for size in (2048, 4096, 8192):
            peers = {f"CUTLASS 128x{width}": cutlass_peer(turing_peer, f"{name}_{width}") for width in (128, 256)}
            case = gemm("sm_75", size, size, size, dtype)
            yield replace(case, peers=peers, kiln=lambda ops, x: ops.gemm(x.a, x.b, x.out, arch="sm_75"))
