"""The tables of the public transformers, for compare.py."""

import argparse
import json
import math
from contextlib import ExitStack
from pathlib import Path
from statistics import median

from turns import Peer, comparison, output_of, print_row

PRECISIONS = ("fp32", "int8")


def converted(options: argparse.Namespace) -> Path:
    folder: Path = options.build.resolve() / "bench/transformers"
    output_of(options.python, Path(__file__).with_name("peer_text.py"), folder)
    return folder


def compare_minilm(options: argparse.Namespace) -> None:
    folder = converted(options)
    expected = list(map(float, (folder / "minilm.embedding").read_text().split()))
    for precision, names in (("fp32", ["onnxruntime", "openvino"]), ("int8", ["onnxruntime"])):
        columns = ["nnet", *names, "speed-up", "by round", "cosine"]
        with ExitStack() as stack:
            peers = [
                Peer(name, ["peer_text.py", str(folder), name], options.python, stack)
                for name in names
            ]
            print(", ".join(f"{peer.name} {peer.version}" for peer in peers))
            ours, theirs = [], []
            for _ in range(options.rounds):
                embedding, time = output_of(
                    options.build / "bench/embed", 1, precision, folder / "minilm.safetensors"
                )
                ours.append(float(time))
                theirs.append([peer.take_turn(precision) for peer in peers])
        found = list(map(float, embedding.split()))
        cosine = sum(a * b for a, b in zip(found, expected, strict=True))
        cosine /= math.hypot(*found) * math.hypot(*expected)
        by_peer = [list(times) for times in zip(*theirs, strict=True)]
        print_row("workload", columns, columns)
        print_row(f"minilm {precision}", [*comparison(ours, by_peer), f"{cosine:.4f}"], columns)


def llama_rates(program: Path, model: Path) -> list[float]:
    """For the prompt and for the tokens after it, each with the better form of its attention."""
    common = [program, "-m", model, "-t", "1", "-r", "2", "-fa", "0,1", "-o", "jsonl"]
    return [
        max(json.loads(line)["avg_ts"] for line in output_of(*common, *job.split()))
        for job in ("-p 128 -n 0", "-p 0 -n 32 -d 128")
    ]


def compare_decoding(options: argparse.Namespace) -> None:
    folder = converted(options)
    columns = ["nnet", "llama.cpp", "speed-up", "by round".rjust(14)]
    print_row("workload", columns, columns)
    for precision in PRECISIONS:
        ours, theirs = [], []
        for _ in range(options.rounds):
            rates = output_of(
                options.build / "bench/decode", 1, precision, folder / "smollm2.safetensors"
            )
            ours.append(list(map(float, rates[-1].split())))
            theirs.append(
                llama_rates(options.llama / "llama-bench", folder / f"smollm2-{precision}.gguf")
            )
        for index, name in enumerate(("prompt", "tokens")):
            own, other = ([rates[index] for rates in side] for side in (ours, theirs))
            ratios = [a / b for a, b in zip(own, other, strict=True)]
            cells = [f"{median(own):,.1f}", f"{median(other):,.1f}"]
            cells += [
                f"{median(own) / median(other):.2f}x",
                f"{min(ratios):.2f} to {max(ratios):.2f}",
            ]
            print_row(f"{name} {precision}", cells, columns)
