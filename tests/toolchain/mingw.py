"""Checks that nnet and <windows.h> leave each other alone, and that AVX needs no option."""

import re

from support import BASE_FLAGS, COMPILER, ROOT, Checks, attempt, run, write

pages = [ROOT / "README.md", *ROOT.glob("docs/**/*.md")]
manual = "".join(page.read_text(encoding="utf-8") for page in pages)
documented = set(re.findall(r"<(nnet/[\w/]+\.hpp)>", manual))
headers = sorted(header for header in documented if not re.search("cuda|mpi", header))
library = "".join(f"#include <{header}>\n" for header in headers)
api = (ROOT / "include/nnet/system/windows_api.hpp").read_text(encoding="utf-8")
compiler = [*COMPILER, *BASE_FLAGS, "-Wall", "-Wextra", "-Wpedantic", "-Werror"]

# libstdc++ defines NOMINMAX, so these two are added as other toolchains get them.
WINDOWS_FIRST = f"""#include <windows.h>
#define min(a, b) (((a) < (b)) ? (a) : (b))
#define max(a, b) (((a) > (b)) ? (a) : (b))
{library}
static_assert(min(1, 2) == 1 && max(1, 2) == 2 && ERROR == 0);
"""
WINDOWS_LAST = f"""{library}
#if defined(_WINDOWS_) || defined(_WINDEF_) || defined(_MINWINDEF_) || defined(ERROR)
#error nnet has brought in the macros of Windows
#endif
#include <windows.h>
#define DELETE_ACCESS DELETE
""" + "".join(
    f"static_assert(nnet::detail::windows::{name} == {name.upper()});\n"
    for name in re.findall(r"(\w+) = (?:0x)?[\dA-F]+[,;]", api)
)
VECTORS = """#include <nnet/backend/cpu/highway.hpp>
using namespace nnet::detail;
auto twice(float_vector a) { return from_bits(bits_of(hn::Add(a, a))); }
"""

with Checks() as check:
    for name, code in {"first": WINDOWS_FIRST, "last": WINDOWS_LAST}.items():
        outcome = attempt(*compiler, "-fsyntax-only", write(f"{name}.cpp", code))
        check(outcome.status == 0, f"<windows.h> may come {name}", outcome.output)

    for level in ("v3", "v4"):
        run(*compiler, f"-march=x86-64-{level}", "-c", write("vectors.cpp", VECTORS), "-o", "v.o")
        moves = run("x86_64-w64-mingw32-objdump", "-d", "v.o").output
        aligned = re.findall(r"vmov(?:aps|apd|dqa).*", moves)
        check("vmovups" in moves and not aligned, f"no move is aligned at {level}", str(aligned))
