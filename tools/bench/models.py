#!/usr/bin/env python3
"""Times the operators on real models' layers, at token counts drawn from a seed.

    python3 models.py [FAMILY ...] [--seed N] [--json FILE]

A result that holds for one seed only is no result.
"""

import argparse
import json
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import torch

import kiln
from cases import Case, block_scaled_gemm, gemm, microscaled_gemm
from layers import model_shapes
from serving import attention_and_hook_cases, int4_gemm
from yardstick import report, warm_up

ROUNDS = 16


def model_cases(seed: int) -> Iterator[Case]:
    for family, m, n, k in model_shapes(seed):
        if family in ("fp8", "deepgemm"):
            yield replace(block_scaled_gemm(m, n, k), family=family)
        elif family == "fp4":
            yield replace(microscaled_gemm(m, n, k, "nv16"), family=family)
        elif family.startswith("w4"):
            yield int4_gemm(family, m, n, k)
        else:
            yield gemm(family, m, n, k)
    yield from attention_and_hook_cases()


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
