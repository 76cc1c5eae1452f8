"""Runs the example, and compares its picture with the exact solution: `test.py PROGRAM`."""

import math
import re
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

PROGRAM = Path(sys.argv.pop(1)).resolve()
HEADER = b"P6\n201 201\n255\n"


class Poisson(unittest.TestCase):
    def test_the_solution_is_within_one_per_cent(self) -> None:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / "u.ppm"
            printed = subprocess.check_output([PROGRAM, path], text=True)
            picture = path.read_bytes()
        print(printed)
        self.assertLess(float(re.findall(r"largest error: (\S+) %", printed)[0]), 1)
        self.assertEqual(picture[: len(HEADER)], HEADER)
        colours = picture[len(HEADER) :]
        for pixel in range(201 * 201):
            x, y = pixel % 201 / 100 - 1, 1 - pixel // 201 / 100
            drawn = (colours[3 * pixel] - colours[3 * pixel + 2]) / 255
            exact = math.sin(math.pi * x) * math.sin(2 * math.pi * y)
            self.assertAlmostEqual(drawn, exact, delta=0.01)


unittest.main()
