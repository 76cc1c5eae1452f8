"""Draws the initial parameters and the batch that every peer trains on."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from workloads import Convolutional, Field, Perceptron, Poisson, Recurrent, Transformer

# Takes that many steps, waits for them to finish and gives the loss of the last.
Train = Callable[[int], float]


@dataclass(frozen=True)
class Problem:
    layers: list[tuple[np.ndarray, np.ndarray]]  # inputs x outputs weights, and biases
    table: np.ndarray | None
    inputs: np.ndarray  # tokens, if a perceptron has a table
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


def draw_field(workload: Field) -> Problem:
    """The table holds the entries of one level after another, and the inputs are points."""
    network = draw(Perceptron(workload.widths, "relu", "squared error", workload.batch))
    random = np.random.default_rng(2)
    table = random.uniform(-1e-4, 1e-4, (sum(workload.entries), workload.features))
    points = random.random((workload.batch, workload.axes), np.float32)
    return Problem(network.layers, table.astype(np.float32), points, network.targets)


def draw_poisson(workload: Poisson) -> Problem:
    """The targets are those of the Laplacian."""
    return draw(Perceptron(workload.widths, "tanh", "squared error", workload.batch))


def draw_recurrent(workload: Recurrent) -> tuple[list[np.ndarray], np.ndarray, np.ndarray]:
    """The parameters, the inputs as frames x streams x columns, and a label for each row.

    Each LSTM has weight_ih, weight_hh, a bias and weight_hr, shaped as in PyTorch. The last layer's
    weight and bias follow.
    """
    random = np.random.default_rng(1)

    def uniform(bound: float, *shape: int) -> np.ndarray:
        return random.uniform(-bound, bound, shape).astype(np.float32)

    cells, width, outputs = workload.cells, workload.projection, workload.outputs
    parameters = [
        uniform(cells**-0.5, *shape)
        for inputs in (workload.inputs, width)
        for shape in ((4 * cells, inputs), (4 * cells, width), (4 * cells,), (width, cells))
    ]
    return (
        [*parameters, uniform(width**-0.5, outputs, width), uniform(width**-0.5, outputs)],
        uniform(1, workload.frames, workload.streams, workload.inputs),
        random.integers(outputs, size=workload.frames * workload.streams),
    )


def draw_convolutional(workload: Convolutional) -> tuple[list[np.ndarray], np.ndarray, np.ndarray]:
    """The parameters, the images with their channels first, and a label for each.

    Each of the four units has filters, gains and biases. The affine layers' weights and biases
    follow. All are shaped as in PyTorch.
    """
    random = np.random.default_rng(1)

    def uniform(bound: float, *shape: int) -> np.ndarray:
        return random.uniform(-bound, bound, shape).astype(np.float32)

    first, second = workload.channels
    parameters = []
    for n, m in pairwise((1, first, first, second, second)):
        parameters += [
            uniform((9 * n) ** -0.5, m, n, 3, 3),
            np.ones(m, np.float32),
            np.zeros(m, np.float32),
        ]
    for n, m in pairwise(((workload.side // 4) ** 2 * second, 128, 10)):
        parameters += [uniform(n**-0.5, m, n), uniform(n**-0.5, m)]
    images = uniform(1, workload.batch, 1, workload.side, workload.side)
    return parameters, images, random.integers(10, size=workload.batch)


def draw_transformer(workload: Transformer) -> tuple[list[np.ndarray], np.ndarray, np.ndarray]:
    """The parameters, and the tokens and their labels as streams x frames.

    After the two tables come pairs, of a gain or a weight and its bias. Each block has a norm, the
    joint and the last projection of its attention, a norm and two affine layers. The last norm and
    the head follow. All are shaped as in PyTorch.
    """
    random = np.random.default_rng(1)

    def uniform(bound: float, *shape: int) -> np.ndarray:
        return random.uniform(-bound, bound, shape).astype(np.float32)

    def affine(n: int, m: int) -> list[np.ndarray]:
        return [uniform(n**-0.5, m, n), uniform(n**-0.5, m)]

    width = workload.width
    norm = [np.ones(width, np.float32), np.zeros(width, np.float32)]
    parameters = [uniform(0.1, 256, width), uniform(0.1, workload.frames, width)]
    for _ in range(4):
        parameters += norm + affine(width, 3 * width) + affine(width, width)
        parameters += norm + affine(width, 4 * width) + affine(4 * width, width)
    tokens, labels = random.integers(256, size=(2, workload.streams, workload.frames))
    return parameters + norm + affine(width, 256), tokens, labels
