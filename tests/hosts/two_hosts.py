"""Makes two hosts that share only a network cable and the programs, and runs MPI jobs on them.

A host is a network namespace with a name, an address and a disk of its own. They are made inside
namespaces of the test's own, so they reach nothing else, and the kernel removes them and their
processes however the test ends.
"""

import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

FIRST, SECOND = HOSTS = ("10.0.0.1", "10.0.0.2")
DISKS = Path("/run/disks")  # holds a folder for each host
DISK = Path("/run/disk")  # where a host sees its own
ON_HOST = Path(__file__).with_name("on_host.sh")
PRIVATE = ["--net", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"]

# MPI has no transport but TCP, so no memory is shared.
SETTINGS = {
    "plm_rsh_agent": str(ON_HOST),
    "pml": "ob1",
    "btl": "self,tcp",
    "btl_tcp_if_include": "cable",
    "oob_tcp_if_include": "cable",
    "mpi_yield_when_idle": "1",
}


def ip(*arguments: str) -> str:
    return subprocess.check_output(["ip", *arguments], text=True)


def enter_namespaces() -> None:
    """Starts the script again in namespaces of its own, or ends it as skipped."""
    if os.environ.get("NNET_IN_NAMESPACES"):
        return
    os.environ["NNET_IN_NAMESPACES"] = "1"
    os.environ["PATH"] += ":/usr/sbin:/sbin"
    user = [] if os.geteuid() == 0 else ["--map-root-user"]
    unshare = ["unshare", *user, *PRIVATE]
    probe = "mount -t tmpfs tmpfs /run && ip netns add probe && ip link add type veth"
    refusal = subprocess.run([*unshare, "sh", "-c", probe], stderr=subprocess.PIPE, text=True)
    if refusal.returncode != 0:
        print(f"skipped: cannot make network namespaces here: {refusal.stderr}")
        sys.exit(77)
    os.execvp("unshare", [*unshare, sys.executable, "-B", *sys.argv])


def make_hosts() -> None:
    enter_namespaces()
    subprocess.run(["mount", "-t", "tmpfs", "tmpfs", "/run"], check=True)
    DISK.mkdir()
    for host in HOSTS:
        (DISKS / host).mkdir(parents=True)
        ip("netns", "add", host)
    ip("-n", FIRST, "link", "add", "cable", "type", "veth", "peer", "cable", "netns", SECOND)
    for host in HOSTS:
        ip("-n", host, "address", "add", f"{host}/24", "dev", "cable")
        ip("-n", host, "link", "set", "cable", "up")
        ip("-n", host, "link", "set", "lo", "up")


def bytes_sent() -> list[int]:
    """By each host over the cable, so far."""
    links = [json.loads(ip("-n", host, "-j", "-s", "link", "show", "cable")) for host in HOSTS]
    return [link["stats64"]["tx"]["bytes"] for [link] in links]


def processes_on(host: str) -> dict[int, str]:
    """The name of each, by its id."""
    names = {}
    for process in ip("netns", "pids", host).split():
        try:
            names[int(process)] = Path(f"/proc/{process}/comm").read_text().strip()
        except OSError:  # it has just ended
            continue
    return names


def start_job(ranks_on_each: int, *arguments: str | Path) -> subprocess.Popen[str]:
    """Runs mpirun on the first host, which gets the first ranks."""
    places = ",".join(f"{host}:{ranks_on_each}" for host in HOSTS)
    mpirun = ["mpirun", "--allow-run-as-root", "--bind-to", "none", "--host", places]
    settings = [word for name, value in SETTINGS.items() for word in ("--mca", name, value)]
    return subprocess.Popen(
        [ON_HOST, FIRST, "exec", shlex.join([*mpirun, *settings, *map(str, arguments)])],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
