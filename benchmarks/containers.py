"""Rank a store through the services of deploy/compose.yaml, over TLS, and compare with a run in one container.

    docker build -f deploy/Dockerfile -t dfs .
    python -m benchmarks.containers

Needs `docker-compose` and an engine: Docker, or `podman system service` with DOCKER_HOST set to its socket.
"""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pandas as pd

import dfs
from benchmarks.harness import header, row, size, table

DEPLOY = Path(__file__).parents[1] / "deploy"
RANK = ["run", "--rm", "--no-TTY", "client", "rank", "s.zarr"]


def main(folder):
    shutil.copy(DEPLOY / "compose.yaml", folder)
    subprocess.run([DEPLOY / "make-certificates.sh", folder / "certs"], check=True, capture_output=True)
    (data := folder / "data").mkdir()
    X, y = table(200, 20_000)
    dfs.ingest(X, data / "s.zarr", y=y)
    environment = os.environ | {"DFS_USER": f"{os.getuid()}:{os.getgid()}", "DFS_FOLDER": str(data)}

    def compose(*arguments, **options):
        command = ["docker-compose", "--project-name", f"dfs-{os.getpid()}", *arguments]
        return subprocess.run(command, cwd=folder, env=environment, text=True, **options)

    try:
        compose("up", "--detach", "--no-build", "--pull", "never", check=True)
        compose(*RANK, "-o", "cluster.csv", "--scheduler", "tls://scheduler:8786", check=True)
        compose(*RANK, "-o", "alone.csv", check=True)
        is_same = pd.read_csv(data / "cluster.csv").column.equals(pd.read_csv(data / "alone.csv").column)
        n_workers = compose("logs", "scheduler", capture_output=True).stdout.count("Register worker addr: tls://")
        plain = compose(*RANK, "--scheduler", "tcp://scheduler:8786", capture_output=True)
    finally:
        compose("down", "--timeout", "2")
    header("Store", "Workers over TLS", "Same ranking", "Refused without TLS")
    row(size(X.shape), n_workers, is_same, "Cannot reach" in plain.stdout + plain.stderr)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as place:
        main(Path(place))
