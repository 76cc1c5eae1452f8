"""Checks that a training program builds against an installed nnet, by pkg-config and by CMake."""

import json
import os
import shlex
from pathlib import Path

from projects import FITTED, cmake_project, copy_of
from support import COMPILER, ROOT, SCRATCH, Checks, attempt, run

PREFIX = SCRATCH / "a prefix"


def cmake_finds(request: str, target: str) -> bool:
    lines = f"find_package(nnet {request} REQUIRED)\nget_target_property(type {target} TYPE)\n"
    project = cmake_project(request.replace(" ", "_"), lines)
    return attempt("cmake", "-S", project, "-B", project / "build").status == 0


def introspect(build: str, what: str) -> list | dict:
    return json.loads(run("meson", "introspect", build, f"--{what}").output)


with Checks() as check:
    run("meson", "setup", "build", ROOT, "--prefix", PREFIX)
    run("meson", "install", "-C", "build")
    check(introspect("build", "targets") == [], "a plain install compiles nothing")
    sought = {library["name"] for library in introspect("build", "dependencies")}
    needed = {"boost", "libhwy", "nlohmann_json", "threads"}
    check(sought <= needed, "it looks for no library of the tests", str(sought))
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

    run("meson", "setup", "program", ROOT, "-Dcli=true", "--prefix", PREFIX)
    installed = introspect("program", "installed").values()
    check(str(PREFIX / "bin/nnet") in installed, "-Dcli=true would install the nnet program")
    folders = {Path(target["defined_in"]).parent for target in introspect("program", "targets")}
    check(folders == {ROOT / "tools"}, "and would build nothing else", str(folders))
