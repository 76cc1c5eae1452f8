"""Checks FetchContent and add_subdirectory, and the options that the targets give each compiler."""

import json
import os
import re
import shutil
from pathlib import Path

from projects import FITTED, cmake_project, repository
from support import ROOT, SCRATCH, Checks, run

# The lines of the manual, which end with the program `line`.
MANUAL = re.findall(r"```cmake\n(.*?)```", (ROOT / "docs/installing.md").read_text(), re.DOTALL)
[FETCH] = [block for block in MANUAL if "FetchContent" in block]

# The program is in a folder beside the one that brings nnet in, and saves its model.
SIBLINGS = "add_subdirectory(outside)\nadd_subdirectory(program)\n"
SAVING = """\
#include <nnet/io/safetensors.hpp>
#include <nnet/nnet.hpp>
int main() {
    const nnet::model<nnet::sequential<nnet::input<1>, nnet::affine<1>>> model{nnet::seed{1}};
    nnet::save(model, "line.safetensors");
}
"""

# A library that uses nnet must be able to export its own targets.
EXPORTING = f"""\
add_subdirectory("{ROOT}" nnet)
add_library(line STATIC main.cpp)
target_link_libraries(line PUBLIC nnet::nnet)
install(TARGETS line EXPORT line)
install(EXPORT line DESTINATION cmake)
"""


def windows_command(name: str, compiler: str | Path) -> list[str]:
    """What a build for Windows would compile with. Nothing is compiled."""
    project = cmake_project(name, EXPORTING)
    run(
        *("cmake", "-S", project, "-B", project / "build", "-DCMAKE_SYSTEM_NAME=Windows"),
        *(f"-DCMAKE_CXX_COMPILER={compiler}", "-DCMAKE_CXX_COMPILER_WORKS=ON"),
        "-DCMAKE_TRY_COMPILE_TARGET_TYPE=STATIC_LIBRARY",
        "-DCMAKE_EXPORT_COMPILE_COMMANDS=ON",
        "-DCMAKE_CXX_USE_RESPONSE_FILE_FOR_INCLUDES=OFF",
    )
    [entry] = json.loads((project / "build/compile_commands.json").read_text())
    return entry["command"].split()


with Checks() as check:
    url = repository().as_uri()
    project = cmake_project("fetched", FETCH.replace("file:///path/to/nnet", url))
    run("cmake", "-S", project, "-B", project / "build")
    built = re.findall(r"Built target (\S+)", run("cmake", "--build", project / "build").output)
    check(built == ["line"], "FetchContent adds nothing to build", str(built))
    output = run(project / "build/line").output
    check(output == FITTED, "a program built with FetchContent, from a git URL, trains", output)
    run("cmake", "--install", project / "build", "--prefix", "prefix")
    check(not (SCRATCH / "prefix").exists(), "nnet adds nothing to its parent's install")

    project = cmake_project("vendored", SIBLINGS)
    run("git", "clone", url, project / "outside/nnet")
    (project / "outside/CMakeLists.txt").write_text("add_subdirectory(nnet)\n")
    (project / "program").mkdir()
    (project / "program/main.cpp").write_text(SAVING)
    (project / "program/CMakeLists.txt").write_text(
        "add_executable(saving main.cpp)\ntarget_link_libraries(saving PRIVATE nnet::io)\n"
    )
    run("cmake", "-S", project, "-B", project / "build")
    run("cmake", "--build", project / "build")
    run(project / "build/program/saving")
    saved = (SCRATCH / "line.safetensors").read_bytes()
    check(b"weight" in saved, "a program built with add_subdirectory saves through nnet::io")

    del os.environ["CXXFLAGS"]
    command = windows_command("mingw", "x86_64-w64-mingw32-g++-posix")
    wanted = {"-Wa,-muse-unaligned-vector-move", "-Wa,-mbig-obj"}
    check(wanted <= set(command), f"MinGW gets {sorted(wanted)}", str(command))

    # Under this name Clang takes MSVC's options, and CMake treats it as MSVC.
    (SCRATCH / "clang-cl").symlink_to(shutil.which("clang-19"))
    command = windows_command("msvc", SCRATCH / "clang-cl")
    wanted = {"/bigobj", "/utf-8"}
    check(wanted <= set(command), f"clang-cl gets {sorted(wanted)}", str(command))
