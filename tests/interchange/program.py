"""Tests `nnet info` and `nnet convert` where no other framework is needed."""

import bz2
import gzip
import json
import lzma
import pickle
import subprocess
import sys
import tarfile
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

    def test_names_beyond_ascii_serve_and_come_back_in_errors(self) -> None:
        name = "größe-сеть-网络"
        self.assertIn(f"{name}.mach: cannot open it", self.refusal("info", f"{name}.mach"))
        self.nnet("convert", MLP, f"{name}.safetensors")
        self.nnet("convert", f"{name}.safetensors", f"{name}.onnx")
        self.assertIn("parameters", self.nnet("info", f"{name}.onnx"))
        self.assertEqual(sorted(path.stem for path in Path().iterdir()), [name, name])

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

    def test_a_layer_of_a_user_is_not_taken_for_a_later_one_of_that_name(self) -> None:
        plain = self.drawn(with_own_layers())
        own = self.drawn(with_own_layers("elu"))
        self.assertEqual(own, [line.replace("scaler", "elu") for line in plain])
        self.assertNotIn("nnet::elu", self.nnet("codegen", with_own_layers("elu")))

    def test_a_formula_that_makes_no_sense_is_not_exported(self) -> None:
        for step, words in (
            ({"op": "gamma", "of": [0]}, "has gamma, which ONNX lacks"),
            ({"op": "add", "of": [0]}, "wrong number of arguments"),
            ({"op": "slice_columns", "of": [0]}, "wrong number of arguments or sizes"),
            ({"op": "exp", "of": [1]}, "before it is made"),
            ({"op": "matmul", "of": [0], "tensor": "w"}, 'reads "w", which it lacks'),
            ({"op": "constant"}, 'has no "value"'),
        ):
            with self.subTest(step):
                layers = [{"name": "own", "output": 2, "formula": [step]}]
                model = sealed(Path("own"), {"input": 2, "seed": 0, "layers": layers})
                self.assertIn(words, self.refusal("convert", model, "own.onnx"))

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

    def test_info_lists_the_tensors_of_a_state_dict(self) -> None:
        tensors = {
            "head.weight": {"dtype": "F16", "shape": [3, 2], "data_offsets": [0, 12]},
            "phase\n": {"dtype": "C64", "shape": [], "data_offsets": [12, 20]},
        }
        header = json.dumps(tensors).encode()
        Path("plain").write_bytes(len(header).to_bytes(8, "little") + header + bytes(20))
        lines = self.nnet("info", "plain").splitlines()
        self.assertIn("2 tensors and no network", lines[0])
        self.assertEqual(lines[2:], ["head.weight  3 x 2 F16", "phase?       a scalar of C64"])

    def test_a_file_of_another_format_is_named(self) -> None:
        for start, cause in (
            (pickle.dumps({"a": 1}), "is a Python pickle"),
            (b"\x93NUMPY\1\0v\0{'descr'", "is a NumPy array"),
            (b"GGUF\3\0\0\0", "is a GGUF model"),
            (b"\x89HDF\r\n\x1a\n", "is an HDF5 file"),
            (gzip.compress(b"<Nnet>"), "is compressed with gzip"),
            (bz2.compress(b"<Nnet>"), "is compressed with bzip2"),
            (lzma.compress(b"<Nnet>"), "is compressed with xz"),
            (tarfile.TarInfo("final.nnet").tobuf(), "is a tar archive"),
            (b"", "is empty"),
            (
                b'{"hidden_size": 3}',
                'is no ONNX, safetensors, Kaldi or CSLM model: it starts with "{',
            ),
        ):
            Path("file").write_bytes(start)
            for arguments in (["info", "file"], ["convert", "file", "out.onnx"]):
                with self.subTest(cause):
                    self.assertIn(f"nnet: file: {cause}", self.refusal(*arguments))
        self.assertIn("is a folder", self.refusal("info", "."))

    def test_convert_spares_its_input_and_a_read_only_file(self) -> None:
        self.nnet("convert", MLP, "a.safetensors")
        complaint = self.refusal("convert", "a.safetensors", "./a.safetensors", "--state-dict")
        self.assertIn("are the same file", complaint)
        Path("a.safetensors").chmod(0o444)
        self.assertIn("is read-only", self.refusal("convert", MLP, "a.safetensors"))

    def test_a_full_output_is_an_error(self) -> None:
        with Path("/dev/full").open("w") as full:
            command = [PROGRAMS[0], "info", MLP]
            outcome = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, check=False)
        self.assertEqual(outcome.stderr.splitlines(), [b"nnet: cannot write to standard output"])


unittest.main()
