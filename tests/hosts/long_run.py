"""Runs examples/distributed on two hosts, breaks it, and resumes it: `long_run.py PROGRAM`."""

import os
import re
import signal
import sys
import time
import unittest
from collections.abc import Callable
from pathlib import Path

from striped_images import write_images
from two_hosts import (
    DISK,
    DISKS,
    FIRST,
    HOSTS,
    SECOND,
    bytes_sent,
    ip,
    make_hosts,
    processes_on,
    start_job,
)

PROGRAM = Path(sys.argv[1]).resolve()
PARAMETERS = 785 * 256 + 257 * 128 + 129 * 10
IMAGES = 4001
STEPS_IN_EPOCH = 29  # of 64 of each rank's 1800 images
PATIENCE = 60  # seconds in which a broken job must end

# Without these, Open MPI takes minutes to notice a host that has gone silent.
KEEPALIVE = [
    word
    for name in ("time", "intvl", "probes")
    for word in ("--mca", f"oob_tcp_keepalive_{name}", "2")
]


def model_of(run: str) -> bytes:
    return (DISKS / FIRST / run / "model.safetensors").read_bytes()


def kill_on(host: str, *names: str) -> None:
    victims = [process for process, name in processes_on(host).items() if name in names]
    assert len(victims) == len(names), processes_on(host)
    for process in victims:
        os.kill(process, signal.SIGKILL)


class LongRun(unittest.TestCase):
    @classmethod
    def setUpClass(cls) -> None:
        for host in HOSTS:
            write_images(DISKS / host, "train", IMAGES)
            write_images(DISKS / host, "t10k", 301)
        cls.whole = cls.finish("whole")
        cls.sent = bytes_sent()

    @staticmethod
    def finish(run: str) -> str:
        with start_job(1, PROGRAM, DISK / run, DISK) as job:
            output = job.stdout.read()
        assert job.returncode == 0, output
        return output

    def break_after_an_epoch(self, run: str, harm: Callable[[], object], *options: str) -> None:
        """The job must then end with an error, and leave no process on either host."""
        with start_job(1, *options, PROGRAM, DISK / run, DISK) as job:
            try:
                self.assertTrue(any(line.startswith("epoch 1: rate") for line in job.stdout))
                harm()
                start = time.monotonic()
                job.communicate(timeout=PATIENCE)
            finally:
                job.kill()
        print(f"{run}: the job ended after {time.monotonic() - start:.1f} s")
        self.assertNotEqual(job.returncode, 0)
        self.assertFalse((DISKS / FIRST / run / "model.safetensors").exists())
        while left := processes_on(FIRST) | processes_on(SECOND):
            self.assertLess(time.monotonic() - start, PATIENCE, left)
            time.sleep(0.1)

    def check_resume(self, run: str) -> None:
        self.assertRegex(self.finish(run), r"resuming after step [1-9]")
        self.assertEqual(model_of(run), model_of("whole"))

    def test_it_learns_from_the_data_of_both_hosts(self) -> None:
        accuracy, weight = re.search(r"test: .* ([\d.]+) %, weight (\d+)", self.whole).groups()
        self.assertGreater(float(accuracy), 85)
        self.assertEqual(weight, "301")

    def test_each_step_sends_one_gradient_each_way_over_the_cable(self) -> None:
        steps = STEPS_IN_EPOCH * len(re.findall(r"epoch \d+: rate", self.whole))
        print(f"{steps} gradients of {4 * PARAMETERS} bytes; the hosts sent {self.sent}")
        for sent in self.sent:
            self.assertGreater(sent, steps * 4 * PARAMETERS)
            self.assertLess(sent, 1.1 * steps * 4 * PARAMETERS)

    def test_only_the_first_host_keeps_files(self) -> None:
        self.assertTrue((DISKS / FIRST / "whole/checkpoint.safetensors").exists())
        self.assertEqual(list((DISKS / SECOND).glob("whole/*")), [])

    def test_a_killed_rank_ends_the_job_which_resumes_to_the_same_bits(self) -> None:
        self.break_after_an_epoch("killed", lambda: kill_on(SECOND, "distributed"))
        self.check_resume("killed")

    def test_a_cut_cable_ends_the_job_which_resumes_to_the_same_bits(self) -> None:
        cable = ("-n", SECOND, "link", "set", "cable")
        try:
            self.break_after_an_epoch("cut", lambda: ip(*cable, "down"), *KEEPALIVE)
        finally:
            ip(*cable, "up")
        self.check_resume("cut")


make_hosts()
unittest.main(argv=sys.argv[:1])
