#!/usr/bin/env python3
"""Times, on an H100, the ways to run each shape of forms.py that are likely to be fastest, beside cuBLAS.

    python3 time_forms.py [FAMILY ...] [--menu] [--table FILE] [--costs PROGRAM]

It renews those shapes' rows in the table that fit_menu.py reads. With a warm kernel cache it takes a few minutes.
"""

import argparse
import random
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

import kiln
from cases import Case, Inputs, block_scaled_gemm, gemm
from drift import steady_times
from fit_menu import learn
from forms import (
    ROOT,
    TABLE,
    Form,
    Shape,
    Ways,
    all_forms,
    forms_in,
    further_shapes,
    menu_forms,
    read_times,
    timed_shapes,
    write_times,
)
from sweep import overridden
from yardstick import rotating_inputs

Way = tuple[Form, int]
REPLAY_CYCLES, MOST_LAUNCHES, FINALISTS = 1e6, 32, 12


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


def likely_ways(
    costs: Path, shapes: Sequence[Shape], forms: Sequence[Form], most: int
) -> dict[Shape, tuple[list[Way], float]]:
    """For each shape, Kiln's choice and the ways that the last table makes likely, with the cycles of the first."""
    earlier = read_times(TABLE)
    timed, ways = Ways(costs, list(earlier), forms_in(earlier)), Ways(costs, shapes, forms)
    us = timed.measured(earlier)
    # Half the correction and some noise leave room for what that table did not show.
    errors = learn(timed, np.isfinite(us), np.log(us))(ways.traits) / 2
    ranks = np.where(ways.is_chosen, 0, ways.cycles * np.random.default_rng(0).lognormal(errors, 0.025))
    likely: dict[Shape, tuple[list[Way], float]] = {}
    for _, cycles, (shape, form, splits) in sorted(zip(ranks, ways.cycles, ways)):
        taken = likely.setdefault(shape, ([], cycles))[0]
        if len(taken) < most:
            taken.append((form, splits))
    return {shape: likely[shape] for shape in ways.shapes}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("families", nargs="*")
    parser.add_argument("--menu", action="store_true", help="time only the menu's kernels, on further shapes")
    parser.add_argument("--table", type=Path, default=TABLE, help="where to write it")
    parser.add_argument("--costs", type=Path, default=ROOT / "build/bin/kiln-costs")
    args = parser.parse_args()
    torch.cuda.set_stream(torch.cuda.Stream())
    shapes, forms, most = (further_shapes(), menu_forms(), 14) if args.menu else (timed_shapes(), list(all_forms()), 84)
    shapes = [shape for shape in shapes if not args.families or shape.family in args.families]
    likely = likely_ways(args.costs, shapes, forms, most)
    splits_of = {form: splits for ways, _ in likely.values() for form, splits in ways}
    for case, is_fp8 in ((gemm("", 512, 1024, 2048), 0), (block_scaled_gemm(512, 1024, 2048), 1)):
        x = case.make()
        kiln.ops.prepare(partial(call_of(case, way), x) for way in splits_of.items() if way[0].is_fp8 == is_fp8)
    times = read_times(args.table if args.table.exists() else TABLE)
    try:
        for shape, (ways, cycles) in likely.items():
            times[shape] = measure(shape, ways, cycles)
    finally:
        write_times(times, args.table)


if __name__ == "__main__":
    main()
