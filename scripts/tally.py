"""Counts the doctest cases and script tests in Meson's logs, and prints `N passed, N failed`."""

import argparse
import json
import re
import sys
from collections import Counter
from pathlib import Path

DOCTEST_SUMMARY = re.compile(
    r"^\[doctest\] test cases: +\d+ \| +(\d+) passed \| +(\d+) failed \| +(\d+) skipped",
    re.MULTILINE,
)


def count_test(result: str, output: str, *, is_doctest: bool) -> Counter[str]:
    """Counts a doctest program by its cases and anything else as one test."""
    if result == "SKIP":
        return Counter(skipped=1)
    if not is_doctest:
        return Counter(passed=1) if result == "OK" else Counter(failed=1)
    summaries = DOCTEST_SUMMARY.findall(output)
    passed, failed, skipped = map(int, summaries[-1]) if summaries else (0, 0, 0)
    # A time-out, a sanitizer's report or an early exit fails the program without failing a case.
    if result != "OK" or passed + skipped == 0:
        failed = max(failed, 1)
    return Counter(passed=passed, failed=failed, skipped=skipped)


def count_run(outcome: str, log: Path) -> tuple[Counter[str], str]:
    """Gives one configuration's counts, and a note where they need one."""
    if outcome == "unsupported":
        return Counter(skipped=1), " (this machine lacks its instruction set or toolkit)"
    counts: Counter[str] = Counter()
    for line in log.read_text().splitlines() if log.exists() else []:
        test = json.loads(line)
        is_doctest = re.match(r"(\w+:)?doctest(\+short)? / ", test["name"]) is not None
        counts += count_test(test["result"], test.get("stdout", ""), is_doctest=is_doctest)
    if not counts:
        return Counter(failed=1), " (the build failed)" if outcome == "failed" else " (no tests)"
    if outcome == "failed" and not counts["failed"]:
        return counts + Counter(failed=1), " (the run did not finish)"
    return counts, ""


def describe(counts: Counter[str]) -> str:
    skipped = f", {counts['skipped']} skipped" if counts["skipped"] else ""
    return f"{counts['passed']} passed, {counts['failed']} failed{skipped}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--run",
        action="append",
        nargs=3,
        required=True,
        metavar=("NAME", "OUTCOME", "LOG"),
        help="a configuration; succeeded, failed or unsupported; and its testlog.json",
    )
    total: Counter[str] = Counter()
    for name, outcome, log in parser.parse_args().run:
        counts, note = count_run(outcome, Path(log))
        print(f"  {name:<9} {describe(counts)}{note}")
        total += counts
    print(describe(total))
    return 1 if total["failed"] else 0


if __name__ == "__main__":
    sys.exit(main())
