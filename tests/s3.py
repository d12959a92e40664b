"""A real S3 server, SeaweedFS, on loopback. Use it with `from tests.s3 import s3  # noqa: F401`."""

import json
import shutil
import socket
import subprocess
import time
from contextlib import ExitStack, contextmanager

import pytest

KEY, SECRET = "dummy-access-key", "dummy-secret-key"


def _free_ports(count):
    with ExitStack() as stack:
        return [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


@pytest.fixture(scope="session")
def s3(tmp_path_factory):
    """Yield the URL of an empty bucket, and the storage options that open it."""
    pytest.importorskip("s3fs")
    if shutil.which("weed") is None:
        pytest.skip("SeaweedFS's `weed` is not on PATH")
    with serving(tmp_path_factory.mktemp("s3")) as bucket:
        yield bucket


@contextmanager
def serving(folder):
    """Run a server that keeps its data in ``folder``, and yield what the fixture does."""
    import s3fs

    identity = {"name": "test", "credentials": [{"accessKey": KEY, "secretKey": SECRET}], "actions": ["Admin"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    listeners = [f"{part}.port{kind}" for part in ("s3", "master", "volume", "filer") for kind in ("", ".grpc")]
    ports = dict(zip(listeners, _free_ports(len(listeners)), strict=True))
    command = ["weed", "server", "-s3", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-s3.ip.bind=127.0.0.1"]
    command += [f"-dir={folder}", f"-s3.config={folder / 's3.json'}", "-master.telemetry=false", "-s3.port.iceberg=0"]
    command += ["-master.volumeSizeLimitMB=64", "-volume.max=64", *(f"-{name}={port}" for name, port in ports.items())]
    options = {"key": KEY, "secret": SECRET, "endpoint_url": f"http://127.0.0.1:{ports['s3.port']}"}
    with (folder / "log").open("w") as log:
        server = subprocess.Popen(command, stdout=log, stderr=log, cwd=folder)
    try:
        deadline = time.monotonic() + 90
        while not _is_listening(ports["s3.port"]):
            if server.poll() is not None or time.monotonic() > deadline:
                pytest.fail(f"SeaweedFS did not start:\n{(folder / 'log').read_text()[-2000:]}")
            time.sleep(0.2)
        s3fs.S3FileSystem(**options).mkdir("bucket")
        yield "s3://bucket", options
    finally:
        server.kill()
        server.wait()


def _is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
