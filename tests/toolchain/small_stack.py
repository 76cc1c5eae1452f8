"""Checks that a model of 10 million parameters needs no more than 128 KiB of stack."""

from support import BASE_FLAGS, COMPILER, HERE, Checks, attempt, run

with Checks() as check:
    for level in ["-O0", "-O2"]:
        run(*COMPILER, *BASE_FLAGS, level, "-march=native", HERE / "large.cpp", "-o", "large")
        # The limit holds for the pool's threads too. The environment would lie on the stack.
        outcome = attempt("env", "-i", "/bin/sh", "-c", "ulimit -s 128 && exec ./large")
        check(outcome.status == 0, f"at {level}", f"{outcome.output}exit status {outcome.status}")
