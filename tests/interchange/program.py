"""Tests `nnet info` and `nnet convert` where no other framework is needed."""

import subprocess
import sys
import unittest
from pathlib import Path
from xml.etree import ElementTree

from harness import CSLM_CASES, KALDI_CASES, NNET2_CASES, PROGRAMS, ROOT, Case

sys.path.append(str(ROOT / "tests/toolchain"))
from sealing import sealed

MLP = CSLM_CASES / "mlp/model.mach"
ODD = 'größe"]; x [label="\\N &lt; <b>\\'


def with_own_layers(name: str = "scaler") -> Path:
    own = {"name": name, "output": 3, "settings": {name: "0.5"}}
    layers = [{"name": "linear", "output": 3}, {"name": "relu", "output": 3}, own]
    layers += [own | {"shares": 2}]
    architecture = {"input": 2, "seed": 0, "layers": layers, "structure": "..{.;.;}"}
    return sealed(Path("own"), architecture, {"0.weight": [3, 2], f"2.{name}": [3]})


class Program(Case):
    def drawn(self, model: Path) -> list[str]:
        """The lines of text that Graphviz draws."""
        picture = self.output_of("dot", "-Tsvg", given=self.nnet("info", "--dot", model))
        return [node.text for node in ElementTree.fromstring(picture).findall(".//{*}text")]

    def test_info_shows_the_layers_and_the_plan(self) -> None:
        lines = [
            " ".join(line.split()) for line in self.nnet("info", with_own_layers()).split("\n")
        ]
        for line in (
            "0 linear 2 3 6",
            "2 scaler 3 3 3 head 0 scaler 0.5",
            "3 scaler 3 3 0 reads 1 shares 2 head 1 scaler 0.5",
            "9 parameters",
            "0 linear + 1 relu: 2 -> 3",
            "parameter gradients of 3 scaler",
        ):
            self.assertIn(line, lines)

    def test_every_model_is_drawn_and_converts_to_the_same_network(self) -> None:
        cslm = [path for path in CSLM_CASES.glob("*/model.mach") if "class" not in path.parent.name]
        models = [*KALDI_CASES.glob("component-*/model.txt"), *cslm]
        models += [NNET2_CASES / "activations/model.txt", NNET2_CASES / "average/model.mdl"]
        self.assertGreaterEqual(len(models), 41)
        for model in models:
            with self.subTest(model.parent.name):
                self.nnet("convert", model, "a.safetensors")
                self.nnet("convert", "a.safetensors", "b.safetensors")
                self.assertEqual(*(Path(f"{name}.safetensors").read_bytes() for name in "ab"))
                self.assertEqual(self.nnet("info", "a.safetensors"), self.nnet("info", model))
                self.assertIn("input", self.drawn(model))

    def test_a_name_stays_text(self) -> None:
        plain, odd = self.drawn(with_own_layers()), self.drawn(with_own_layers(ODD))
        self.assertEqual(odd, [line.replace("scaler", ODD) for line in plain])
        self.assertIn(f"2 {ODD}", odd)

        model = with_own_layers("a\x1b[2J\n\x9b\0" + "é" * 20_000)
        self.assertIn("2 a?[2J???" + "é" * 96 + "...", self.drawn(model))
        self.assertTrue(self.nnet("info", model).replace("\n", "").isprintable())

    def test_a_layer_that_cannot_be_exported_is_named(self) -> None:
        Path("old.onnx").write_text("old")
        self.assertEqual(
            self.refusal("convert", with_own_layers(), "old.onnx"),
            "nnet: cannot export to ONNX: layer 2 (scaler), layer 3 (scaler)\n",
        )

    def test_mistakes_are_explained_and_write_nothing(self) -> None:
        affine = {"input": 2, "seed": 0, "layers": [{"name": "affine", "output": 2**30}]}
        sealed(Path("hollow"), affine)
        pools = {"name": "max_pooling", "output": 2**30, "sizes": [2, 2, 1]}
        sealed(Path("wide"), {"input": 2**31, "seed": 0, "layers": [pools]})
        Path("model.pt").write_bytes(b"PK\3\4" + bytes(40))
        Path("plain").write_bytes(b"\2" + bytes(7) + b"{}")
        kaldi = KALDI_CASES / "component-affine/model.bin"
        for arguments, words in (
            ([MLP, "out.pt"], "ends in .safetensors or .onnx"),
            ([MLP, "nowhere/out.onnx"], "nowhere/out.onnx: cannot create"),
            ([MLP, "out.onnx", "--state-dict"], "none of the options for PyTorch"),
            ([MLP, "out.safetensors", "--input", "x"], "none of the options for ONNX"),
            ([MLP, "out.safetensors", "--dtype", "float16"], "requires --state-dict"),
            ([MLP, "out.safetensors", "--state-dict", "--modules", "a:x"], "NAME:LAYERS"),
            (
                [MLP, "out.safetensors", "--state-dict", "--modules", "a"],
                "none is left for layer 2",
            ),
            ([MLP, "out.onnx", "--sequences", "chunks"], "no sequence layer"),
            ([CSLM_CASES / "class_softmax/model.mach", "out.onnx"], "class_sizes"),
            ([kaldi, "out.onnx", "--dropout", "0.5"], "is no CSLM file"),
            ([kaldi, "out.onnx", "--windowed"], "is no nnet2 model"),
            (["hollow", "out.onnx"], 'hollow: layer 0 (affine): the file has no tensor "0.weight"'),
            (["wide", "out.onnx"], "layer 0 (max_pooling): it reads 1073741824 x 2 columns"),
            (["model.pt", "out.onnx"], "as from torch.save"),
            (["plain", "out.onnx"], "nnet::pytorch::load"),
            (["absent", "out.onnx"], "absent: cannot open it"),
        ):
            with self.subTest(words):
                self.assertIn(words, self.refusal("convert", *arguments))

    def test_a_full_output_is_an_error(self) -> None:
        with Path("/dev/full").open("w") as full:
            command = [PROGRAMS[0], "info", MLP]
            outcome = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, check=False)
        self.assertEqual(outcome.stderr, b"nnet: cannot write to standard output\n")


unittest.main()
