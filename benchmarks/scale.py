"""Rank large stores on two workers of 750 MB each, and print Markdown tables. Linux only.

    python -m benchmarks.scale large FOLDER [--gigabytes 12]   wide, tall, and large both ways
    python -m benchmarks.scale growth FOLDER                   ten times the rows or columns; cluster against memory
    python -m benchmarks.scale layouts FOLDER                  zarr arrays that others wrote

FOLDER needs room for one store. Bytes are counted where dfs or zarr reads a file, against the array's size on disk.
"""

import argparse
import tempfile
import time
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


def rank_large(name, path, planted):
    with cluster() as client:
        selector, seconds, read, *peaks = measured(client, name, path)
    found = f"{selector.get_support()[planted].sum()} of {len(planted)}"
    return f"{seconds:.0f}", f"{read / size_on_disk(f'{path}/X'):.2f}", *peaks, found


def large(folder, options):
    share = options.gigabytes / 12
    long, side = int(1_500_000 * share), int(50_000 * share**0.5)
    shapes = {"wide": (2000, long), "tall": (long, 2000), "square": (side, side)}
    header("Store", "Selector", "Seconds", "Times read", "Worker peak MB", "Client peak MB", "Planted found")
    for shape in map(shapes.get, options.shapes):
        with tempfile.TemporaryDirectory(dir=folder) as place:
            planted = in_new_process(planted_store, f"{place}/s.zarr", shape)
            for name in options.selectors:
                row(size(shape), name, *in_new_process(rank_large, name, f"{place}/s.zarr", planted))


def growth(folder, options):
    header(
        "Store",
        "Selector",
        "In memory s",
        "Two workers s",
        "One worker s",
        "Worker peak MB",
        "Cluster / memory",
        "One / two",
    )
    for shape in ((1000, 40_000), (1000, 400_000), (40_000, 1000), (400_000, 1000)):
        with tempfile.TemporaryDirectory(dir=folder) as place:
            planted_store(f"{place}/s.zarr", shape)
            store = dfs.open_store(f"{place}/s.zarr")
            for name in options.selectors:
                X, selector = store.X[:], getattr(dfs, name)(random_state=0)
                local = best_time(lambda X=X, selector=selector, store=store: selector.fit(X, store.y), 2)
                del X
                runs = {}
                for n_workers in (2, 1):
                    with cluster(n_workers) as client:
                        warm_up(client)
                        runs[n_workers] = min((measured(client, name, store) for _ in range(2)), key=lambda run: run[1])
                two, one = runs[2][1], runs[1][1]
                row(size(shape), name, local, two, one, runs[2][3], two / local, one / two)


def layouts(folder, options):
    X, y = table(4000, 25_000)
    kinds = {
        "512 x 512": {"chunks": (512, 512)},
        "whole rows": {"chunks": (1, X.shape[1])},
        "single columns": {"chunks": (len(X), 1)},
        "sharded": {"chunks": (100, 1000), "shards": (1000, 5000)},
    }
    header(f"Chunks of {size(X.shape)}", "Seconds", "Times read", "Worker peak MB", "Same ranking")
    expected = dfs.RandomCCASelector(random_state=0).fit(X, y).ranking_
    for kind, layout in kinds.items():
        with tempfile.TemporaryDirectory(dir=folder) as place, cluster() as client:
            array = zarr.create_array(place, data=X, compressors=None, **layout)
            selector, seconds, read, peak, _ = measured(client, "RandomCCASelector", array, y)
            row(kind, seconds, f"{read / size_on_disk(place):.2f}", peak, np.array_equal(selector.ranking_, expected))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("part", choices=["large", "growth", "layouts"])
    parser.add_argument("folder")
    parser.add_argument("--gigabytes", type=float, default=12)
    parser.add_argument("--shapes", nargs="+", default=["wide", "tall", "square"])
    parser.add_argument("--selectors", nargs="+", default=SELECTORS)
    arguments = parser.parse_args()
    globals()[arguments.part](arguments.folder, arguments)
