"""Runs a writer's cases with narrow and with wide vectors: `desktop.py WRITER -- CXX`."""

import sys

from targets import Checks, on_desktop, written_by

with Checks() as check:
    cases = written_by(sys.argv[1])
    on_desktop(check, cases, "-O0", "-fsanitize=address,undefined", "-fno-sanitize-recover=all")
    on_desktop(check, cases, "-O2", "-march=native")
