"""Times ResNet-18 and MobileNetV3-small in another runtime: `peer_classify.py FOLDER RUNTIME`.

Without a runtime, it fetches timm's weights into the folder, converts them for each runtime, and
stores PyTorch's logits beside them. With one, it speaks peer.py's protocol.
"""

import math
import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from runtimes import Call, in_onnxruntime, in_openvino, median_microseconds
from workloads import CLASSIFIERS

# What classify.cpp uses, with the channels first.
PICTURE = np.ascontiguousarray(
    np.sin(np.arange(224 * 224 * 3) / 100).reshape(1, 224, 224, 3).transpose(0, 3, 1, 2), np.float32
)


def convert(name: str, repository: str) -> None:
    import timm
    import torch
    from huggingface_hub import hf_hub_download

    shutil.copy(hf_hub_download(repository, "model.safetensors"), f"{name}.safetensors")
    network = timm.create_model(f"hf_hub:{repository}", pretrained=True).eval()
    x = torch.tensor(PICTURE)
    torch.onnx.export(network, (x,), f"{name}.onnx", input_names=["input"], dynamo=False)
    torch.jit.trace(network, x).save(f"{name}.pt")
    pnnx = [
        str(Path(sys.executable).with_name("pnnx")),
        f"{name}.pt",
        "inputshape=[1,3,224,224]",
        "fp16=0",
    ]
    subprocess.run(pnnx, check=True, capture_output=True)
    np.savetxt(f"{name}.logits", network(x).detach().numpy())


def in_ncnn(name: str, given: np.ndarray) -> tuple[str, Call]:
    import ncnn

    net = ncnn.Net()
    net.opt.num_threads = 1
    net.opt.use_vulkan_compute = net.opt.use_bf16_storage = net.opt.use_fp16_storage = False
    net.load_param(f"{name}.ncnn.param")
    net.load_model(f"{name}.ncnn.bin")
    picture = ncnn.Mat(given[0]).clone()

    def call() -> Any:
        extractor = net.create_extractor()
        extractor.input("in0", picture)
        return np.array(extractor.extract("out0")[1])

    return ncnn.__version__, call


def serve(runtime: Callable[[str, np.ndarray], tuple[str, Call]]) -> None:
    calls = {}
    for name in CLASSIFIERS:
        version, calls[name] = runtime(name, PICTURE)
        error = np.abs(np.ravel(calls[name]()) - np.loadtxt(f"{name}.logits")).max()
        if math.isnan(error) or error > 1e-2:
            sys.exit(f"{name}: its logits are {error} from PyTorch's")
    print(version, flush=True)
    for line in sys.stdin:
        print(median_microseconds(calls[line.strip()]), flush=True)


def main() -> None:
    Path(sys.argv[1]).mkdir(parents=True, exist_ok=True)
    os.chdir(sys.argv[1])
    if len(sys.argv) > 2:
        serve(
            {"ncnn": in_ncnn, "onnxruntime": in_onnxruntime, "openvino": in_openvino}[sys.argv[2]]
        )
        return
    for name, repository in CLASSIFIERS.items():
        if not Path(f"{name}.logits").exists():
            convert(name, repository)


if __name__ == "__main__":
    main()
