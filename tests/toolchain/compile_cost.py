"""Checks the time and memory that one plain compiler line takes, and runs what it builds.

Machines differ by a factor of two, so time is measured against a yardstick: a small program that
uses std::regex, compiled in the same run. Seconds are those of a machine that takes 3 for that.
Other work on the machine only ever adds time, so a compilation that is over its limit is timed
again, right after the yardstick, up to three times in all.
"""

from pathlib import Path

from snippets import blocks_of
from support import BASE_FLAGS, COMPILER, HERE, ROOT, SCRATCH, Checks, attempt, run, write

MOST_MEGABYTES = 1000
FLAGS = [*COMPILER, *BASE_FLAGS, "-O2", "-march=native"]
YARDSTICK = """#include <regex>
int main(int, char** argv) { return std::regex_match(argv[0], std::regex{".*"}) ? 0 : 1; }
"""


def slowness() -> float:
    return run(*FLAGS, write("yardstick.cpp", YARDSTICK), "-o", "program").seconds / 3


def measure(check: Checks, name: str, most_seconds: int, *source: str | Path) -> None:
    for _ in range(3):
        factor = slowness()
        cost = run(*FLAGS, *source, "-o", "program")
        seconds = cost.seconds / factor
        if seconds < most_seconds:
            break
    check(
        seconds < most_seconds,
        f"{name}: {seconds:.1f} s ({cost.seconds:.1f} s here), under {most_seconds}",
    )
    check(
        cost.megabytes < MOST_MEGABYTES, f"{name}: {cost.megabytes:.0f} MB, under {MOST_MEGABYTES}"
    )
    outcome = attempt(SCRATCH / "program")
    check(outcome.status == 0, f"{name}: runs", outcome.output)


with Checks() as check:
    for layers, seconds in {8: 15, 32: 25, 128: 45}.items():
        measure(check, f"{layers} layers", seconds, f"-DLAYERS={layers}", HERE / "deep.cpp")
    first_example = write("readme.cpp", blocks_of(ROOT / "README.md")[0].code)
    measure(check, "the README's first example", 15, first_example)
