"""Runs ONNX files through `nnet run` and through ONNX Runtime, for the tests of importing."""

import contextlib
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from harness import PROGRAMS, Case


def runtime(path: str | Path) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4  # its errors are exceptions too
    return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])


def input_flags(inputs: dict) -> list[str]:
    """Saves the arrays."""
    flags = []
    for number, (name, array) in enumerate(inputs.items()):
        np.save(f"input_{number}.npy", array)
        flags += ["--input", f"{name}=input_{number}.npy"]
    return flags


def attempt(path: str | Path, inputs: dict, count: int, *flags: str) -> tuple[list | None, str]:
    """The first `count` outputs, or nothing if the program refuses; and what it says."""
    outputs = [f"output_{number}.npy" for number in range(count)]
    command = [PROGRAMS[0], "run", path, *input_flags(inputs), *flags]
    command += [word for name in outputs for word in ("--output", name)]
    outcome = subprocess.run(command, capture_output=True, text=True, check=False)
    if outcome.returncode not in (0, 1):
        raise RuntimeError(f"nnet run ended with {outcome.returncode}: {outcome.stderr}")
    return [np.load(name) for name in outputs] if outcome.returncode == 0 else None, outcome.stderr


def error_of(found: np.ndarray, expected: np.ndarray) -> float:
    """As a share of the largest output. What is not finite must be equal."""
    if (found.shape, found.dtype) != (expected.shape, expected.dtype):
        return np.inf
    found, expected = found.astype(np.float64), expected.astype(np.float64)
    finite = np.isfinite(expected)
    if not np.array_equal(found[~finite], expected[~finite], equal_nan=True):
        return np.inf
    errors = np.nan_to_num(np.abs(found[finite] - expected[finite]), nan=np.inf)
    return errors.max(initial=0) / np.abs(expected[finite]).max(initial=1e-30)


class Importing(Case):
    def agrees(self, path: str | Path, inputs: dict, expected: list | None = None) -> str:
        """Within 1e-4 of the largest output, by default ONNX Runtime's. Gives any notes."""
        expected = runtime(path).run(None, inputs) if expected is None else expected
        found, notes = attempt(path, inputs, len(expected))
        self.assertIsNotNone(found, notes)
        for number, pair in enumerate(zip(found, expected, strict=True)):
            self.assertEqual(*[(array.shape, array.dtype) for array in pair], f"output {number}")
            self.assertLessEqual(error_of(*pair), 1e-4, f"output {number}")
        return notes

    def type_of(self, path: str | Path, *flags: str) -> str:
        """What codegen prints, without comments, spaces and the namespace."""
        code = self.nnet("codegen", path, *flags).split("using network =")[1].split(";")[0]
        code = "".join(line.split("//")[0] for line in code.splitlines())
        return code.replace("nnet::", "").replace(" ", "")


def written(text: str, path: str = "model.onnx", opset: int = 17, **weights: np.ndarray) -> str:
    """Saves a graph in ONNX's own syntax, with these initializers."""
    model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["" : {opset}]> g {text}')
    for name, values in weights.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(values), name))
    onnx.save(model, path)
    return path


class BothRuntimes(onnxruntime.InferenceSession):
    """For a file that nnet exported: each call also checks that nnet imports it again."""

    def __init__(self, path: str, *more: object, **options: object) -> None:
        super().__init__(path, *more, **options)
        self.content = Path(path).read_bytes()

    def run(self, names: None, inputs: dict) -> list[np.ndarray]:
        expected = super().run(names, inputs)
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            Path("again.onnx").write_bytes(self.content)
            found, notes = attempt("again.onnx", inputs, len(expected))
        assert found is not None, notes
        errors = [error_of(*pair) for pair in zip(found, expected, strict=True)]
        assert max(errors) <= 1e-4, f"imported again, it is off by {errors}"
        return expected
