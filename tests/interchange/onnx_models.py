"""Imports PyTorch models from both exporters, compiles their types, and follows the manual."""

import os
import re
import subprocess
import sys
import unittest
from pathlib import Path

import numpy as np
import torch
from harness import COMPILER, PROGRAMS, ROOT
from onnx_files import Importing, error_of, input_flags, runtime
from zoo import SAMPLES

# What each type must have, so that it runs as one written by hand would.
LAYERS = {
    "policy": "affine<32>,elu,affine<32>,mish",
    "duelling": "image<20,20,4>,math::times",
    "tabular": "embedding<9,3>",
    "classifier": "repeat<3,residual<conv2d<16,3",
    "u_net": "group_norm<2>,gelu,upsample<sides{2,2},interpolation::bilinear>",
    "enlarger": "pad_mode::reflect>,conv2d<8,3>,instance_norm,prelu",
    "next_block": "depthwise}>,layer_norm,affine<32>,gelu_tanh,affine<8>,gain>",
    "wavenet": "padded_splice<-8,0>,affine<16>",
    "codec": "concat<lstm<6>,reversed<lstm<6>>>,transposed_conv1d",
    "forecaster": "sequential<input<5>,lstm<12>,lstm<12>,last_frame,affine<2>>",
    "sentiment": "embedding<50,8>,concat<gru<6>,reversed<gru<6>>>",
    "amplifier": "lstm<8>",
    "unrolled": "sequential<image<1,5,4>,lstm<8>,gru<6>,affine<3>>",
    "encoder": "sinusoidal_positions<10000>,repeat<2,residual<concat",
    "gpt": "learnt_positions<32>,repeat<3,residual<layer_norm,attention<2,"
    "attention_options{.causal",
    "llama": "rms_norm,attention<4,attention_options{.causal=true,.key_value_heads=2,"
    ".head_width=8,.rotary=10000",
    "vision_transformer": "learnt_positions<17>,repeat<2,residual<layer_norm,attention<2",
    "mixer": "batched_product",
}
# Between them they have each form that a header takes.
TYPED = os.environ.get("NNET_TYPED", "classifier amplifier encoder").split()


def arrays(name: str, batch: int, frames: int) -> dict:
    return {port: x.numpy() for port, x in SAMPLES[name].inputs(batch, frames).items()}


class Models(Importing):
    def test_both_exporters(self) -> None:
        for name, sample in SAMPLES.items():
            for dynamo, opset in ((False, 14), (False, None), (True, None)):
                with self.subTest(name, dynamo=dynamo, opset=opset):
                    sample.export("model.onnx", dynamo, opset)
                    is_fixed = (
                        name == "encoder" and not dynamo
                    )  # that exporter writes in its length
                    for batch, frames in ((1, 1), (4, 23)):
                        inputs = arrays(name, batch, 6 if is_fixed else frames)
                        self.assertEqual(self.agrees("model.onnx", inputs), "")
                    flags = ["--size", "frames=6"] if is_fixed else []
                    self.assertIn(LAYERS[name], self.type_of("model.onnx", *flags))

    def test_types_compile_agree_and_train(self) -> None:
        code = '#include "interchange/typed_import.hpp"\n'
        for name in TYPED:
            SAMPLES[name].export(f"{name}.onnx", dynamo=True)
            self.nnet("convert", f"{name}.onnx", f"{name}.safetensors")
            header = self.nnet("codegen", f"{name}.onnx").replace("#pragma once", "")
            code += "".join(re.findall(r"^#include.*\n", header, re.M))
            code += f"namespace {name} {{\n{header}}}\n"
        calls = "".join(
            f'if (name == "{name}") check<{name}::network>(name, words);' for name in TYPED
        )
        code += f"""int main(int count, char** given) {{
            const std::string name = given[1];
            const std::vector<std::string> words(given + 2, given + count);
            {calls} }}"""
        Path("typed.cpp").write_text(code)
        flags = ["-std=c++20", "-march=native", f"-I{ROOT}/include", f"-I{ROOT}/tests", "-pthread"]
        self.output_of(*COMPILER, *flags, "typed.cpp", "-o", "typed")
        for name in TYPED:
            with self.subTest(name):
                inputs = arrays(name, 3, 8)
                before, after = map(
                    float, self.output_of("./typed", name, *input_flags(inputs)[1::2]).split()
                )
                self.assertLess(after, before, "training lowers the loss")
                expected = runtime(f"{name}.onnx").run(None, inputs)[0]
                for kind in ("converted", "loaded"):
                    self.assertLessEqual(error_of(np.load(f"{kind}.npy"), expected), 1e-4)

    def test_the_manual(self) -> None:
        page = (ROOT / "docs/importing.md").read_text()
        blocks = dict(reversed(re.findall(r"^```(\S+)\n(.*?)^```$", page, re.M | re.S)))
        Path("export.py").write_text(blocks["python"])
        Path("main.cpp").write_text(blocks["C++"])
        Path("nnet-io.pc").write_text(
            f"Name: nnet-io\nDescription:\nVersion: 0\nCflags: -I{ROOT}/include\n"
        )
        Path("bin").mkdir()
        Path("bin/python").write_text(f'#!/bin/sh\nexec "{sys.executable}" "$@"\n')
        Path("bin/python").chmod(0o755)
        Path("bin/nnet").symlink_to(PROGRAMS[0])
        places = {"PATH": f"{Path('bin').resolve()}:{os.environ['PATH']}", "PKG_CONFIG_PATH": "."}
        said = [
            subprocess.run(
                line,
                shell=True,
                env=os.environ | places,
                stdout=subprocess.PIPE,
                text=True,
                check=True,
            ).stdout
            for line in blocks["sh"].splitlines()
        ]
        self.assertEqual(len(said), 5)
        theirs, ours = (
            np.array(text.splitlines()[-1].split(), float) for text in (said[0], said[-1])
        )
        np.testing.assert_allclose(ours, theirs, atol=1e-5)


if __name__ == "__main__":
    torch.set_num_threads(1)
    unittest.main()
