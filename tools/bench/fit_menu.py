#!/usr/bin/env python3
"""Fits the chooser of products to a table of times, or tells how well it chooses. It needs no GPU.

    python3 fit_menu.py check|fit [--table FILE] [--costs PROGRAM]

"fit" rewrites compiler/operators/gemm/fitted: the menu that does best on thousands of shapes, and a correction of the
cost model for it. Build again, and "check" gives the times of Kiln's choices over the best ones.
"""

import argparse
import random
import statistics
import textwrap
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from forms import (
    FITTED,
    HELD_OUT,
    OTHER_LAYERS,
    ROOT,
    TABLE,
    Form,
    Shape,
    Times,
    Ways,
    all_forms,
    forms_in,
    ragged,
    read_times,
    shapes_of,
)
from layers import LAYERS
from network import STEPS, Network

HEADER = "// Written by tools/bench/fit_menu.py.\n"
MENU_SIZES = {"plain": 96, "promoting": 30}
WEIGHTS = {"decode": 0.6, "prefill": 2, "other": 0.5}  # a share of a long product is more time
NETWORKS, WARINESS = 8, 1.5
Floats = NDArray[np.float64]


def learn(ways: Ways, rows: NDArray[np.bool], logs: Floats, seed: int = 0, steps: int = STEPS) -> Network:
    """The error of the estimates against the logarithms of times, above all for the ways that are near the best."""
    shape, logs, best = ways.shape[rows], logs[rows], np.full(len(ways.shapes), np.inf)
    np.minimum.at(best, shape, logs)
    errors = logs - np.log(ways.cycles[rows])
    importance = 1 / (1 + (5 * (logs - best[shape])) ** 2)
    return Network.fit(ways.traits[rows], errors - np.median(errors), shape, importance, seed, steps)


def wary_times(timed: Ways, us: Floats, drawn: Ways) -> Floats:
    """Logarithms for `drawn`, from several networks. Their doubt, where little was measured, counts as slow."""
    is_fitted = ~np.isin([shape.seed for shape in timed.shapes], HELD_OUT)
    guesses = []
    for seed in range(NETWORKS):
        sample = is_fitted & (np.random.default_rng(seed).random(len(is_fitted)) < 0.85)
        guess = learn(timed, np.isfinite(us) & sample[timed.shape], np.log(us), seed)(drawn.traits)
        guesses.append(guess + np.log(drawn.cycles))
    mean = np.mean(guesses, 0)
    likely = np.exp(-20 * (mean - np.minimum.reduceat(mean, np.unique(drawn.shape, return_index=True)[1])[drawn.shape]))
    # What a network adds to all the ways of a shape decides nothing.
    apart = [guess - mean for guess in guesses]
    apart = [
        off - (np.bincount(drawn.shape, off * likely) / np.bincount(drawn.shape, likely))[drawn.shape] for off in apart
    ]
    return np.asarray(mean + WARINESS * np.std(apart, 0))


def with_measurements(logs: Floats, ways: Ways, us: Floats) -> Floats:
    """Moves each guess most of the way to its timing, if it has one. A timing has its noise too."""
    errors = np.log(us) - logs
    is_timed = np.isfinite(errors)
    errors[~is_timed] = 0
    common = np.bincount(ways.shape, errors) / np.maximum(np.bincount(ways.shape, is_timed), 1)
    return np.asarray(logs + 0.7 * is_timed * (errors - common[ways.shape]))


def drawn_shapes() -> list[Shape]:
    """Models' layers, and as many whose N and K come from different ones."""
    layers = [*LAYERS, *OTHER_LAYERS]
    shapes = []
    for seed in range(100, 150):
        rng = random.Random(seed)
        mixed = [(rng.choice(layers)[0], rng.choice(layers)[1]) for _ in layers]
        drawn = shapes_of(seed, rng.sample(layers, len(layers))) + shapes_of(seed, mixed)
        shapes += [shape for shape in drawn if shape.is_fp8 or seed < 112]
    return shapes + ragged(shapes)


def choose_menu(ways: Ways, logs: Floats, size: int, needed: list[Form]) -> list[Form]:
    """Those that lose least against all forms of their type, where one large loss counts more than many small ones."""
    cost = np.full((len(ways.forms), len(ways.shapes)), np.inf)
    np.minimum.at(cost, (ways.form, ways.shape), logs)
    weights = np.array([WEIGHTS.get(shape.family, 1) * (shape.is_fp8 == needed[0].is_fp8) for shape in ways.shapes])
    cost = cost[:, weights > 0]
    lost = np.minimum(cost - cost.min(0), 1)
    lost = (lost + 30 * lost**2) * weights[weights > 0]
    fixed, menu = [ways.forms.index(form) for form in needed], list[int]()
    for _ in range(4 * size):  # once it is full, the oldest must win its place again
        menu = menu[-(size - len(fixed) - 1) :]
        menu.append(int(np.minimum(lost, lost[fixed + menu].min(0)).sum(1).argmin()))
    return sorted({ways.forms[at] for at in fixed + menu}, reverse=True)


def needed_forms(forms: list[Form]) -> list[Form]:
    """Two that suit any layout and size, the best for the largest products, and the one that asks least of L2."""
    wanted = {(64, 64, 0, 1, 1, 0), (64, 64, 0, 1, 1, 1), (128, 256, 0, 2, 1, 0), (256, 160, 0, 1, 2, 0)}
    return [form for form in forms if (form.m, form.n, *form[6:]) in wanted]


def numbers(values: Iterable[float]) -> str:
    text = ", ".join(f"{round(float(value), 3) + 0:g}" for value in values)
    return (
        "{\n" + textwrap.fill(text, 120, initial_indent="    ", subsequent_indent="    ", break_on_hyphens=False) + "}"
    )


def network_lines(network: Network) -> Iterator[str]:
    yield f"constexpr Traits least_traits = {numbers(network.least)};\n"
    yield f"constexpr Traits most_traits = {numbers(network.most)};\n"
    for name, weights, biases in zip(("first", "second", "third"), network.weights, network.biases):
        sizes = "{}, {}".format(*weights.shape)
        yield f"constexpr Layer<{sizes}> {name}_layer = {{{numbers(weights.flat)}, {numbers(biases)}}};\n"


def fit(program: Path, times: Times) -> None:
    forms = sorted({*forms_in(times)} & {*all_forms()})
    timed = Ways(program, list(times), forms)
    drawn = Ways(program, drawn_shapes() + [shape for shape in times if shape.seed not in HELD_OUT], forms)
    logs = with_measurements(wary_times(timed, timed.measured(times), drawn), drawn, drawn.measured(times))
    lines, on_menu = [HEADER], np.zeros(len(forms), bool)
    for is_fp8, (name, size) in enumerate(MENU_SIZES.items()):
        lines.append(f"constexpr auto {name}_forms = std::to_array<Form>({{\n")
        for form in choose_menu(drawn, logs, size, needed_forms([form for form in forms if form.is_fp8 == is_fp8])):
            fields = (*form[1:6], "true" if form.swapped else "false", *form[7:])
            lines.append(f"    {{{', '.join(map(str, fields))}}},\n")
            on_menu[forms.index(form)] = True
        lines.append("});\n")
    (FITTED / "forms.inc").write_text("".join(lines))
    (FITTED / "correction.inc").write_text(
        HEADER + "".join(network_lines(learn(drawn, on_menu[drawn.form], logs, steps=5 * STEPS)))
    )


def chosen_times(program: Path, times: Times) -> dict[Shape, float]:
    """The time of Kiln's choice, for the shapes on which that was measured."""
    ways = Ways(program, list(times), list(all_forms()))
    us = ways.measured(times)
    return {ways.shapes[ways.shape[at]]: us[at] for at in np.flatnonzero(ways.is_chosen & np.isfinite(us))}


def loss_of(shape: Shape, us: float, times: Times) -> float:
    return us / min(each for way, each in times[shape].items() if way)


def check(program: Path, times: Times) -> None:
    chosen, groups = chosen_times(program, times), defaultdict(list)
    for shape in times:
        groups[shape.family, shape.seed].append(shape)
    print("family  seed  timed  over the best: mean, worst  speed over cuBLAS: mean, worst")
    for (family, seed), shapes in sorted(groups.items()):
        lost = [loss_of(shape, chosen[shape], times) for shape in shapes if shape in chosen]
        speeds = [times[shape][None] / chosen[shape] for shape in shapes if shape in chosen]
        print(
            f"{family:9}{seed:3} {len(lost):3}/{len(shapes):<3}"
            f" {statistics.geometric_mean(lost):18.3f} {max(lost):6.2f}"
            f" {statistics.geometric_mean(speeds):24.3f} {min(speeds):6.2f}"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("action", choices=("check", "fit"))
    parser.add_argument("--table", type=Path, default=TABLE)
    parser.add_argument("--costs", type=Path, default=ROOT / "build/bin/kiln-costs")
    args = parser.parse_args()
    (fit if args.action == "fit" else check)(args.costs, read_times(args.table))


if __name__ == "__main__":
    main()
