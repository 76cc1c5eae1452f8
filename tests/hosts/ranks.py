"""Runs the doctest program of MPI with two ranks on each of two hosts: `ranks.py PROGRAM`."""

import sys
from pathlib import Path

from two_hosts import make_hosts, start_job

make_hosts()
program = [Path(sys.argv[1]).resolve(), "--no-colors"]
# Only the first rank prints its counts, since the ranks' lines may run into each other.
with start_job(2, "-n", "1", *program, ":", "-n", "3", *program, "--minimal") as job:
    print(job.stdout.read())
sys.exit(job.returncode)
