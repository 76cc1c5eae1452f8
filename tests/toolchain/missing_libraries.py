"""Checks that CMake, Meson and the compiler name a missing library, and say how to get it."""

import json
import re

from projects import cmake_project, system_without
from support import BASE_FLAGS, COMPILER, ROOT, SCRATCH, Checks, Outcome, attempt, run, write

ADVICE = dict(re.findall(r"(?m)^(\w+)=(.*)$", (ROOT / "packaging/dependencies.txt").read_text()))

# A header of nnet's, the library's entry in /usr/include, and words that must be in the error.
HEADERS = [
    ("nnet.hpp", "boost", ADVICE["Boost"]),
    ("nnet.hpp", "hwy", ADVICE["hwy"]),
    ("io/safetensors.hpp", "nlohmann", ADVICE["nlohmann_json"]),
    ("io/onnx.hpp", "protozero", ADVICE["protozero"]),
    ("io/csv.hpp", "csv.h", "libcsv-dev"),
    ("optim/preconditioning/dense.hpp", "eigen3", "libeigen3-dev"),
    ("train/mpi.hpp", "mpi.h", "libopenmpi-dev"),
]


def says(outcome: Outcome, *advice: str) -> bool:
    return all(words in " ".join(outcome.output.split()) for words in advice)


def cmake(name: str, lines: str, *absent: str) -> Outcome:
    """On a system that has bare headers, and no CMake packages."""
    project = cmake_project(name, lines)
    return attempt(
        *("cmake", "-S", project, "-B", project / "build", f"-Dnnet_DIR={PACKAGE}"),
        f"-DCMAKE_FIND_ROOT_PATH={system_without(*absent)}",
        *(f"-DCMAKE_FIND_ROOT_PATH_MODE_{kind}=ONLY" for kind in ("INCLUDE", "PACKAGE")),
        "-DCMAKE_IGNORE_PATH=/usr/lib;/usr/share",
    )


def meson(absent: str, *options: str) -> Outcome:
    system = system_without(absent)
    hidden = [f"PKG_CONFIG_LIBDIR={system}", "CMAKE=false", f"BOOST_ROOT={system}/usr"]
    flags = f"-Dcpp_args=--sysroot={system}"
    return attempt("env", *hidden, "meson", "setup", f"without_{absent}", ROOT, flags, *options)


PACKAGE = SCRATCH / "prefix/share/cmake/nnet"
with Checks() as check:
    for header, absent, advice in HEADERS:
        source = write("main.cpp", f"#include <nnet/{header}>\n")
        system = f"--sysroot={system_without(absent)}"
        outcome = attempt(*COMPILER, *BASE_FLAGS, system, "-M", "-Wfatal-errors", source)
        right = outcome.status != 0 and says(outcome, advice)
        check(right, f"without {absent}, {header} says how to get it", outcome.output)

    for absent, name in (("boost", "Boost"), ("hwy", "hwy"), ("nlohmann", "nlohmann_json")):
        outcome = meson(absent, "-Dcli=true")
        right = outcome.status != 0 and says(outcome, ADVICE[name])
        check(right, f"without {absent}, Meson says how to get it", outcome.output)

    run("meson", "setup", "build", ROOT, "--prefix", SCRATCH / "prefix")
    run("meson", "install", "-C", "build")
    checkout = f'add_subdirectory("{ROOT}" nnet)\n'
    package = "find_package(nnet REQUIRED)\n"
    for name, lines in (("add_subdirectory", checkout), ("find_package", package)):
        outcome = cmake(name, lines, "boost", "hwy")
        right = outcome.status != 0 and says(outcome, ADVICE["Boost"], ADVICE["hwy"])
        check(right, f"{name} names both Boost and Highway", outcome.output)
        outcome = cmake(f"{name}_bare", lines, "nlohmann")
        check(outcome.status == 0, f"{name} needs only their bare headers", outcome.output)
    outcome = cmake("io", "find_package(nnet REQUIRED COMPONENTS io)\n", "nlohmann")
    right = outcome.status != 0 and says(outcome, ADVICE["nlohmann_json"])
    check(right, "the component io names nlohmann/json", outcome.output)

    manifest = json.loads((ROOT / "vcpkg.json").read_text())
    version = json.loads(run("meson", "introspect", "build", "--projectinfo").output)["version"]
    check(manifest["version"] == version, f"the vcpkg manifest has the version {version}")
