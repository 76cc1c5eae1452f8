"""Joins C++ files into one, so that the headers and templates that they share are compiled once.

Usage: unity.py OUTPUT SOURCE...

The text is copied rather than included, because some warnings apply only to the main file.
"""

import re
import sys
from collections.abc import Iterable
from pathlib import Path

INCLUDES = re.compile(r".*^#include[^\n]*\n(?:#endif[^\n]*\n)*", re.MULTILINE | re.DOTALL)
TEST_NAMESPACE = re.compile(r"^(namespace|\} // namespace) test\b(?= \{$|$)", re.MULTILINE)
HAS_MAIN = re.compile(r"^int main\(", re.MULTILINE)
MACRO = re.compile(r"^#define (\w+)", re.MULTILINE)


def isolated(source: Path, text: str, namespace: str) -> str:
    """Moves a test's or a program's names into a namespace of their own."""
    if TEST_NAMESPACE.search(text):
        return TEST_NAMESPACE.sub(rf"\1 test::{namespace}", text)
    head = match[0] if (match := INCLUDES.match(text)) else ""
    line = head.count("\n") + 1
    return (
        f"{head}namespace {namespace} {{ // NOLINT(modernize-concat-nested-namespaces)\n"
        f'#line {line} "{source}"\n{text[len(head) :]}}}\n'
    )


def join(sources: Iterable[Path]) -> str:
    parts = []
    for number, source in enumerate(map(Path.resolve, sources)):
        text = source.read_text(encoding="utf-8")
        is_program = HAS_MAIN.search(text) and "DOCTEST" not in text
        if is_program:  # for clang-tidy; in a namespace, main has no implicit return
            text = HAS_MAIN.sub(
                "/* NOLINT(*-anonymous-namespace) */ [[maybe_unused]] static int main(", text
            )
            parts += ['#pragma clang diagnostic ignored "-Wreturn-type"\n']
        if source.stem.endswith("_test") or is_program:
            text = isolated(source, text, f"file_{number}")
        # Any #undef also makes clang-tidy forget the includes, which the next file may repeat.
        macros = [*MACRO.findall(text), "NNET_END_OF_FILE"]
        parts += [f'#line 1 "{source}"\n', text, "#define NNET_END_OF_FILE\n"]
        parts += [f"#undef {macro}\n" for macro in macros]
    return "".join(parts)


if __name__ == "__main__":
    output, *inputs = map(Path, sys.argv[1:])
    output.write_text(join(inputs), encoding="utf-8")
