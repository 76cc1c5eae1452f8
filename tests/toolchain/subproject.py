"""Checks nnet as a Meson subproject from git."""

import re

from projects import build_with, repository
from support import Checks, run

build = build_with("variants", f"[wrap-git]\nurl = {repository().as_uri()}\nrevision = main")
with Checks() as check:
    for name, layers in (("shallow", ["tanh"]), ("deep", ["relu"] * 3)):
        output = run(build / name).output
        check(re.findall("tanh|relu", output) == layers, f"{name} has its own layers", output)
        loss = float(re.search(r"loss (\S+),", output)[1])
        check(loss < 1e-3, f"{name} trains, to a loss of {loss}")
    check(
        run("meson", "introspect", build, "--installed").output.strip() == "{}",
        "nnet adds nothing to its parent's install",
    )
