"""Runs the example on a table whose columns differ greatly in scale: `test.py PROGRAM`."""

import json
import random
import struct
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

PROGRAM = Path(sys.argv.pop(1)).resolve()
CENTRES = {"oak": (90_000, 0.002), "ash": (90_000, 0.006), "elm": (91_000, 0.002)}


def clean_table() -> str:
    noise = random.Random(1).gauss
    rows = [
        f"{noise(mass, 100):.1f},{name},{noise(width, 0.0004):.5f}\n"
        for name, (mass, width) in CENTRES.items()
        for _ in range(100)
    ]
    return "mass,kind,width\n" + "".join(rows)


class Table(unittest.TestCase):
    def setUp(self) -> None:
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.table, self.model = Path(folder.name) / "trees.csv", Path(folder.name) / "model"

    def run_on(self, content: str) -> subprocess.CompletedProcess[str]:
        self.table.write_bytes(content.encode())
        command = [PROGRAM, self.table, "kind", self.model]
        return subprocess.run(command, capture_output=True, text=True, check=False)

    def test_it_learns_and_saves_the_means(self) -> None:
        header, *rows = (line.split() for line in self.run_on(clean_table()).stdout.splitlines())
        self.assertEqual(header[-3:], ["ash", "elm", "oak"])
        self.assertEqual([int(row[1 + i]) > 10 for i, row in enumerate(rows)], [True] * 3)
        self.assertEqual(sum(int(row[1 + i]) for i, row in enumerate(rows)), 60)

        saved = self.model.read_bytes()
        start = 8 + int.from_bytes(saved[:8], "little")
        offset = json.loads(saved[8:start])["0.mean"]["data_offsets"][0]
        mass, width = struct.unpack_from("<2f", saved, start + offset)
        self.assertAlmostEqual(mass, 90_333, delta=60)
        self.assertAlmostEqual(width, 0.00333, delta=0.0003)

    def test_a_spreadsheets_file_gives_the_same_model(self) -> None:
        self.run_on(clean_table())
        expected = self.model.read_bytes()
        self.model.unlink()
        body = clean_table().replace(",", ";").replace(".", ",").replace("\n", "\r\n")
        self.run_on(f"\ufeffTrees, 2024;;\r\n;;\r\n{body};;\r\n")
        self.assertEqual(self.model.read_bytes(), expected)

    def test_a_bad_cell_is_named(self) -> None:
        outcome = self.run_on(clean_table() + "90000,oak,\n")
        self.assertIn('trees.csv: line 302, column 3 ("width")', outcome.stderr)
        self.assertEqual(outcome.returncode, 1)
        self.assertFalse(self.model.exists())

    def test_the_example_is_short(self) -> None:
        self.assertLess(len(Path(__file__).with_name("main.cpp").read_text().splitlines()), 25)


unittest.main()
