"""Runs the vision example with timm's weights, and compares its logits with PyTorch's."""

import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

import numpy as np
import timm
import torch
from huggingface_hub import hf_hub_download
from PIL import Image, ImageDraw

PROGRAM = Path(sys.argv.pop(1)).resolve()
REPOSITORIES = {
    "resnet18": "timm/resnet18.a1_in1k",
    "mobilenetv3": "timm/mobilenetv3_small_100.lamb_in1k",
}
try:
    WEIGHTS = {
        name: hf_hub_download(hub, "model.safetensors") for name, hub in REPOSITORIES.items()
    }
except OSError as fault:
    print(f"skipped: the weights could not be fetched: {fault}")
    sys.exit(77)


def drawing(seed, round_shapes, size=(224, 224)):
    random = np.random.default_rng(seed)
    picture = Image.new("RGB", size, tuple(random.integers(256, size=3)))
    pen = ImageDraw.Draw(picture)
    for _ in range(12):
        corner = random.integers(np.array(size) - 60)
        box = [*corner, *(corner + random.integers(30, 60))]
        (pen.ellipse if round_shapes else pen.rectangle)(box, tuple(random.integers(256, size=3)))
    return picture


class Vision(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)

    def run_program(self, *arguments, status=0):
        outcome = subprocess.run(
            [PROGRAM, *arguments], cwd=self.folder, capture_output=True, text=True, check=False
        )
        self.assertEqual(outcome.returncode, status, outcome.stderr)
        return outcome.stderr if status else outcome.stdout

    def logits(self, network, weights, *pictures):
        """A row for each picture."""
        lines = self.run_program(
            "classify", network, weights, *pictures, "--top", "1000"
        ).splitlines()
        rows = np.array([line.split()[1:4:2] for line in lines if line.startswith("  ")], float)
        return np.array([own[own[:, 0].argsort(), 1] for own in np.split(rows, len(pictures))])

    def test_logits_are_pytorchs(self):
        picture = drawing(1, True)
        picture.save(self.folder / "a.png")
        x = (np.array(picture) / 255 - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)
        for name, hub in REPOSITORIES.items():
            network = timm.create_model(f"hf_hub:{hub}", pretrained=True).eval()
            expected = network(torch.tensor(x).float().permute(2, 0, 1)[None]).detach().numpy()
            self.assertLess(
                np.abs(self.logits(name, WEIGHTS[name], "a.png") - expected).max(), 1e-4, name
            )

    def test_pictures_as_cameras_and_editors_save_them(self):
        picture = drawing(2, False, (300, 224))
        picture.save(self.folder / "plain.png")
        picture.convert("RGBA").save(self.folder / "alpha.png")
        picture.save(self.folder / "upright.jpg", quality=100, subsampling=0)
        turned = Image.Exif()
        turned[0x0112] = 6
        picture.rotate(90, expand=True).save(
            self.folder / "turned.JPG", quality=100, subsampling=0, exif=turned
        )
        names = "plain.png", "alpha.png", "upright.jpg", "turned.JPG"
        plain, *others = self.logits("resnet18", WEIGHTS["resnet18"], *names)
        for found, most in zip(others, (1e-5, 0.2, 0.2), strict=True):
            self.assertLess(np.abs(found - plain).max(), most)

    def test_tuning_learns_new_classes(self):
        for label, name in enumerate(("circles", "squares")):
            (self.folder / "all" / name).mkdir(parents=True)
            (self.folder / "all" / name / ".DS_Store").write_text("no picture")
            for seed in range(12):
                drawing(seed + 100 * label, label == 0, (260, 240)).save(
                    self.folder / "all" / name / f"{seed}.jpg"
                )
            for seed in range(3):
                drawing(seed + 1000 * (label + 1), label == 0).save(
                    self.folder / f"{name}{seed}.png"
                )
        report = self.run_program("tune", WEIGHTS["resnet18"], "all", "tuned.safetensors")
        self.assertIn("class 1: squares", report)
        unseen = [f"{name}{seed}.png" for name in ("circles", "squares") for seed in range(3)]
        self.assertEqual(
            self.logits("tuned", "tuned.safetensors", *unseen).argmax(1).tolist(),
            [0, 0, 0, 1, 1, 1],
        )

    def test_bad_input_is_named(self):
        (self.folder / "page.jpg").write_text("<html>")
        self.assertIn(
            "page.jpg",
            self.run_program("classify", "resnet18", WEIGHTS["resnet18"], "page.jpg", status=1),
        )
        self.assertIn(
            'missing "conv1.weight"',
            self.run_program("classify", "resnet18", WEIGHTS["mobilenetv3"], "page.jpg", status=1),
        )
        self.assertIn(
            "2 or more classes",
            self.run_program("tune", WEIGHTS["resnet18"], ".", "model", status=1),
        )


if __name__ == "__main__":
    unittest.main()
