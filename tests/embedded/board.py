"""Runs a writer's cases on emulated cores: `board.py WRITER CORE:OPTIMISATION... --`."""

import sys

from targets import Checks, on_board, written_by

with Checks() as check:
    for case in written_by(sys.argv[1]):
        for build in sys.argv[2 : sys.argv.index("--")]:
            on_board(check, case, *build.split(":"))
