"""Checks the time and memory that one plain compiler line takes, and runs what it builds."""

from pathlib import Path

from snippets import blocks_of
from support import BASE_FLAGS, COMPILER, HERE, ROOT, SCRATCH, Checks, attempt, run, write

MOST_MEGABYTES = 1000


def measure(check: Checks, name: str, most_seconds: int, *source: str | Path) -> None:
    cost = run(*COMPILER, *BASE_FLAGS, "-O2", "-march=native", *source, "-o", "program")
    check(cost.seconds < most_seconds, f"{name}: {cost.seconds:.1f} s, under {most_seconds}")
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
