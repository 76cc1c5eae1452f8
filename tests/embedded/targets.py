"""Runs embedded models on the desktop or on an emulated board, and compares their outputs.

A case is a folder with model.hpp, input.f32 and expected.f32.
"""

import math
import re
import sys
from array import array
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1] / "toolchain"))
from support import BASE_FLAGS, COMPILER, ROOT, SCRATCH, Checks, attempt, run, write

__all__ = ["COMPILER", "ROOT", "SCRATCH", "Checks", "attempt", "run"]

TOLERANCE = 1e-5
STRICT = ["-Wall", "-Wextra", "-Wconversion", "-Werror", "-fno-exceptions", "-fno-rtti"]
MOST_STACK = 1024  # bytes, with optimisation
MOST_DATA = 256  # bytes that the start-up code copies to RAM, all of them the C library's
# Bytes. The CNN's residual needs three images of 25 x 5 x 16 at once, and no layer needs more.
MOST_SCRATCH = {"cnn": 3 * 25 * 5 * 16 * 4}
FORBIDDEN = re.compile(
    r"alloc|sbrk|free\b|operator (new|delete)|__cxa_|__gxx_|_Unwind|typeinfo|vtable|_GLOBAL__"
)


def written_by(writer: str) -> list[Path]:
    run(Path(writer).resolve(), "cases")
    if (words := SCRATCH / "cases/words").exists():
        # The ordinary model would refuse this last frame, whose token is beyond the table.
        for name, values in (("input.f32", [11, 0, 0]), ("expected.f32", [math.nan] * 6)):
            with (words / name).open("ab") as file:
                array("f", values).tofile(file)
    return sorted((SCRATCH / "cases").iterdir())


def check_outputs(check: Checks, case: Path, where: str) -> None:
    found, expected = (
        array("f", (case / name).read_bytes()) for name in ("output.f32", "expected.f32")
    )
    (case / "output.f32").unlink()
    pairs = zip(found, expected, strict=True)
    errors = [abs(a - b) for a, b in pairs if not (math.isnan(a) and math.isnan(b))]
    check(
        all(error <= TOLERANCE for error in errors) and max(expected) - min(expected) > 0.05,
        f"{case.name} {where}: its outputs vary, and are within {max(errors):.1e}",
    )


def on_desktop(check: Checks, cases: list[Path], *flags: str) -> None:
    includes = "".join(
        f'#define example {case.name}\n#include "{case}/model.hpp"\n#undef example\n'
        for case in cases
    )
    calls = " + ".join(
        f'test::run_embedded<embedded::{case.name}::model>("{case}")' for case in cases
    )
    source = write(
        "host.cpp",
        f'{includes}#include "{ROOT}/tests/embedded/on_host.hpp"\n'
        f"int main() {{ return {calls} == 0 ? 0 : 1; }}\n",
    )
    run(*COMPILER, *BASE_FLAGS, *STRICT, *flags, source, "-o", "host")
    outcome = attempt("./host")
    check(outcome.status == 0, "blocks, resets and refusals work", outcome.output)
    for case in cases:
        check_outputs(check, case, f"with {' '.join(flags)}")


def on_board(check: Checks, case: Path, core: str, optimise: str = "-O2") -> None:
    """Builds and runs examples/cortex_m, as a user would."""
    where = f"on {core} with {optimise}"
    for built in case.glob("*.o"):
        built.unlink()
    make = ["make", "--silent", "-C", case, "-f", ROOT / "examples/cortex_m/Makefile"]
    output = run(*make, f"CORE={core}", f"OPTIMISE={optimise}", "CXXFLAGS=-Werror", "run").output
    used = {name: int(number) for name, number in re.findall(r"^(\w+) (\d+)$", output, re.M)}
    check_outputs(check, case, where)

    firmware = case / "firmware.elf"
    symbols = run("arm-none-eabi-nm", "--demangle", "--print-size", firmware).output
    found = [line for line in symbols.splitlines() if FORBIDDEN.search(line)]
    check(not found, "  no allocator, exception, RTTI or constructor is linked", "\n".join(found))
    sections = run("arm-none-eabi-size", "-A", firmware).output
    size = {name: int(number) for name, number in re.findall(r"^\.(\S+) +(\d+)", sections, re.M)}
    weights = re.search(r"^0\w+ (\w+) \w .*description::values$", symbols, re.M)
    check(
        weights is not None and size["data"] <= MOST_DATA,
        "  the weights are in flash alone",
        sections,
    )
    check(optimise == "-O0" or used["stack"] <= MOST_STACK, "  the stack stays small", output)
    if case.name in MOST_SCRATCH:
        check(used["scratch"] <= MOST_SCRATCH[case.name], "  values share their memory", output)
    flash = sum(size.get(name, 0) for name in ("text", "rodata", "ARM.exidx", "data"))
    print(
        f"          bytes of flash {flash} (weights {int(weights[1], 16) if weights else '?'}), "
        f"RAM {size['data'] + size['bss']} (state {used['state']}, scratch {used['scratch']}), "
        f"stack {used['stack']}"
    )
