#!/usr/bin/env python3
"""Times, on an H100, the ways to run each shape of forms.py that the cost model likes best, beside cuBLAS.

    python3 time_forms.py [--table FILE] [--costs PROGRAM] [--most N]

It writes the table that fit_menu.py reads. With a warm kernel cache it takes a few minutes.
"""

import argparse
import random
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

import kiln
from cases import Case, Inputs, block_scaled_gemm, gemm
from drift import steady_times
from forms import ROOT, TABLE, Form, Shape, Times, Ways, all_forms, timed_shapes, write_times
from sweep import overridden
from yardstick import rotating_inputs

Way = tuple[Form, int]
REPLAY_CYCLES, MOST_LAUNCHES, FINALISTS = 1e6, 48, 12


def case_of(shape: Shape) -> Case:
    return block_scaled_gemm(*shape[2:]) if shape.is_fp8 else gemm("", *shape[2:])


def call_of(case: Case, way: Way) -> Callable[[Inputs], Any]:
    form, splits = way
    return partial(overridden(case.kiln, "scaled_gemm" if form.is_fp8 else "gemm", form.params(splits)), kiln.ops)


def capture(run: Callable[[Inputs], Any], inputs: Sequence[Inputs], launches: int) -> torch.cuda.CUDAGraph:
    graph = torch.cuda.CUDAGraph()
    graph.capture_begin()  # unlike torch.cuda.graph, this does not wait for the GPU
    for launch in range(launches):
        run(inputs[launch % len(inputs)])
    graph.capture_end()
    graph.replay()
    return graph


def replay(graphs: Sequence[torch.cuda.CUDAGraph]) -> list[float]:
    """Milliseconds for each, with no pause between them."""
    events = [torch.cuda.Event(enable_timing=True) for _ in range(len(graphs) + 1)]
    graphs[-1].replay()
    events[0].record()
    for graph, event in zip(graphs, events[1:]):
        graph.replay()
        event.record()
    events[-1].synchronize()
    return [start.elapsed_time(stop) for start, stop in zip(events, events[1:])]


def measure(shape: Shape, ways: list[Way], cycles: float) -> dict[Way | None, float]:
    case, rng = case_of(shape), random.Random(0)
    inputs = rotating_inputs(case)
    x, want = inputs[0], case.reference(inputs[0]).to(torch.bfloat16)
    runs, errors = [case.peers["cuBLAS"], *(call_of(case, way) for way in ways)], []
    runs[0](x)
    for run in runs[1:]:
        x.out.fill_(float("nan"))
        run(x)
        errors.append((x.out - want).norm(dtype=torch.float32))
    for way, error in zip(ways, (torch.stack(errors) / want.norm(dtype=torch.float32)).tolist()):
        assert error <= case.tolerance, f"{way} is wrong for {shape}"
    launches = len(inputs) * int(np.ceil(min(MOST_LAUNCHES, REPLAY_CYCLES / cycles) / len(inputs)))
    graphs = [capture(run, inputs, launches) for run in runs]
    order = [at for _ in range(2) for at in rng.sample(range(len(runs)), len(runs))]
    times = replay([graphs[at] for at in order])
    finalists = sorted({0, *np.argsort(steady_times(order, times))[:FINALISTS].tolist()})
    finals = [at for _ in range(3) for at in rng.sample(finalists, len(finalists))]
    times += replay([graphs[at] for at in finals])
    return dict(zip([None, *ways], steady_times(order + finals, times) * 1e3 / launches))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--table", type=Path, default=TABLE)
    parser.add_argument("--costs", type=Path, default=ROOT / "build/bin/kiln-costs")
    parser.add_argument("--most", type=int, default=100, metavar="N", help="ways for each shape, beside Kiln's choice")
    args = parser.parse_args()
    torch.cuda.set_stream(torch.cuda.Stream())
    ways = Ways(args.costs, timed_shapes(), list(all_forms()))
    ranked, cycles = defaultdict(list), dict[Shape, float]()
    # The noise lets ways in that the model thinks a little worse than their twins.
    ranks = np.where(ways.is_chosen, 0, ways.cycles * np.random.default_rng(0).lognormal(0, 0.04, len(ways.cycles)))
    for _, estimate, (shape, form, splits) in sorted(zip(ranks, ways.cycles, ways)):
        ranked[shape].append((form, splits))
        cycles.setdefault(shape, estimate)
    splits_of = {form: splits for each in ranked.values() for form, splits in each[: args.most + 1]}
    for case, is_fp8 in ((gemm("", 512, 1024, 2048), 0), (block_scaled_gemm(512, 1024, 2048), 1)):
        x = case.make()
        kiln.ops.prepare(partial(call_of(case, way), x) for way in splits_of.items() if way[0].is_fp8 == is_fp8)
    times: Times = {}
    try:
        for shape in ways.shapes:
            times[shape] = measure(shape, ranked[shape][: args.most + 1], cycles[shape])
    finally:
        write_times(times, args.table)


if __name__ == "__main__":
    main()
