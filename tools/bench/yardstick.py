#!/usr/bin/env python3
"""Checks Kiln's operators and times them beside the fastest installed peer, in one run on a GPU.

    python3 yardstick.py [FAMILY ...] [--only TEXT]... [--survey] [--turing-peer FILE] [--json FILE] [--peers-only]

Speed is the best peer's time over Kiln's: above 1, Kiln is ahead. A wrong result has no speed.
"""

import argparse
import json
import statistics
import warnings
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from copy import copy
from functools import partial
from typing import Any

import torch

from cases import Call, Case, Inputs, Program, all_cases
from older_targets import older_target_cases
from survey import survey_cases
from timing import ROUNDS, race

ROTATE_BYTES = 200 << 20


def tensors(value: Any) -> list[torch.Tensor]:
    values = value if isinstance(value, list) else [value]
    return [v for v in values if isinstance(v, torch.Tensor) and not v.is_nested]


def relative_error(case: Case, run: Callable[[Inputs], Any], inputs: Inputs) -> float:
    for out in tensors(inputs.out):
        out.fill_(float("nan") if out.is_floating_point() else -(2**30))
    for sums in tensors(getattr(inputs, "adds", None)):
        sums[...] = getattr(inputs, "start", 0)
    run(inputs)
    got = torch.cat([out.float().flatten() for out in tensors(inputs.out)])
    want = case.reference(inputs).flatten()
    return ((got - want).norm() / want.norm()).item()


def rotating_inputs(case: Case) -> list[Inputs]:
    first = case.make()
    size = sum(t.nbytes for value in vars(first).values() for t in tensors(value))
    return [first] + [case.make() for _ in range(min(15, ROTATE_BYTES // size))]


def working_peers(case: Case, x: Inputs) -> dict[str, Callable[[Inputs], Any]]:
    peers = {}
    for name, run in case.peers.items():
        try:
            run(x)
            peers[name] = run
        except RuntimeError as error:
            print(f"  peer {name} refuses {case.name}: {str(error).splitlines()[0][:100]}")
    return peers


def kiln_calls(case: Case) -> dict[str, Call]:
    return case.kiln if isinstance(case.kiln, dict) else {"": case.kiln}


def compile_all(calls: list[tuple[Call, Inputs]], ops: Any) -> list[Any]:
    """Compiles on all cores. Gives for each call its operators' plans (a program has none), or an exception."""
    with ThreadPoolExecutor() as pool:
        programs = {
            place: pool.submit(lambda program: program.function.cubin(), call)
            for place, (call, _) in enumerate(calls)
            if isinstance(call, Program)
        }
        # A call may keep what an operator returned in its inputs, and here that is never filled in.
        plans = iter(ops.prepare([partial(call, ops, copy(x)) for call, x in calls if not isinstance(call, Program)]))
    return [(programs[place].exception() or []) if place in programs else next(plans) for place in range(len(calls))]


def warm_up(cases: list[Case], ops: Any) -> None:
    """Fills the kernel cache. A failure shows in its row later."""
    inputs = [case.make() for case in cases]
    compile_all([(call, x) for case, x in zip(cases, inputs) for call in kiln_calls(case).values()], ops)


def measure(case: Case, ops: Any, rounds: int) -> dict[str, Any]:
    inputs = rotating_inputs(case)
    row: dict[str, Any] = {"family": case.family, "case": case.name}
    contenders = working_peers(case, inputs[0])
    peers, ours = list(contenders), {}
    if ops:
        ours = {f"kiln {name}".strip(): partial(call, ops) for name, call in kiln_calls(case).items()}
        try:
            errors = [relative_error(case, run, x) for run in ours.values() for x in inputs]
            if not all(error <= case.tolerance for error in errors):
                row["fault"] = f"WRONG, relative errors {errors}"
        except Exception as error:  # one missing operator must not hide the other rows
            row["fault"] = f"{type(error).__name__}: {error}"
    if "fault" in row:
        ours = {}
    times = race(contenders | ours, inputs, rounds)
    peer = min(peers, key=times.__getitem__)
    row |= {"peer": peer, "peer_us": times[peer], "peer_tflops": case.flops / times[peer] / 1e6, "all_us": times}
    if ours:
        best = min(times[name] for name in ours)
        row |= {"kiln_us": best, "speed": times[peer] / best}
    return row


def report(cases: Iterable[Case], ops: Any, rounds: int = ROUNDS) -> list[dict[str, Any]]:
    print(torch.cuda.get_device_name(), "torch", torch.__version__)
    rows = []
    for case in cases:
        row = measure(case, ops, rounds)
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


def select_cases(
    families: list[str], only: list[str] | None, survey: bool = False, turing_peer: str = ""
) -> list[Case]:
    offered = survey_cases() if survey else (*all_cases(), *older_target_cases(turing_peer))
    cases = [c for c in offered if not families or c.family in families]
    return [c for c in cases if not only or any(text in f"{c.family} {c.name}" for text in only)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("families", nargs="*")
    parser.add_argument("--only", action="append", metavar="TEXT", help="keep rows whose family and name hold TEXT")
    parser.add_argument("--survey", action="store_true", help="time other shapes than those of the table")
    parser.add_argument(
        "--turing-peer", default="", metavar="FILE", help="turing_peer.cu, built: adds the family sm_75"
    )
    parser.add_argument("--json")
    parser.add_argument("--peers-only", action="store_true")
    args = parser.parse_args()
    warnings.filterwarnings("ignore", message=".*nested tensors.*")
    torch.manual_seed(0)
    ops = None if args.peers_only else __import__("kiln").ops
    cases = select_cases(args.families, args.only, args.survey, args.turing_peer)
    if not cases:
        parser.error("no row matches")
    if ops:
        warm_up(cases, ops)
        torch.manual_seed(0)
    rows = report(cases, ops)
    if args.json:
        with open(args.json, "w") as file:
            json.dump({"device": torch.cuda.get_device_name(), "rows": rows}, file, indent=1)


if __name__ == "__main__":
    main()
