"""The chooser of products against the table of times that was measured on an H100."""

import statistics
import sys

import numpy as np
import pytest
from conftest import KILNC, ROOT

sys.path.insert(0, str(ROOT / "tools/bench"))
import fit_menu
import forms
from drift import steady_times


def test_choices_are_near_the_best_on_shapes_that_were_not_fitted():
    times = {shape: each for shape, each in forms.read_times(forms.TABLE).items() if shape.seed in forms.HELD_OUT}
    chosen = fit_menu.chosen_times(KILNC.with_name("kiln-costs"), times)
    losses = [fit_menu.loss_of(shape, us, times) for shape, us in chosen.items()]
    assert len(chosen) > 0.8 * len(times) > 100
    assert statistics.geometric_mean(losses) < 1.025
    assert max(losses) < 1.3


def test_a_jump_of_the_clock_favours_no_contender():
    rng, true = np.random.default_rng(1), np.linspace(10, 14, 30)
    order = np.concatenate([rng.permutation(30) for _ in range(3)])
    found = steady_times(order, true[order] * np.where(np.arange(90) < 40, 1, 1.2))
    assert found / found[0] == pytest.approx(true / true[0], rel=0.01)
