"""Checks what the program does with ONNX files and arrays that are odd or bad."""

import re
import unittest
from pathlib import Path

import numpy as np
import onnx
from harness import CSLM_CASES, KALDI_CASES
from onnx_files import Importing, attempt, input_flags, runtime, written

WEIGHT = np.arange(12, dtype="f").reshape(4, 3) / 8
X = {"x": np.linspace(-1, 1, 8, dtype="f").reshape(2, 4)}


def product(path: str = "model.onnx", **options) -> str:
    return written("(float[N,4] x) => (y) { y = MatMul(x, w) }", path, w=WEIGHT, **options)


def with_external(path: str, **entries: object) -> str:
    model = onnx.load(product(path))
    (tensor,) = model.graph.initializer
    tensor.ClearField("raw_data")
    tensor.data_location = tensor.EXTERNAL
    for key, value in entries.items():
        tensor.external_data.add(key=key, value=str(value))
    Path(path).write_bytes(model.SerializeToString())
    return path


class Refusals(Importing):
    def test_one_error_lists_every_node(self) -> None:
        path = written(
            """(float[1,1,4,4] x) => (y) {
            a = Det(x) b = MaxPool<kernel_shape=[2,2], storage_order=1>(a) c = Relu<slope=1>(b)
            d = Conv(x, x) e = com.example.Own(c, d) y, i = MaxPool<kernel_shape=[1,1]>(e)
            unread = Hardmax(x) }"""
        )
        lines = self.refusal("codegen", path).splitlines()[1:]
        expected = [
            'Det "a": nnet does not have this operator',
            'MaxPool "b": nnet honours only storage_order = 0, found 1',
            'Relu "c": nnet does not honour its attribute "slope"',
            'Conv "d": its input "x" must be a constant',
            'com.example.Own "e": nnet does not have this operator',
        ]
        self.assertEqual([line.strip() for line in lines], expected)

    def test_damaged_and_early_files(self) -> None:
        self.assertIn("its opset is 10", self.refusal("info", product(opset=10)))
        whole = Path(product()).read_bytes()
        for size in range(3, len(whole) - 1, 5):
            Path("cut.onnx").write_bytes(whole[:size])
            self.assertIn("cut.onnx: ", self.refusal("convert", "cut.onnx", "out.safetensors"))
        loop = written("(float[1] x) => (y) { a = Add(x, y) y = Relu(a) }")
        self.assertIn('"y" is read before', self.refusal("info", loop))

    def test_sizes_are_checked_before_anything_is_allocated(self) -> None:
        for body, words in (
            ("a = ConstantOfShape(huge)", "more elements than the limit"),
            ("a = Range(zero, end, one)", "more work than the limit"),
        ):
            numbers = {"huge": [1 << 20] * 2, "zero": 0, "one": 1, "end": 1 << 30}
            path = written(f"(int64[1] x) => (y) {{ {body} y = Add(x, a) }}", **numbers)
            self.assertIn(words, self.refusal("info", path))
        model = onnx.load(product())
        model.graph.initializer[0].dims[0] = 1 << 28
        onnx.save(model, "model.onnx")
        self.assertIn(
            "bytes for 268435456 x 3 float32, found 48", self.refusal("info", "model.onnx")
        )

    def test_external_data_lies_in_the_folder(self) -> None:
        Path("inner/data").mkdir(parents=True)
        for name in ("secret", "inner/data/weights"):
            Path(name).write_bytes(b"head" + WEIGHT.tobytes())
        Path("inner/link").symlink_to("../secret")
        path = with_external("inner/m.onnx", location="data/weights", offset=4, length=48)
        self.agrees(path, X, [X["x"] @ WEIGHT])
        for location in ("../secret", Path("secret").resolve(), "data/../../secret", "link", ""):
            path = with_external("inner/m.onnx", location=location, offset=4)
            self.assertIn("outside the model's folder", attempt(path, X, 1)[1])
        for entries, words in (
            ({"offset": 8}, "is cut short"),
            ({"offset": -1}, "count of bytes"),
            ({"length": 1 << 40}, "expected a length of 48"),
            ({"location": "data"}, "no regular file"),
            ({"location": "absent"}, "cannot open it"),
        ):
            path = with_external("inner/m.onnx", **{"location": "data/weights"} | entries)
            self.assertIn(words, attempt(path, X, 1)[1])

    def test_a_download_cache_links_both_files(self) -> None:
        Path("blobs").mkdir()
        Path("blobs/2").write_bytes(WEIGHT.tobytes())
        Path("model.onnx").symlink_to(with_external("blobs/1", location="model.data"))
        Path("model.data").symlink_to("blobs/2")
        self.agrees("model.onnx", X, [X["x"] @ WEIGHT])

    def test_weights_in_half_precision(self) -> None:
        body = "(float[N,4] x) => (y) { h = Cast<to=1>(w) y = MatMul(x, h) }"
        self.agrees(written(body, w=WEIGHT.astype(np.float16)), X)
        path = written("(float16[N,4] x) => (y) { y = MatMul(x, w) }", w=WEIGHT.astype(np.float16))
        x = np.arange(8, dtype=np.float16).reshape(2, 4)
        self.agrees(path, {"x": x}, [x @ WEIGHT.astype(np.float16)])

    def test_names_stay_text(self) -> None:
        names = ["class", "EOF", "3d", "a.b", "a_b", "*/ evil(); \\", "é\n#error", "__x"]
        model = onnx.load(product())
        del model.graph.output[:]
        for name in names:
            model.graph.node.append(onnx.helper.make_node("Tanh", ["y"], [name]))
            model.graph.output.add(name=name)
        onnx.save(model, "model.onnx")
        code = self.nnet("codegen", "model.onnx")
        expected = ["class_", "eof", "port_3d", "a_b", "a_b_2", "evil_", "error", "x"]
        self.assertEqual(
            re.findall(r"^inline constexpr nnet::head (\w+)\{\d\};$", code, re.M), expected
        )
        self.assertTrue(code.isascii() and "\\" not in code and "\n#error" not in code)
        self.assertIn('output  "class", float32 N x 3', self.nnet("info", "model.onnx"))

    def test_arrays_that_do_not_fit(self) -> None:
        path = written(
            "(int64[N,2] x, float[N] z) => (y, s) { y = Gather(w, x) s = Tanh(z) }", w=WEIGHT
        )
        good = {"x": np.array([[0, -1], [3, -4]]), "z": np.ones(2, "f")}
        self.agrees(path, good)
        for inputs, words in (
            ({"x": good["x"]}, 'input "z" is missing'),
            (good | {"y": good["z"]}, 'no input "y"; the model has "x", "z"'),
            (good | {"x": good["x"][:, :1]}, "expected N x 2, found 2 x 1"),
            (good | {"z": np.ones(3, "f")}, "expected N, found 3"),
            (good | {"x": good["x"] + 0.5}, "expected whole numbers"),
            (good | {"x": good["x"] + 1}, "4"),
        ):
            flags = input_flags(inputs)
            self.assertIn(words, self.refusal("run", path, *flags, "--output", "y.npy"))
        flags = input_flags(good)
        self.assertIn("same file", self.refusal("run", path, *flags, "--output", "input_0.npy"))

    def test_a_computed_index_out_of_range_gives_nan(self) -> None:
        for operation, table in (("Gather", WEIGHT), ("GatherElements", WEIGHT[:, :2])):
            body = f"i = Add(x, one) y = {operation}(w, i)"
            path = written(f"(int64[1,2] x) => (y) {{ {body} }}", w=table, one=1)
            self.agrees(path, {"x": np.array([[2, -3]])})
            (found,), _ = attempt(path, {"x": np.array([[2, 3]])}, 1)
            self.assertTrue(np.isfinite(found[0, 0]).all() and np.isnan(found[0, 1]).all())

    def test_two_lengths_may_differ(self) -> None:
        body = "a = ReduceMax<axes=[1]>(x) b = ReduceMax<axes=[1]>(z) y = Add(a, b)"
        path = written(f"(float[N,S,1] x, float[N,T,1] z) => (y) {{ {body} }}")
        self.agrees(path, {"x": X["x"][..., None], "z": X["x"][:, :3, None]})

    def test_each_option_of_run_and_each_format(self) -> None:
        (expected,) = runtime(product()).run(None, X)
        self.nnet("convert", "model.onnx", "model.safetensors")
        for precision, tolerance in (("fp32", 1e-6), ("bf16", 2e-2), ("int8", 4e-2)):
            (found,), _ = attempt(
                "model.safetensors", X, 1, "--threads", "2", "--precision", precision
            )
            np.testing.assert_allclose(found, expected, atol=tolerance)
        self.assertGreater(float(self.nnet("run", "model.onnx", *input_flags(X), "--time")), 0)
        for model in (
            KALDI_CASES / "component-lstm/model.bin",
            next(CSLM_CASES.glob("*/model.mach")),
        ):
            self.nnet("convert", model, "exported.onnx")
            ports = runtime("exported.onnx").get_inputs()
            shapes = {p.name: [n if isinstance(n, int) else 3 for n in p.shape] for p in ports}
            inputs = {n: np.ones(s, "f" if n == "input" else np.int64) for n, s in shapes.items()}
            self.agrees(model, inputs, runtime("exported.onnx").run(None, inputs))


if __name__ == "__main__":
    unittest.main()
