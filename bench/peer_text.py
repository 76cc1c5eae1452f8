"""Prepares two public transformers for other runtimes: `peer_text.py FOLDER [RUNTIME]`.

Without a runtime, it fetches their weights into the folder, and converts all-MiniLM-L6-v2 to ONNX
and SmolLM2-135M to GGUF. With one, it times the former, and speaks peer.py's protocol.
"""

import os
import shutil
import sys
from pathlib import Path
from typing import Any

import numpy as np

from runtimes import Call, in_onnxruntime, in_openvino, median_microseconds

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"
TEXT = 2000 + 37 * np.arange(128)[None]  # what embed.cpp uses


def convert_minilm() -> None:
    """ONNX Runtime gets the plain graph and one with its fused attention, each also in int8."""
    import torch
    from huggingface_hub import hf_hub_download
    from onnxruntime.quantization import quantize_dynamic
    from onnxruntime.transformers.optimizer import optimize_model
    from transformers import AutoModel

    class Embedder(torch.nn.Module):  # type: ignore[misc]
        def __init__(self) -> None:
            super().__init__()
            self.bert = AutoModel.from_pretrained(MINILM, attn_implementation="eager")

        def forward(self, tokens: torch.Tensor) -> torch.Tensor:
            return self.bert(tokens)[0].mean(1)

    shutil.copy(hf_hub_download(MINILM, "model.safetensors"), "minilm.safetensors")
    network, text = Embedder().eval(), torch.tensor(TEXT)
    options: dict[str, Any] = {"input_names": ["input"], "opset_version": 17, "dynamo": False}
    torch.onnx.export(network, (text,), "minilm-fp32.onnx", **options)
    fused = optimize_model("minilm-fp32.onnx", "bert", num_heads=12, hidden_size=384)
    fused.save_model_to_file("fused-fp32.onnx")
    for name in ("minilm", "fused"):
        options = {"extra_options": {"DefaultTensorType": 1}}
        quantize_dynamic(f"{name}-fp32.onnx", f"{name}-int8.onnx", **options)
    np.savetxt("minilm.embedding", network(text).detach().numpy())


def convert_smollm2() -> None:
    """The files are for timing: they have no tokeniser, and keep Hugging Face's rotary order."""
    import gguf
    from huggingface_hub import hf_hub_download
    from safetensors.torch import load_file

    shutil.copy(hf_hub_download(SMOLLM2, "model.safetensors"), "smollm2.safetensors")
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, 30)
    for precision in ("fp32", "int8"):
        file = gguf.GGUFWriter(f"smollm2-{precision}.gguf", "llama")
        file.add_context_length(8192)
        file.add_embedding_length(576)
        file.add_block_count(30)
        file.add_feed_forward_length(1536)
        file.add_head_count(9)
        file.add_head_count_kv(3)
        file.add_layer_norm_rms_eps(1e-5)
        file.add_rope_freq_base(1e5)
        file.add_vocab_size(49152)
        file.add_tokenizer_model("none")
        for name, tensor in load_file("smollm2.safetensors").items():
            values, kind = tensor.float().numpy(), None
            if precision == "int8" and values.ndim == 2:
                kind = gguf.GGMLQuantizationType.Q8_0
                values = gguf.quantize(values, kind)
            file.add_tensor(names.get_name(name, try_suffixes=[".weight"]), values, raw_dtype=kind)
        file.write_header_to_file()
        file.write_kv_data_to_file()
        file.write_tensors_to_file()
        file.close()


def serve(runtime: str) -> None:
    """Of a runtime's graphs, the quicker counts."""
    calls: dict[str, list[Call]] = {"fp32": [], "int8": []}
    if runtime == "openvino":
        version, call = in_openvino("minilm-fp32", TEXT)
        calls["fp32"].append(call)
    else:
        for precision, own in calls.items():
            for name in ("minilm", "fused"):
                version, call = in_onnxruntime(f"{name}-{precision}", TEXT)
                own.append(call)
    for call in calls["fp32"]:
        if not np.allclose(np.ravel(call()), np.loadtxt("minilm.embedding"), atol=1e-3):
            sys.exit(f"{runtime}: its embedding is not PyTorch's")
    print(version, flush=True)
    for line in sys.stdin:
        print(min(map(median_microseconds, calls[line.strip()])), flush=True)


def main() -> None:
    Path(sys.argv[1]).mkdir(parents=True, exist_ok=True)
    os.chdir(sys.argv[1])
    if len(sys.argv) > 2:
        serve(sys.argv[2])
        return
    if not Path("minilm.embedding").exists():
        convert_minilm()
    if not Path("smollm2-int8.gguf").exists():
        convert_smollm2()


if __name__ == "__main__":
    main()
