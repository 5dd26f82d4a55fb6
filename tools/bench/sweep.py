#!/usr/bin/env python3
"""Times other tiles beside Kiln's own choice and the peer, for rows of the yardstick.

    python3 sweep.py [FAMILY ...] [--only TEXT]... [--candidates FILE] [--catalogue] [--rounds N] [--json FILE]

FILE maps a text to the candidates for each row whose family and name hold it. A candidate overrides some of an
operator's choices, or of a plain program's parameters. A list of values stands for each of them, and "arch" names an
older target:

    {"dense": [{"block_n": [128, 192], "stages": [4, 5]}], "skinny bf16 nt 16x": [{"splits": 2}]}

Everything is compiled first, on all cores. A candidate that is refused or wrong, or that faults or hangs the GPU, is
reported and costs no other its place. Speed is the best peer's time over the candidate's.
"""

import argparse
import faulthandler
import gc
import json
import multiprocessing
import os
import sys
import warnings
from collections.abc import Callable, Iterator
from copy import copy
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

Params = dict[str, Any]
Report = Callable[[tuple[str, Any]], None]
OWN = "kiln"
ALL_TOGETHER = ""  # stands for the candidate while several run


@dataclass
class Candidate:
    label: str
    call: Any  # takes the module kiln.ops and the inputs
    params: Params | None = None  # every choice, as it was made
    fault: str = ""


class Overriding:
    """Stands for the module kiln.ops, and gives one operator more options."""

    def __init__(self, ops: Any, operator: str, options: Params) -> None:
        self._ops, self._operator, self._options = ops, operator, options

    def __getattr__(self, name: str) -> Any:
        found = getattr(self._ops, name)
        return partial(found, **self._options) if name == self._operator else found


def expand(entry: Params) -> Iterator[Params]:
    lists = [value if isinstance(value, list) else [value] for value in entry.values()]
    return (dict(zip(entry, values)) for values in product(*lists))


def label_of(params: Params) -> str:
    return " ".join(f"{name.removeprefix('block_')}={json.dumps(value)}" for name, value in params.items()).replace(
        '"', ""
    )


def first_line(error: BaseException) -> str:
    return f"{error}\n".splitlines()[0].partition("error: ")[2][:150] or f"{type(error).__name__}: {error}"[:150]


def overridden(call: Any, operator: str, params: Params) -> Any:
    if not operator:
        return replace(call, params=call.params | params)
    options = {"params": {name: value for name, value in params.items() if name != "arch"}, "arch": params.get("arch")}
    return lambda ops, x: call(Overriding(ops, operator, options), x)


class Worker:
    """Runs the rows in a process of its own, since a fault on the GPU spoils the whole process."""

    def __init__(self, args: argparse.Namespace, report: Report, faults: dict[tuple[str, str], str]) -> None:
        import torch

        import kiln
        import timing
        import yardstick

        warnings.filterwarnings("ignore", message=".*nested tensors.*")
        torch.manual_seed(0)
        self.args, self.report, self.faults = args, report, faults
        self.torch, self.ops, self.timing, self.yardstick = torch, kiln.ops, timing, yardstick

    def run(self, finished: set[str]) -> None:
        cases = {f"{c.family} {c.name}": c for c in self.yardstick.select_cases(self.args.families, self.args.only)}
        cases = {title: case for title, case in cases.items() if title not in finished}
        candidates = self.compile(cases)
        gc.freeze()  # PyTorch may collect garbage before each capture
        for title, case in cases.items():
            self.report(("row", self.measure(title, case, candidates[title])))
        self.report(("done", None))

    def candidates_for(self, title: str, case: Any, x: Any) -> list[Candidate]:
        own = next(iter(self.yardstick.kiln_calls(case).values()))
        listed = [p for text, entries in self.args.table.items() if text in title for e in entries for p in expand(e)]
        operator = ""
        if not hasattr(own, "params"):  # a plain program has its own
            try:
                with self.ops.dry_run() as plans:
                    own(self.ops, copy(x))
                operator = plans[-1].operator
            except Exception as error:
                return [Candidate(OWN, own, fault=first_line(error))]
            if self.args.catalogue:
                listed += [entry.params for entry in self.ops.catalogue(operator) if self.suits(entry, plans[-1])]
        return [Candidate(OWN, own), *(Candidate(label_of(p), overridden(own, operator, p)) for p in listed)]

    @staticmethod
    def suits(entry: Any, plan: Any) -> bool:
        """Whether the entry is for the type of the call's first tensor."""
        return bool(plan.shape.startswith(entry.operands[0].dtype + "[") or "[" not in plan.shape)

    def compile(self, cases: dict[str, Any]) -> dict[str, list[Candidate]]:
        inputs = {title: case.make() for title, case in cases.items()}
        found = {title: self.candidates_for(title, case, inputs[title]) for title, case in cases.items()}
        work = [(title, candidate) for title, group in found.items() for candidate in group]
        results = self.yardstick.compile_all([(candidate.call, inputs[title]) for title, candidate in work], self.ops)
        for (title, candidate), result in zip(work, results):
            if isinstance(result, BaseException):
                candidate.fault = "refused: " + first_line(result)
            else:
                candidate.params = result[-1].params if result else candidate.call.params
                candidate.fault = self.faults.get((title, candidate.label), candidate.fault)
        for title, group in found.items():
            distinct: dict[str, Candidate] = {}
            for candidate in group:
                same = candidate.label if candidate.params is None or "arch=" in candidate.label else ""
                distinct.setdefault(same or json.dumps(candidate.params, sort_keys=True), candidate)
            found[title] = list(distinct.values())
        return found

    def start(self, title: str, label: str, seconds: float) -> None:
        """Names what is to blame if the process dies, and makes it die if that takes too long."""
        self.report(("start", (title, label)))
        faulthandler.dump_traceback_later(seconds, exit=True)

    def check(self, case: Any, run: Callable[[Any], Any], inputs: list[Any]) -> str:
        try:
            error = self.yardstick.relative_error(case, run, inputs[0])
            for x in inputs[1:]:  # whatever a call keeps in its inputs must be there before a capture
                run(x)
            fault = "" if error <= case.tolerance else f"WRONG, relative error {error:.2g}"
        except Exception as raised:
            fault = first_line(raised)
        self.torch.cuda.synchronize()  # raises, and so ends the process, after a fault
        return fault

    def measure(self, title: str, case: Any, candidates: list[Candidate]) -> dict[str, Any]:
        row: dict[str, Any] = {"row": title, "own": candidates[0].params}
        if fault := self.faults.get((title, ALL_TOGETHER)):
            return row | {"fault": fault}
        self.start(title, ALL_TOGETHER, 6 * self.args.patience)
        inputs = self.yardstick.rotating_inputs(case)
        peers, want = self.yardstick.working_peers(case, inputs[0]), case.reference(inputs[0])
        for candidate in candidates:
            if not candidate.fault:
                self.start(title, candidate.label, self.args.patience)
                run = partial(candidate.call, self.ops)
                candidate.fault = self.check(replace(case, reference=lambda _: want), run, inputs)
        self.start(title, ALL_TOGETHER, (2 + len(candidates) * self.args.rounds / 100) * self.args.patience)
        ours = {candidate.label: partial(candidate.call, self.ops) for candidate in candidates if not candidate.fault}
        times = self.timing.race(peers | ours, inputs, self.args.rounds)
        faulthandler.cancel_dump_traceback_later()
        peer = min(peers, key=times.__getitem__)
        tried = [{"label": c.label, "params": c.params, "us": times.get(c.label), "fault": c.fault} for c in candidates]
        return row | {"peer": peer, "peer_us": times[peer], "candidates": tried}


def work(args: argparse.Namespace, pipe: Any, faults: dict[tuple[str, str], str], finished: set[str]) -> None:
    try:
        Worker(args, pipe.send, faults).run(finished)
    except Exception as error:
        pipe.send(("error", f"{type(error).__name__}: {error}".splitlines()[0][:150]))
    sys.stdout.flush()
    os._exit(0)  # tearing down a spoilt context may hang


def show(row: dict[str, Any], most: int) -> None:
    if "fault" in row:
        print(f"{row['row']}: {row['fault']}", flush=True)
        return
    print(f"{row['row']}: {row['peer']} {row['peer_us']:.1f} us; {OWN} is {label_of(row['own'] or {})}")
    for place, candidate in enumerate(sorted(row["candidates"], key=lambda c: c["us"] or float("inf"))):
        if candidate["fault"]:
            print(f"  {'':18}{candidate['label']}: {candidate['fault']}")
        elif place < most or candidate["label"] == OWN:
            print(f"  {row['peer_us'] / candidate['us']:5.2f}x {candidate['us']:7.1f} us {candidate['label']}")
    sys.stdout.flush()


def rows_of(args: argparse.Namespace) -> Iterator[dict[str, Any]]:
    """Starts a worker again for as long as each one that dies names something new to leave out."""
    context = multiprocessing.get_context("spawn")
    faults: dict[tuple[str, str], str] = {}
    finished: set[str] = set()
    while True:
        receiver, sender = context.Pipe(duplex=False)
        worker = context.Process(target=work, args=(args, sender, faults, finished))
        worker.start()
        sender.close()
        suspect, reason, kind = None, "it hung, or killed the process", ""
        while kind != "done":
            try:
                kind, value = receiver.recv()
            except EOFError:
                break
            if kind == "start":
                suspect = value
            elif kind == "error":
                reason = value
            elif kind == "row":
                finished.add(value["row"])
                suspect = None
                yield value
        worker.join()
        if kind == "done":
            return
        if suspect is None:
            sys.exit(f"error: the sweep stopped outside any row: {reason}")
        faults[suspect] = f"FAULT: {reason}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("families", nargs="*")
    parser.add_argument("--only", action="append", metavar="TEXT", help="keep rows whose family and name hold TEXT")
    parser.add_argument("--candidates", type=Path, metavar="FILE")
    parser.add_argument("--catalogue", action="store_true", help="also try the catalogue's entries for the same type")
    parser.add_argument("--rounds", type=int, default=7, help="timings of about 4 ms for each candidate")
    parser.add_argument("--show", type=int, default=8, metavar="N", help="print only a row's N fastest")
    parser.add_argument(
        "--patience", type=float, default=10, metavar="SECONDS", help="after which a candidate has hung"
    )
    parser.add_argument("--json", type=Path, metavar="FILE")
    args = parser.parse_args()
    args.table = json.loads(args.candidates.read_text()) if args.candidates else {}
    rows = []
    for row in rows_of(args):
        rows.append(row)
        show(row, args.show)
        if args.json:  # after each row, in case time runs out
            args.json.write_text(json.dumps(rows, indent=1))
    if not rows:
        parser.error("no row matches")


if __name__ == "__main__":
    main()
