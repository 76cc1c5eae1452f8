"""Describes the training workloads for the peers; step.cpp has the same ones by the same names."""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Literal

LEARN_RATE = 0.01


@dataclass(frozen=True)
class Perceptron:
    """Affine layers with an activation between them. Losses are PyTorch's, with their means."""

    widths: tuple[int, ...]
    activation: Literal["relu", "sigmoid"]
    loss: Literal["squared error", "cross-entropy"]
    batch: int
    precision: str = "fp32"

    @property
    def flops(self) -> int:
        """Three products per layer, less the first layer's input gradient, which nobody needs."""
        weights = [inputs * outputs for inputs, outputs in pairwise(self.widths)]
        return 2 * self.batch * (3 * sum(weights) - weights[0])


WORKLOADS = {
    "tiny": Perceptron((32, 64, 64, 64, 16), "relu", "squared error", 256),
    "image": Perceptron((784, 256, 128, 10), "relu", "cross-entropy", 128),
    "speech": Perceptron((440, *[1024] * 4, 2000), "sigmoid", "cross-entropy", 256),
    "tiny-awkward": Perceptron((32, 61, 61, 61, 16), "relu", "squared error", 100),
    "image-awkward": Perceptron((784, 250, 61, 10), "relu", "cross-entropy", 100),
    "speech-awkward": Perceptron((440, *[1000] * 4, 2000), "sigmoid", "cross-entropy", 100),
}

# Each name is gpu_step's arguments: the workload, the batch and the precision.
GPU_WORKLOADS = {
    f"{name} {batch} {precision}": replace(WORKLOADS[name], batch=batch, precision=precision)
    for name, batches, precisions in [
        ("tiny", (256, 16384, 262144), ("bf16", "fp32")),
        ("speech", (256, 4096), ("tf32", "bf16", "fp32")),
    ]
    for precision in precisions
    for batch in batches
}
