"""Runs nnet's programs for the scripts beside it: `SCRIPT NNET [BRIDGE] [-- CXX]`."""

import json
import os
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
KALDI_CASES = ROOT / "tests/kaldi/cases"
NNET2_CASES = ROOT / "tests/kaldi/nnet2"
CSLM_CASES = ROOT / "tests/io/cslm/cases"
DASHES = [*sys.argv, "--"].index("--")
PROGRAMS = [Path(path).resolve() for path in sys.argv[1:DASHES]]
COMPILER = sys.argv[DASHES + 1 :]
del sys.argv[1:]


class Case(unittest.TestCase):
    """Each test works in an empty folder."""

    def setUp(self) -> None:
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.addCleanup(os.chdir, Path.cwd())
        os.chdir(folder.name)

    def output_of(self, *command: str | Path, given: str = "") -> str:
        outcome = subprocess.run(command, input=given, capture_output=True, text=True, check=False)
        self.assertEqual((outcome.returncode, outcome.stderr), (0, ""))
        return outcome.stdout

    def nnet(self, *arguments: str | Path) -> str:
        return self.output_of(PROGRAMS[0], *arguments)

    def refusal(self, *arguments: str | Path) -> str:
        """The complaint of a call that fails, which must leave the folder as it was."""
        before = {path: path.read_bytes() for path in Path().iterdir()}
        command = [PROGRAMS[0], *arguments]
        outcome = subprocess.run(command, capture_output=True, text=True, check=False)
        self.assertGreater(outcome.returncode, 0)
        self.assertEqual({path: path.read_bytes() for path in Path().iterdir()}, before)
        return outcome.stderr

    def bridge(self, network: str, inputs: dict, **job: object) -> list[list[float]]:
        """Our outputs for arrays of [frames x] batch x width, under the names that ONNX has."""
        shape = next(iter(inputs.values())).shape
        job |= {name: array.flatten().tolist() for name, array in inputs.items()}
        streams = shape[1] if len(shape) == 3 else 1
        job |= {"network": network, "rows": shape[0] * streams, "streams": streams}
        return json.loads(self.output_of(PROGRAMS[1], given=json.dumps(job)))
