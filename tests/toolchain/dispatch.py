"""Checks that one binary picks its vectors at run time, as built by Meson, CMake or by hand."""

import hashlib

from processors import PROCESSORS, WIDEST
from projects import build_with, copy_of, repository
from support import BASE_FLAGS, COMPILER, SCRATCH, Checks, attempt, run

LEVELS = ["x86-64", "x86-64-v3", "x86-64-v4", "cooperlake"]

# In place of the model, which is slow to compile. It only names its vectors.
NAMER = """
#include <nnet/backend/cpu/highway.hpp>
#include "learner.hpp"
namespace {
struct namer : learner {
    void learn(float, float) override {}
    float predict(float x) override { return x; }
    std::string_view instruction_set() const override {
        return nnet::detail::instruction_set_name();
    }
};
std::unique_ptr<learner> make_namer() { return std::make_unique<namer>(); }
}
NNET_DEFINE_DISPATCHED(make_learner, make_namer);
"""


def check_meson(check, checkout):
    """nnet comes from an archive, as `meson dist` makes it."""
    run("meson", "setup", "release", checkout)
    run("meson", "dist", "-C", "release", "--formats", "gztar", "--no-tests")
    [archive] = SCRATCH.glob("release/meson-dist/*.tar.gz")
    build = build_with(
        "processors",
        f"[wrap-file]\ndirectory = {archive.name.removesuffix('.tar.gz')}\n"
        f"source_url = {archive.as_uri()}\nsource_filename = {archive.name}\n"
        f"source_hash = {hashlib.sha256(archive.read_bytes()).hexdigest()}",
    )
    program = build / "processors"
    for name, (launcher, expected) in PROCESSORS.items():
        outcome = attempt(*launcher, program)
        right = outcome.status == 0 and outcome.output.endswith(f"{expected}: f(3) = 7\n")
        check(right, f"on {name} it trains with {expected}", outcome.output)
    for level in LEVELS:
        symbols = run("nm", "--extern-only", "--defined-only", build / f"lib{level}.a").output
        shared = [line for line in symbols.splitlines() if " W " in line or " T " in line]
        check(not shared, f"the build for {level} shares no function", symbols)
    outcome = attempt("env", "NNET_MAX_CPU_LEVEL=avx2", program)
    check("expected x86-64, x86-64-v3" in outcome.output, "a wrong level is named", outcome.output)


def check_cmake(check, checkout, project):
    run("meson", "setup", "install", checkout, "--prefix", SCRATCH / "prefix")
    run("meson", "install", "-C", "install")
    settings = ["-DCMAKE_BUILD_TYPE=Release", "-DCMAKE_INTERPROCEDURAL_OPTIMIZATION=ON"]
    run("cmake", "-S", project, "-B", "cmake", f"-DCMAKE_PREFIX_PATH={SCRATCH}/prefix", *settings)
    run("cmake", "--build", "cmake")
    for name, (launcher, expected) in PROCESSORS.items():
        output = attempt(*launcher, SCRATCH / "cmake/processors").output
        check(output.endswith(f"{expected}: f(3) = 3\n"), f"with CMake, {name}: {expected}", output)


def check_by_hand(check, project):
    compiler = [*COMPILER, *BASE_FLAGS]
    for level in LEVELS:
        run(*compiler, f"-march={level}", "-c", project / "learner.cpp", "-o", f"{level}.o")
    for caller in ("-fno-whole-program", "-fwhole-program"):
        run(*compiler, caller, "-c", project / "main.cpp")
        run(*compiler, "main.o", *(f"{level}.o" for level in LEVELS), "-o", "unsafe")
        output = attempt(SCRATCH / "unsafe").output
        refused = "-fwhole-program" in output and WIDEST not in output
        check(refused, f"builds that share functions are refused to a {caller} caller", output)
    output = attempt(*compiler, "main.o", *(f"{level}.o" for level in LEVELS[:3])).output
    check("make_learner_cooperlake" in output, "a missing level is a link error", output)


with Checks() as checks:
    tree = repository()
    light = copy_of("processors").rename(SCRATCH / "light")
    (light / "learner.cpp").write_text(NAMER)
    check_meson(checks, tree)
    check_cmake(checks, tree, light)
    check_by_hand(checks, light)
