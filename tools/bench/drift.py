"""Takes the changes of a GPU's clock out of a series of timings."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray


def steady_times(contenders: Sequence[int], times: Sequence[float]) -> NDArray[np.float64]:
    """The time of each contender at the mean clock. `times[i]` is of `contenders[i]`, and each has several.

    A logarithm is taken as its contender's plus the clock's. The absolute errors and the clock's absolute steps are
    kept small, by reweighted least squares, so the clock may jump but seldom does.
    """
    count, logs = max(contenders) + 1, np.log(times)
    clock = np.hstack([np.zeros((len(logs), count)), np.eye(len(logs))])
    sums, steps = clock + np.eye(count + len(logs))[list(contenders)], np.diff(clock, axis=0)
    trust, stiffness = np.ones(len(logs)), np.full(len(steps), 2.0)
    for _ in range(12):
        rows = np.vstack([sums * trust[:, None], steps * stiffness[:, None], 10 * clock.mean(0)])
        unknowns = np.linalg.solve(rows.T @ rows, sums.T @ (logs * trust**2))
        trust = (0.004 / np.maximum(abs(sums @ unknowns - logs), 0.004)) ** 0.5
        stiffness = 4 * (0.001 / np.maximum(abs(steps @ unknowns), 0.001)) ** 0.5
    return np.exp(unknowns[:count])
