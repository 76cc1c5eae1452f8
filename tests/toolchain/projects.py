"""Builds the projects of examples/projects as their users would, outside the checkout."""

import os
import shlex
import shutil
from pathlib import Path

from support import COMPILER, ROOT, SCRATCH, run

os.environ["CXX"] = shlex.join(COMPILER)
os.environ["CXXFLAGS"] = "-Wall -Wextra -Werror"


def copy_of(project: str) -> Path:
    return shutil.copytree(ROOT / "examples/projects" / project, SCRATCH / project)


def meson_build(project: Path, *options: str) -> Path:
    """Without optimisation, which is quicker and leaves every inline function to the linker."""
    build = project / "build"
    run("meson", "setup", build, project, "-Doptimization=0", "-Ddebug=false", *options)
    run("meson", "compile", "-C", build, "-j", "1")
    return build
