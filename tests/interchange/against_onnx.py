"""Checks ONNX files with onnx.checker, and compares what ONNX Runtime makes of them."""

import json
import re
import unittest
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import safetensors
from harness import CSLM_CASES, KALDI_CASES, NNET2_CASES, Case
from onnx_files import BothRuntimes
from onnxruntime.capi.onnxruntime_pybind11_state import InvalidArgument
from safetensors.numpy import load_file

TOLERANCE = 1e-5
WHOLE, RAGGED, CHUNKS = range(3)


def session(path: str = "model.onnx") -> onnxruntime.InferenceSession:
    onnx.checker.check_model(path, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4  # its errors are exceptions too
    return BothRuntimes(path, options, providers=["CPUExecutionProvider"])


def in_chunks(
    run: onnxruntime.InferenceSession, x: np.ndarray, cuts: list[int]
) -> list[np.ndarray]:
    """Each head's outputs, with the states starting as zeros and handed from call to call."""
    states = {
        port.name: np.zeros((x.shape[1], port.shape[1]), np.float32)
        for port in run.get_inputs()[1:]
    }
    names, pieces = [port.name for port in run.get_outputs()], []
    for chunk in np.split(x, cuts):
        results = dict(zip(names, run.run(None, {"input": chunk, **states}), strict=True))
        states = {name: results.pop(f"next_{name}") for name in states}
        pieces.append(results.values())
    return [np.concatenate(head) for head in zip(*pieces, strict=True)]


def takes_frames(run: onnxruntime.InferenceSession) -> bool:
    return len(run.get_inputs()[0].shape) == 3


def for_utterances(run: onnxruntime.InferenceSession, each: list[np.ndarray]) -> list[np.ndarray]:
    return [run.run(None, {"input": x[:, None] if takes_frames(run) else x})[0] for x in each]


def archive(path: Path) -> list[np.ndarray]:
    """The float matrices of a Kaldi archive, in binary or in text."""
    data, found = path.read_bytes(), []
    for header in re.finditer(rb" \0BFM \x04(....)\x04(....)", data, re.DOTALL):
        rows, columns = (int.from_bytes(size, "little") for size in header.groups())
        found.append(np.frombuffer(data, "<f4", rows * columns, header.end()).reshape(rows, -1))
    if found:
        return found
    matrices = re.findall(r"\[\s*\n(.*?)\]", path.read_text(), re.DOTALL)
    return [np.loadtxt(rows.splitlines(), np.float32, ndmin=2) for rows in matrices]


class Onnx(Case):
    def setUp(self) -> None:
        super().setUp()
        self.random = np.random.default_rng(1)
        self.errors = []
        self.addCleanup(lambda: print(f"{self.id()}: off by at most {max(self.errors):.1e}"))

    def reals(self, *shape: int) -> np.ndarray:
        return self.random.standard_normal(shape, np.float32)

    def check(self, expected: list, found: list[np.ndarray], tolerance: float = TOLERANCE) -> None:
        for head, (a, b) in enumerate(zip(expected, found, strict=True)):
            self.errors.append(np.abs(np.ravel(a) - b.ravel()).max(initial=0))
            self.assertLessEqual(self.errors[-1], tolerance, f"head {head}")

    def check_network(self, name: str, inputs: dict, sequences: int = WHOLE) -> None:
        ours = self.bridge(name, inputs, sequences=sequences)
        self.check(ours, session().run(None, inputs))

    def test_branches_and_heads_take_any_batch(self) -> None:
        for rows in (0, 1, 37):
            tokens = self.random.integers(-1, 11, (rows, 3))
            self.check_network("branches", {"tokens": tokens, "input": self.reals(rows, 3)})
        self.assertEqual([port.shape for port in session().get_outputs()], [["batch", 13]] * 5)

    def check_also_through_the_program(self, network: str, x: dict) -> None:
        ours = self.bridge(network, x)
        self.check(ours, session().run(None, x))
        self.nnet("convert", "model.safetensors", "converted.onnx")
        self.check(ours, session("converted.onnx").run(None, x))

    def test_norms_and_activations_agree(self) -> None:
        self.check_also_through_the_program("row_layers", {"input": 3 * self.reals(20, 5)})

    def test_the_formulas_of_a_user_need_no_exporter(self) -> None:
        self.check_also_through_the_program("formulas", {"input": self.reals(20, 5)})

    def test_a_gated_wavenet_runs_whole_and_in_chunks(self) -> None:
        x = self.reals(15, 2, 3)
        ours = self.bridge("wavenet", {"input": x})
        self.check(ours, session().run(None, {"input": x}))
        self.nnet("convert", "model.safetensors", "chunks.onnx", "--sequences=chunks")
        self.check(ours, in_chunks(session("chunks.onnx"), x, [1, 2, 9]))

    def test_sequences_take_any_length_and_batch(self) -> None:
        for frames, batch in ((1, 1), (2, 5), (17, 3)):
            self.check_network(
                "modules", {"tokens": self.random.integers(-1, 11, (frames, batch, 2))}
            )
            self.check_network("causal", {"input": self.reals(frames, batch, 3)})
            self.check_network("pooled", {"input": self.reals(frames, batch, 3)})

    def test_ragged_batches_agree_even_in_their_padding(self) -> None:
        lengths = {"lengths": np.array([8, 1, 0, 5])}
        tokens = self.random.integers(11, size=(8, 4, 2))
        self.check_network("modules", {"tokens": tokens} | lengths, RAGGED)
        self.check_network("causal", {"input": self.reals(8, 4, 3)} | lengths, RAGGED)
        self.check_network("pooled", {"input": self.reals(8, 4, 3)} | lengths, RAGGED)

    def test_chunks_give_what_the_whole_gives(self) -> None:
        x = self.reals(15, 2, 3)
        ours = self.bridge("causal", {"input": x}, sequences=CHUNKS)
        for cuts in ([], [1, 2, 9], list(range(1, 15))):
            self.check(ours, in_chunks(session(), x, cuts))

    def test_layer_norm_keeps_its_digits_far_from_zero(self) -> None:
        pattern = np.array([0, 1, 0, 2, 1, 2], np.float32)
        x = np.array([[0], [3000], [-101325], [1e6]], np.float32) + pattern
        self.bridge("far_out", {"input": x})
        tensors = load_file("model.safetensors")
        normalised = (pattern - 1) / np.sqrt(2 / 3 + 1e-5)  # it starts with -1.2247
        expected = np.tile(normalised * tensors["0.weight"] + tensors["0.bias"], (4, 1))
        self.check([expected], session().run(None, {"input": x})[:1])

    def test_activations_keep_their_digits_far_from_zero(self) -> None:
        sizes = np.array([[2.5, 2.9, 3.5, 5, 8, 12], [17, 30, 80, 3000, 1e10, 1e30]], np.float32)
        x = np.concatenate([sizes, -sizes])
        ours = self.bridge("far_out", {"input": x})
        for expected, found in zip(ours[1:], session().run(None, {"input": x})[1:], strict=True):
            scale = np.abs(expected).clip(1e-36)
            self.check([expected / scale], [found.ravel() / scale], 5e-5)

    def test_a_mean_of_large_numbers_does_not_overflow(self) -> None:
        self.nnet("convert", KALDI_CASES / "component-average-pooling/model.bin", "model.onnx")
        run = session()
        x = np.full((1, run.get_inputs()[0].shape[1]), 3e38, np.float32)
        self.check([1], [run.run(None, {"input": x})[0] / 3e38])

    def test_tokens_and_lengths_that_nnet_refuses_are_errors(self) -> None:
        good = {"tokens": np.full((3, 1, 2), -1), "lengths": np.array([3])}
        self.check_network("modules", good, RAGGED)
        run = session()
        for token in (-2, -11, -12, -(2**40), 11, 2**32, 0.5):
            with self.subTest(token), self.assertRaises(InvalidArgument):
                run.run(None, good | {"tokens": np.full((3, 1, 2), token)})
        self.nnet(
            "convert",
            KALDI_CASES / "component-simple-sentence-averaging/model.bin",
            "model.onnx",
            "--sequences=ragged",
        )
        run = session()
        x = self.reals(3, 1, run.get_inputs()[0].shape[2])
        for length in (-1, 4):
            with self.subTest(length), self.assertRaises(InvalidArgument):
                run.run(None, {"input": x, "lengths": np.array([length])})

    def test_priors_go_with_a_converted_model(self) -> None:
        head, _ = (NNET2_CASES / "activations/trained.txt").read_text().rsplit("[", 1)
        self.nnet("convert", NNET2_CASES / "activations/model.bin", "model.onnx")
        run = session()
        self.assertEqual(run.get_modelmeta().custom_metadata_map, {})
        priors = [2**-n for n in range(1, run.get_outputs()[0].shape[-1] + 1)]
        Path("final.mdl").write_text(f"{head}[ {' '.join(map(str, priors))} ]\n")
        self.nnet("convert", "final.mdl", "own.safetensors")
        self.nnet("convert", "own.safetensors", "model.onnx")
        self.nnet("convert", "final.mdl", "theirs.safetensors", "--state-dict")
        found = [session().get_modelmeta().custom_metadata_map]
        for name in ("own", "theirs"):
            with safetensors.safe_open(f"{name}.safetensors", "np") as file:
                found.append(file.metadata())
        lists = [np.array(json.loads(each["kaldi.priors"]), np.float32) for each in found]
        self.check([priors] * 3, lists, 0)

    def test_every_kaldi_component_gives_what_kaldi_did(self) -> None:
        cases = sorted(KALDI_CASES.glob("component-*"))
        self.assertGreaterEqual(len(cases), 27)
        for case in cases:
            with self.subTest(case.name):
                self.check_kaldi(case / "model.bin", case / "feats.ark", case / "forward.ark")

    def check_kaldi(self, model: Path, features: Path, outputs: Path) -> None:
        self.nnet("convert", model, "model.onnx")
        run = session()
        utterances, expected = archive(features), archive(outputs)
        self.check(expected, for_utterances(run, utterances), 5e-5)
        if takes_frames(run):
            self.nnet("convert", model, "model.onnx", "--sequences", "ragged")
            lengths = np.array([len(x) for x in utterances])
            padded = [
                np.pad(x, ((0, max(lengths) + 1 - len(x)), (0, 0)), "wrap") for x in utterances
            ]
            [all_at_once] = session().run(None, {"input": np.stack(padded, 1), "lengths": lengths})
            self.check(expected, [all_at_once[:n, i] for i, n in enumerate(lengths)], 5e-5)

    def test_nnet2_models_give_what_kaldi_did(self) -> None:
        cases = sorted(path.parent for path in NNET2_CASES.glob("*/forward.ark"))
        self.assertGreaterEqual(len(cases), 19)
        for case in cases:
            with self.subTest(case.name):
                self.check_nnet2(case)

    def check_nnet2(self, case: Path) -> None:
        """Kaldi repeats the first and the last frame of the features, and floors a log-softmax."""
        floor = np.log(1e-20) if case.name == "log-softmax" else -np.inf
        self.nnet("convert", case / "model.bin", "windowed.safetensors", "--windowed")
        with safetensors.safe_open("windowed.safetensors", "np") as file:
            frames, present = json.loads(file.metadata()["nnet.architecture"])["layers"][0]["sizes"]
        context = (present - 1, frames - present)
        padded = [np.pad(x, (context, (0, 0)), "edge") for x in archive(case / "feats.ark")]
        expected = archive(case / "forward.ark")

        self.nnet("convert", "windowed.safetensors", "model.onnx")
        run = session()
        rows = [
            np.stack([x[t : t + frames].ravel() for t in range(len(x) - frames + 1)])
            for x in padded
        ]
        self.check(expected, [y.clip(floor) for y in for_utterances(run, rows)], 5e-5)

        self.nnet("convert", case / "model.bin", "model.onnx")
        found = for_utterances(session(), padded)
        self.check(expected, [y[context[0] : len(y) - context[1]].clip(floor) for y in found], 5e-5)

    def test_cslm_models_give_what_cslm_did(self) -> None:
        for name, outputs, options in (
            ("mlp", ["output.txt"], []),
            ("ngram_aux", ["output.txt"], []),
            ("split1", ["output.txt"], []),
            ("join", ["textbook/output.txt"], []),
            ("split", ["output0.txt", "output1.txt", "output2.txt"], []),
            ("dropout", ["output_eval.txt"], ["--dropout", "0.25,0"]),
        ):
            with self.subTest(name):
                case = CSLM_CASES / name
                self.nnet("convert", case / "model.mach", "model.onnx", *options)
                run, x = session(), np.loadtxt(case / "input.txt", np.float32)
                first = run.get_inputs()[0]
                tokens = first.shape[1] if first.name == "tokens" else 0
                inputs = {"tokens": x[:, :tokens].astype(np.int64), "input": x[:, tokens:]}
                found = run.run(None, {port.name: inputs[port.name] for port in run.get_inputs()})
                self.check([np.loadtxt(case / path) for path in outputs], found)

    def test_classes_multiply_what_cslm_gave(self) -> None:
        case = CSLM_CASES / "class_softmax"
        self.nnet("convert", case / "model.mach", "model.onnx", "--class-sizes", "4,2,5")
        [found] = session().run(None, {"input": np.loadtxt(case / "input.txt", np.float32)})
        classes = np.loadtxt(case / "output_class.txt").repeat([4, 2, 5], axis=1)
        expected = np.loadtxt(case / "output.txt") * classes  # zeros outside the target's class
        self.check([expected[expected > 0]], [found[expected > 0]])

    def test_names_stay_text(self) -> None:
        # The second and third are what inner values would have been called.
        names = ['größe "x"\n\\0', "layer_0/Gemm", "0.weight", "\U0001f600"]
        case = CSLM_CASES / "split"
        options = [word for name in names[1:] for word in ("--output", name)]
        self.nnet("convert", case / "model.mach", "model.onnx", "--input", names[0], *options)
        found = session().run(names[1:], {names[0]: np.loadtxt(case / "input.txt", np.float32)})
        self.check([np.loadtxt(case / f"output{head}.txt") for head in range(3)], found)


unittest.main()
