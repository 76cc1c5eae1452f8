"""Checks which instruction set each -march picks, and that objects with other flags link safely."""

import platform
from pathlib import Path

from support import (
    BASE_FLAGS,
    COMPILER,
    HERE,
    NVCC,
    NVCC_FLAGS,
    SCRATCH,
    Checks,
    attempt,
    run,
    skip,
    write,
)

if platform.machine() != "x86_64":
    skip("these flags are for x86-64")

CHOICES = {
    "": "SSE",
    "-march=haswell": "AVX2",
    "-march=x86-64-v3": "AVX2",
    "-march=alderlake": "AVX2",
    "-march=x86-64-v4": "AVX-512",
    "-march=icelake-server": "AVX-512",
    "-march=sapphirerapids": "AVX-512",
    "-march=sandybridge": "SSE",
}


def parts_that_run_here() -> dict[str, tuple[list[str], str]]:
    """For each object, the command that compiles it and the instruction set it should report."""
    features = Path("/proc/cpuinfo").read_text().split()
    compiler = [*COMPILER, *BASE_FLAGS]
    # Without optimisation every inline function is a symbol, of which the linker keeps one copy.
    parts = {"plain": (compiler, "SSE")}
    if "avx2" in features:
        parts["avx2"] = ([*compiler, "-O2", "-march=x86-64-v3", "-DNDEBUG"], "AVX2")
    if "avx512vl" in features:
        parts["avx512"] = ([*compiler, "-march=x86-64-v4"], "AVX-512")
    if NVCC:
        parts["nvcc"] = ([NVCC, *NVCC_FLAGS], "SSE")
    return parts


def reports_of(names: list[str]) -> list[str]:
    """Links the objects in this order, and gives the line that each one prints."""
    declarations = "".join(f"void {name}();" for name in names)
    calls = "".join(f"{name}();" for name in names)
    main = write("main.cpp", f"{declarations} int main() {{ {calls} }}\n")
    linker = [NVCC] if "nvcc" in names else COMPILER
    run(*linker, main, *(f"{name}.o" for name in names), "-o", "mixed")
    return run(SCRATCH / "mixed").output.splitlines()


with Checks() as check:
    for flag, expected in CHOICES.items():
        source = write(
            "choice.cpp",
            "#include <nnet/backend/cpu/highway.hpp>\n"
            f'static_assert(nnet::detail::instruction_set_name() == "{expected}");\n',
        )
        outcome = attempt(*COMPILER, *BASE_FLAGS, *flag.split(), "-fsyntax-only", source)
        check(outcome.status == 0, f"{flag or 'no -march'} picks {expected}", outcome.output)

    alone = {}
    for name, (command, expected) in parts_that_run_here().items():
        run(*command, f"-DPART={name}", "-c", HERE / "part.cpp", "-o", f"{name}.o")
        [alone[name]] = reports_of([name])
        check(alone[name].startswith(f"learnt on cpu ({expected},"), f"{name}: {alone[name]}")

    for order in [list(alone), list(reversed(alone))]:
        together = reports_of(order)
        check(
            together == [alone[name] for name in order],
            f"linked as {', '.join(order)}, each gives the same bits as alone",
            "\n".join(together),
        )
