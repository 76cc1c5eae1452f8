"""Runs the example, and looks at its return and its picture: `test.py PROGRAM`."""

import re
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

PROGRAM = Path(sys.argv.pop(1)).resolve()
HEADER = b"P6\n400 241\n255\n"


class Pendulum(unittest.TestCase):
    def test_it_swings_up_and_stays_there(self) -> None:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / "angles.ppm"
            printed = subprocess.check_output([PROGRAM, path], text=True)
            picture = path.read_bytes()
        print(printed)
        self.assertGreater(float(re.findall(r"mean return: (\S+)", printed)[0]), -200)
        self.assertEqual(picture[: len(HEADER)], HEADER)
        last_reds = picture[len(HEADER) + 3 * 399 :: 3 * 400]
        self.assertAlmostEqual(last_reds.index(min(last_reds)), 120, delta=10)


unittest.main()
