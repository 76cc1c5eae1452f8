"""Runs clang-tidy on every .cpp file of some builds. A file in two builds is checked in the first.

Most of clang-tidy's time goes into walking the headers, so files that are compiled alike are
joined and checked as one. Programs are joined too, each in a namespace, with the flags of all.
"""

import argparse
import json
import re
import shlex
import subprocess
import sys
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

from unity import join

ROOT = Path(__file__).resolve().parents[1]
OWN_TO_A_FILE = re.compile(r" (-I\S+\.p|-MD|-MQ \S+|-MF \S+|-o \S+|-c \S+)(?= |$)")
OF_A_LIBRARY = re.compile(r" (-I\S+|-isystem ?\S+|-pthread|-fPIC)(?= |$)")
USING = re.compile(r"^using (?!namespace )([\w:, ]+);", re.MULTILINE)


@dataclass(frozen=True)
class Setting:
    build: Path
    flags: str
    config: Path
    kind: str  # only files of one kind are joined
    libraries: list[str] = field(default_factory=list, compare=False)


def kind_of(source: Path) -> str:
    if "DOCTEST_CONFIG_IMPLEMENT" in source.read_text():
        return str(source)
    return "test" if source.is_relative_to(ROOT / "tests") else "program"


def groups_of(builds: list[Path]) -> dict[Setting, list[Path]]:
    settings: dict[Path, Setting] = {}
    for build in builds:
        for entry in json.loads((build / "compile_commands.json").read_text()):
            source = (build / entry["file"]).resolve()
            if source.is_relative_to(ROOT / "build"):
                continue
            configs = (folder / ".clang-tidy" for folder in source.parents)
            flags = OWN_TO_A_FILE.sub("", entry["command"]).partition(" ")[2]
            setting = Setting(
                build,
                " ".join(OF_A_LIBRARY.sub("", flags).split()),
                next(filter(Path.exists, configs)),
                kind_of(source),
                OF_A_LIBRARY.findall(flags),
            )
            settings.setdefault(source, setting)
    groups = defaultdict(list)
    for source, setting in settings.items():
        groups[setting].append(source)
        joint = next(known for known in groups if known == setting).libraries
        joint += [flag for flag in setting.libraries if flag not in joint]
    return groups


def in_sources(report: str, unit: Path) -> str:
    """Turns the joined file's line numbers into those of its sources."""
    places, source, line = [], str(unit), 1
    for text in unit.read_text().splitlines():
        places.append(f"{source}:{line}")
        line += 1
        if marker := re.fullmatch(r'#line (\d+) "(.*)"', text):
            line, source = int(marker[1]), marker[2]
    return re.sub(rf"{re.escape(str(unit))}:(\d+)", lambda at: places[int(at[1]) - 1], report)


def unused_usings(source: Path) -> list[str]:
    """Those that clang-tidy would take for used, if a later file had the same name."""
    text = source.read_text()
    names = [name for names in USING.findall(text) for name in re.findall(r"::(\w+)(?:,|$)", names)]
    code = re.sub(r"//.*|#include.*", "", text)
    return [name for name in names if not re.search(rf"(?<!::)\b{name}\b", code)]


def check(number: int, setting: Setting, sources: list[Path]) -> bool:
    unit = setting.build / f"unit_{number}.cpp"
    unit.write_text(join(sources))
    command: list[str | Path] = ["clang-tidy-22", "--quiet", f"--config-file={setting.config}"]
    command += [unit, "--", *shlex.split(" ".join([*setting.libraries, setting.flags]))]
    command += [f"-iquote{folder}" for folder in sorted({source.parent for source in sources})]
    result = subprocess.run(command, cwd=setting.build, capture_output=True, text=True, check=False)
    unused = [f"{s}: error: unused using of {name}\n" for s in sources for name in unused_usings(s)]
    report = result.stdout + result.stderr if result.returncode else ""
    names = " ".join(source.name for source in sources)
    print(f"clang-tidy: {names}\n{in_sources(report, unit)}", *unused, sep="", end="", flush=True)
    return result.returncode == 0 and not unused


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, required=True)
    parser.add_argument("builds", nargs="+", type=lambda folder: Path(folder).resolve())
    options = parser.parse_args()
    # The largest go first, so that no core is left with one of them at the end.
    groups = sorted(groups_of(options.builds).items(), key=lambda group: -len(group[1]))
    with ThreadPoolExecutor(options.jobs) as pool:
        runs = [pool.submit(check, number, *group) for number, group in enumerate(groups)]
    return 0 if runs and all(run.result() for run in runs) else 1


if __name__ == "__main__":
    sys.exit(main())
