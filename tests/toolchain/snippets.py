"""Finds the C++ blocks of a Markdown page and makes programs of them."""

import re
from dataclasses import dataclass
from pathlib import Path

BLOCK = re.compile(
    r"(?P<marker><!-- at namespace scope -->\s*)?^ *```(?:cpp|c\+\+) *\n(?P<code>.*?)^ *``` *$",
    re.MULTILINE | re.DOTALL,
)
INCLUDE = re.compile(r"^ *#include\b.*$", re.MULTILINE)
USUAL_INCLUDES = ["#include <nnet/nnet.hpp>", "#include <iostream>", "#include <vector>"]


@dataclass
class Block:
    code: str  # opens with a #line, so that errors point into the page
    at_namespace_scope: bool

    @property
    def is_program(self) -> bool:
        return re.search(r"\bint main\(", self.code) is not None


def blocks_of(page: Path) -> list[Block]:
    text = page.read_text(encoding="utf-8")
    blocks = []
    for match in BLOCK.finditer(text):
        line = text.count("\n", 0, match.start("code")) + 1
        blocks.append(Block(f'#line {line} "{page}"\n{match["code"]}', bool(match["marker"])))
    return blocks


def programs_of(page: Path) -> list[str]:
    """Each whole program of the page, and one more that joins its other blocks in order."""
    blocks = blocks_of(page)
    programs = [block.code for block in blocks if block.is_program]
    if parts := [block for block in blocks if not block.is_program]:
        includes = [line for part in parts for line in INCLUDE.findall(part.code)]
        outside = [INCLUDE.sub("", part.code) for part in parts if part.at_namespace_scope]
        inside = [INCLUDE.sub("", part.code) for part in parts if not part.at_namespace_scope]
        lines = [*USUAL_INCLUDES, *includes, *outside, "int main() {", *inside, "}\n"]
        programs.append("\n".join(lines))
    return programs
