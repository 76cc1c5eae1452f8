"""Times a peer on request, so that it compiles a workload once and then idles between its turns.

A peer prints its version. Then, for each workload name on its input, it prints the median
microseconds per step.
"""

import statistics
import sys
import time
from collections.abc import Callable
from functools import lru_cache

from problem import Train
from workloads import CPU_WORKLOADS, GPU_WORKLOADS, Workload

# A sample is many short steps, so that waiting for the last result costs next to nothing.
SAMPLE_SECONDS = 0.02
MIN_SAMPLES = 5


def seconds_per_step(train: Train, steps: int) -> float:
    start = time.perf_counter()
    train(steps)
    return (time.perf_counter() - start) / steps


def take_turn(train: Train, first_loss: float, seconds: float) -> float:
    steps = max(1, round(SAMPLE_SECONDS / seconds_per_step(train, 2)))
    samples: list[float] = []
    deadline = time.perf_counter() + seconds
    while len(samples) < MIN_SAMPLES or time.perf_counter() < deadline:
        samples.append(seconds_per_step(train, steps))
    loss = train(1)
    if not loss < first_loss:
        sys.exit(f"the loss did not fall: it was {first_loss} at first and is {loss} now")
    return 1e6 * statistics.median(samples)


def serve(version: str, prepare: Callable[[Workload], Train], turn_seconds: float = 0.5) -> None:
    @lru_cache(maxsize=1)
    def compiled(name: str) -> tuple[Train, float]:
        train = prepare({**CPU_WORKLOADS, **GPU_WORKLOADS}[name])
        return train, train(1)

    print(version, flush=True)
    for line in sys.stdin:
        print(take_turn(*compiled(line.strip()), turn_seconds), flush=True)
