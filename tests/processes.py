"""Real `dask scheduler`, `dask worker` and `dfs` processes, on loopback."""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress

LOOPBACK = ["--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0"]


def wait_until(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.02)
    return result


def kill(process):
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()


class Processes:
    """Starts processes, logs them to `folder`, and kills them all at the end."""

    def __init__(self, folder, env=None):
        self.folder, self.env, self.started = folder, env or {}, []

    def __enter__(self):
        return self

    def __exit__(self, *error):
        for process in self.started:
            kill(process)

    def start(self, *arguments, env=None, cwd=None, program=sys.executable):
        log = self.folder / f"process-{len(self.started)}.log"
        with log.open("w") as output:
            process = subprocess.Popen(
                [program, *map(str, arguments)],
                env={**os.environ, **self.env, **(env or {})},
                cwd=cwd or self.folder,
                stdout=output,
                stderr=output,
                start_new_session=True,
                preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background shell ignores it
            )
        process.log = log
        self.started.append(process)
        return process

    def scheduler(self, *arguments, **options):
        """Start a scheduler, and return it with its `address` and `http_port` set."""
        contact = self.folder / f"scheduler-{len(self.started)}.json"
        arguments = *arguments, *LOOPBACK, "--port", 0, "--scheduler-file", contact
        process = self.start("-m", "dask", "scheduler", *arguments, **options)
        wait_until(lambda: contact.exists() and contact.read_text().endswith("}"))
        described = json.loads(contact.read_text())
        process.address, process.http_port = described["address"], described["services"]["dashboard"]
        return process

    def worker(self, address, *arguments, **options):
        return self.start("-m", "dask", "worker", address, "--nthreads", 1, *arguments, *LOOPBACK, **options)

    def dfs(self, *arguments, **options):
        return self.start("-m", "dfs", *arguments, **options)
