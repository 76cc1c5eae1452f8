"""Describes the training workloads for the peers; step.cpp has the same ones by the same names."""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Literal

LEARN_RATE = 0.01
# Small, so that the loss of the one batch keeps falling for as long as it is timed.
ADAM_RATE, BETAS, EPSILON = 1e-5, (0.9, 0.999), 1e-8
WEIGHT_DECAY = 0.01  # of AdamW
PRIMES = (1, 2654435761, 805459861)  # of a hash grid, by axis


@dataclass(frozen=True)
class Perceptron:
    """Affine layers with an activation between them. Losses are PyTorch's, with their means."""

    widths: tuple[int, ...]
    activation: Literal["relu", "sigmoid", "tanh"]
    loss: Literal["squared error", "cross-entropy"]
    batch: int
    precision: str = "fp32"
    optimiser: str = "sgd"
    # Tokens x width, if the first layer reads rows of a table side by side.
    table: tuple[int, int] | None = None

    @property
    def flops(self) -> int:
        """Three products per layer, less the first layer's input gradient if no table needs it."""
        weights = [inputs * outputs for inputs, outputs in pairwise(self.widths)]
        return 2 * self.batch * (3 * sum(weights) - (0 if self.table else weights[0]))


@dataclass(frozen=True)
class Recurrent:
    """Two projected LSTMs from a zero state, and an affine layer under the mean cross-entropy."""

    inputs: int
    cells: int
    projection: int
    outputs: int
    streams: int
    frames: int
    precision: str = "fp32"
    optimiser: str = "sgd"

    @property
    def flops(self) -> int:
        """Three products per weight matrix, less the first layer's input gradient."""
        first = 4 * self.cells * self.inputs
        others = self.projection * ((3 * 4 + 2) * self.cells + self.outputs)
        return 2 * self.streams * self.frames * (2 * first + 3 * others)


@dataclass(frozen=True)
class Convolutional:
    """Two stages, each of two units and a max pool, and then affine layers of 128 and 10.

    A unit is a padded 3 x 3 convolution without a bias, batch norm and ReLU.
    """

    side: int
    channels: tuple[int, int]
    batch: int
    precision: str = "fp32"
    optimiser: str = "sgd"

    @property
    def flops(self) -> int:
        """As without Winograd's method: three products per layer, and two for the first."""
        first, second = self.channels
        stages = self.side**2 * first**2 + (self.side // 2) ** 2 * (first + second) * second
        affine = (self.side // 4) ** 2 * second * 128 + 128 * 10
        return 2 * self.batch * (2 * 9 * self.side**2 * first + 3 * (9 * stages + affine))


@dataclass(frozen=True)
class Transformer:
    """256 tokens, learnt positions, four pre-norm blocks of causal attention, and 256 outputs."""

    width: int
    heads: int
    streams: int
    frames: int
    precision: str = "fp32"
    optimiser: str = "sgd"

    @property
    def flops(self) -> int:
        """Three products per weight, and six over the causal half of the scores."""
        weights = self.width * (4 * 12 * self.width + 256)
        return 2 * self.streams * self.frames * 3 * (weights + 4 * self.frames * self.width)


@dataclass(frozen=True)
class Field:
    """A hash grid as in Instant NGP, then affine layers with ReLU, under the mean squared error.

    A level has an entry for each corner of its cells, or hashes them if they are over 2^bits. The
    entries have no weight decay.
    """

    axes: int
    levels: int
    coarsest: int
    growth: float
    bits: int
    features: int
    hidden: int
    batch: int
    precision: str = "fp32"
    optimiser: str = "sgd"

    @property
    def cells(self) -> list[int]:
        """Along one side, by level."""
        return [int(self.coarsest * self.growth**level) for level in range(self.levels)]

    @property
    def entries(self) -> list[int]:
        return [min(1 << self.bits, (cells + 1) ** self.axes) for cells in self.cells]

    @property
    def widths(self) -> tuple[int, ...]:
        return self.levels * self.features, self.hidden, self.hidden, 3

    @property
    def flops(self) -> int:
        """Three products per layer, and the interpolation forward and backward."""
        weights = sum(inputs * outputs for inputs, outputs in pairwise(self.widths))
        return 2 * self.batch * (3 * weights + 2 * (self.widths[0] << self.axes))


@dataclass(frozen=True)
class Poisson:
    """Affine layers with tanh, under the mean squared error of their output's Laplacian."""

    widths: tuple[int, ...]
    batch: int
    precision: str = "fp32"
    optimiser: str = "sgd"

    @property
    def flops(self) -> int:
        """As a forward Laplacian, whose rows are the value, a slope per axis and the Laplacian.

        The first layer needs only the value, in two products, and the last only the Laplacian.
        """
        first, *hidden, last = (inputs * outputs for inputs, outputs in pairwise(self.widths))
        return 2 * self.batch * (2 * first + 3 * ((self.widths[0] + 2) * sum(hidden) + last))


Workload = Perceptron | Recurrent | Convolutional | Transformer | Field | Poisson

PERCEPTRONS = {
    "tiny": Perceptron((32, 64, 64, 64, 16), "relu", "squared error", 256),
    "image": Perceptron((784, 256, 128, 10), "relu", "cross-entropy", 128),
    "speech": Perceptron((440, *[1024] * 4, 2000), "sigmoid", "cross-entropy", 256),
    "lm": Perceptron((3 * 128, 256, 8192), "tanh", "cross-entropy", 128, table=(8192, 128)),
    "tiny-awkward": Perceptron((32, 61, 61, 61, 16), "relu", "squared error", 100),
    "image-awkward": Perceptron((784, 250, 61, 10), "relu", "cross-entropy", 100),
    "speech-awkward": Perceptron((440, *[1000] * 4, 2000), "sigmoid", "cross-entropy", 100),
    "lm-awkward": Perceptron((3 * 61, 250, 8001), "tanh", "cross-entropy", 100, table=(8001, 61)),
}
WORKLOADS: dict[str, Workload] = {
    **PERCEPTRONS,
    "lstm": Recurrent(40, 512, 256, 2000, streams=16, frames=20),
    "lstm-awkward": Recurrent(40, 500, 250, 2000, streams=5, frames=20),
}
CONVOLUTIONAL = {
    "cnn": Convolutional(28, (32, 64), 64),
    "cnn-awkward": Convolutional(30, (25, 61), 50),
}
TRANSFORMERS = {
    "gpt": Transformer(128, 4, streams=12, frames=128),
    "gpt-awkward": Transformer(125, 5, streams=7, frames=100),
}
FIELDS: dict[str, Workload] = {
    "field": Field(2, 16, 16, 1.26, bits=15, features=2, hidden=64, batch=4096),
    "field-awkward": Field(3, 11, 13, 1.4, bits=14, features=3, hidden=61, batch=3000),
    "poisson": Poisson((2, *[64] * 4, 1), 1024),
    "poisson-awkward": Poisson((3, *[61] * 4, 1), 1000),
}
WITH_ADAMW: dict[str, Workload] = {**CONVOLUTIONAL, **TRANSFORMERS, **FIELDS}
CLASSIFIERS = {
    "resnet18": "timm/resnet18.a1_in1k",
    "mobilenetv3": "timm/mobilenetv3_small_100.lamb_in1k",
}

# Each name is step's arguments, without the threads.
CPU_WORKLOADS = {
    f"{name} {precision} {optimiser}": replace(workload, precision=precision, optimiser=optimiser)
    for name, workload in WORKLOADS.items()
    for precision in ("fp32", "bf16")
    for optimiser in ("sgd", "adam")
} | {
    f"{name} fp32 adamw": replace(workload, optimiser="adamw")
    for name, workload in WITH_ADAMW.items()
}

# Each name is gpu_step's arguments: the workload, the batch and the precision.
GPU_WORKLOADS = {
    f"{name} {batch} {precision}": replace(PERCEPTRONS[name], batch=batch, precision=precision)
    for name, batches, precisions in [
        ("tiny", (256, 16384, 262144), ("bf16", "fp32")),
        ("speech", (256, 4096), ("tf32", "bf16", "fp32")),
    ]
    for precision in precisions
    for batch in batches
}
