"""Runs the example on small made-up archives: `test.py PROGRAM`."""

import random
import re
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

PROGRAM = Path(sys.argv.pop(1)).resolve()

TRANSFORM = f"""<Nnet>
<Splice> 440 40 [ {" ".join(map(str, range(-5, 6)))} ] <!EndOfComponent>
<AddShift> 440 440 [ {"-10 " * 440}] <!EndOfComponent>
<Rescale> 440 440 [ {"2 " * 440}] <!EndOfComponent>
</Nnet>
"""


def write_part(stem: Path, takes: int) -> None:
    """One feature is raised for the digit, and another for the speaker."""
    draw = random.Random(stem.name)
    features, digits, speakers = [], [], []
    for number in range(60 * takes):
        digit, speaker, frames = number % 10, number // 10 % 6, draw.randint(5, 12)
        rows = (
            " ".join(f"{draw.gauss(10, 0.3) + (i in (digit, 20 + speaker)):.2f}" for i in range(40))
            for _ in range(frames)
        )
        features.append(f"u{number} [\n" + "\n".join(rows) + " ]\n")
        digits.append(f"u{number}" + f" {digit}" * frames + "\n")
        speakers.append(f"u{number}" + f" {speaker}" * frames + "\n")
    for ending, lines in (
        ("feats.ark", features),
        ("digit.txt", digits),
        ("speaker.txt", speakers),
    ):
        Path(f"{stem}.{ending}").write_text("".join(lines))


class Speech(unittest.TestCase):
    def setUp(self) -> None:
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)
        (self.folder / "feature_transform").write_text(TRANSFORM)
        for part, takes in (("train", 3), ("valid", 1), ("test", 1)):
            write_part(self.folder / part, takes)

    def attempt(self, *flags: str) -> subprocess.CompletedProcess[str]:
        command = [PROGRAM, *flags, self.folder, self.folder / "model"]
        return subprocess.run(command, capture_output=True, text=True, check=False)

    def test_both_heads_learn(self) -> None:
        self.check_learns(self.attempt())

    def test_a_time_delay_network_learns_with_natural_gradient(self) -> None:
        self.check_learns(self.attempt("--time-delay"))
        self.assertIn(b"pnorm", (self.folder / "model").read_bytes())

    def test_an_lstm_learns_from_whole_utterances(self) -> None:
        self.check_learns(self.attempt("--lstm"))
        self.assertIn(b"lstm", (self.folder / "model").read_bytes())

    def check_learns(self, outcome: subprocess.CompletedProcess[str]) -> None:
        self.assertEqual(outcome.returncode, 0, outcome.stderr)
        accuracies = [float(share) for share in re.findall(r"accuracy ([\d.]+) %", outcome.stdout)]
        self.assertEqual(len(accuracies), 2)
        self.assertGreater(min(accuracies), 95)
        self.assertIn("60 of 60 digits right", outcome.stdout)
        self.assertTrue((self.folder / "model").exists())

    def test_an_utterance_without_labels_is_named(self) -> None:
        labels = self.folder / "train.speaker.txt"
        labels.write_text(labels.read_text().replace("u7 ", "other "))
        outcome = self.attempt()
        self.assertEqual((outcome.returncode, outcome.stderr), (1, "speech: u7 has no labels\n"))


unittest.main()
