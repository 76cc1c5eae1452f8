"""Times nnet, JAX and PyTorch in turns on the same cores, and prints them side by side."""

import argparse
import os
from contextlib import ExitStack
from pathlib import Path
from statistics import median

from turns import MIN_ROUNDS, Peer, comparison, output_of, print_row
from workloads import WORKLOADS

PEERS = {
    "JAX": ["peer_jax.py"],
    "PyTorch eager": ["peer_torch.py"],
    "torch.compile": ["peer_torch.py", "--compile"],
}
COLUMNS = ["nnet", *PEERS, "speed-up", "by round", "FMA peak", "nnet's share"]
# OpenMP workers spin for up to 0.2 s after their last job, which would tax the next turn.
SETTLE_SECONDS = 0.25


def processor() -> str:
    fields = dict(line.partition(":")[::2] for line in output_of("env", "LC_ALL=C", "lscpu"))
    keys = ("Model name", "CPU family", "Model")
    return ", ".join(f"{key.lower()} {fields[key].strip()}" for key in keys if key in fields)


def measure(workload: str, peers: list[Peer], options: argparse.Namespace) -> list[str]:
    """Runs the rounds of one workload and gives its cells, in the order of COLUMNS."""
    peaks, ours = [], []
    theirs: list[list[float]] = [[] for _ in peers]
    for _ in range(options.rounds):
        peaks.append(float(output_of(options.programs / "peak")[-1]))
        step = output_of(options.programs / "step", workload, options.threads, "fp32")
        ours.append(float(step[-1]))
        for peer, times in zip(peers, theirs, strict=True):
            times.append(peer.take_turn(workload, SETTLE_SECONDS))
    gigaflops = WORKLOADS[workload].flops / median(ours) / 1e3
    return [
        *comparison(ours, theirs),
        f"{max(peaks):.0f}",
        f"{gigaflops / (max(peaks) * options.threads):.0%}",
    ]


def parse_options(cores: int) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    parser.add_argument(
        "--workloads",
        nargs="+",
        choices=WORKLOADS,
        default=list(WORKLOADS),
        metavar="NAME",
        help="any of %(choices)s (default: all)",
    )
    parser.add_argument("--threads", type=int, default=1, help="one per core (default: 1)")
    parser.add_argument("--rounds", type=int, default=MIN_ROUNDS, help="(default: %(default)s)")
    parser.add_argument("--programs", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--python", type=Path, required=True, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if not 1 <= options.threads <= cores:
        parser.error(f"--threads must be from 1 to {cores}, the cores at hand")
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")
    return options


def main() -> None:
    cores = sorted(os.sched_getaffinity(0))
    options = parse_options(len(cores))
    cores = cores[: options.threads]
    # Every process that is timed inherits the pinning and the thread count.
    os.sched_setaffinity(0, cores)
    os.environ.update(OMP_NUM_THREADS=str(len(cores)), MKL_NUM_THREADS=str(len(cores)))

    with ExitStack() as stack:
        peers = [Peer(name, words, options.python, stack) for name, words in PEERS.items()]
        print(f"Processor: {processor()}")
        print("Peers:", ", ".join(f"{peer.name} {peer.version}" for peer in peers))
        print(f"fp32; threads: {len(cores)}, pinned to cores {cores}; rounds: {options.rounds}")
        print("Times are median microseconds per step. The speed-up is over the fastest peer.")
        print("The FMA peak is the best of the rounds, in GFLOP/s per core.")
        if options.rounds < MIN_ROUNDS:
            print(f"Fewer than {MIN_ROUNDS} rounds: do not quote these figures.")
        print()
        print_row("workload", COLUMNS, COLUMNS)
        for workload in options.workloads:
            print_row(workload, measure(workload, peers, options), COLUMNS)


if __name__ == "__main__":
    main()
