#!/usr/bin/env python3
"""Checks the kernels of examples/gallery on a GPU, and times each beside its peer.

python3 gallery.py [--only TEXT]...
"""

import argparse
import math
from collections.abc import Callable, Iterator
from typing import Any

import torch
import torch.nn.functional as F
from torch.nn.attention import SDPBackend, sdpa_kernel

import kiln
from cases import F16, F32, Case, Inputs, Program, empty, rand
from yardstick import report, warm_up

I32 = torch.int32
Peers = dict[str, Callable[[Inputs], Any]]


def half(*shape: int, scale: float = 1) -> torch.Tensor:
    return rand(*shape, dtype=F16) * scale


def numbers(*values: int) -> torch.Tensor:
    return torch.tensor(values, device="cuda", dtype=I32)


def pages_of(sequences: int, pages: int) -> torch.Tensor:
    return torch.randperm(sequences * pages, device="cuda", dtype=I32).view(sequences, pages)


def example(
    kernel: str,
    shape: str,
    make: Callable[[], Inputs],
    reference: Callable[[Inputs], torch.Tensor],
    peers: Peers,
    **params: Any,
) -> Case:
    """`make` gives the kernel's arguments as `given`."""
    return Case("gallery", f"{kernel} {shape}", 0, make, reference, peers, Program(kernel, lambda x: x.given, params))


def sdpa_peers(**options: Any) -> Peers:
    def run(backend: SDPBackend, x: Inputs) -> torch.Tensor:
        with sdpa_kernel(backend):
            return F.scaled_dot_product_attention(*x.dense, **options)

    return {
        "cuDNN": lambda x: run(SDPBackend.CUDNN_ATTENTION, x),
        "FlashAttention-2": lambda x: run(SDPBackend.FLASH_ATTENTION, x),
    }


def paged_decode(sequences: int, keys: int, splits: int) -> Case:
    def make() -> Inputs:
        q, table, cache = (
            half(sequences, 8, 4, 128),
            pages_of(sequences, keys // 16),
            half(2, sequences * keys // 16, 16, 8, 128),
        )
        dense = (side[table].flatten(1, 2).transpose(1, 2).contiguous() for side in cache)
        out = torch.empty_like(q)
        return Inputs(given=(q, *cache, table, numbers(*[keys] * sequences), splits, out), dense=(q, *dense), out=out)

    def reference(x: Inputs) -> torch.Tensor:
        return F.scaled_dot_product_attention(*(side.float() for side in x.dense))

    return example("paged_decode", f"{sequences}x{keys}", make, reference, sdpa_peers())


def latent_attention(sequences: int, keys: int) -> Case:
    def make() -> Inputs:
        q, table, cache = (
            half(sequences, 128, 576),
            pages_of(sequences, keys // 64),
            half(sequences * keys // 64, 64, 576),
        )
        out = empty(sequences, 128, 512, dtype=F16)
        return Inputs(
            given=(q, cache, table, numbers(*[keys] * sequences), out), q=q, kv=cache[table].flatten(1, 2), out=out
        )

    def attend(q: torch.Tensor, kv: torch.Tensor) -> torch.Tensor:
        return ((q / 24) @ kv.mT).softmax(-1) @ kv[..., :512]

    return example(
        "latent_attention",
        f"{sequences}x{keys}",
        make,
        lambda x: attend(x.q.float(), x.kv.float()),
        {"torch": lambda x: attend(x.q, x.kv)},
    )


def capped_attention(sequences: int, length: int, cap: float) -> Case:
    def make() -> Inputs:
        q, k, v = (half(sequences * length, heads, 128) for heads in (32, 8, 8))
        dense = [side.unflatten(0, (sequences, length)).transpose(1, 2) for side in (q, k, v)]
        starts, out = numbers(*range(0, len(q) + 1, length)), torch.empty_like(q)
        return Inputs(given=(q, k, v, starts, length, out), dense=dense, out=out)

    def head(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor) -> torch.Tensor:
        scores = q.float() @ k.float().mT / math.sqrt(128)
        scores = (scores / cap).tanh() * cap if cap else scores
        return (scores + torch.full_like(scores[0], -math.inf).triu(1)).softmax(-1) @ v.float()

    def reference(x: Inputs) -> torch.Tensor:
        q, k, v = x.dense
        return torch.stack([head(q[:, h], k[:, h // 4], v[:, h // 4]) for h in range(32)], 2)

    peers = sdpa_peers(is_causal=True, enable_gqa=True)
    return example("capped_attention", f"{sequences}x{length} cap {cap:g}", make, reference, peers, cap=cap)


def attention_backward(heads: int, length: int) -> Case:
    aten = torch.ops.aten

    def make() -> Inputs:
        q, k, v, d_o = half(4, 1, heads, length, 128)
        o, lse, *sizes, seed, offset, _ = aten._scaled_dot_product_cudnn_attention(q, k, v, None, True, 0.0, True)
        out = [empty(heads, length, 128, dtype=dtype) for dtype in (F32, F16, F16)]
        given = (q[0], k[0], v[0], d_o[0], lse.view(heads, length), (o.float() * d_o).sum(-1)[0], *out)
        return Inputs(
            given=given, saved=(d_o, q, k, v, o, lse, seed, offset, None, *sizes, 0.0, True), out=out, adds=out[0]
        )

    def reference(x: Inputs) -> torch.Tensor:
        sides = [side[None].float().requires_grad_() for side in x.given[:3]]
        return torch.cat(
            torch.autograd.grad(F.scaled_dot_product_attention(*sides, is_causal=True), sides, x.given[3][None].float())
        )

    peers: Peers = {"cuDNN": lambda x: aten._scaled_dot_product_cudnn_attention_backward(*x.saved)}
    return example("attention_backward", f"{heads}x{length}", make, reference, peers)


def swiglu(m: int, n: int, k: int) -> Case:
    def make() -> Inputs:
        x, w, out = half(m, k), half(2 * n, k, scale=0.02), empty(m, n, dtype=F16)
        return Inputs(given=(x, w[:n], w[n:], out), x=x, w=w, out=out)

    def reference(x: Inputs) -> torch.Tensor:
        gate, up = (x.x.float() @ x.w.float().T).chunk(2, 1)
        return F.silu(gate) * up

    return example("swiglu", f"{m}x{n}x{k}", make, reference, {"cuBLAS": lambda x: x.x @ x.w.T})


def experts(up: bool, tokens: int, n: int, k: int, count: int = 64, top: int = 4) -> Case:
    def make() -> Inputs:
        chosen = torch.rand(tokens, count, device="cuda").topk(top).indices.flatten()
        lists = [torch.nonzero(chosen == expert).flatten() for expert in range(count)]
        order = torch.cat([F.pad(pairs, (0, -len(pairs) % 128), value=-1) for pairs in lists]).int()
        owner, w, shares = (
            chosen[order[::128]].int(),
            half(count, n, k, scale=0.02),
            torch.rand(tokens * top, device="cuda"),
        )
        x, even = half(tokens if up else len(order), k), half(count, tokens * top // count, k)
        if up:
            out = empty(len(order), n, dtype=F16)
            return Inputs(given=(x, w, order, owner, out), even=even, out=out)
        out = empty(tokens, n, dtype=F32)
        return Inputs(given=(x, w, order, owner, shares, out), even=even, out=out, adds=out)

    def reference(x: Inputs) -> torch.Tensor:
        rows, w, order, owner = x.given[:4]
        is_real = (order >= 0)[:, None]
        rows = rows[order // top] * is_real if up else rows * is_real
        products = torch.cat(
            [tile.float() @ w[expert].float().T for tile, expert in zip(rows.split(128), owner.tolist())]
        )
        return (
            products
            if up
            else torch.zeros_like(x.out).index_add(0, order.clamp(0) // top, products * x.given[4][order, None])
        )

    peers: Peers = {"cuBLAS": lambda x: x.even @ x.given[1].mT}
    return example(
        "experts/experts_up" if up else "experts/experts_down", f"{tokens * top}x{n}x{k}", make, reference, peers
    )


def int4_weights(m: int, n: int, k: int, **params: int) -> Case:
    def make() -> Inputs:
        w, zero = (torch.randint(0, 16, shape, device="cuda", dtype=torch.uint8) for shape in ((n, k), (k // 128, n)))
        x, scale, out = half(m, k), half(k // 128, n, scale=0.01), empty(m, n, dtype=F16)
        packed, packed_zero = (kiln.view_as(codes[:, ::2] | codes[:, 1::2] << 4, "u4") for codes in (w, zero))
        wide = (w.half() - zero.T.repeat_interleave(128, 1)) * scale.T.repeat_interleave(128, 1)
        return Inputs(given=(x, packed, scale, packed_zero, out), x=x, wide=wide, out=out)

    return example(
        "int4_weights",
        f"{m}x{n}x{k}",
        make,
        lambda x: x.x.float() @ x.wide.float().T,
        {"cuBLAS f16": lambda x: x.x @ x.wide.T},
        **params,
    )


def convolution(images: int, side: int, channels: int) -> Case:
    def make() -> Inputs:
        x, w = half(images, side, side, channels), half(channels, 3, 3, channels, scale=0.02)
        out = torch.empty_like(x)
        return Inputs(given=(x, w.flatten(1, 2), out), x=x.permute(0, 3, 1, 2), w=w.permute(0, 3, 1, 2), out=out)

    def reference(x: Inputs) -> torch.Tensor:
        return F.conv2d(x.x.float(), x.w.float(), padding=1).permute(0, 2, 3, 1)

    return example(
        "convolution",
        f"{images}x{side}x{side}x{channels}",
        make,
        reference,
        {"cuDNN": lambda x: F.conv2d(x.x, x.w, padding=1)},
    )


def sampling(rows: int, k: int = 50, p: float = 0.9) -> Case:
    def make() -> Inputs:
        x, uniform, out = 2 * rand(rows, 151936, dtype=F32), torch.rand(rows, device="cuda"), empty(rows, dtype=I32)
        return Inputs(
            given=(x, numbers(*[k] * rows), torch.full_like(uniform, p), uniform, out), x=x, uniform=uniform, out=out
        )

    def reference(x: Inputs) -> torch.Tensor:
        values, best = x.x.topk(k)
        shares = values.softmax(-1)
        sums = torch.zeros_like(x.x).scatter(1, best, shares * (shares.cumsum(-1) - shares < p)).double().cumsum(-1)
        return (sums <= sums[:, -1:] * x.uniform[:, None]).sum(-1).float()

    return example("sampling", f"{rows}x151936", make, reference, {"torch.topk": lambda x: x.x.topk(k)})


def gallery_cases() -> Iterator[Case]:
    yield from (paged_decode(32, 4096, 4), paged_decode(1, 32768, 32), latent_attention(64, 4096))
    yield from (capped_attention(4, 4096, 0.0), capped_attention(4, 4096, 50.0), attention_backward(64, 4096))
    yield from (swiglu(4096, 14336, 4096), experts(True, 8192, 2048, 4096), experts(False, 8192, 4096, 2048))
    yield from (int4_weights(16, 14336, 4096), int4_weights(256, 14336, 4096, tokens=256, outputs=128, stages=3))
    yield from (convolution(32, 64, 256), sampling(1), sampling(128))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", action="append", metavar="TEXT", help="keep rows whose name holds TEXT")
    args = parser.parse_args()
    cases = [case for case in gallery_cases() if any(text in case.name for text in args.only or [""])]
    if not cases:
        parser.error("no row matches")
    warm_up(cases, kiln.ops)
    report(cases, kiln.ops)


if __name__ == "__main__":
    main()
