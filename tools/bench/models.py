#!/usr/bin/env python3
"""Times the operators on real models' layers, at token counts drawn from a seed.

    python3 models.py [FAMILY ...] [--seed N] [--json FILE]

A result that holds for one seed only is no result.
"""

import argparse
import json
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import torch
import torch.nn.functional as F
from torch.nn.attention import SDPBackend, sdpa_kernel

import kiln
from cases import BF16, Case, Inputs, block_scaled_gemm, empty, gemm, microscaled_gemm, rand
from layers import model_shapes
from yardstick import report, warm_up

ROUNDS = 16
# (sequences, keys of each, query heads, key heads, features)
DECODES = [
    (1, 4096, 32, 8, 128),
    (1, 32768, 32, 8, 128),
    (3, 20000, 28, 4, 128),
    (8, 8192, 64, 8, 64),
    (64, 2048, 32, 8, 128),
]


def one_query(batch: int, keys: int, heads: int, groups: int, dim: int) -> Case:
    def make() -> Inputs:
        q, k, v = (
            rand(batch, count, length, dim, dtype=BF16)
            for count, length in ((heads, 1), (groups, keys), (groups, keys))
        )
        return Inputs(q=q, k=k, v=v, out=empty(batch, heads, 1, dim, dtype=BF16))

    def through(backend: SDPBackend, x: Inputs) -> torch.Tensor:
        with sdpa_kernel(backend):
            return F.scaled_dot_product_attention(x.q, x.k, x.v, enable_gqa=True)

    return Case(
        "one_query",
        f"{batch}x{keys} keys, {heads}/{groups}x{dim}",
        4.0 * batch * heads * keys * dim,
        make,
        lambda x: (x.q.view(batch, groups, -1, dim).float() @ x.k.float().mT / dim**0.5).softmax(-1) @ x.v.float(),
        {
            "cuDNN": partial(through, SDPBackend.CUDNN_ATTENTION),
            "Flash-2": partial(through, SDPBackend.FLASH_ATTENTION),
        },
        lambda ops, x: ops.attention(x.q, x.k, x.v, x.out),
    )


def model_cases(seed: int) -> Iterator[Case]:
    for family, m, n, k in model_shapes(seed):
        if family in ("fp8", "deepgemm"):
            yield replace(block_scaled_gemm(m, n, k), family=family)
        elif family == "fp4":
            yield replace(microscaled_gemm(m, n, k, "nv16"), family=family)
        else:
            yield gemm(family, m, n, k)
    yield from (one_query(*sizes) for sizes in DECODES)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("families", nargs="*", help="or their beginnings")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--json", type=Path)
    args = parser.parse_args()
    cases = [case for case in model_cases(args.seed) if case.family.startswith(tuple(args.families) or "")]
    if not cases:
        parser.error("no family matches")
    warm_up(cases, kiln.ops)
    rows = report(cases, kiln.ops, ROUNDS)
    if args.json:
        args.json.write_text(json.dumps({"device": torch.cuda.get_device_name(), "rows": rows}, indent=1))


if __name__ == "__main__":
    main()
