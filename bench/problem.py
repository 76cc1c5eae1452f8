"""Draws the initial parameters and the batch that every peer trains on."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from workloads import Perceptron

# Takes that many steps, waits for them to finish and gives the loss of the last.
Train = Callable[[int], float]


@dataclass(frozen=True)
class Problem:
    layers: list[tuple[np.ndarray, np.ndarray]]  # inputs x outputs weights, and biases
    table: np.ndarray | None
    inputs: np.ndarray  # tokens, if there is a table
    targets: np.ndarray  # dense rows for squared error, labels for cross-entropy


def draw(workload: Perceptron) -> Problem:
    random = np.random.default_rng(1)

    def uniform(bound: float, *shape: int) -> np.ndarray:
        return random.uniform(-bound, bound, shape).astype(np.float32)

    widths, batch, table = workload.widths, workload.batch, workload.table
    return Problem(
        layers=[(uniform(n**-0.5, n, m), uniform(n**-0.5, m)) for n, m in pairwise(widths)],
        table=uniform(0.1, *table) if table else None,
        inputs=random.integers(table[0], size=(batch, widths[0] // table[1]))
        if table
        else uniform(1, batch, widths[0]),
        targets=uniform(1, batch, widths[-1])
        if workload.loss == "squared error"
        else random.integers(widths[-1], size=batch),
    )
