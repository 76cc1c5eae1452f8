"""Imports public models from ONNX, and times them beside runtimes: `imported.py NNET FOLDER`.

It runs in the peers' Python. FOLDER keeps the exported files.
"""

import shutil
import subprocess
import sys
import warnings
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import timm
import torch
import transformers
from huggingface_hub import hf_hub_download

from runtimes import Arrays, in_onnxruntime, in_openvino, median_microseconds
from workloads import CLASSIFIERS

NNET, FOLDER = Path(sys.argv[1]), Path(sys.argv[2])
ROUNDS = 5


def exported(name: str, model: Any, example: dict[str, Any], axes: dict[int, str]) -> list[Path]:
    paths = [FOLDER / f"{name}-{exporter}.onnx" for exporter in ("torchscript", "dynamo")]
    sizes = dict.fromkeys(example, axes)
    for path, options in zip(
        paths,
        (
            {"dynamo": False, "dynamic_axes": sizes},
            {"dynamo": True, "dynamic_shapes": tuple(sizes.values())},
        ),
        strict=True,
    ):
        if not path.exists():
            torch.onnx.export(
                model.eval(),
                tuple(example.values()),
                path,
                input_names=list(example),
                verbose=False,
                **options,
            )
    return paths


def files() -> dict[Path, Arrays]:
    """Each with one picture, or one text of 128 tokens of which some are padding."""
    found: dict[Path, dict[str, Any]] = {}
    pictures = {"x": torch.randn(2, 3, 224, 224)}
    for name, weights in CLASSIFIERS.items():
        model = timm.create_model(f"hf-hub:{weights}", pretrained=True)
        found |= dict.fromkeys(exported(name, model, pictures, {0: "batch"}), pictures)

    tokens = torch.randint(1000, 20000, (2, 128))
    mask = (torch.arange(128) < torch.tensor([[120], [128]])).long()
    texts = {"input_ids": tokens, "attention_mask": mask, "token_type_ids": tokens * 0}
    encoder = torch.nn.Module()
    encoder.bert = transformers.AutoModel.from_pretrained("sentence-transformers/all-MiniLM-L6-v2")
    encoder.forward = lambda ids, kept, kinds: encoder.bert(
        input_ids=ids, attention_mask=kept, token_type_ids=kinds
    )[0]
    paths = exported("minilm", encoder, texts, {0: "batch", 1: "frames"})
    published = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    paths.append(shutil.copyfile(published, FOLDER / "minilm-xenova.onnx"))
    found |= dict.fromkeys(paths, texts)
    return {
        path: {name: x[:1].numpy() for name, x in given.items()} for path, given in found.items()
    }


def compare(path: Path, inputs: Arrays) -> None:
    peers = [load(str(path.with_suffix("")), inputs)[1] for load in (in_onnxruntime, in_openvino)]
    command = [str(NNET), "run", str(path), "--time", "--output", str(FOLDER / "output.npy")]
    for name, x in inputs.items():
        np.save(FOLDER / f"{name}.npy", x)
        command += ["--input", f"{name}={FOLDER / name}.npy"]
    rounds = [
        [float(subprocess.check_output(command)), *map(median_microseconds, peers)]
        for _ in range(ROUNDS)
    ]
    ours, *theirs = map(median, zip(*rounds, strict=True))
    expected = peers[0]()
    error = np.abs(np.load(FOLDER / "output.npy") - expected).max() / np.abs(expected).max()
    times = " | ".join(f"{each:,.0f}" for each in (ours, *theirs))
    print(f"| {path.stem} | {times} | {min(theirs) / ours:.2f}x | {error:.1e} |", flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    torch.manual_seed(1)
    FOLDER.mkdir(parents=True, exist_ok=True)
    print("| Median microseconds | nnet | ONNX Runtime | OpenVINO | Speed-up | Error |")
    for each in files().items():
        compare(*each)
