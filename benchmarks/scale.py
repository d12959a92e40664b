"""Rank large stores on workers of 750 MB each, and print Markdown tables. Linux only.

    python -m benchmarks.scale large FOLDER [--gigabytes 1.2 12]   wide, tall, and large both ways
    python -m benchmarks.scale layouts FOLDER [--gigabytes 2]      zarr arrays that others wrote

FOLDER needs room for one store. Bytes are counted where dfs or zarr reads a file, against the array's size on disk.
Each run has a new process and a new cluster. Runs of under 10 s are repeated, and the fastest counts.
"""

import argparse
import os
import tempfile
import time
from itertools import product
from pathlib import Path

import numpy as np
import zarr
from zarr.storage import LocalStore

import dfs
from benchmarks import harness
from benchmarks.harness import best_time, cluster, header, in_new_process, planted_store, row, size, table

SELECTORS = ("RandomCCASelector", "SLCCASelector")


def start_counting(dask_worker):
    if not hasattr(dask_worker, "bytes_read"):
        read_bytes, get = Path.read_bytes, LocalStore.get

        def counted(path):
            data = read_bytes(path)
            dask_worker.bytes_read.append(len(data))
            return data

        async def counted_range(store, key, prototype=None, byte_range=None):
            data = await get(store, key, prototype, byte_range)
            dask_worker.bytes_read.append(len(data or b"") if byte_range else 0)  # whole files are counted above
            return data

        Path.read_bytes, LocalStore.get = counted, counted_range
    dask_worker.bytes_read = []
    harness.reset_peak_memory()


def measured(client, name, X, y=None):
    """Return the fitted selector, seconds, bytes read, and the peak MB of a worker and of the client."""
    client.run(start_counting)
    harness.reset_peak_memory()
    start = time.perf_counter()
    selector = getattr(dfs, name)(10, scheduler=client, random_state=0).fit(X, y)
    seconds = time.perf_counter() - start
    # A restarted worker has no counter, so its death cannot pass unseen.
    counts, peaks = zip(
        *client.run(lambda dask_worker: (sum(dask_worker.bytes_read), harness.peak_memory())).values(), strict=True
    )
    return selector, seconds, sum(counts), max(peaks) // 10**6, harness.peak_memory() // 10**6


def size_on_disk(folder):
    return sum(path.stat().st_size for path in Path(folder).rglob("*") if path.is_file())


def warm_up(client):
    for name in SELECTORS:
        getattr(dfs, name)(scheduler=client).fit(*table(50, 50))


def settle(folder):
    """Read a store afresh into the page cache, so that no run pays for the disk more than another."""
    os.sync()
    for path in filter(Path.is_file, Path(folder).rglob("*")):
        with path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)  # older pages may be reclaimed mid-run
            file.read()


def on_cluster(n_workers, name, path, y=None):
    settle(path)
    with cluster(n_workers) as client:
        warm_up(client)
        runs = [measured(client, name, path, y)]
        if runs[0][1] < 10:
            runs += [measured(client, name, path, y) for _ in range(2)]
    selector, *figures = min(runs, key=lambda run: run[1])
    return selector.ranking_, *figures


def in_memory(name, path):
    store, selector = dfs.open_store(path), getattr(dfs, name)(random_state=0)
    X = store.X[:]
    return best_time(lambda: selector.fit(X, store.y), 3, 10)


def large(folder, options):
    times = ("In memory s", "Two workers s", "One worker s", "Cluster / memory", "One / two")
    header("Store", "Selector", *times, "Times read", "Worker peak MB", "Client peak MB", "Planted found")
    for kind, gigabytes in product(options.shapes, options.gigabytes or (1.2, 12)):
        long, side = round(125_000 * gigabytes), round(50_000 * (gigabytes / 12) ** 0.5)
        shape = {"wide": (2000, long), "tall": (long, 2000), "square": (side, side)}[kind]
        with tempfile.TemporaryDirectory(dir=folder) as place:
            planted = in_new_process(planted_store, path := f"{place}/s.zarr", shape)
            # In memory last, since the array would push the store out of the page cache.
            runs = {name: in_new_process(on_cluster, 2, name, path) for name in options.selectors}
            compared = options.selectors if options.compare else ()
            alone = {name: in_new_process(on_cluster, 1, name, path)[1] for name in compared}
            for name, (ranking, two, read, *peaks) in runs.items():
                seconds = ["", two, "", "", ""]
                if options.compare:
                    local = in_new_process(in_memory, name, path)
                    seconds = [local, two, alone[name], two / local, alone[name] / two]
                found = f"{(ranking[planted] <= len(planted)).sum()} of {len(planted)}"
                row(size(shape), name, *seconds, f"{read / size_on_disk(f'{path}/X'):.2f}", *peaks, found)


def layouts(folder, options):
    X, y = table(4000, round(62_500 * (options.gigabytes or [2])[0]))
    kinds = {
        "512 x 512": {"chunks": (512, 512)},
        "whole rows": {"chunks": (1, X.shape[1])},
        "single columns": {"chunks": (len(X), 1)},
        "sharded": {"chunks": (100, 1000), "shards": (1000, 5000)},
    }
    header(f"Chunks of {size(X.shape)}", "Seconds", "Times read", "Worker peak MB", "Same ranking")
    expected = dfs.RandomCCASelector(random_state=0).fit(X, y).ranking_
    for kind, layout in kinds.items():
        with tempfile.TemporaryDirectory(dir=folder) as place:
            zarr.create_array(place, data=X, compressors=None, **layout)
            ranking, seconds, read, peak, _ = in_new_process(on_cluster, 2, "RandomCCASelector", place, y)
            row(kind, seconds, f"{read / size_on_disk(place):.2f}", peak, np.array_equal(ranking, expected))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("part", choices=["large", "layouts"])
    parser.add_argument("folder")
    parser.add_argument("--gigabytes", type=float, nargs="+")
    parser.add_argument("--shapes", nargs="+", default=["wide", "tall", "square"])
    parser.add_argument("--selectors", nargs="+", default=SELECTORS)
    parser.add_argument("--no-compare", dest="compare", action="store_false", help="time two workers alone")
    arguments = parser.parse_args()
    globals()[arguments.part](arguments.folder, arguments)
