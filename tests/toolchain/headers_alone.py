"""Checks that each header that needs no CUDA compiles with nothing before it.

Most of the time would go into parsing the same few headers again and again, so those are
precompiled, and one compilation checks a chain of headers, each of which includes the last. That
hides no missing include: only what a header includes anyway comes before it.
"""

import re
from functools import cache

from support import BASE_FLAGS, COMPILER, MPI_FLAGS, ROOT, Checks, attempt, run, write

INCLUDE = ROOT / "include"

# Each is checked by being precompiled. Of those that fit a header, the largest is used.
PRECOMPILED = [
    "nnet/core/error.hpp",
    "nnet/expr/tree.hpp",
    "nnet/backend/backend.hpp",
    "nnet/network/flatten.hpp",
    "nnet/io/json.hpp",
    "nnet/io/kaldi/source.hpp",
    "nnet/exec/pass_memory.hpp",
    "nnet/model/model.hpp",
    "nnet/io/model_file.hpp",
    "nnet/io/onnx/export_context.hpp",
    "nnet/io/onnx/import/layer_graph.hpp",
    "nnet/io/onnx/import/ops/call.hpp",
    "nnet/train/step/typed_batch.hpp",
]


@cache
def included_by(header: str) -> set[str]:
    """The nnet headers that it includes, directly or not."""
    text = (INCLUDE / header).read_text(encoding="utf-8")
    direct = re.findall(r'^#include "(nnet/.*)"', text, re.MULTILINE)
    return set(direct).union(*map(included_by, direct))


def base_of(header: str) -> str | None:
    fitting = [base for base in PRECOMPILED if base in included_by(header)]
    return max(fitting, key=lambda base: len(included_by(base)), default=None)


def needs_cuda(header: str) -> bool:
    return any(name.startswith("nnet/backend/cuda/") for name in {header, *included_by(header)})


def stub(header: str) -> str:
    """A file that only includes it, since `#pragma once` is out of place in a main file."""
    return write(header.replace("/", "_"), f"#include <{header}>\n").name


headers = {str(path.relative_to(INCLUDE)) for path in INCLUDE.rglob("*.hpp")}
headers = {name for name in headers if not needs_cuda(name)}
compiler = [*COMPILER, *BASE_FLAGS, *MPI_FLAGS]

with Checks() as check:
    stub_of = {header: stub(header) for header in PRECOMPILED}
    for header in PRECOMPILED:
        run(*compiler, "-x", "c++-header", stub_of[header], "-o", f"{stub_of[header]}.gch")
    unchecked = sorted(sorted(headers - set(PRECOMPILED)), key=lambda name: len(included_by(name)))
    while unchecked:
        chain = [unchecked.pop()]
        base = base_of(chain[0])
        for header in reversed(unchecked):
            if header in included_by(chain[0]) and base_of(header) == base:
                chain.insert(0, header)
        unchecked = [header for header in unchecked if header not in chain]
        source = write("chain.cpp", "".join(f"#include <{header}>\n" for header in chain))
        head_start = ["-include", stub_of[base]] if base else []
        outcome = attempt(*compiler, *head_start, "-fsyntax-only", source)
        check(outcome.status == 0, ", ".join(chain), outcome.output)
