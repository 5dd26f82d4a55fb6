"""The benchmark cases: for each, its inputs, a float32 reference, the peers and Kiln's call."""

import random
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import torch
import torch.nn.functional as F
from torch.nn.attention import SDPBackend, sdpa_kernel

BF16, F16, F32, E4M3, I8 = torch.bfloat16, torch.float16, torch.float32, torch.float8_e4m3fn, torch.int8
Inputs = SimpleNamespace
Call = Callable[[Any, Inputs], Any]  # takes the module kiln.ops


@dataclass
class Case:
    family: str
    name: str
    flops: float
    # `out` is the tensor, or list of tensors, that Kiln fills. `adds` is one that it adds to, and is checked from
    # `start`, or else from zeros.
    make: Callable[[], Inputs]
    reference: Callable[[Inputs], torch.Tensor]
    peers: dict[str, Callable[[Inputs], Any]]
    kiln: Call | dict[str, Call]  # of several named configurations the fastest counts, as with the peers
    tolerance: float = 1e-2  # on |out - reference| / |reference|


def rand(*shape: int, dtype: torch.dtype) -> torch.Tensor:
    if dtype == I8:
        return torch.randint(-64, 64, shape, device="cuda", dtype=I8)
    return torch.randn(*shape, device="cuda").to(dtype)


def scales(*shape: int) -> torch.Tensor:
    return torch.rand(*shape, device="cuda") + 0.5


def empty(*shape: int, dtype: torch.dtype) -> torch.Tensor:
    return torch.empty(*shape, device="cuda", dtype=dtype)


def label(dtype: torch.dtype) -> str:
    return {BF16: "bf16", F16: "f16", F32: "f32", E4M3: "e4m3", I8: "i8"}[dtype]


def gemm(family: str, m: int, n: int, k: int, dtype: torch.dtype = BF16, form: str = "nt") -> Case:
    """`form` tells how A and B are stored: n as written (row-major), t transposed."""

    def make() -> Inputs:
        a = rand(m, k, dtype=dtype) if form[0] == "n" else rand(k, m, dtype=dtype).t()
        b = rand(k, n, dtype=dtype) if form[1] == "n" else rand(n, k, dtype=dtype).t()
        return Inputs(a=a, b=b, out=empty(m, n, dtype=torch.int32 if dtype == I8 else dtype))

    vendor = torch._int_mm if dtype == I8 else torch.mm
    return Case(
        family,
        f"{label(dtype)} {form} {m}x{n}x{k}",
        2.0 * m * n * k,
        make,
        lambda x: x.a.float() @ x.b.float(),
        {"cuBLAS": lambda x: vendor(x.a, x.b, out=x.out)},
        lambda ops, x: ops.gemm(x.a, x.b, x.out),
    )


def residual_gemm(m: int, n: int, k: int) -> Case:
    """The product is added to its output."""
    plain = gemm("residual", m, n, k)

    def make() -> Inputs:
        x = plain.make()
        x.adds, x.start = x.out, rand(n, dtype=BF16) * k**0.5  # as large as the product
        return x

    return replace(
        plain,
        make=make,
        reference=lambda x: plain.reference(x) + x.start,
        peers={"cuBLAS": lambda x: x.out.addmm_(x.a, x.b)},
        kiln=lambda ops, x: ops.gemm(x.a, x.b, x.out, beta=1),
    )


def row_scaled_gemm(m: int, n: int, k: int, fast: bool) -> Case:
    def make() -> Inputs:
        return Inputs(
            a=rand(m, k, dtype=E4M3),
            b=rand(n, k, dtype=E4M3).t(),
            sa=scales(m, 1),
            sb=scales(1, n),
            out=empty(m, n, dtype=BF16),
        )

    return Case(
        "scaled",
        f"e4m3 row {'fast' if fast else 'exact'} {m}x{n}x{k}",
        2.0 * m * n * k,
        make,
        lambda x: (x.a.float() * x.sa) @ (x.b.float() * x.sb),
        {"torch": lambda x: torch._scaled_mm(x.a, x.b, x.sa, x.sb, out_dtype=BF16, use_fast_accum=fast)},
        lambda ops, x: ops.scaled_gemm(x.a, x.b, x.sa, x.sb, x.out, mode="row", fast_accum=fast),
    )


def block_scaled_gemm(m: int, n: int, k: int) -> Case:
    """A has a scale for each 1x128 block, B for each 128x128 block."""

    def make() -> Inputs:
        return Inputs(
            a=rand(m, k, dtype=E4M3),
            b=rand(n, k, dtype=E4M3).t(),
            sa=scales(k // 128, m).t(),
            sb=scales(n // 128, k // 128).t(),
            out=empty(m, n, dtype=BF16),
        )

    def reference(x: Inputs) -> torch.Tensor:
        sb = x.sb.repeat_interleave(128, 0).repeat_interleave(128, 1)
        return (x.a.float() * x.sa.repeat_interleave(128, 1)) @ (x.b.float() * sb)

    return Case(
        "scaled",
        f"e4m3 block128 {m}x{n}x{k}",
        2.0 * m * n * k,
        make,
        reference,
        {"cuBLAS": lambda x: torch._scaled_mm(x.a, x.b, x.sa, x.sb, out_dtype=BF16)},
        lambda ops, x: ops.scaled_gemm(x.a, x.b, x.sa, x.sb, x.out, mode="block128"),
    )


def microscaled_gemm(m: int, n: int, k: int, mode: str) -> Case:
    """mx32: e4m3 with an e8m0 scale for each 32 of K. nv16: e2m1 with an e4m3 scale for each 16.

    Hopper has no instruction for either, so the baseline is cuBLAS on operands expanded beforehand.
    """

    def operand(rows: int) -> tuple[torch.Tensor, ...]:
        if mode == "mx32":
            stored = rand(rows, k, dtype=E4M3)
            values = stored.float()
            scale = torch.randint(124, 130, (rows, k // 32), device="cuda", dtype=torch.uint8).view(
                torch.float8_e8m0fnu
            )
        else:
            codes = torch.randint(0, 16, (rows, k), device="cuda", dtype=torch.uint8)
            stored = (codes[:, ::2] | codes[:, 1::2] << 4).view(torch.float4_e2m1fn_x2)
            sizes = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6], device="cuda")
            values = torch.cat([sizes, -sizes])[codes.long()]
            scale = scales(rows, k // 16).to(E4M3)
        return stored, scale, (values * scale.float().repeat_interleave(k // scale.shape[1], 1)).to(BF16)

    def make() -> Inputs:
        (a, sa, wide_a), (b, sb, wide_b) = operand(m), operand(n)
        return Inputs(a=a, b=b.t(), sa=sa, sb=sb.t(), wide=(wide_a, wide_b.t()), out=empty(m, n, dtype=BF16))

    return Case(
        "micro",
        f"{mode} {m}x{n}x{k}",
        2.0 * m * n * k,
        make,
        lambda x: x.wide[0].float() @ x.wide[1].float(),
        {"cuBLAS bf16": lambda x: torch.mm(*x.wide, out=x.out)},
        lambda ops, x: ops.scaled_gemm(x.a, x.b, x.sa, x.sb, x.out, mode=mode),
    )


def uneven_ends(groups: int, total: int) -> list[int]:
    """Cumulative ends of `groups` uneven parts of `total`, each a multiple of 16."""
    rng = random.Random(groups * total)
    weights = [rng.uniform(0.3, 1.7) for _ in range(groups)]
    return [round(sum(weights[: g + 1]) / sum(weights) * total / 16) * 16 for g in range(groups)]


def grouped_gemm(form: str, groups: int, m: int, n: int, k: int, dtype: torch.dtype, fast: bool = True) -> Case:
    """m, n and k are a group's mean sizes; `form` names the ranks of A and B."""
    split = {"2d3d": m, "3d2d": n, "2d2d": k, "3d3d": 0}[form]
    ends = uneven_ends(groups, groups * split) if split else []
    shape_a, shape_b, shape_out, shape_sa, shape_sb = {
        "2d3d": ((groups * m, k), (groups, n, k), (groups * m, n), (groups * m,), (groups, n)),
        "3d2d": ((groups, m, k), (groups * n, k), (m, groups * n), (groups, m), (groups * n,)),
        "2d2d": ((m, groups * k), (n, groups * k), (groups, m, n), (groups * m,), (groups * n,)),
        "3d3d": ((groups, m, k), (groups, n, k), (groups, m, n), (groups, m), (groups, n)),
    }[form]

    def make() -> Inputs:
        scale = scales if dtype == E4M3 else lambda *shape: torch.ones(*shape, device="cuda")
        return Inputs(
            a=rand(*shape_a, dtype=dtype),
            b=rand(*shape_b, dtype=dtype).transpose(-2, -1),
            sa=scale(*shape_sa),
            sb=scale(*shape_sb),
            out=empty(*shape_out, dtype=BF16),
            offs=torch.tensor(ends, device="cuda", dtype=torch.int32) if ends else None,
        )

    def reference(x: Inputs) -> torch.Tensor:
        parts = []
        for g in range(groups):
            s = slice(ends[g - 1] if g else 0, ends[g]) if ends else slice(0)
            if form == "2d3d":
                a, b, sa, sb = x.a[s], x.b[g], x.sa[s], x.sb[g]
            elif form == "3d2d":
                a, b, sa, sb = x.a[g], x.b[:, s], x.sa[g], x.sb[s]
            elif form == "2d2d":
                a, b, sa, sb = x.a[:, s], x.b[s], x.sa.view(groups, m)[g], x.sb.view(groups, n)[g]
            else:
                a, b, sa, sb = x.a[g], x.b[g], x.sa[g], x.sb[g]
            parts.append((a.float() @ b.float()) * sa[:, None] * sb[None, :])
        return torch.cat(parts, int(form == "3d2d")).view(shape_out)

    name, flops = f"{form} {groups}x({m}x{n}x{k})", 2.0 * groups * m * n * k
    if dtype == BF16:
        return Case(
            "grouped",
            f"bf16 {name}",
            flops,
            make,
            reference,
            {"torch": lambda x: torch._grouped_mm(x.a, x.b, x.offs)},
            lambda ops, x: ops.grouped_gemm(x.a, x.b, x.offs, x.out),
        )
    return Case(
        "grouped",
        f"e4m3 {'fast' if fast else 'exact'} {name}",
        flops,
        make,
        reference,
        {
            "torch": lambda x: torch._scaled_grouped_mm(
                x.a, x.b, x.sa, x.sb, x.offs, out_dtype=BF16, use_fast_accum=fast
            )
        },
        lambda ops, x: ops.scaled_grouped_gemm(x.a, x.b, x.sa, x.sb, x.offs, x.out, fast_accum=fast),
    )


def nested_bmm(count: int, low: int, high: int, step: int, dtype: torch.dtype) -> Case:
    """`count` products whose m, n and k are each a multiple of `step` between `low` and `high`."""
    rng = random.Random(count * high + step)
    sizes = [[rng.randrange(low, high + 1, step) for _ in range(3)] for _ in range(count)]

    def make() -> Inputs:
        nested_a = torch.nested.nested_tensor([rand(m, k, dtype=dtype) for m, _, k in sizes])
        nested_b = torch.nested.nested_tensor([rand(k, n, dtype=dtype) for _, n, k in sizes])
        return Inputs(
            nested_a=nested_a,
            nested_b=nested_b,
            a=list(nested_a.unbind()),
            b=list(nested_b.unbind()),
            out=[empty(m, n, dtype=dtype) for m, n, _ in sizes],
        )

    return Case(
        "nested",
        f"{label(dtype)} {count} of {low}..{high} by {step}",
        sum(2.0 * m * n * k for m, n, k in sizes),
        make,
        lambda x: torch.cat([(a.float() @ b.float()).flatten() for a, b in zip(x.a, x.b)]),
        {"torch": lambda x: torch.bmm(x.nested_a, x.nested_b)},
        lambda ops, x: ops.nested_bmm(x.a, x.b, x.out),
        1e-5 if dtype == F32 else 1e-2,
    )


def sparse_gemm(m: int, n: int, k: int, dtype: torch.dtype) -> Case:
    """Both sides compress A beforehand; flops count the dense product."""
    wide = torch.int32 if dtype == I8 else dtype

    def make() -> Inputs:
        keep = torch.rand(m, k // 4, 4, device="cuda").argsort(-1) < 2
        a = rand(m, k, dtype=dtype) * keep.view(m, k)
        return Inputs(
            a=a,
            b=rand(n, k, dtype=dtype).t(),
            out=empty(m, n, dtype=wide),
            vendor_a=torch._cslt_compress(a),
            packed=None,
        )

    def kiln(ops: Any, x: Inputs) -> None:
        x.packed = x.packed or ops.compress(x.a)
        ops.sparse_gemm(*x.packed, x.b, x.out)

    def vendor(**options: Any) -> Callable[[Inputs], Any]:
        return lambda x: torch._cslt_sparse_mm(x.vendor_a, x.b, out_dtype=wide if dtype == I8 else None, **options)

    return Case(
        "sparse",
        f"{label(dtype)} 2:4 {m}x{n}x{k}",
        2.0 * m * n * k,
        make,
        lambda x: x.a.float() @ x.b.float(),
        {f"cuSPARSELt/{i}": vendor(alg_id=i) for i in range(4)},
        kiln,
    )


def compress(m: int, k: int) -> Case:
    def make() -> Inputs:
        keep = (torch.rand(m, k // 4, 4, device="cuda").argsort(-1) < 2).view(m, k)
        a = scales(m, k).to(F16) * keep
        return Inputs(
            a=a, twin=torch.empty_like(a), out=empty(m, k // 2, dtype=F16), meta=empty(m, k // 16, dtype=torch.int16)
        )

    return Case(
        "compress",
        f"f16 {m}x{k}",
        0.0,
        make,
        lambda x: x.a[x.a != 0].float(),
        {"copy": lambda x: x.twin.copy_(x.a)},
        lambda ops, x: ops.compress(x.a, out=(x.out, x.meta), check=False),
        0.0,
    )


def attention(batch: int, heads: int, length: int, dim: int, causal: bool, stored: torch.dtype = BF16) -> Case:
    def make() -> Inputs:
        q, k, v = (rand(batch, heads, length, dim, dtype=stored) for _ in range(3))
        return Inputs(q=q, k=k, v=v, out=torch.empty_like(q))

    def through(backend: SDPBackend, dtype: torch.dtype = stored) -> Callable[[Inputs], torch.Tensor]:
        def run(x: Inputs) -> torch.Tensor:
            with sdpa_kernel(backend):
                return F.scaled_dot_product_attention(x.q.to(dtype), x.k.to(dtype), x.v.to(dtype), is_causal=causal)

        return run

    return Case(
        "attention",
        f"{label(stored)} {'causal' if causal else 'full'} {batch}x{heads}x{length}x{dim}",
        (2.0 if causal else 4.0) * batch * heads * length * length * dim,
        make,
        through(SDPBackend.EFFICIENT_ATTENTION, F32),
        {"cuDNN": through(SDPBackend.CUDNN_ATTENTION), "FlashAttention-2": through(SDPBackend.FLASH_ATTENTION)},
        lambda ops, x: ops.attention(x.q, x.k, x.v, x.out, causal=causal),
    )


def rowwise(op: str, rows: int, cols: int) -> Case:
    """Memory-bound, so the peer is the limit itself: a plain copy of the same bytes."""

    def make() -> Inputs:
        return Inputs(x=rand(rows, cols, dtype=BF16), w=rand(cols, dtype=BF16), out=empty(rows, cols, dtype=BF16))

    def reference(x: Inputs) -> torch.Tensor:
        return x.x.float().softmax(-1) if op == "softmax" else F.rms_norm(x.x.float(), (cols,), x.w.float(), 1e-6)

    return Case(
        "rowwise",
        f"bf16 {op} {rows}x{cols}",
        0.0,
        make,
        reference,
        {"copy": lambda x: x.out.copy_(x.x)},
        lambda ops, x: ops.softmax(x.x, x.out) if op == "softmax" else ops.rms_norm(x.x, x.w, x.out, eps=1e-6),
    )


@dataclass
class Program:
    """A `Call` that runs a user's plain program, which is compiled when it is first needed."""

    name: str  # of the file and the kernel, or "file/kernel"
    arguments: Callable[[Inputs], tuple[torch.Tensor, ...]]
    params: dict[str, Any]

    @cached_property
    def function(self) -> Any:
        root, parts = Path(__file__).resolve().parents[2], self.name.split("/")
        files = (
            root / folder / f"{parts[0]}.cpp" for folder in ("tools/bench", "tests/accept/programs", "examples/gallery")
        )
        return __import__("kiln").compile(next(filter(Path.exists, files)), parts[-1], **self.params)

    def __call__(self, _ops: Any, x: Inputs) -> None:
        self.function(*self.arguments(x))


def program(case: Case, name: str, arguments: Callable[[Inputs], tuple[torch.Tensor, ...]], **params: Any) -> Case:
    """`case` computed by a user's plain program instead of an operator. The parameters are free to tune."""
    return replace(case, family=f"{name}.cpp", kiln=Program(name, arguments, params))


def all_cases() -> Iterator[Case]:
    yield program(
        gemm("", 4096, 4096, 4096, F16),
        "matmul",
        lambda x: (x.a, x.b.t(), x.out),
        out="f16",
        block_m=128,
        block_n=256,
        block_k=64,
        stages=4,
        threads=256,
    )
    yield program(
        attention(4, 16, 4096, 128, False, F16),
        "attention",
        lambda x: (x.q, x.k, x.v, x.out),
        head_dim=128,
        block_m=128,
        block_n=128,
        stages=2,
        threads=256,
    )
    deep = replace(gemm("", 512, 512, 32768), reference=lambda x: (x.a.float() @ x.b.float()).relu())
    yield program(deep, "activated", lambda x: (x.a, x.b.t(), x.out))  # the peer has no activation to do
    for size in (1024, 2048, 4096, 8192):
        yield gemm("dense", size, size, size)
    yield gemm("dense", 4096, 4096, 4096, F16, "nn")
    yield gemm("dense", 4096, 4096, 4096, BF16, "tn")
    yield gemm("dense", 4096, 14336, 4096)
    yield gemm("dense", 8192, 8192, 512)
    yield gemm("dense", 3000, 5000, 2504)
    yield gemm("int8", 8192, 8192, 8192, I8)
    for m, n, k in ((1, 14336, 4096), (16, 4096, 14336), (64, 7168, 7168), (256, 4096, 4096)):
        yield gemm("skinny", m, n, k)
    yield row_scaled_gemm(8192, 8192, 8192, fast=True)
    yield row_scaled_gemm(4096, 4096, 4096, fast=False)
    yield block_scaled_gemm(4096, 7168, 2048)
    yield block_scaled_gemm(128, 4096, 7168)
    for mode in ("mx32", "nv16"):
        yield microscaled_gemm(4096, 4096, 4096, mode)
        yield microscaled_gemm(16, 14336, 4096, mode)
    yield grouped_gemm("2d3d", 8, 2048, 4096, 7168, E4M3)
    yield grouped_gemm("2d3d", 8, 2048, 7168, 2048, E4M3, fast=False)
    yield grouped_gemm("2d3d", 64, 48, 2048, 4096, E4M3)
    yield grouped_gemm("3d2d", 8, 4096, 1024, 4096, E4M3)
    yield grouped_gemm("2d2d", 8, 4096, 4096, 1024, E4M3)
    yield grouped_gemm("3d3d", 16, 1024, 2048, 2048, E4M3)
    yield grouped_gemm("3d3d", 4, 32, 128, 256, E4M3)
    yield grouped_gemm("2d3d", 8, 2048, 4096, 4096, BF16)
    yield nested_bmm(64, 64, 512, 8, F16)
    yield nested_bmm(16, 512, 2048, 8, BF16)
    yield nested_bmm(64, 50, 500, 1, F16)
    yield nested_bmm(64, 50, 500, 1, F32)
    yield sparse_gemm(8192, 8192, 8192, F16)
    yield sparse_gemm(4096, 4096, 4096, BF16)
    yield sparse_gemm(14336, 64, 4096, F16)
    yield sparse_gemm(8192, 8192, 8192, I8)
    yield compress(8192, 8192)
    for causal in (False, True):
        yield attention(4, 16, 4096, 128, causal)
        yield attention(4, 32, 4096, 64, causal)
    yield rowwise("softmax", 16384, 8192)
    yield rowwise("softmax", 1024, 131072)
    yield rowwise("rms_norm", 32768, 4096)
