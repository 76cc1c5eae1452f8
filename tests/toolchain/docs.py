"""Checks that every C++ block in the README and docs/ compiles; with --cuda, those of cuda.md.

`docs.py [--cuda] [PAGE...] -- COMPILER...` takes only the named pages, such as docs/guide.md.
"""

import sys
from pathlib import Path

from snippets import USUAL_INCLUDES, programs_of
from support import (
    BASE_FLAGS,
    COMPILER,
    MPI_FLAGS,
    NVCC,
    NVCC_FLAGS,
    ROOT,
    Checks,
    attempt,
    run,
    skip,
    write,
)

CUDA_PAGE = ROOT / "docs/cuda.md"
TUTORIAL = ROOT / "docs/tutorial.md"  # tutorial.py builds and runs its programs

if "--cuda" in sys.argv:
    if NVCC is None:
        skip("there is no nvcc")
    pages = [CUDA_PAGE]
    command = [NVCC, *NVCC_FLAGS, *MPI_FLAGS, "-c"]
else:
    pages = [ROOT / "README.md", *sorted(set(ROOT.glob("docs/**/*.md")) - {CUDA_PAGE, TUTORIAL})]
    command = [*COMPILER, *BASE_FLAGS, *MPI_FLAGS, "-fsyntax-only"]

if named := [name for name in sys.argv[1 : sys.argv.index("--")] if name != "--cuda"]:
    if unknown := [name for name in named if Path(name).resolve() not in pages]:
        sys.exit(f"not among this test's pages (see --cuda and tutorial.py): {' '.join(unknown)}")
    pages = [Path(name).resolve() for name in named]

# The pages' joined blocks all start with the same includes, which GCC then reads only once.
opening = "\n".join([*USUAL_INCLUDES, ""])
usual = write("usual.hpp", opening)
if "--cuda" not in sys.argv:
    run(*command[:-1], "-x", "c++-header", usual, "-o", "usual.hpp.gch")

# Stands for the header that docs/embedded.md has `nnet codegen --embed` write.
stand_in = (ROOT / "tests/support/stand_ins/model.hpp").read_text()
write("keywords.hpp", stand_in.replace("example", "keywords"))

with Checks() as check:
    for page in pages:
        for number, program in enumerate(programs_of(page), start=1):
            head_start = ["-include", usual] if program.startswith(opening) else []
            outcome = attempt(*command, *head_start, write("page.cpp", program))
            check(outcome.status == 0, f"{page.name}: program {number} compiles", outcome.output)
