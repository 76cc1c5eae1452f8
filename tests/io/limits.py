"""Gives the programs small files that claim to be huge: `limits.py NNET KALDI_PROGRAMS`.

Each must be refused, in words, under a cap on memory and on processor time.
"""

import json
import resource
import struct
import subprocess
import sys
import zlib
from pathlib import Path
from tempfile import TemporaryDirectory

NNET, KALDI = (Path(argument).resolve() for argument in sys.argv[1:])
MEGABYTES, SECONDS = 256, 10
HUGE = 2**31 - 1


def cap():
    resource.setrlimit(resource.RLIMIT_AS, (MEGABYTES << 20,) * 2)
    resource.setrlimit(resource.RLIMIT_CPU, (SECONDS,) * 2)


def size(number):
    return struct.pack("<bi", 4, number)


def safetensors(header):
    text = header if isinstance(header, str) else json.dumps(header)
    return struct.pack("<Q", len(text)) + text.encode()


def network(layers, width=1, **more):
    """A sealed model with no tensors."""
    architecture = json.dumps({"input": width, "seed": 1, "layers": layers, **more})
    metadata = {"nnet.architecture": architecture, "nnet.version": "1"}
    fields = "".join(f"{key}\0{value}\0" for key, value in metadata.items())
    checksum = f"crc32:{zlib.crc32(fields.encode()):08x}"
    return safetensors({"__metadata__": metadata | {"nnet.checksum": checksum}})


def machine(kind, width, *words):
    return struct.pack(f"<16s4i2Q{len(words)}i", b"HPerf 4", width, width, 1, kind, 0, 0, *words)


def nnet2(*components):
    listed = " ".join(f"<{name}Component> {rest} </{name}Component>" for name, rest in components)
    return f"<Nnet> <NumComponents> {len(components)} <Components> {listed} </Components> </Nnet>"


def parallel(width, option, names):
    return (
        f"<ParallelComponent> <InputDim> {width} <OutputDim> {width} <{option}> {names} </{option}>"
    )


RELU = {"name": "relu", "output": 1}
WINDOW = {"name": "window", "output": 1, "sizes": [2**20, 1]}
DOUBLING = [
    layer
    for power in range(19)
    for layer in (
        {"name": "splice", "output": 2, "sizes": [1, 1, 1 + 2**power]},
        {"name": "maxout", "output": 1, "sizes": [1]},
    )
]
SEQ, LIN = 17, 3
FORWARD = [KALDI / "nnet-forward", "tanh.nnet", "ark:file", "ark:out"]
CASES = [
    # A command, and for each file a part of the message that it must get.
    (
        [NNET, "info", "file"],
        {
            "over the limit": struct.pack("<Q", HUGE) + b"{}",
            'cut short: expected 1099511627776 bytes of tensor "w"': safetensors(
                {"w": {"dtype": "F32", "shape": [2**38], "data_offsets": [0, 2**40]}}
            ),
            "nested more than 64 deep": safetensors('{"a":' + "[" * 10**6 + "}"),
            "more than 16384 layers": network([RELU] * 16385),
            "nest more than 256 deep": network([RELU], structure="{" * 10**5 + "."),
            "a width of 4294967296 is too large": network([RELU], width=2**32),
            'no tensor "0.weight"': network([{"name": "affine", "output": 2**20}], width=2**20),
            "may have 4096 frames": network([WINDOW, *DOUBLING], width=2**20),
            "nest more than 64 deep": machine(SEQ, 1, 1, 1, 4) * 10**4,
            "limit is 16384 machines": machine(SEQ, 1, HUGE, HUGE, 4) + machine(0, 1, 0, 4) * 16384,
            "cut short: expected 6400160000 bytes": machine(LIN, 40000, 0, -1, 40000 * 40001, 4),
            "nest more than 32 deep": "<Nnet> <SentenceAveragingComponent> 2 1 " * 10**4,
            "over 4194304 bytes": "<Nnet> " + "x" * 2**23,
            "bytes of a matrix": b"\0B<Nnet> <LinearTransform> "
            + size(HUGE) * 2
            + b"FM "
            + size(HUGE) * 2,
            "the name of component 0": f"<Nnet> <NumComponents> {HUGE} <Components>",
            "at most 1024 frames": nnet2(
                ("Splice", f"<InputDim> 1 <LeftContext> {HUGE} <RightContext> 0")
            ),
            "limit on transforms": nnet2(
                ("Dct", f"<Dim> {2**20} <DctDim> 2 <Reorder> F <DctKeepDim> 2")
            ),
        },
    ),
    (
        [KALDI / "nnet-am-info", "file"],
        {"phone below 65536": f"<TransitionModel> <Topology> <TopologyEntry> <ForPhones> {HUGE} "},
    ),
    (
        [KALDI / "nnet-initialize", "file", "out"],
        {
            "40000 x 40000 takes": "<AffineTransform> <InputDim> 40000 <OutputDim> 40000",
            f"1 x {HUGE} takes the model past": f"<Splice> <InputDim> 1 <OutputDim> {HUGE} "
            f"<BuildVector> 1:{HUGE} </BuildVector>",
            "more than 16384 layers": parallel(10**9, "NestedNnetProto", "proto8 " * 10),
            "includes itself": parallel(1, "NestedNnetProto", "file"),
        },
    ),
    (
        [KALDI / "nnet-init", "file", "out"],
        {
            "40000 x 40001 takes": "AffineComponent input-dim=40000 output-dim=40000",
            f"1 x {HUGE} takes the model past": f"PermuteComponent dim={HUGE}",
            "more than 16384 layers": "TanhComponent dim=1\n" * 16385,
        },
    ),
    (
        FORWARD,
        {
            "bytes of a matrix": b"key \0BFM " + size(HUGE) * 2,
            "bytes of a compressed matrix": b"key \0BCM " + struct.pack("<ffii", 0, 1, HUGE, HUGE),
            "over 4194304 bytes": "k" * 2**23,
        },
    ),
]

failures = 0
with TemporaryDirectory(prefix="nnet-") as name:
    folder = Path(name)
    (folder / "tanh.nnet").write_text("<Nnet> <Tanh> 1 1 </Nnet>")
    (folder / "proto0").write_text("<Tanh> <InputDim> 1 <OutputDim> 1")
    for level in range(1, 9):
        names = f"proto{level - 1} " * 10
        (folder / f"proto{level}").write_text(parallel(10**level, "NestedNnetProto", names))
    for command, files in CASES:
        for expected, content in files.items():
            (folder / "file").write_bytes(
                content if isinstance(content, bytes) else content.encode()
            )
            done = subprocess.run(
                command, cwd=folder, preexec_fn=cap, capture_output=True, text=True, check=False
            )
            refused = done.returncode > 0 and expected in done.stderr
            passed = refused and len(done.stderr) < 4000 and not (folder / "out").exists()
            print("ok     " if passed else "FAILED ", command[0].name, expected)
            if not passed:
                print(f"exit status {done.returncode}\n{done.stderr[-1000:]}")
                failures += 1
sys.exit(1 if failures else 0)
