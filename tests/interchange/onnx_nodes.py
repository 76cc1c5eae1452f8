"""Runs ONNX's own node cases, from its package. None may give a wrong result.

With NNET_NODE_TABLE=1 it prints the table of docs/importing.md.
"""

import os
import re
import unittest
from collections import Counter
from pathlib import Path

import numpy as np
import onnx
from harness import ROOT
from onnx_files import Importing, attempt, error_of

CASES = Path(onnx.__file__).parent / "backend/test/data/node"
ONNX_TOLERANCE = {"rtol": 1e-3, "atol": 1e-7}  # that of its own backend tests
TABLE = (ROOT / "include/nnet/io/onnx/import/operators.hpp").read_text()
OPERATORS = set(re.findall(r'\{"([A-Z]\w+)", ', TABLE))


def arrays_in(folder: Path, kind: str, ports: list) -> list[np.ndarray] | None:
    """Nothing if a .npy file cannot hold them."""
    if not all(port.type.HasField("tensor_type") for port in ports):
        return None
    paths = [folder / f"test_data_set_0/{kind}_{number}.pb" for number in range(len(ports))]
    arrays = [onnx.numpy_helper.to_array(onnx.load_tensor(path)) for path in paths]
    return (
        arrays if all(a.dtype.kind in "biuf" and a.dtype.isbuiltin == 1 for a in arrays) else None
    )


def upgraded(model: onnx.ModelProto) -> onnx.ModelProto:
    """A case has the opset in which its operator last changed, which may be an early one."""
    is_early = model.opset_import[0].version < 11
    if model.opset_import[0].version == 8 and model.graph.node[0].op_type == "Scan":
        return model  # the converter would drop its axis of the batch
    return onnx.version_converter.convert_version(model, 11) if is_early else model


def with_constant_inputs(model: onnx.ModelProto, inputs: dict) -> onnx.ModelProto:
    """The importer folds all of this one."""
    graph = model.graph
    graph.initializer.extend(onnx.numpy_helper.from_array(a, name) for name, a in inputs.items())
    graph.input.append(onnx.helper.make_tensor_value_info("unread", onnx.TensorProto.FLOAT, [1]))
    return model


class Nodes(Importing):
    def passes(self, path: str | Path, inputs: dict, expected: list, names: set[str]) -> bool:
        found, notes = attempt(path, inputs, len(expected))
        if found is None:
            self.assertRegex(
                notes, "|".join([*names, "its opset is", 'input "', 'output "', "whole"])
            )
            return False
        for ours, theirs in zip(found, expected, strict=True):
            self.assertEqual((ours.shape, ours.dtype), (theirs.shape, theirs.dtype))
            if error_of(ours, theirs) > 1e-4:  # some expected values have only four digits
                np.testing.assert_allclose(ours, theirs, **ONNX_TOLERANCE)
        return True

    def test_each_case_passes_or_is_refused_by_name(self) -> None:
        passed, refused, working = Counter(), Counter(), set()
        for folder in sorted(CASES.iterdir()):
            model = onnx.load(folder / "model.onnx")
            names = {node.op_type for node in model.graph.node}
            given = arrays_in(folder, "input", model.graph.input)
            expected = arrays_in(folder, "output", model.graph.output)
            if not names <= OPERATORS or given is None or expected is None:
                continue
            inputs = {port.name: a for port, a in zip(model.graph.input, given, strict=True)}
            name = next(iter(names)) if len(model.graph.node) == 1 else "Several"
            with self.subTest(folder.name):
                onnx.save(model := upgraded(model), "traced.onnx")
                traced = inputs and self.passes("traced.onnx", inputs, expected, names)
                onnx.save(with_constant_inputs(model, inputs), "folded.onnx")
                folded = self.passes("folded.onnx", {"unread": np.ones(1, "f")}, expected, names)
                (passed if traced else refused)[name] += 1
                if traced or folded:
                    working.add(name)
        if os.environ.get("NNET_NODE_TABLE"):
            print(
                ", ".join(
                    f"{n} {passed[n]}/{passed[n] + refused[n]}" for n in sorted(passed | refused)
                )
            )
        print(f"{passed.total()} cases pass, and {refused.total()} are refused")
        self.assertEqual(OPERATORS - working, set(), "each operator has a case that passes")


if __name__ == "__main__":
    unittest.main()
