"""Checks that each name in the nnet columns of docs/pytorch.md is in the library's code."""

import re

from support import ROOT, Checks

TABLE = re.compile(r"^\| PyTorch \| nnet \|.*\n\|[-|]+\n((?:\|.*\n)+)", re.MULTILINE)
NOT_CODE = re.compile(r'//[^\n]*|"(?:\\.|[^"\\\n])*"')
# Capitals and single letters stand for what the reader supplies.
NAME = re.compile(r"\b[a-z][a-z0-9_]+\b")

headers = "\n".join(path.read_text(encoding="utf-8") for path in ROOT.glob("include/**/*.hpp"))
known = set(NAME.findall(NOT_CODE.sub("", headers)))
page = (ROOT / "docs/pytorch.md").read_text(encoding="utf-8")

with Checks() as check:
    for table in TABLE.findall(page):
        column = " ".join(row.split("|")[2] for row in table.splitlines())
        names = NAME.findall(" ".join(re.findall(r"`([^`]*)`", column)))
        unknown = sorted(set(names) - known)
        claim = f"the {len(set(names))} names of the table that opens with {names[0]} exist"
        check(not unknown, claim, " ".join(unknown))
