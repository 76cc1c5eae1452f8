"""Checks nnet as a Meson subproject, from `git` or from an `archive` that meson dist made."""

import hashlib
import platform
import re
import sys
from pathlib import Path

from projects import copy_of, meson_build, repository
from support import SCRATCH, Checks, attempt, run, skip

# Emulated processors, and what each should get. The first has nothing beyond SSE2.
PROCESSORS = {"Opteron_G1": "portable", "SandyBridge": "portable", "Haswell": "AVX2"}


def build_with(name: str, wrap: str) -> Path:
    project = copy_of(name)
    (project / "subprojects").mkdir()
    wrap += "\n[provide]\ndependency_names = nnet, nnet-io\n"
    (project / "subprojects/nnet.wrap").write_text(wrap)
    return meson_build(project, "--force-fallback-for=nnet")


def check_variants(check: Checks) -> None:
    build = build_with("variants", f"[wrap-git]\nurl = {repository().as_uri()}\nrevision = main")
    for name, layers in (("shallow", ["tanh"]), ("deep", ["relu"] * 3)):
        output = run(build / name).output
        check(re.findall("tanh|relu", output) == layers, f"{name} has its own layers", output)
        loss = float(re.search(r"loss (\S+),", output)[1])
        check(loss < 1e-3, f"{name} trains, to a loss of {loss}")
    check(
        run("meson", "introspect", build, "--installed").output.strip() == "{}",
        "nnet adds nothing to its parent's install",
    )


def check_processors(check: Checks) -> None:
    run("meson", "setup", "release", repository(), "-Dheaders_only=true")
    run("meson", "dist", "-C", "release", "--formats", "gztar")
    [archive] = SCRATCH.glob("release/meson-dist/*.tar.gz")
    program = (
        build_with(
            "processors",
            f"[wrap-file]\ndirectory = {archive.name.removesuffix('.tar.gz')}\n"
            f"source_url = {archive.as_uri()}\nsource_filename = {archive.name}\n"
            f"source_hash = {hashlib.sha256(archive.read_bytes()).hexdigest()}",
        )
        / "processors"
    )
    features = Path("/proc/cpuinfo").read_text().split()
    here = "AVX-512" if "avx512vl" in features else "AVX2" if "avx2" in features else "portable"
    for name, expected in {"this processor": here, **PROCESSORS}.items():
        emulator = ["qemu-x86_64", "-cpu", name] if name in PROCESSORS else []
        outcome = attempt(*emulator, program)
        right = outcome.status == 0 and outcome.output.endswith(f"{expected}: f(3) = 7\n")
        check(right, f"on {name} it trains with {expected}", outcome.output)


if sys.argv[1] == "archive" and platform.machine() != "x86_64":
    skip("the recipe is for x86-64")
with Checks() as checks:
    {"git": check_variants, "archive": check_processors}[sys.argv[1]](checks)
