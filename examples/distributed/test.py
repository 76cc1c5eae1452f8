"""Runs the example under mpirun, kills a rank, and reads its event files with TensorBoard.

Usage: test.py PROGRAM MPIRUN...
"""

import importlib.util
import os
import re
import signal
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

from striped_images import write_images

PROGRAM = Path(sys.argv[1]).resolve()
MPIRUN = [*sys.argv[2:], "-n", "2"]
del sys.argv[1:]


def ranks_under(process: int) -> list[int]:
    parent = re.compile(rf"^PPid:\s+{process}$", re.MULTILINE)
    found = []
    for status in Path("/proc").glob("[0-9]*/status"):
        try:
            if parent.search(status.read_text()):
                found.append(int(status.parent.name))
        except OSError:  # it has just ended
            pass
    return sorted(found)


class Distributed(unittest.TestCase):
    @classmethod
    def setUpClass(cls) -> None:
        scratch = tempfile.TemporaryDirectory()
        cls.addClassCleanup(scratch.cleanup)
        cls.folder = Path(scratch.name)
        write_images(cls.folder, "train", 4001)
        write_images(cls.folder, "t10k", 301)
        cls.whole = cls.finish("whole")
        with cls.start("broken") as job:
            for line in job.stdout:
                if line.startswith("epoch 2: rate"):
                    os.kill(ranks_under(job.pid)[-1], signal.SIGKILL)
        cls.status_of_broken = job.returncode
        cls.resumed = cls.finish("broken")

    @classmethod
    def start(cls, run: str) -> subprocess.Popen[str]:
        command = [*MPIRUN, PROGRAM, cls.folder / run, cls.folder]
        return subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        )

    @classmethod
    def finish(cls, run: str) -> str:
        with cls.start(run) as job:
            output = job.stdout.read()
        if job.returncode != 0:
            raise AssertionError(output)
        return output

    def test_it_learns_from_the_data_of_both_ranks(self) -> None:
        accuracy, weight = re.search(r"test: .* ([\d.]+) %, weight (\d+)", self.whole).groups()
        self.assertGreater(float(accuracy), 85)
        self.assertEqual(weight, "301")

    def test_a_dead_rank_ends_the_job_which_then_resumes_to_the_same_bits(self) -> None:
        self.assertNotEqual(self.status_of_broken, 0)
        self.assertRegex(self.resumed, r"resuming after step [1-9]")
        models = [(self.folder / run / "model.safetensors") for run in ("whole", "broken")]
        self.assertEqual(models[0].read_bytes(), models[1].read_bytes())

    def test_tensorboard_reads_the_event_files(self) -> None:
        from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

        whole, broken = (
            EventAccumulator(str(self.folder / run), {"histograms": 0}).Reload()
            for run in ("whole", "broken")
        )
        printed = [float(loss) for loss in re.findall(r"validation loss ([\d.]+)", self.whole)]
        recorded = whole.Scalars("epoch/validation_loss")
        self.assertEqual(
            [event.step for event in recorded], [29 * (i + 1) for i in range(len(printed))]
        )
        for event, loss in zip(recorded, printed, strict=True):
            self.assertAlmostEqual(event.value, loss, places=5)
        self.assertAlmostEqual(whole.Scalars("step/learn_rate")[0].value, 0.05)
        self.assertGreater(whole.Scalars("step/gradient_norm")[0].value, 0)
        self.assertGreater(whole.Scalars("epoch/training_accuracy")[-1].value, 0.85)
        self.assertLess(whole.Scalars("step/loss")[-1].value, whole.Scalars("step/loss")[0].value)
        weights = whole.Histograms("first weights")[0].histogram_value
        self.assertEqual((weights.num, sum(weights.bucket)), (784 * 256, 784 * 256))
        self.assertEqual(weights.bucket_limit[-1], weights.max)
        # The files of the killed run and of the resumed one read as one run, with no step twice.
        self.assertEqual(
            [(event.step, event.value) for event in broken.Scalars("epoch/validation_loss")],
            [(event.step, event.value) for event in recorded],
        )


if importlib.util.find_spec("tensorboard") is None:
    print("skipped: this Python has no tensorboard, which ./dev test installs")
    sys.exit(77)
unittest.main()
