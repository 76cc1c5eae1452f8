"""Follows docs/tutorial.md as a reader would, and checks that its commands print what it shows.

A C++ block adds to the file that its first line names. A shell block is run if a text block, its
output, comes next.
"""

import re
import shlex
from itertools import pairwise

from support import COMPILER, ROOT, SCRATCH, Checks, attempt

PAGE = ROOT / "docs/tutorial.md"
BLOCK = re.compile(r"^```(?P<language>\w+)\n(?P<text>.*?)^```$", re.MULTILINE | re.DOTALL)
FILE_NAME = re.compile(r"// (\w+\.[ch]pp)(?:, continued)?\n")
DECIMAL = re.compile(r"(\d+\.\d+)")
INSTRUCTION_SET = re.compile(r"(?<=on cpu \()[^,]+")

# The page's `g++` is the compiler under test. It does not optimise, to keep the test short.
SHELL_SETUP = f"""
set -e
NNET={shlex.quote(str(ROOT))}
g++() {{ command {shlex.join(COMPILER)} "$@" -O0 -Wall -Wextra -Werror; }}
"""


def pieces(output):
    """Text and decimal numbers in turn, without the name of this processor's instruction set."""
    return DECIMAL.split(INSTRUCTION_SET.sub("", output))


def is_near(shown, found):
    """Whether two decimals have as many places, and differ by at most 1 in the last."""
    same_places = len(shown.partition(".")[2]) == len(found.partition(".")[2])
    return same_places and abs(int(shown.replace(".", "")) - int(found.replace(".", ""))) <= 1


def agrees(shown, found):
    """The page allows the last digit to depend on the processor and the compiler."""
    shown, found = pieces(shown), pieces(found)
    return shown[::2] == found[::2] and all(map(is_near, shown[1::2], found[1::2]))


blocks = list(BLOCK.finditer(PAGE.read_text(encoding="utf-8")))

with Checks() as check:
    commands = ""
    for block, following in pairwise([*blocks, None]):
        if block["language"] == "cpp":
            name = FILE_NAME.match(block["text"])
            check(name is not None, f"a block names its file: {block['text'].splitlines()[0]}")
            if name:
                with (SCRATCH / name[1]).open("a", encoding="utf-8") as file:
                    file.write(block["text"])
        elif block["language"] == "sh" and following and following["language"] == "text":
            commands += block["text"]
            outcome = attempt("bash", "-c", SHELL_SETUP + block["text"])
            passed = outcome.status == 0 and agrees(following["text"], outcome.output)
            last = block["text"].splitlines()[-1]
            check(passed, f"{last} prints what the page shows", outcome.output)

    for source in sorted(SCRATCH.glob("*.cpp")):
        check(source.name in commands.split(), f"{source.name} is built")
