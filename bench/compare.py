"""Times nnet, JAX and PyTorch in turns on the same cores, and prints them side by side."""

import argparse
import os
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path
from statistics import median

from workloads import WORKLOADS

PEERS = {
    "JAX": ["peer_jax.py"],
    "PyTorch eager": ["peer_torch.py"],
    "torch.compile": ["peer_torch.py", "--compile"],
}
COLUMNS = ["nnet", *PEERS, "speed-up", "by round", "FMA peak", "nnet's share"]
MIN_ROUNDS = 5
# OpenMP workers spin for up to 0.2 s after their last job, which would tax the next turn.
SETTLE_SECONDS = 0.25


class Peer:
    """A process that speaks peer.py's protocol, and ends when `stack` closes its input."""

    def __init__(self, name: str, python: Path, stack: ExitStack) -> None:
        script, *options = PEERS[name]
        command = [str(python), str(Path(__file__).with_name(script)), *options]
        self.name = name
        self.process = stack.enter_context(
            subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        )
        self.version = self.answer()

    def answer(self) -> str:
        assert self.process.stdout
        line: str = self.process.stdout.readline()
        if not line:
            sys.exit(f"bench: {self.name} stopped with status {self.process.wait()}")
        return line.strip()

    def take_turn(self, workload: str) -> float:
        print(workload, file=self.process.stdin, flush=True)
        microseconds = float(self.answer())
        time.sleep(SETTLE_SECONDS)
        return microseconds


def output_of(*command: object) -> list[str]:
    words = [str(word) for word in command]
    result = subprocess.run(words, stdout=subprocess.PIPE, text=True, check=False)
    if result.returncode:
        sys.exit(f"{result.stdout}bench: {' '.join(words)} stopped with status {result.returncode}")
    return result.stdout.splitlines()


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
            times.append(peer.take_turn(workload))
    fastest = min(theirs, key=median)
    ratios = [peer / nnet for peer, nnet in zip(fastest, ours, strict=True)]
    gigaflops = WORKLOADS[workload].flops / median(ours) / 1e3
    return [
        *(f"{median(times):,.0f}" for times in (ours, *theirs)),
        f"{median(fastest) / median(ours):.2f}x",
        f"{min(ratios):.2f}-{max(ratios):.2f}",
        f"{max(peaks):.0f}",
        f"{gigaflops / (max(peaks) * options.threads):.0%}",
    ]


def print_row(first: str, cells: list[str]) -> None:
    padded = (cell.rjust(max(len(title), 9)) for cell, title in zip(cells, COLUMNS, strict=True))
    print(first.ljust(max(map(len, WORKLOADS))), *padded, sep="  ", flush=True)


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
        peers = [Peer(name, options.python, stack) for name in PEERS]
        print(f"Processor: {processor()}")
        print("Peers:", ", ".join(f"{peer.name} {peer.version}" for peer in peers))
        print(f"fp32; threads: {len(cores)}, pinned to cores {cores}; rounds: {options.rounds}")
        print("Times are median microseconds per step. The speed-up is over the fastest peer.")
        print("The FMA peak is the best of the rounds, in GFLOP/s per core.")
        if options.rounds < MIN_ROUNDS:
            print(f"Fewer than {MIN_ROUNDS} rounds: do not quote these figures.")
        print()
        print_row("workload", COLUMNS)
        for workload in options.workloads:
            print_row(workload, measure(workload, peers, options))


if __name__ == "__main__":
    main()
