"""Checks the names and the refusals of `nnet codegen --embed`: `command.py NNET -- CXX`."""

import sys
from pathlib import Path

from targets import SCRATCH, Checks, attempt, run

# isort: split
from sealing import sealed

NNET = Path(sys.argv[1]).resolve()
TANH = {"name": "tanh", "output": 2}


def after_tanh(name: str, layer: dict, shapes: dict | None = None) -> Path:
    return sealed(SCRATCH / name, {"input": 2, "seed": 0, "layers": [TANH, layer]}, shapes)


with Checks() as check:
    plain = after_tanh("2 words.v1.safetensors", TANH)
    for flags, name in (([], "model_2_words"), (["--name", "class"], "class_")):
        header = run(NNET, "codegen", "--embed", *flags, plain).output
        check(f"namespace embedded::{name} {{" in header, f"the namespace is {name}", header)
    outcome = attempt(NNET, "codegen", "--name", "x", plain)
    check(outcome.status != 0 and "--embed" in outcome.output, "--name needs --embed")

    rnn = {"1.weight_ih": [2, 2], "1.weight_hh": [2, 2], "1.bias": [2]}
    for name, more, shapes, reason in (
        ("mine", {}, None, "none of nnet's own"),
        ("splice", {"sizes": [1, 2]}, None, "later frames"),
        ("reversed_tanh_rnn", {"settings": {"derivative_clip": "0"}}, rnn, "later frames"),
        ("length_norm", {}, None, "no embedded form"),
    ):
        path = after_tanh(name, {"name": name, "output": 2, **more}, shapes)
        outcome = attempt(NNET, "codegen", "--embed", path)
        check(
            outcome.status == 1
            and outcome.output.startswith(f"nnet: {path}: layer 1 ({name}) cannot be embedded")
            and reason in outcome.output,
            f"{name} is refused, and no header is begun",
            outcome.output,
        )
