#!/usr/bin/env python3
"""Checks kiln.ops on a GPU against float64 arithmetic and PyTorch. Groups: see GROUPS."""

import sys
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from unittest import mock

from machine import require_gpu

require_gpu("torch")

import torch  # noqa: E402

from kiln import ops  # noqa: E402

BF16, F16, F32, E4M3, E5M2 = torch.bfloat16, torch.float16, torch.float32, torch.float8_e4m3fn, torch.float8_e5m2
UNTOUCHED = 77.0
Checks = Iterator[partial[None]]


def ints(*shape: int, dtype: torch.dtype) -> torch.Tensor:
    return torch.randint(-2, 3, shape).to(dtype)


def exact(got: torch.Tensor, want: torch.Tensor) -> None:
    torch.testing.assert_close(got, want.to(got.dtype), rtol=0, atol=0)


def guarded(rows: int, cols: int, dtype: torch.dtype) -> tuple[torch.Tensor, torch.Tensor]:
    """An output with aligned rows inside a larger buffer, and the buffer."""
    whole = torch.full((rows + 1, (cols + 31) // 16 * 16), UNTOUCHED).to(dtype)
    return whole[:rows, :cols], whole


def exact_within(whole: torch.Tensor, want: torch.Tensor) -> None:
    margins = (0, whole.shape[1] - want.shape[1], 0, 1)
    exact(whole, torch.nn.functional.pad(want, margins, value=UNTOUCHED))


def dense(dtype: torch.dtype, m: int, n: int, k: int, form: str) -> None:
    a = ints(m, k, dtype=dtype) if form[0] == "n" else ints(k, m, dtype=dtype).T
    b = ints(k, n, dtype=dtype) if form[1] == "n" else ints(n, k, dtype=dtype).T
    out, whole = guarded(m, n, {torch.int8: torch.int32, E4M3: BF16}.get(dtype, dtype))
    ops.gemm(a, b, out)
    exact_within(whole, a.double() @ b.double())


def dense_checks() -> Checks:
    sizes = ((1, 45, 4096), (520, 1003, 256), (67, 45, 77), (40, 24, 0))
    for dtype, size, form in product((F16, BF16, F32, torch.int8, E4M3), sizes, ("nt", "tn")):
        yield partial(dense, dtype, *size, form)


def scaled(mode: str, m: int, n: int, k: int, plain_a: bool) -> None:
    a, b = ints(m, k, dtype=BF16 if plain_a else E4M3), ints(n, k, dtype=E4M3).T
    span_k, span_n = (k, 1) if mode == "row" else (128, 128)
    sa = 2.0 ** (ints(m, -(-k // span_k), dtype=F32) * (not plain_a))
    sb = 2.0 ** ints(-(-k // span_k), -(-n // span_n), dtype=F32)
    out, whole = guarded(m, n, BF16)
    ops.scaled_gemm(a, b, None if plain_a else sa, sb, out, mode=mode)
    wide_sb = sb.repeat_interleave(span_k, 0).repeat_interleave(span_n, 1)[:k, :n]
    exact_within(whole, (a.double() * sa.repeat_interleave(span_k, 1)[:, :k]) @ (b.double() * wide_sb))


def plain_grouped(dtype: torch.dtype) -> None:
    a, b, ends = ints(200, 72, dtype=dtype), ints(3, 72, 45, dtype=dtype), [7, 7, 200]
    out, whole = guarded(200, 45, dtype)
    ops.grouped_gemm(a, b, torch.tensor(ends, dtype=torch.int32), out)
    exact_within(whole, torch.cat([a[i:j].double() @ w.double() for i, j, w in zip([0, *ends], ends, b)]))


def attention(heads: int, kv_heads: int, queries: int, keys: int, dim: int, causal: bool) -> None:
    q = torch.randn(2, queries, heads, dim).to(F16).transpose(1, 2)
    k, v = torch.randn(2, 2, kv_heads, keys, dim).to(F16)
    out = torch.full(q.shape, UNTOUCHED, dtype=F16)
    ops.attention(q, k, v, out, causal=causal)
    k, v = (x.double().repeat_interleave(heads // kv_heads, 1) for x in (k, v))
    hidden = torch.ones(queries, keys).triu(keys - queries + 1).bool() & causal
    want = (q.double() @ k.mT / dim**0.5).masked_fill(hidden, -torch.inf).softmax(-1) @ v
    torch.testing.assert_close(out.double(), want, rtol=0, atol=4e-3)


def rowwise(rows: int, cols: int) -> None:
    x, weight = torch.randn(rows, cols) * 30, torch.randn(cols)
    out = torch.empty_like(x)
    ops.rms_norm(x, weight, out, eps=0.5)
    torch.testing.assert_close(out, x * (x.square().mean(1, keepdim=True) + 0.5).rsqrt() * weight, rtol=1e-4, atol=1e-6)
    want = x.double().softmax(-1)
    ops.softmax(x, x)
    torch.testing.assert_close(x.double(), want, rtol=1e-4, atol=1e-9)


def fused_checks() -> Checks:
    for shape, causal in product(((4, 4, 333, 333, 64), (8, 2, 70, 515, 128), (2, 1, 1, 40, 96)), (False, True)):
        yield partial(attention, *shape, causal)
    yield from (partial(rowwise, *shape) for shape in ((70000, 3), (33, 1001), (3, 200003)))


def grouped(form: str, m: int, n: int, k: int, ends: list[int], fast: bool, strided: bool, like_torch: bool) -> None:
    """The axis that `form` splits has its total in m, n or k."""
    groups, step = len(ends), 1 + strided

    def operand(rank: str, rows: int) -> tuple[torch.Tensor, torch.Tensor]:
        data = (
            torch.randn(groups * step, rows, k * step) if like_torch else ints(groups * step, rows, k * step, dtype=F32)
        )
        scale = torch.rand(groups, rows * step) if like_torch else 2.0 ** ints(groups, rows * step, dtype=F32)
        data, scale = data.to(E4M3)[::step, :, :k], scale[:, :rows]
        return (
            (data, scale)
            if rank == "3d"
            else (data[0], scale.flatten().clone() if form == "2d2d" else scale[0].clone())
        )

    (a, sa), (b, sb) = operand(form[:2], m), operand(form[2:], n)
    want = torch.full((groups, m, n) if form[0] == form[2] else (m, n), UNTOUCHED, dtype=torch.float64)
    out = want.to(BF16)
    wide_a, wide_b = a.double(), b.double()
    for g, s in enumerate(map(slice, [0, *ends], ends)):
        if form == "2d3d":
            want[s] = wide_a[s] @ wide_b[g].T * sa[s, None] * sb[g]
        elif form == "3d2d":
            want[:, s] = wide_a[g] @ wide_b[s].T * sa[g, :, None] * sb[s]
        else:
            sums = wide_a[:, s] @ wide_b[:, s].T if form == "2d2d" else wide_a[g] @ wide_b[g].T
            want[g] = sums * sa.view(groups, m)[g, :, None] * sb.view(groups, n)[g]
    offs = None if form == "3d3d" else torch.tensor(ends, dtype=torch.int32)
    ops.scaled_grouped_gemm(a, b.mT, sa, sb, offs, out, fast_accum=fast)
    if like_torch:
        theirs = torch._scaled_grouped_mm(a, b.mT, sa, sb, offs, out_dtype=BF16, use_fast_accum=fast)
        torch.testing.assert_close(out, theirs, rtol=1e-2, atol=1e-2)
        torch.testing.assert_close(out.double(), want, rtol=1e-2, atol=3e-2)
    else:
        exact(out, want)


def grouped_checks() -> Checks:
    axis = {"2d3d": 0, "3d2d": 1, "2d2d": 2, "3d3d": None}
    for form, *size, fast, strided in product(
        axis, (16, 32), (32, 64, 128), (64, 128, 256), (False, True), (False, True)
    ):
        each = size[axis[form] or 0]
        ends = [each * g + shift * (each >= 32) for g, shift in zip((1, 2, 3, 4), (-16, 0, 16, 0))]
        yield partial(
            grouped, form, *(4 * s if i == axis[form] else s for i, s in enumerate(size)), ends, fast, strided, True
        )
    for form, ends in product(axis, ([0, 48, 48, 304], [1, 130, 131, 290], [0, 0], [i // 4 for i in range(1100)])):
        yield partial(
            grouped,
            form,
            *(304 if i == axis[form] else s for i, s in enumerate((33, 45, 80))),
            ends,
            False,
            False,
            False,
        )
    yield from (partial(plain_grouped, dtype) for dtype in (F16, BF16, F32))


def nested(
    dtype: torch.dtype, sizes: list[tuple[int, int, int]], transposed: bool = False, dense_b: bool = False
) -> None:
    a = [ints(m * k + 1, dtype=dtype)[1:].view(m, k) for m, _, k in sizes]
    b = [ints(n, k, dtype=dtype).T if transposed else ints(k, n, dtype=dtype) for _, n, k in sizes]
    out = [torch.full((m, n), UNTOUCHED, dtype=dtype) for m, n, _ in sizes]
    ops.nested_bmm(a, torch.stack(b) if dense_b else b, out)
    for x, y, z in zip(a, b, out):
        exact(z, x.double() @ y.double())


def nested_checks() -> Checks:
    for dtype in (F16, BF16, F32, torch.float64):
        mixed = [(128, 256, 64), (1, 1, 1), (0, 8, 8), (9, 7, 0), (301, 77, 129), (64, 0, 32)]
        yield from (partial(nested, dtype, mixed, transposed) for transposed in (False, True))
        yield partial(nested, dtype, [(m, 40, 72) for m in (3, 200, 64)], dense_b=True)
        yield partial(nested, dtype, [(1 + i % 9, 8 + i % 5, 16) for i in range(1500)])


def microscaled(mode: str, types: tuple[str, str], batch: int, m: int, n: int, k: int, swizzled: bool) -> None:
    block = 32 if mode == "mx32" else 16

    def operand(kind: str, rows: int) -> tuple[torch.Tensor, ...]:
        if kind == "e2m1":
            codes = torch.randint(0, 16, (batch, rows, k), dtype=torch.uint8)
            stored = (codes[..., ::2] | codes[..., 1::2] << 4).view(torch.float4_e2m1fn_x2)
            values = torch.tensor([s * v for s in (1, -1) for v in (0, 0.5, 1, 1.5, 2, 3, 4, 6)])[codes.long()]
        else:
            values = stored = ints(batch, rows, k, dtype=E4M3 if kind == "e4m3" else E5M2)
        scale = 2.0 ** torch.randint(0, 3, (batch, rows, k // block))
        values = values.double() * scale.repeat_interleave(block, -1)
        if swizzled:
            padded = torch.nn.functional.pad(scale, (0, -scale.shape[2] % 4, 0, -rows % 128), value=float("nan"))
            scale = padded.view(batch, -1, 4, 32, padded.shape[2] // 4, 4).permute(0, 1, 4, 3, 2, 5).flatten()
        return stored, scale.to(torch.float8_e8m0fnu if mode == "mx32" else E4M3), values

    (a, sa, wide_a), (b, sb, wide_b) = operand(types[0], m), operand(types[1], n)
    out = torch.full((batch, m, n), UNTOUCHED)
    ops.scaled_gemm(a, b.mT, sa, sb if swizzled else sb.mT, out, mode=mode, swizzled=swizzled)
    exact(out, wide_a @ wide_b.mT)


def scaled_checks() -> Checks:
    kinds = [("mx32", pair) for pair in product(("e4m3", "e5m2", "e2m1"), repeat=2)] + [("nv16", ("e2m1", "e2m1"))]
    for (mode, types), size, swizzled in product(kinds, ((1, 128, 128, 256), (2, 130, 72, 160)), (False, True)):
        yield partial(microscaled, mode, types, *size, swizzled)
    for mode, size, plain_a in product(("row", "block128"), ((256, 256, 512), (5, 301, 400)), (False, True)):
        yield partial(scaled, mode, *size, plain_a)


def sparse(dtype: torch.dtype, meta: torch.dtype, m: int, n: int, k: int) -> None:
    size = 2 if dtype == F32 else 4
    keep = (torch.rand(m, k // size, size).argsort(-1) < size // 2).view(m, k)
    a, b = (ints(m, k, dtype=F32) * keep).to(dtype), ints(k, n, dtype=dtype)  # has -0 and under-full groups
    values, words = ops.compress(a, meta_dtype=meta)
    assert (values.shape, words.dtype, words.nbytes) == ((m, k // 2), meta, m * k // size // 2)
    out = torch.full((m, n), UNTOUCHED).to(torch.int32 if dtype == torch.int8 else F32)
    ops.sparse_gemm(values, words, b, out)
    exact(out, a.double() @ b.double())
    again = ints(m, k, dtype=dtype)
    ops.decompress(values, words, again)
    exact(again.float(), a.float())
    ops.prune(a, again)
    exact(again.float(), a.float())


def sparse_checks() -> Checks:
    for dtype, meta, size in product(
        (F16, BF16, F32, torch.int8, E4M3), (torch.int8, torch.int16, torch.int32), ((64, 64, 64), (200, 75, 416))
    ):
        yield partial(sparse, dtype, meta, *size)


GROUPS: dict[str, Callable[[], Checks]] = {
    "dense": dense_checks,
    "grouped": grouped_checks,
    "nested": nested_checks,
    "scaled": scaled_checks,
    "sparse": sparse_checks,
    "fused": fused_checks,
}

if __name__ == "__main__":
    torch.set_default_device("cuda")
    checks = [check for name in sys.argv[1:] or GROUPS for check in GROUPS[name]()]
    with mock.patch("torch.testing.assert_close"):  # a rehearsal, which only compiles, on all cores
        ops.prepare(checks)
    torch.manual_seed(0)
    failed = 0
    for check in checks:
        try:
            check()
        except Exception as error:  # report every failing case, not only the first
            failed += 1
            print("FAIL", check.func.__name__, str(check.args)[:120], " ".join(str(error).split())[:200], flush=True)
    print(f"{len(checks) - failed} passed, {failed} failed")
    sys.exit(failed > 0)
