#!/usr/bin/env python3
"""Checks Kiln's operators and times them beside the fastest installed peer, in one run on a GPU.

    python3 yardstick.py [FAMILY ...] [--only TEXT]... [--json FILE] [--peers-only]

Speed is the best peer's time over Kiln's: above 1, Kiln is ahead. A wrong result has no speed.
"""

import argparse
import json
import statistics
import warnings
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import torch

from cases import Case, Inputs, all_cases
from older_targets import older_target_cases
from timing import race

ROTATE_BYTES = 200 << 20


def tensors(value: Any) -> list[torch.Tensor]:
    values = value if isinstance(value, list) else [value]
    return [v for v in values if isinstance(v, torch.Tensor) and not v.is_nested]


def relative_error(case: Case, run: Callable[[Inputs], Any], inputs: Inputs) -> float:
    for out in tensors(inputs.out):
        out.fill_(float("nan") if out.is_floating_point() else -(2**30))
    run(inputs)
    got = torch.cat([out.float().flatten() for out in tensors(inputs.out)])
    want = case.reference(inputs).flatten()
    return ((got - want).norm() / want.norm()).item()


def measure(case: Case, ops: Any) -> dict[str, Any]:
    first = case.make()
    size = sum(t.nbytes for value in vars(first).values() for t in tensors(value))
    inputs = [first] + [case.make() for _ in range(min(15, ROTATE_BYTES // size))]
    row: dict[str, Any] = {"family": case.family, "case": case.name}
    contenders = {}
    for name, run in case.peers.items():
        try:
            run(first)
            contenders[name] = run
        except RuntimeError as error:
            print(f"  peer {name} refuses {case.name}: {str(error).splitlines()[0][:100]}")
    peers, ours = list(contenders), {}
    if ops:
        calls = case.kiln if isinstance(case.kiln, dict) else {"": case.kiln}
        ours = {f"kiln {name}".strip(): partial(call, ops) for name, call in calls.items()}
        try:
            errors = [relative_error(case, run, x) for run in ours.values() for x in inputs]
            if not all(error <= case.tolerance for error in errors):
                row["fault"] = f"WRONG, relative errors {errors}"
        except Exception as error:  # one missing operator must not hide the other rows
            row["fault"] = f"{type(error).__name__}: {error}"
    if "fault" in row:
        ours = {}
    times = race(contenders | ours, inputs)
    peer = min(peers, key=times.__getitem__)
    row |= {"peer": peer, "peer_us": times[peer], "peer_tflops": case.flops / times[peer] / 1e6, "all_us": times}
    if ours:
        best = min(times[name] for name in ours)
        row |= {"kiln_us": best, "speed": times[peer] / best}
    return row


def report(cases: Iterable[Case], ops: Any) -> list[dict[str, Any]]:
    print(torch.cuda.get_device_name(), "torch", torch.__version__)
    rows = []
    for case in cases:
        row = measure(case, ops)
        ours = f"kiln {row['kiln_us']:8.1f} us  {row['speed']:.2f}x" if "speed" in row else row.get("fault", "")[:120]
        print(
            f"{case.family:13} {case.name:38} {row['peer']:13} {row['peer_us']:8.1f} us "
            f"{row['peer_tflops']:5.0f} TFLOP/s  {ours}",
            flush=True,
        )
        rows.append(row)
    for family in dict.fromkeys(row["family"] for row in rows) if ops else ():
        speeds = [row.get("speed", 0.0) for row in rows if row["family"] == family]
        print(
            f"{family}: geomean {statistics.geometric_mean(speeds):.2f}x, worst {min(speeds):.2f}x"
            if all(speeds)
            else f"{family}: incomplete"
        )
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("families", nargs="*")
    parser.add_argument("--only", action="append", metavar="TEXT", help="keep rows whose family and name hold TEXT")
    parser.add_argument("--json")
    parser.add_argument("--peers-only", action="store_true")
    args = parser.parse_args()
    warnings.filterwarnings("ignore", message=".*nested tensors.*")
    torch.manual_seed(0)
    ops = None if args.peers_only else __import__("kiln").ops
    cases = [c for c in (*all_cases(), *older_target_cases()) if not args.families or c.family in args.families]
    cases = [c for c in cases if not args.only or any(text in f"{c.family} {c.name}" for text in args.only)]
    if not cases:
        parser.error("no row matches")
    rows = report(cases, ops)
    if args.json:
        with open(args.json, "w") as file:
            json.dump({"device": torch.cuda.get_device_name(), "rows": rows}, file, indent=1)


if __name__ == "__main__":
    main()
