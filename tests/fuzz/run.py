"""Fuzzes one parser, from the tests' own files: `run.py PROGRAM TARGET`.

It makes a short seeded run, or with NNET_FUZZ_SECONDS a run of that length. An input that fails is
left beside the program, and `NNET_FUZZ_TARGET=TARGET PROGRAM FILE` repeats it.
"""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import onnx_seeds

TESTS = Path(__file__).resolve().parents[1]
OPERATORS = TESTS.parent / "include/nnet/io/onnx/import/operators.hpp"
SEEDS = {
    "tables": ["kaldi/cases/tables/*", "kaldi/nnet2/s*/egs.*"],
    "nnet1": ["kaldi/cases/*/model.*"],
    "nnet2": ["kaldi/nnet2/*/model.*", "kaldi/nnet2/*/trained.txt", "kaldi/nnet2/legacy/*"],
    "prototypes": ["kaldi/cases/*/*proto"],
    "configs": ["kaldi/nnet2/*/config"],
    "cslm": ["io/cslm/cases/*/model.mach"],
    "safetensors": ["release/*/*.safetensors"],
    "csv": [],
    "npy": [],
    "onnx": [],
}
# The files that those name.
NAMED = {
    "tables": ["kaldi/cases/tables/*"],
    "prototypes": ["kaldi/cases/*/*.proto", "kaldi/cases/*/*.mat", "kaldi/cases/*/model.bin"],
    "configs": ["kaldi/nnet2/*/*.mat", "kaldi/nnet2/*/*.vec"],
}
EDGES = [0, -1, 1024, 65535, 2**24, 2**31 - 1, 2**31, 2**32, 2**63, 2**64 - 1, "nan", "inf", "1e38"]


def files(patterns):
    return [path for pattern in patterns for path in sorted(TESTS.glob(pattern))]


def architectures(path):
    """The file's own, and those of its layers alone."""
    data = path.read_bytes()
    header = json.loads(data[8 : 8 + int.from_bytes(data[:8], "little")])
    whole = json.loads(header["__metadata__"]["nnet.architecture"])
    yield whole
    for layer in whole["layers"]:
        yield {"input": 8, "seed": 1, "layers": [layer]}
        yield {"input": 8, "seed": 1, "layers": [layer, layer], "structure": "{.;.;}"}


def image_architectures():
    window = [2, 2, 1, 1, 0, 0, 0] * 2
    epsilon = {"epsilon": "1e-05"}
    for layer in (
        {"name": "conv2d", "sizes": [*window, 2, 1]},
        {"name": "transposed_conv2d", "sizes": [*window, 0, 0]},
        {"name": "max_pool", "sizes": [*window, 1, 0]},
        {"name": "average_pool", "sizes": [*window, 1, 1]},
        {"name": "resize", "sizes": [5, 2, 1]},
        {"name": "batch_norm", "settings": {**epsilon, "momentum": "0.1"}},
        {"name": "group_norm", "sizes": [2], "settings": epsilon},
        {"name": "flatten", "output": 48},
    ):
        layers = [{"output": 4, "built_in": True} | layer]
        yield {"input": 4, "image": [3, 4], "seed": 1, "layers": layers}


def attention_architectures():
    for layer in (
        {"name": "attention", "sizes": [2, 1, 0, 1, 3, 10, 1, 0, 0], "settings": {"dropout": "0"}},
        {"name": "learnt_positions", "sizes": [3]},
        {"name": "sinusoidal_positions", "sizes": [10]},
    ):
        yield {"input": 4, "seed": 1, "layers": [{"output": 4, "built_in": True} | layer]}


def csv_tables():
    yield b"a,b,kind\n1.5,-2e3,oak\n.25,4,ash\n"
    yield '\ufeffTitle;;\r\n;;\r\na;b;kind\r\n1,5;1.234,5;"x;""y""\r\nz"\r\n;n/a;10\r\n'.encode()
    yield "a\tb\t\r1\u00a0234\t\u22121,234\t\r1e39\t1.234\t\rTotal\t1\t".encode()
    yield b',a,b\n0,"1,234,567",2\n1,"1,234",2.0\n'
    yield b"a|b\n1|2\n"


def npy_arrays():
    for number, code in enumerate(["|b1", "|i1", ">i2", "<i8", "<u4", ">u8", "<f2", ">f4", "<f8"]):
        shape = [(2, 3), (6,), (1, 3, 2), (), (0, 4)][number % 5]
        header = repr({"descr": code, "fortran_order": number % 2 == 0, "shape": shape}).encode()
        version = 1 + number % 3
        length = len(header).to_bytes(2 if version == 1 else 4, "little")
        yield b"\x93NUMPY" + bytes([version, 0]) + length + header + bytes(range(48))


def prepare(folder, target):
    seeds = [path.read_bytes() for path in files(SEEDS[target])]
    if target == "safetensors":
        seeds += [json.dumps(a).encode() for p in files(SEEDS[target]) for a in architectures(p)]
        seeds += [json.dumps(a).encode() for a in image_architectures()]
        seeds += [json.dumps(a).encode() for a in attention_architectures()]
    if target == "csv":
        seeds += csv_tables()
    if target == "npy":
        seeds += npy_arrays()
    if target == "onnx":
        seeds += onnx_seeds.files()
    if target == "tables":  # its length chooses among six readers
        seeds = [seed + b"\n" * more for seed in seeds for more in range(6)]
    (folder / "corpus").mkdir()
    for number, seed in enumerate(seeds):
        (folder / f"corpus/{number}").write_bytes(seed)
    for path in files(NAMED.get(target, [])):
        shutil.copy(path, folder)
    found = re.findall(rb"<[!/]?[A-Za-z0-9]+>|[A-Za-z][A-Za-z_-]{3,}=?", b" ".join(seeds))
    found += re.findall(rb'\{"([A-Z]\w+)", ', OPERATORS.read_bytes()) if target == "onnx" else []
    words = sorted({word.decode() for word in found if len(word) < 60}) + EDGES
    (folder / "words").write_text("".join(f'"{word}"\n' for word in words))


program, target = Path(sys.argv[1]).resolve(), sys.argv[2]
seconds = os.environ.get("NNET_FUZZ_SECONDS")
length = [f"-max_total_time={seconds}"] if seconds else ["-seed=1", "-runs=1500"]
caps = ["-max_len=16384", "-timeout=20", "-malloc_limit_mb=64", "-rss_limit_mb=2048"]
with TemporaryDirectory(prefix="nnet-") as name:
    prepare(Path(name), target)
    command = [program, "corpus", "-dict=words", f"-artifact_prefix={program}-{target}-"]
    outcome = subprocess.run(
        [*command, *length, *caps, "-print_final_stats=1"],
        cwd=name,
        env=os.environ | {"NNET_FUZZ_TARGET": target},
        stdin=subprocess.DEVNULL,
        check=False,
    )
# libFuzzer reports a crash as 77, which Meson would take for a skipped test.
sys.exit(1 if outcome.returncode else 0)
