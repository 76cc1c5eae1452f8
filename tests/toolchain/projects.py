"""Builds the projects of examples/projects as their users would, outside the checkout."""

import os
import shlex
import shutil
from pathlib import Path

from support import COMPILER, ROOT, SCRATCH, run

os.environ["CXX"] = shlex.join(COMPILER)
os.environ["CXXFLAGS"] = "-Wall -Wextra -Werror"

FITTED = "y = 2 x + 1\n"  # what the project `cmake` prints


def repository() -> Path:
    """Of the tree as it is now, committed or not."""
    folder = SCRATCH / "nnet"
    for name in [name for name in os.environ if name.startswith("GIT_")]:
        del os.environ[name]
    os.environ["GIT_CONFIG_GLOBAL"] = os.devnull
    run("git", "init", "--initial-branch=main", folder)
    git = ["git", "-C", folder, "-c", "user.name=test", "-c", "user.email="]
    run(*git, "--work-tree", ROOT, "add", "--all")
    run(*git, "commit", "--message", "The tree")
    run(*git, "reset", "--hard")
    return folder


def system_without(*absent: str) -> Path:
    """A root folder with this system's headers, less the named entries of /usr/include."""
    root = SCRATCH / "_".join(["system", *absent])
    if not root.exists():
        (root / "usr/include").mkdir(parents=True)
        for entry in Path("/usr/include").iterdir():
            if entry.name not in absent:
                (root / "usr/include" / entry.name).symlink_to(entry)
    return root


def cmake_project(name: str, lines: str) -> Path:
    """The program of the project `cmake`, with other lines to build it."""
    project = shutil.copytree(ROOT / "examples/projects/cmake", SCRATCH / name)
    head = "cmake_minimum_required(VERSION 3.16)\nproject(line CXX)\n"
    (project / "CMakeLists.txt").write_text(head + lines)
    return project


def copy_of(project: str) -> Path:
    return shutil.copytree(ROOT / "examples/projects" / project, SCRATCH / project)


def meson_build(project: Path, *options: str) -> Path:
    """Without optimisation, which is quicker and leaves every inline function to the linker."""
    build = project / "build"
    run("meson", "setup", build, project, "-Doptimization=0", "-Ddebug=false", *options)
    run("meson", "compile", "-C", build, "-j", "1")
    return build


def build_with(name: str, wrap: str) -> Path:
    """Builds a project with nnet as a Meson subproject, from the first section of a wrap file."""
    project = copy_of(name)
    (project / "subprojects").mkdir()
    wrap += "\n[provide]\ndependency_names = nnet, nnet-io\n"
    (project / "subprojects/nnet.wrap").write_text(wrap)
    return meson_build(project, "--force-fallback-for=nnet")
