"""The cases of the operators that an engine serves with: packed weights, decoding, pages and hooks."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from torch.nn.attention import SDPBackend, sdpa_kernel

import kiln
from cases import BF16, Case, Inputs, empty, rand, scales

# (sequences, keys of each, query heads, key heads, features)
DECODES = [
    (1, 4096, 32, 8, 128),
    (1, 32768, 32, 8, 128),
    (3, 20000, 28, 4, 128),
    (8, 8192, 64, 8, 64),
    (64, 2048, 32, 8, 128),
]
PAGE = 16


@cache
def example_hook(file: str, name: str) -> kiln.ops.Hook:
    return kiln.ops.hook(Path(__file__).resolve().parents[2] / "examples/hooks" / file, name)


def in_pages(caches: list[torch.Tensor], page: int) -> tuple[torch.Tensor, ...]:
    """Caches of (sequence, head, key, feature) in shuffled pages, then the table and the lengths."""
    batch, heads, keys, _ = caches[0].shape
    order = torch.randperm(batch * keys // page, device="cuda")
    shuffled = [t.transpose(1, 2).reshape(-1, page, heads, t.shape[-1])[order] for t in caches]
    return *shuffled, order.argsort().view(batch, -1).int(), torch.full((batch,), keys, device="cuda").int()


def int4_gemm(family: str, m: int, n: int, k: int) -> Case:
    """A scale and a zero point for each 128 of K. Packing is not timed. The peer reads four times the bytes."""

    def make() -> Inputs:
        codes, zeros = (torch.randint(16, shape, device="cuda", dtype=torch.uint8) for shape in ((n, k), (k // 128, n)))
        scale = (scales(k // 128, n) / 64).to(BF16)
        wide = ((codes.float() - zeros.T.repeat_interleave(128, 1)) * scale.T.repeat_interleave(128, 1)).to(BF16)
        packed = kiln.ops.pack_weights(kiln.view_as((codes[:, ::2] | codes[:, 1::2] << 4).T, "u4"), scale, zeros)
        # Only what Kiln reads counts for how many inputs outgrow L2.
        others = {"wide": (wide.T,), "packed": packed}
        return Inputs(a=rand(m, k, dtype=BF16), data=packed.data, out=empty(m, n, dtype=BF16), **others)

    return Case(
        family,
        f"u4 {m}x{n}x{k}",
        2.0 * m * n * k,
        make,
        lambda x: x.a.float() @ x.wide[0].float(),
        {"cuBLAS bf16": lambda x: torch.mm(x.a, x.wide[0], out=x.out)},
        lambda ops, x: ops.packed_gemm(x.a, x.packed, x.out),
    )


def decode(paged: bool, batch: int, keys: int, heads: int, groups: int, dim: int) -> Case:
    """One query a sequence. The peers always read a contiguous cache."""

    def make() -> Inputs:
        q, k, v = (rand(batch, *sizes, dim, dtype=BF16) for sizes in ((heads, 1), (groups, keys), (groups, keys)))
        return Inputs(q=q, k=k, v=v, out=torch.empty_like(q), paged=paged and in_pages([k, v], PAGE))

    def through(backend: SDPBackend, x: Inputs) -> torch.Tensor:
        with sdpa_kernel(backend):
            return F.scaled_dot_product_attention(x.q, x.k, x.v, enable_gqa=True)

    def ours(ops: Any, x: Inputs) -> None:
        if paged:
            ops.paged_attention(x.q[:, :, 0], *x.paged[:2], x.out[:, :, 0], *x.paged[2:])
        else:
            ops.attention(x.q, x.k, x.v, x.out)

    return Case(
        "paged" if paged else "one_query",
        f"{batch}x{keys} keys, {heads}/{groups}x{dim}",
        4.0 * batch * heads * keys * dim,
        make,
        lambda x: (x.q.view(batch, groups, -1, dim).float() @ x.k.float().mT / dim**0.5).softmax(-1) @ x.v.float(),
        {
            "cuDNN": partial(through, SDPBackend.CUDNN_ATTENTION),
            "Flash-2": partial(through, SDPBackend.FLASH_ATTENTION),
        },
        ours,
    )


def latent(heads: int, batch: int = 64, keys: int = 4096) -> Case:
    def make() -> Inputs:
        q, k = rand(batch, heads, 576, dtype=BF16), rand(batch, keys, 576, dtype=BF16)
        return Inputs(q=q, k=k, out=empty(batch, heads, 512, dtype=BF16), paged=in_pages([k[:, None]], 64))

    return Case(
        "latent",
        f"{batch}x{keys} keys, {heads} heads",
        2.0 * batch * heads * keys * 1088,
        make,
        lambda x: (x.q.float() @ x.k.float().mT / 24).softmax(-1) @ x.k[..., :512].float(),
        {"products": lambda x: (x.q / 24 @ x.k.mT).softmax(-1) @ x.k[..., :512]},
        lambda ops, x: ops.paged_attention(x.q, x.paged[0], x.paged[0][..., :512], x.out, *x.paged[1:]),
    )


def causal(family: str, name: str, batch: int, length: int, heads: int, groups: int, document: int) -> Case:
    """Causal attention within documents. The peer is Kiln's own, contiguous and without a mask."""

    def make() -> Inputs:
        q, k, v = (rand(batch, length, count, 128, dtype=BF16).transpose(1, 2) for count in (heads, groups, groups))
        numbers = (torch.arange(length, device="cuda") // document).int()
        return Inputs(q=q, k=k, v=v, out=torch.empty_like(q), documents=numbers)

    def reference(x: Inputs) -> torch.Tensor:
        parts = zip(*(t.split(document, 2) for t in (x.q, x.k, x.v)), strict=True)
        return torch.cat(
            [F.scaled_dot_product_attention(*p, is_causal=True, enable_gqa=True) for p in parts], 2
        ).float()

    def ours(ops: Any, x: Inputs) -> None:
        ops.attention(
            x.q, x.k, x.v, x.out, causal=True, mask=example_hook("documents.cpp", "same_document")(x.documents)
        )

    peers = {"Kiln, plain": lambda x: kiln.ops.attention(x.q, x.k, x.v, x.out, causal=True)}
    return Case(family, name, 2.0 * batch * heads * length * length * 128, make, reference, peers, ours)


def paged_prefill(page: int, batch: int = 4, length: int = 4096) -> Case:
    plain = causal("paged_prefill", f"{batch}x{length}, pages of {page}", batch, length, 32, 8, length)

    def make() -> Inputs:
        x = plain.make()
        x.paged, x.starts = in_pages([x.k, x.v], page), (torch.arange(batch + 1, device="cuda") * length).int()
        return x

    def ours(ops: Any, x: Inputs) -> None:
        q, out = (t.transpose(1, 2).flatten(0, 1) for t in (x.q, x.out))
        ops.paged_attention(q, *x.paged[:2], out, *x.paged[2:], q_starts=x.starts)

    return replace(plain, make=make, kiln=ours)


def swiglu(m: int, n: int = 14336, k: int = 4096) -> Case:
    def make() -> Inputs:
        a, b = rand(m, k, dtype=BF16), rand(2 * n, k, dtype=BF16).T / 64
        return Inputs(a=a, b=b, out=empty(m, n, dtype=BF16), both=empty(m, 2 * n, dtype=BF16))

    return Case(
        "swiglu",
        f"{m}x{n}x{k}",
        4.0 * m * n * k,
        make,
        lambda x: F.silu(x.a.float() @ x.b[:, :n].float()) * (x.a.float() @ x.b[:, n:].float()),
        {"Kiln, bare": lambda x: kiln.ops.gemm(x.a, x.b, x.both)},
        lambda ops, x: ops.gemm(x.a, x.b, x.out, epilogue=example_hook("swiglu.cpp", "swiglu")),
    )


def attention_and_hook_cases() -> Iterator[Case]:
    yield from (decode(paged, *sizes) for paged in (False, True) for sizes in DECODES)
    yield from (latent(16), latent(128), paged_prefill(16), paged_prefill(64), paged_prefill(256))
    yield from (swiglu(m) for m in (16, 200, 4096))
    for document in (16384, 8192, 4096, 1000):
        yield causal("documents", f"16384 tokens in documents of {document}", 1, 16384, 16, 16, document)
