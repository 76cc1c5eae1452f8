"""Runs nnet and its peers in turns, for the comparisons on the CPU and on the GPU."""

import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path
from statistics import median

MIN_ROUNDS = 5


class Peer:
    """A process that speaks peer.py's protocol, and ends when `stack` closes its input."""

    def __init__(self, name: str, words: list[str], python: Path, stack: ExitStack) -> None:
        script, *options = words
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

    def take_turn(self, workload: str, settle_seconds: float = 0) -> float:
        print(workload, file=self.process.stdin, flush=True)
        microseconds = float(self.answer())
        time.sleep(settle_seconds)
        return microseconds


def output_of(*command: object) -> list[str]:
    words = [str(word) for word in command]
    result = subprocess.run(words, stdout=subprocess.PIPE, text=True, check=False)
    if result.returncode:
        sys.exit(f"{result.stdout}bench: {' '.join(words)} stopped with status {result.returncode}")
    return result.stdout.splitlines()


def comparison(ours: list[float], theirs: list[list[float]], decimals: int = 0) -> list[str]:
    """Everyone's median, then the speed-up over the fastest peer and its range over the rounds."""
    fastest = min(theirs, key=median)
    ratios = [peer / nnet for peer, nnet in zip(fastest, ours, strict=True)]
    return [
        *(f"{median(times):,.{decimals}f}" for times in (ours, *theirs)),
        f"{median(fastest) / median(ours):.2f}x",
        f"{min(ratios):.2f}-{max(ratios):.2f}",
    ]


def print_row(first: str, cells: list[str], titles: list[str]) -> None:
    padded = (cell.rjust(max(len(title), 9)) for cell, title in zip(cells, titles, strict=True))
    print(first.ljust(19), *padded, sep="  ", flush=True)
