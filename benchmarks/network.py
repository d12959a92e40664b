"""Rank a store on S3 with workers that share no files, over a slow network and through its faults.

    python -m benchmarks.network FOLDER [--gigabytes 2]

Needs Linux, root, iproute2 and SeaweedFS's `weed`. The client, the S3 server and each of two workers get a network
namespace, joined by a bridge that leads nowhere else, and all are removed afterwards. Each worker has an empty file
system in place of the client's folder. FOLDER needs room for the store.
"""

import argparse
import json
import os
import socket
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import ExitStack
from pathlib import Path

import dask.array as da
import numpy as np
import s3fs
from distributed import Client

import dfs
from benchmarks.harness import best_time, header, row
from tests.processes import Processes, kill, wait_until

DELAY, OUTAGE, CUT = 0.02, 3, 15  # seconds
HOSTS = {"client": "10.77.0.1", "s3": "10.77.0.2", "worker1": "10.77.0.11", "worker2": "10.77.0.12"}
PORT, DELAYED_PORT = 8333, 8334
KEYS = {"key": "dummy-access-key", "secret": "dummy-secret-key"}
URL = "s3://bucket/s.zarr"


def ip(namespace, command):
    subprocess.run(["ip", "-n", namespace, *command.split()], check=True)


def make_network(prefix, cleanup):
    for host in HOSTS:
        subprocess.run(["ip", "netns", "add", prefix + host], check=True)
        cleanup.callback(subprocess.run, ["ip", "netns", "delete", prefix + host])
        ip(prefix + host, "link set lo up")
    ip(hub := f"{prefix}client", "link add name eth0 type bridge")
    for host, address in HOSTS.items():
        if host != "client":
            ip(hub, f"link add name {host} type veth peer name eth0 netns {prefix}{host}")
            ip(hub, f"link set {host} master eth0 up")
        ip(prefix + host, f"address add {address}/24 dev eth0")
        ip(prefix + host, "link set eth0 up")


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex((HOSTS["s3"], port)) == 0


def options(port):
    return {**KEYS, "endpoint_url": f"http://{HOSTS['s3']}:{port}"}


class Site:
    """The processes on the network, as seen from the client's namespace."""

    def __init__(self, prefix, processes):
        self.prefix, self.processes, self.folder = prefix, processes, processes.folder

    def start(self, host, *command):
        return self.processes.start("netns", "exec", self.prefix + host, *command, program="ip")

    def start_storage(self):
        host, identity = HOSTS["s3"], {"accessKey": KEYS["key"], "secretKey": KEYS["secret"]}
        identities = [{"name": "benchmark", "credentials": [identity], "actions": ["Admin"]}]
        (self.folder / "s3.json").write_text(json.dumps({"identities": identities}))
        self.start(
            "s3", "weed", "server", "-filer", f"-ip={host}", "-dir=.", "-master.telemetry=false", "-volume.max=64"
        )
        self.start("s3", sys.executable, "-m", "benchmarks.relay", host, DELAYED_PORT, PORT, DELAY)
        wait_until(lambda: is_listening(8888))
        self.start_gateway()

    def start_gateway(self):
        host = HOSTS["s3"]
        self.gateway = self.start(
            "s3", "weed", "s3", f"-filer={host}:8888", f"-ip.bind={host}", "-config=s3.json", "-port.iceberg=0"
        )
        wait_until(lambda: is_listening(PORT))

    def start_cluster(self):
        private = ["--dashboard-address", "127.0.0.1:0"]
        self.processes.start("-m", "dask", "scheduler", "--host", HOSTS["client"], *private)
        address = f"tcp://{HOSTS['client']}:8786"
        alone = 'mount -t tmpfs none "$0" && cd "$0" && TMPDIR="$0" exec "$@"'
        for host in ("worker1", "worker2"):
            worker = ["worker", address, "--host", HOSTS[host], "--nthreads", 1, "--memory-limit", "750MB", *private]
            self.start(host, "sh", "-c", alone, self.folder, sys.executable, "-m", "dask", *worker)
        return address

    def stop_s3_for_a_moment(self):
        kill(self.gateway)
        time.sleep(OUTAGE)
        self.start_gateway()

    def cut_a_worker_off(self):
        ip(f"{self.prefix}client", "link set worker2 nomaster")  # its packets vanish, and nobody is told
        time.sleep(CUT)
        ip(f"{self.prefix}client", "link set worker2 master eth0")


def compare(site, gigabytes):
    site.start_storage()
    s3fs.S3FileSystem(**options(PORT)).mkdir("bucket")
    X = da.random.default_rng(0).standard_normal(
        (2000, round(125_000 * gigabytes)), dtype=np.float32, chunks=(2000, 2048)
    )
    dfs.ingest(X, URL, y=X[:, ::5000].sum(axis=1).compute(), storage_options=options(PORT))
    with Client(site.start_cluster(), timeout=60, set_as_default=False) as client:
        client.wait_for_workers(2, 120)
        assert not any(client.run(os.path.exists, str(site.folder / "s3.json")).values())

        def rank(port):
            return (
                dfs.RandomCCASelector(scheduler=client, storage_options=options(port), random_state=0).fit(URL).ranking_
            )

        header(f"{gigabytes:g} GB", "Seconds", "Against no delay", "Same ranking")
        expected, rankings = rank(PORT), []
        direct = best_time(lambda: rank(PORT), 2, 60)
        row("No delay", direct, 1.0, True)
        delayed = best_time(lambda: rankings.append(rank(DELAYED_PORT)), 2, 60)
        row(f"{1000 * DELAY:g} ms of delay", delayed, delayed / direct, np.array_equal(rankings[-1], expected))
        faults = {
            f"S3 stops for {OUTAGE} s": site.stop_s3_for_a_moment,
            f"A worker is cut off for {CUT} s": site.cut_a_worker_off,
        }
        for name, fault in faults.items():
            (timer := threading.Timer(delayed / 4, fault)).start()
            seconds = best_time(lambda: rankings.append(rank(DELAYED_PORT)), 1)
            timer.join()
            row(f"... and {name}", seconds, seconds / direct, np.array_equal(rankings[-1], expected))
        seconds = best_time(lambda: rankings.append(rank(DELAYED_PORT)), 1)
        row("... and afterwards", seconds, seconds / direct, np.array_equal(rankings[-1], expected))


def main(arguments):
    with ExitStack() as cleanup:
        if not arguments.namespaces:
            make_network(prefix := f"dfs{os.getpid()}-", cleanup)
            again = [sys.executable, "-m", __spec__.name, *sys.argv[1:], "--namespaces", prefix]
            sys.exit(subprocess.run(["ip", "netns", "exec", f"{prefix}client", *again]).returncode)
        folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory(dir=arguments.folder))).resolve()
        processes = cleanup.enter_context(Processes(folder, {"PYTHONPATH": os.getcwd()}))
        compare(Site(arguments.namespaces, processes), arguments.gigabytes)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder")
    parser.add_argument("--gigabytes", type=float, default=2)
    parser.add_argument("--namespaces", help=argparse.SUPPRESS)
    main(parser.parse_args())
