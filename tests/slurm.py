"""A real Slurm cluster of one node, on loopback. Use it with `from tests.slurm import slurm  # noqa: F401`."""

import getpass
import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.processes import wait_until

CONFIGURATION = """\
ClusterName=test
SlurmctldHost=localhost({address})
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
SlurmUser={user}
SlurmdUser={user}
AuthInfo=socket={folder}/munge.socket
StateSaveLocation={folder}
SlurmdSpoolDir={folder}
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SchedulerParameters=batch_sched_delay=0,sched_interval=1
SlurmdParameters=config_overrides
NodeName=node NodeAddr={address} CPUs=4 RealMemory=8000 TmpDisk=1000
PartitionName=short Nodes=node Default=YES
PartitionName=closed Nodes=node State=DOWN
"""


class Slurm:
    def __init__(self, folder):
        self.env = {"SLURM_CONF": str(folder / "slurm.conf")}

    def __call__(self, *command):
        """Return what a client command prints."""
        return subprocess.run(command, env=os.environ | self.env, capture_output=True, text=True).stdout.strip()


def _own_address():
    try:  # with Slurm's flag, which finds nothing on a machine without a network
        return socket.getaddrinfo(socket.gethostname(), 0, socket.AF_INET, flags=socket.AI_ADDRCONFIG)[0][4][0]
    except OSError:
        return ""


@pytest.fixture(scope="module")
def slurm():
    path = f"{os.environ['PATH']}{os.pathsep}/usr/sbin"
    programs = {name: shutil.which(name, path=path) for name in ("munged", "slurmctld", "slurmd", "sbatch")}
    if not all(programs.values()):
        pytest.skip("Slurm and munge are not installed")
    if not (address := _own_address()).startswith("127."):
        pytest.skip("Slurm listens where the host's name points, and it does not resolve to loopback")
    with ExitStack() as stack:
        # Pytest's folders are too long for a socket's path.
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="slurm")))
        with socket.create_server(("127.0.0.1", 0)) as first, socket.create_server(("127.0.0.1", 0)) as second:
            ports = first.getsockname()[1], second.getsockname()[1]
        settings = {"folder": folder, "address": address, "ports": ports, "user": getpass.getuser()}
        (folder / "slurm.conf").write_text(CONFIGURATION.format(**settings))
        (folder / "munge.key").touch(0o600)
        (folder / "munge.key").write_bytes(os.urandom(128))
        folder.chmod(0o711)  # munged demands that anyone can reach its socket
        slurm = Slurm(folder)
        log = stack.enter_context((folder / "log").open("w"))

        def start(name, *arguments, ready):
            daemon = subprocess.Popen([programs[name], *arguments], env=os.environ | slurm.env, stdout=log, stderr=log)
            stack.callback(daemon.wait)
            stack.callback(daemon.kill)
            wait_until(lambda: daemon.poll() is not None or ready())
            if daemon.poll() is not None:
                # Root can always start it, so there a failure is ours.
                give_up = pytest.skip if os.geteuid() else pytest.fail
                give_up(f"{name} did not start:\n{(folder / 'log').read_text()[-2000:]}")

        files = [f"--{kind}-file={folder}/munge.{kind}" for kind in ("key", "pid", "seed")]
        start("munged", "-F", f"--socket={folder}/munge.socket", *files, ready=(folder / "munge.socket").exists)
        start("slurmctld", "-D", ready=lambda: "UP" in slurm("scontrol", "ping"))
        start("slurmd", "-D", "-N", "node", ready=lambda: slurm("sinfo", "-hp", "short", "-o", "%T") == "idle")
        try:
            yield slurm
        finally:  # jobs would outlive the daemons
            slurm("scancel", "--user", getpass.getuser())
            wait_until(lambda: not slurm("squeue", "-h"))
