"""Runs nvcc, and fails if it has split a vector store or dropped the designators of an initialiser.

Usage: checked_nvcc.py NVCC ARGUMENT... -o OBJECT
"""

import re
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

# These kernels store whole quads, or nothing but scalars.
ELEMENT_WISE = re.compile(r"_ZN4nnet6detail3gpu\d+map_(table_)?kernel")
QUAD_LOAD = re.compile(r"\bld(\.global)?(\.nc)?\.v4\.[bf]32\b")
QUAD_STORE = re.compile(r"\bst(\.global)?\.v4\.[bf]32\b")
SCALAR_STORE = re.compile(r"\bst(\.global)?\.[bfu]32\b")

LINE_MARK = re.compile(r'^# \d+ "([^"]*)".*\n', re.MULTILINE)
# The first designator of a list after `=`, which nvcc may write as `name: value`. Other lists do
# not count, because nvcc rightly replaces a template argument by the values of all its members.
DESIGNATOR = re.compile(r"=\s*\{\s*(?:\.(\w+)|(\w+): )")


def designators_in(preprocessed: str) -> Counter[tuple[str, str]]:
    """Counts them by file and member, in the files of this project."""
    project = Path(__file__).resolve().parents[2]
    _, *parts = LINE_MARK.split(preprocessed)
    texts: dict[str, list[str]] = {}
    for name, text in zip(parts[::2], parts[1::2], strict=True):
        texts.setdefault(name, []).append(text)
    return Counter(
        (name, dotted or plain)
        for name, pieces in texts.items()
        if Path(name).resolve().is_relative_to(project)
        for dotted, plain in DESIGNATOR.findall("".join(pieces))
    )


def dropped_designators(source: str, host_code: str) -> Iterator[str]:
    """In a template, nvcc turns `x = {.a = 1, .c = 2}` into `x = {1, 2}` for the host compiler."""
    written = designators_in(source)
    if not written:
        yield "the source has no designated initialiser"
    for name, member in written - designators_in(host_code):
        yield f"nvcc dropped the designator .{member} in {name}: name the type before the braces"


def split_stores(ptx: str) -> Iterator[str]:
    """A store of a quad is one vector store, with four scalar ones beside it for a row's end."""
    checked = 0
    for kernel in ptx.split(".entry ")[1:]:
        if not ELEMENT_WISE.match(kernel):
            continue
        quads = len(QUAD_STORE.findall(kernel))
        scalars = len(SCALAR_STORE.findall(kernel))
        if quads == 0 and not QUAD_LOAD.search(kernel):
            continue
        checked += 1
        if scalars > 4 * quads:
            name = kernel.partition("(")[0]
            yield f"{quads} stores of 16 bytes and {scalars} of 4 in {name}"
    if checked == 0:
        yield "no element-wise kernel moves 16 bytes at once"


def main() -> int:
    command = sys.argv[1:]
    output = Path(command[command.index("-o") + 1])
    with tempfile.TemporaryDirectory(dir=output.parent) as folder:
        status = subprocess.run([*command, "--keep", "--keep-dir", folder], check=False).returncode
        if status:
            return status

        def kept(pattern: str) -> str:
            return "".join(path.read_text() for path in Path(folder).glob(pattern))

        faults = [
            *split_stores(kept("*.ptx")),
            *dropped_designators(kept("*.cpp4.ii"), kept("*.cudafe1.cpp")),
        ]
    for fault in faults:
        print(f"{output}: {fault}", file=sys.stderr)
    if faults:
        output.unlink()
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
