"""Times an epoch of the `speech` workload by Kaldi's nnet-train-frmshuff and by nnet's."""

import random
import struct
import subprocess
import time
from array import array
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory

from workloads import PERCEPTRONS

SPEECH = PERCEPTRONS["speech"]
STEPS = 20


def prototype() -> str:
    lines = []
    for inputs, outputs in pairwise(SPEECH.widths):
        after = "Softmax" if outputs == SPEECH.widths[-1] else "Sigmoid"
        lines += [
            f"<AffineTransform> <InputDim> {inputs} <OutputDim> {outputs} <ParamStddev> 0.05",
            f"<{after}> <InputDim> {outputs} <OutputDim> {outputs}",
        ]
    return "\n".join(["<NnetProto>", *lines, "</NnetProto>\n"])


def write_data(folder: Path) -> None:
    """An utterance for each step."""
    draw = random.Random(1)
    rows, columns = SPEECH.batch, SPEECH.widths[0]
    with (folder / "features").open("wb") as features, (folder / "targets").open("w") as targets:
        for step in range(STEPS):
            features.write(b"u%02d \0BFM " % step + struct.pack("<bibi", 4, rows, 4, columns))
            array("f", (draw.uniform(-1, 1) for _ in range(rows * columns))).tofile(features)
            frames = (f"[ {draw.randrange(SPEECH.widths[-1])} 1 ]" for _ in range(rows))
            print(f"u{step:02}", *frames, file=targets)


def step_times(folders: list[Path], rounds: int) -> list[list[float]]:
    """For each folder of programs, each round's microseconds per step, over the whole process."""
    with TemporaryDirectory() as name:

        def seconds(program: Path, *arguments: str) -> float:
            start = time.perf_counter()
            subprocess.run(
                [program.absolute(), *arguments], cwd=name, check=True, capture_output=True
            )
            return time.perf_counter() - start

        write_data(Path(name))
        Path(name, "prototype").write_text(prototype())
        seconds(folders[0] / "nnet-initialize", "prototype", "first")
        flags = ["--use-gpu=no", "--learn-rate=0.0001", f"--minibatch-size={SPEECH.batch}"]
        arguments = [*flags, "ark:features", "ark:targets", "first", "trained"]
        times: list[list[float]] = [[] for _ in folders]
        for _ in range(rounds):
            for folder, own in zip(folders, times, strict=True):
                own.append(seconds(folder / "nnet-train-frmshuff", *arguments) * 1e6 / STEPS)
        return times
