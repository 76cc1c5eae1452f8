"""Checks that each header that needs no CUDA compiles with nothing before it.

Most of the time would go into parsing the same few headers again and again, so those are
precompiled. That hides no missing include: a header gets one only if it includes it anyway.
"""

import re
from functools import cache

from support import BASE_FLAGS, COMPILER, MPI_FLAGS, ROOT, Checks, attempt, run, write

INCLUDE = ROOT / "include"

# Each is checked by being precompiled. Of those that fit a header, the last is used.
PRECOMPILED = [
    "nnet/core/error.hpp",
    "nnet/expr/tree.hpp",
    "nnet/backend/backend.hpp",
    "nnet/network/flatten.hpp",
    "nnet/io/json.hpp",
    "nnet/io/kaldi/source.hpp",
    "nnet/network/activations.hpp",
    "nnet/network/model.hpp",
    "nnet/io/model_file.hpp",
    "nnet/io/onnx/site.hpp",
    "nnet/train/backprop.hpp",
]


@cache
def included_by(header: str) -> set[str]:
    """The nnet headers that it includes, directly or not."""
    text = (INCLUDE / header).read_text(encoding="utf-8")
    direct = re.findall(r'^#include "(nnet/.*)"', text, re.MULTILINE)
    return set(direct).union(*map(included_by, direct))


def needs_cuda(header: str) -> bool:
    return any(name.startswith("nnet/backend/cuda/") for name in {header, *included_by(header)})


def stub(header: str) -> str:
    """A file that only includes it, since `#pragma once` is out of place in a main file."""
    return write(header.replace("/", "_"), f"#include <{header}>\n").name


headers = {str(path.relative_to(INCLUDE)) for path in INCLUDE.rglob("*.hpp")}
headers = {name for name in headers if not needs_cuda(name)}
compiler = [*COMPILER, *BASE_FLAGS, *MPI_FLAGS]

with Checks() as check:
    stubs = {header: stub(header) for header in headers}
    for header in PRECOMPILED:
        run(*compiler, "-x", "c++-header", stubs[header], "-o", f"{stubs[header]}.gch")
    for header in sorted(headers - set(PRECOMPILED)):
        fitting = [stubs[base] for base in PRECOMPILED if base in included_by(header)]
        head_start = ["-include", fitting[-1]] if fitting else []
        outcome = attempt(*compiler, *head_start, "-fsyntax-only", "-x", "c++", stubs[header])
        check(outcome.status == 0, header, outcome.output)
