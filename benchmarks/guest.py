"""A run on a cluster that is adaptive or uneven, and what dfs's own pickling and spilling are for. Linux only.

    python -m benchmarks.guest adaptive   a fit of 20 s under `adapt(minimum=1, maximum=8)`
    python -m benchmarks.guest uneven     one worker of four is four times slower; a few tasks are slow
    python -m benchmarks.guest overlap    a store that answers after 20 ms, with and without reading ahead
    python -m benchmarks.guest pickling   CPU time for each task, with dfs's pickling and with Dask's
    python -m benchmarks.guest spilling   SLCCA on workers of 750 MB, with dfs's spilling and with Dask's

In the first three, reading sleeps, so that more workers help whatever the machine's cores.
"""

import argparse
import os
import tempfile
import threading
import time
from contextlib import contextmanager
from functools import partial
from importlib import import_module
from pathlib import Path

import numpy as np
import zarr
from distributed import Client, LocalCluster, get_worker
from zarr.storage import LocalStore
from zarr.testing.store import LatencyStore

import dfs
from benchmarks import harness
from benchmarks.harness import cluster, header, planted_store, row, table
from dfs.engine import executor as executors
from dfs.engine import read_ahead
from dfs.engine.blocks import gather
from dfs.engine.cluster import executor as cluster_executor
from dfs.engine.session import open_executor
from dfs.engine.table import measure
from dfs.ingestion.opening import open_dataset
from tests.processes import Processes

SLOWDOWN = 4
LOCAL = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}


def sleep(seconds, uneven=False):
    time.sleep(seconds * (SLOWDOWN if uneven and get_worker().name == 0 else 1))
    return np.zeros(1)


def slow_reads(seconds, uneven=False):
    """Return what makes a worker sleep for each piece that it reads of a store, and count those seconds."""

    def setup(dask_worker):
        from dfs.store.source import BlockReader

        read, dask_worker.slept = BlockReader.__call__, []

        def slow(reader, at):
            time.sleep(seconds * (SLOWDOWN if uneven and dask_worker.name == 0 else 1))
            dask_worker.slept.append(seconds)
            return read(reader, at)

        BlockReader.__call__ = slow

    return setup


@contextmanager
def small_store():
    """Yield a store of 800 chunks that costs little arithmetic, and its ranking."""
    with tempfile.TemporaryDirectory() as folder:
        X, y = table(24, 512 * 800)
        store = dfs.ingest(X, f"{folder}/s.zarr", y=y)
        yield store, dfs.RandomCCASelector(random_state=0).fit(store).ranking_


def timed(run):
    start = time.perf_counter()
    result = run()
    return time.perf_counter() - start, result


def adaptive():
    header("Work", "Most workers allowed", "Most workers", "Seconds", "Same result")
    with small_store() as (store, ranking):

        def fit(client):
            return np.array_equal(dfs.RandomCCASelector(scheduler=client, random_state=0).fit(store).ranking_, ranking)

        def tasks(client):
            with open_executor(client) as executor:
                return len(list(executor.map("sleep", sleep, [(0.5,)] * 80))) == 80

        for name, run, most in (("A fit", fit, 1), ("A fit", fit, 8), ("80 tasks of 0.5 s", tasks, 8)):
            with LocalCluster(n_workers=1, memory_limit="750MB", **LOCAL) as local, Client(local) as client:
                client.register_worker_callbacks(slow_reads(0.012))
                local.adapt(minimum=1, maximum=most)
                sizes, done = [], threading.Event()

                def count(sizes=sizes, done=done, local=local):
                    while not done.wait(0.2):
                        sizes.append(len(local.scheduler.workers))

                threading.Thread(target=count, daemon=True).start()
                seconds, is_same = timed(lambda run=run, client=client: run(client))
                done.set()
                row(name, most, max(sizes), seconds, is_same)


def uneven():
    header("Work", "Seconds", "Ideal seconds", "Ratio")
    speed = 3 + 1 / SLOWDOWN
    with cluster(4) as client, small_store() as (store, ranking):
        with open_executor(client) as executor:
            list(executor.map("import", sleep, [(0.1,)] * 8))
            few_slow = [(2.0 if i % 25 == 0 else 0.2,) for i in range(100)]
            for name, tasks, ideal in (
                ("80 tasks of 0.5 s, one slow worker", [(0.5, True)] * 80, 40 / speed),
                ("400 tasks of 0.1 s, one slow worker", [(0.1, True)] * 400, 40 / speed),
                ("100 tasks, of which 4 are slow", few_slow, sum(seconds for (seconds,) in few_slow) / 4),
            ):
                seconds, _ = timed(lambda tasks=tasks: list(executor.map("sleep", sleep, tasks)))
                row(name, seconds, ideal, seconds / ideal)
        selector = dfs.RandomCCASelector(scheduler=client, random_state=0).fit(store)
        unslowed, _ = timed(lambda: selector.fit(store))
        client.run(slow_reads(0.05, uneven=True))
        seconds, _ = timed(lambda: selector.fit(store))
        assert np.array_equal(selector.ranking_, ranking)
        ideal = unslowed + sum(client.run(lambda dask_worker: sum(dask_worker.slept)).values()) / speed
        row("A fit, one slow worker", seconds, ideal, seconds / ideal)


def overlap():
    header("Store", "Seconds without reading ahead", "Seconds with it", "Same ranking")
    for shape in (100_000, 2_000), (2_000, 100_000):
        with tempfile.TemporaryDirectory() as folder, cluster(1) as client:
            harness.in_new_process(planted_store, path := f"{folder}/s.zarr", shape)
            X = zarr.open_array(LatencyStore(LocalStore(path, read_only=True), get_latency=0.02), path="X", mode="r")
            y, selector = dfs.open_store(path).y, dfs.RandomCCASelector(scheduler=client, random_state=0)
            seconds, rankings = [], []
            for n_bytes in (np.inf, read_ahead.AHEAD_BYTES):
                executors.AHEAD_BYTES = n_bytes
                seconds.append(harness.best_time(partial(selector.fit, X, y), 3, 60))
                rankings.append(selector.ranking_)
            row(harness.size(shape), *seconds, np.array_equal(*rankings))


def count_pieces(*pieces):
    return np.array(len(pieces) + pieces[0].load().size)


def pickling():
    header("Tasks", "Pickled by", "Scheduler ms", "Client ms")
    X, y = table(24, 512 * 64)
    with tempfile.TemporaryDirectory() as folder, Processes(Path(folder), {"PYTHONPATH": os.getcwd()}) as started:
        source = open_dataset(dfs.ingest(X, f"{folder}/s.zarr", y=y), None).source
        address = started.scheduler().address
        started.worker(address, "--no-nanny")
        with Client(address) as client, open_executor(client) as executor:
            scaled = measure(executor, source)
            held = gather(executor, source.piece, source.shape, source.dtype)
            for name, pieces, n_pieces, width in (
                ("64 scaled pieces of a store", scaled, 64, 512),
                ("A piece of 8 blocks", held, 1, 4096),
            ):
                starts = np.random.default_rng(0).integers(0, X.shape[1] - 4096, (300, n_pieces)).tolist()
                tasks = [[pieces.piece(range(24), range(j, j + width)) for j in some] for some in starts]
                function = import_module(__spec__.name).count_pieces
                ways = {
                    "dfs": lambda tasks=tasks, f=function: client.gather(list(executor.hold("test", f, tasks))),
                    "Dask": lambda tasks=tasks, f=function: client.gather(
                        client.map(f, *zip(*tasks, strict=True), pure=False, batch_size=32)
                    ),
                }
                for way, run in ways.items():
                    before = client.run_on_scheduler(time.process_time), time.process_time()
                    run()
                    after = client.run_on_scheduler(time.process_time), time.process_time()
                    row(name, way, *(1000 * np.subtract(after, before) / len(tasks)).tolist())


def spilling():
    header("Store", "Spilled by", "Worker peak MB", "Workers killed")
    shape = 40_000, 4_000
    with tempfile.TemporaryDirectory() as folder:
        harness.in_new_process(planted_store, path := f"{folder}/s.zarr", shape)
        for way, share in (("dfs", cluster_executor._SPARE_SHARE), ("Dask", np.inf)):
            cluster_executor._SPARE_SHARE = share
            with cluster(2) as client:
                first = set(client.nthreads())
                try:
                    dfs.SLCCASelector(scheduler=client, n_iterations=2, random_state=0).fit(path)
                except dfs.DfsError as error:
                    print(error)
                peak = max(client.run(harness.peak_memory).values(), default=0) // 10**6
                row(harness.size(shape), way, peak, len(first - set(client.nthreads())))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="+", choices=["adaptive", "uneven", "overlap", "pickling", "spilling"])
    for part in parser.parse_args().parts:
        globals()[part]()
