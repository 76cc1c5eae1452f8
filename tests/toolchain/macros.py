"""Checks that nnet compiles after the macros of common headers, and leaves them as they were."""

import re

from support import BASE_FLAGS, COMPILER, MPI_FLAGS, ROOT, Checks, attempt, run, write

INCLUDE = ROOT / "include"
HIDE = '#include "nnet/core/hide_macros.hpp"'
RESTORE = '#include "nnet/core/restore_macros.hpp"'
PLATFORM = ["X11/Xlib.h", "X11/Xutil.h", "curses.h", "term.h", "termios.h", "sys/sysmacros.h"]


def includes(headers):
    return "".join(f"#include <{header}>\n" for header in headers)


def text_of(header):
    return (INCLUDE / header).read_text(encoding="utf-8")


pages = [ROOT / "README.md", *ROOT.glob("docs/**/*.md")]
manual = "".join(page.read_text(encoding="utf-8") for page in pages)
documented = sorted(set(re.findall(r"<(nnet/[\w/]+\.hpp)>", manual)))
library = includes(header for header in documented if header != "nnet/cuda.hpp")
names = re.findall(r"^#undef (\w+)", text_of("nnet/core/hide_macros.hpp"), re.MULTILINE)
compiler = [*COMPILER, *BASE_FLAGS, *MPI_FLAGS]

with Checks() as check:
    for header in documented:
        lines = [line for line in text_of(header).splitlines() if line.startswith("#include")]
        check(lines[0] == HIDE and lines[-1] == RESTORE, f"{header} puts the macros aside")

    # Each name becomes a number, which spoils any declaration and can be compared afterwards.
    before = "".join(f"#undef {name}\n#define {name} 7\n" for name in names)
    after = "".join(f"static_assert({name} == 7);\n" for name in names)
    source = write("after_macros.cpp", includes(PLATFORM) + before + library + after)
    outcome = attempt(*compiler, "-fsyntax-only", source)
    check(outcome.status == 0, "nnet compiles after them, and gives them back", outcome.output)

    definitions = run(*compiler, "-E", "-dD", write("alone.cpp", library)).output
    lost = set(names) & set(re.findall(r"^#define (\w+)", definitions, re.MULTILINE))
    check(not lost, "none is defined by a header that nnet includes", str(lost))
