"""Checks that a training program builds against an installed nnet, by pkg-config and by CMake."""

import os
import shlex

from projects import copy_of
from support import COMPILER, ROOT, SCRATCH, Checks, attempt, run, write

FITTED = "y = 2 x + 1\n"
PREFIX = SCRATCH / "a prefix"


def cmake_finds(request: str, target: str) -> bool:
    project = SCRATCH / request.replace(" ", "_")
    project.mkdir()
    write(
        f"{project.name}/CMakeLists.txt",
        "cmake_minimum_required(VERSION 3.16)\nproject(probe CXX)\n"
        f"find_package(nnet {request} REQUIRED)\nget_target_property(type {target} TYPE)\n",
    )
    return attempt("cmake", "-S", project, "-B", project / "build").status == 0


with Checks() as check:
    run("meson", "setup", "build", ROOT, "-Dheaders_only=true", "--prefix", PREFIX)
    run("meson", "install", "-C", "build")
    wanted, found = (
        {path.relative_to(folder) for path in folder.glob("include/**/*.hpp")}
        for folder in (ROOT, PREFIX)
    )
    check(found == wanted, f"all {len(wanted)} headers are installed", str(found ^ wanted))

    project = copy_of("cmake")
    os.environ["PKG_CONFIG_PATH"] = str(PREFIX / "share/pkgconfig")
    flags = shlex.split(run("pkg-config", "--cflags", "--libs", "nnet-io").output)
    check(f"-I{PREFIX}/include" in flags, "pkg-config points at the install", str(flags))
    run(*COMPILER, "-std=c++20", project / "main.cpp", *flags, "-o", "line")
    output = run(SCRATCH / "line").output
    check(output == FITTED, "a program built with pkg-config trains", output)

    version = run("pkg-config", "--modversion", "nnet").output.strip()
    os.environ["CMAKE_PREFIX_PATH"] = str(PREFIX.rename(SCRATCH / "moved"))
    run("cmake", "-S", project, "-B", project / "build")
    run("cmake", "--build", project / "build")
    output = run(project / "build/line").output
    check(output == FITTED, "a program built with CMake, from a moved install, trains", output)
    check(cmake_finds(f"{version} COMPONENTS io", "nnet::io"), "CMake finds the version, and io")
    check(not cmake_finds(f"{version}.1", "nnet::nnet"), "CMake refuses it for a later version")
