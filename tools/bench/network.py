"""A small neural network that learns the differences within groups of samples."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
HIDDEN = (72, 24)
STEPS, GROUPS_A_STEP = 16000, 12
COMMON = 0.8  # the share of a group's mean error that does not count
TOLERANCE = 0.03  # errors beyond it count by their size, not by its square


@dataclass
class Network:
    """As compiler/operators/gemm/correction.cpp evaluates it."""

    least: Array
    most: Array
    weights: list[Array]
    biases: list[Array]

    def __call__(self, inputs: Array) -> Array:
        return self._values(np.clip((inputs - self.least) / (self.most - self.least), 0, 1))[-1][:, 0]

    def _values(self, inputs: Array) -> list[Array]:
        values = [inputs]
        for weights, biases in zip(self.weights, self.biases):
            values.append(values[-1] @ weights + biases)
            if len(values) <= len(self.weights):
                values[-1] = np.maximum(values[-1], 0)
        return values

    def _gradients(self, inputs: Array, targets: Array, group: Array, shares: Array) -> list[Array]:
        values = self._values(inputs)
        errors = 0.1 * values[-1][:, 0] - targets
        errors -= COMMON * np.bincount(group, errors * shares)[group]
        slope = np.clip(errors / TOLERANCE, -1, 1) * shares
        slope = (slope - COMMON * np.bincount(group, slope)[group] * shares)[:, None].astype("f") / GROUPS_A_STEP
        of_weights, of_biases = [], []
        for weights, below in zip(self.weights[::-1], values[-2::-1]):
            of_weights.append(below.T @ slope + 1e-3 * weights)
            of_biases.append(slope.sum(0))
            slope = (slope @ weights.T) * (below > 0)
        return of_weights[::-1] + of_biases[::-1]

    @staticmethod
    def fit(
        inputs: Array, targets: Array, group: Array, importance: Array, seed: int = 0, steps: int = STEPS
    ) -> "Network":
        """By Adam, on inputs of mean 0 and deviation 1. The same samples and seed give the same network."""
        rng = np.random.default_rng(seed)
        sizes = list(pairwise((inputs.shape[1], *HIDDEN, 1)))
        weights = [
            (rng.normal(size=size) / size[0] ** 0.5 * (0.1 if size[1] == 1 else 1)).astype("f") for size in sizes
        ]
        network = Network(
            inputs.min(0),
            np.maximum(inputs.max(0), inputs.min(0) + 0.01),
            weights,
            [np.zeros(size[1], "f") for size in sizes],
        )
        mean, deviation = inputs.mean(0), np.maximum(inputs.std(0), 0.01)
        inputs, shares = (inputs - mean) / deviation, importance / np.bincount(group, importance)[group]
        members = [np.flatnonzero(group == number) for number in np.unique(group)]
        unknowns = network.weights + network.biases
        drift, spread = [0 * each for each in unknowns], [0 * each for each in unknowns]
        for step in range(1, steps + 1):
            rows = np.concatenate([members[at] for at in rng.choice(len(members), GROUPS_A_STEP, replace=False)])
            for at, slope in enumerate(network._gradients(inputs[rows], targets[rows], group[rows], shares[rows])):
                drift[at] += 0.1 * (slope - drift[at])
                spread[at] += 0.01 * (slope**2 - spread[at])
                unknowns[at] -= 0.01 * (1 - step / steps) * drift[at] / (np.sqrt(spread[at] / (1 - 0.99**step)) + 1e-8)
        # From here on the inputs run from 0 to 1, and the output has the targets' scale.
        network.biases[0] += (network.least - mean) / deviation @ weights[0]
        weights[0] *= ((network.most - network.least) / deviation)[:, None]
        weights[-1] *= 0.1
        network.biases[-1] *= 0.1
        return network
