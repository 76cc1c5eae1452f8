"""Checks that the pages' relative links and anchors resolve, and that the README lists each."""

import re
from collections import Counter
from functools import cache
from urllib.parse import unquote

from support import ROOT, Checks

README = ROOT / "README.md"
FOLDERS = ["bench", "docs", "examples", "packaging", "scripts", "tests", "tools"]
FENCED = re.compile(r"^ *```.*?^ *``` *$", re.MULTILINE | re.DOTALL)
CODE_SPAN = re.compile(r"`[^`\n]*`")
HEADING = re.compile(r"^#+ +(.*?) *$", re.MULTILINE)
RELATIVE_LINK = re.compile(r"\]\((?![a-z]+:)([^)\s]+)[^)]*\)")


@cache
def prose_of(page):
    return FENCED.sub("", page.read_text(encoding="utf-8"))


@cache
def anchors_of(page):
    """As GitHub makes them: a heading that repeats gets -1, -2 and so on."""
    names = Counter(
        re.sub(r"\]\([^)]*\)|[^\w -]", "", heading.lower()).replace(" ", "-")
        for heading in HEADING.findall(prose_of(page))
    )
    return {f"{name}-{n}" if n else name for name, count in names.items() for n in range(count)}


def links_in(text):
    return RELATIVE_LINK.findall(CODE_SPAN.sub("", text))


def target_of(link, page):
    path = unquote(link.partition("#")[0])
    return (page.parent / path).resolve() if path else page


def resolves(link, page):
    target, anchor = target_of(link, page), link.partition("#")[2]
    if not target.exists() or not target.is_relative_to(ROOT):
        return False
    return not anchor or (target.suffix == ".md" and anchor in anchors_of(target))


pages = [*ROOT.glob("*.md"), *(page for name in FOLDERS for page in ROOT.glob(f"{name}/**/*.md"))]

with Checks() as check:
    for page in sorted(pages):
        broken = [link for link in links_in(prose_of(page)) if not resolves(link, page)]
        check(not broken, f"the links of {page.relative_to(ROOT)} resolve", "\n".join(broken))

    index = prose_of(README).partition("\n## Manual\n")[2]
    listed = {target_of(link, README) for link in links_in(index)}
    missing = sorted(str(page) for page in set(ROOT.glob("docs/**/*.md")) - listed)
    check(not missing, "the README's index lists every page of docs/", "\n".join(missing))
