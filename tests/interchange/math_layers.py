"""Checks the ONNX forms of the layers of math.hpp, and of reshape, crop and pad, against NumPy."""

import math
import sys
import unittest
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from harness import ROOT, Case
from onnx_files import BothRuntimes

sys.path.append(str(ROOT / "tests/toolchain"))
from sealing import sealed

FUNCTIONS = {
    **{name: getattr(np, name) for name in ("exp", "log", "sqrt", "abs", "square", "reciprocal")},
    **{name: getattr(np, name) for name in ("sin", "cos", "sign", "floor")},
    "erf": np.vectorize(math.erf),
    "softplus": lambda x: np.logaddexp(x, 0),
}
WITH_CONSTANT = {
    "times": np.multiply,
    "plus": np.add,
    "power": np.power,
    "at_least": np.maximum,
    "at_most": np.minimum,
    "greater": np.greater,
    "less": np.less,
    "equal": np.equal,
}


def drawn(*shape: int) -> np.ndarray:
    """Quarters from -2 to 2, so that there are ties and zeros."""
    return np.random.default_rng(1).integers(-8, 9, shape).astype(np.float32) / 4


class MathLayers(Case):
    def session(self, architecture: dict, *flags: str) -> onnxruntime.InferenceSession:
        architecture["layers"][0]["built_in"] = True
        self.nnet("convert", sealed(Path("model"), architecture | {"seed": 0}), "a.onnx", *flags)
        onnx.checker.check_model("a.onnx", full_check=True)
        return BothRuntimes("a.onnx")

    def check(self, name: str, x: np.ndarray, expected: np.ndarray, **record: object) -> None:
        """Images have their channels last."""
        architecture = {
            "input": x.shape[-1],
            "layers": [{"name": name, "output": expected.shape[-1], **record}],
        }
        if x.ndim == 4:
            architecture["image"] = x.shape[1:3]
        with self.subTest(name, shape=x.shape, **record):
            (found,) = self.session(architecture).run(None, {"input": np.moveaxis(x, -1, 1)})
            np.testing.assert_allclose(np.moveaxis(found, 1, -1), expected, rtol=1e-5, atol=1e-6)

    def test_functions(self) -> None:
        x = drawn(4, 12)
        with np.errstate(all="ignore"):
            for name, function in FUNCTIONS.items():
                self.check(f"math.{name}", x, function(x))
            for name, function in WITH_CONSTANT.items():
                self.check(f"math.{name}", x, function(x, -1.0), settings={"value": "-1"})

    def test_layers_of_each_row(self) -> None:
        for x in (drawn(9, 12), drawn(2, 3, 2, 12)):
            rows = x.shape[:-1]
            condition, a, b = np.split(x, 3, -1)
            self.check("choose", x, np.where(condition, a, b))
            self.check("argmax", x, x.reshape(*rows, 3, 4).argmax(-1), sizes=[4])
            self.check("as_strided", x, x[..., [1, 6, 3, 8, 5, 10]], sizes=[1, 3, 2, 2, 5])
            self.check("take", x, x[..., [7, 8, 0, 1, 7, 8]], sizes=[2, 7, 0, 7])
            products = x[..., :4].reshape(*rows, 2, 1, 2) @ x[..., 4:].reshape(*rows, 2, 2, 2)
            self.check("batched_product", x, products.reshape(*rows, 4), sizes=[2, 1, 2, 2])

    def test_shapes_of_images(self) -> None:
        x = drawn(2, 3, 4, 2)
        self.check("reshape", x, x.reshape(2, 24), sizes=[24])
        self.check("reshape", x, x.reshape(2, 4, 2, 3), sizes=[4, 2, 3])
        self.check("reshape", x.reshape(2, 24), x, sizes=[3, 4, 2])
        self.check("crop", x, x[:, 1:3, 0:3], sizes=[1, 0, 2, 3])
        for number, mode in enumerate(("constant", "reflect", "edge", "wrap")):
            padded = np.pad(x, ((0, 0), (1, 2), (5, 0), (0, 0)), mode)
            self.check("pad", x, padded, sizes=[1, 2, 5, 0, number])

    def test_sum_over_time(self) -> None:
        x, lengths = drawn(4, 3, 2), np.array([4, 0, 2])
        architecture = {"input": 2, "layers": [{"name": "sum_over_time", "output": 2}]}
        session = self.session(architecture, "--sequences", "ragged")
        (found,) = session.run(None, {"input": x, "lengths": lengths})
        np.testing.assert_array_equal(found, [x[:n, i].sum(0) for i, n in enumerate(lengths)])


unittest.main()
