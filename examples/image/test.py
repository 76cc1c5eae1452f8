"""Runs the example on a picture with fine detail: `test.py PROGRAM`."""

import math
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

PROGRAM = Path(sys.argv.pop(1)).resolve()
HEADER = b"P6\n96 64\n255\n"
PIXELS = bytes(
    colour
    for y in range(64)
    for x in range(96)
    for colour in (230 * ((x // 3 + y // 4) % 2), 2 * x, 200 * (math.hypot(x - 60, y - 20) < 15))
)


class Image(unittest.TestCase):
    def setUp(self) -> None:
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.given, self.made = Path(folder.name) / "given", Path(folder.name) / "made"

    def complaint(self, picture: bytes) -> str:
        self.given.write_bytes(picture)
        command = [PROGRAM, self.made, self.given]
        return subprocess.run(command, capture_output=True, text=True, check=False).stderr

    def test_the_picture_comes_back(self) -> None:
        self.assertEqual(self.complaint(HEADER.replace(b"96", b"# a remark\n96") + PIXELS), "")
        made = self.made.read_bytes()
        self.assertEqual(made[: len(HEADER)], HEADER)
        squares = sum((a - b) ** 2 for a, b in zip(made[len(HEADER) :], PIXELS, strict=True))
        decibels = 10 * math.log10(255**2 * len(PIXELS) / squares)
        print(f"{decibels:.1f} dB")
        self.assertGreater(decibels, 30)

    def test_a_bad_picture_is_named(self) -> None:
        self.assertIn("given: is cut short", self.complaint(HEADER + PIXELS[:-1]))
        for header in (b"", b"P5 1 1 255 ", b"P6 0 1 255 ", b"P6 -1 1 255 ", b"P6 1 1 65535 "):
            self.assertIn("given: expected an 8-bit binary PPM", self.complaint(header + PIXELS))
        self.assertFalse(self.made.exists())


unittest.main()
