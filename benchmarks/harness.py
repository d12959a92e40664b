"""What the benchmarks share: timing, tables, synthetic stores and a small cluster."""

import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from multiprocessing import get_context

import numpy as np


def best_time(run, repeats=5, budget=6.0):
    """Return the least seconds of several runs, or of fewer once they have used the budget."""
    seconds = []
    while len(seconds) < repeats and sum(seconds) < budget:
        start = time.perf_counter()
        run()
        seconds.append(time.perf_counter() - start)
    return min(seconds)


def row(*cells):
    print("| " + " | ".join(f"{c:.3g}" if isinstance(c, float) else str(c) for c in cells) + " |", flush=True)


def header(*titles):
    print()
    row(*titles)
    row(*["---"] * len(titles))


def size(shape):
    return f"{shape[0]:,} x {shape[1]:,}"


def table(n_rows, n_columns, classes=0, dtype=np.float32):
    """Return features that share 20 hidden factors, and a target that depends on 20 of the features."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n_rows, n_columns), dtype=dtype)
    X += rng.standard_normal((n_rows, 20), dtype=dtype) @ rng.standard_normal((20, n_columns), dtype=dtype) / 8
    signal = X[:, rng.choice(n_columns, min(20, n_columns), replace=False)]
    scores = signal @ rng.standard_normal((signal.shape[1], max(1, classes)))
    scores += 0.5 * scores.std() * rng.standard_normal(scores.shape)
    return X, scores.argmax(axis=1) if classes else scores[:, 0]


def planted_store(path, shape, n_planted=10):
    """Write a float32 store of noise, never whole in memory, whose target sums a few columns. Return those."""
    import dask.array as da

    import dfs

    rng = np.random.default_rng(0)
    planted = np.sort(rng.choice(shape[1], n_planted, replace=False))
    X = da.random.default_rng(0).standard_normal(shape, chunks=(2048, 2048), dtype=np.float32)
    dfs.ingest(X, path, y=X[:, planted].sum(axis=1).compute() + 1.5 * rng.standard_normal(shape[0]))
    return planted


@contextmanager
def cluster(n_workers=2, memory="750MB"):
    """Yield a client of single-threaded worker processes on loopback."""
    from distributed import Client, LocalCluster

    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 40}
    with (
        LocalCluster(n_workers=n_workers, memory_limit=memory, **options) as local,
        Client(local, set_as_default=False) as client,
    ):
        yield client


def in_new_process(function, *arguments):
    """Call a function where nothing that ran before adds to the memory."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def peak_memory():
    """Return this process's peak resident bytes since `reset_peak_memory`. Linux only."""
    with open("/proc/self/status") as status:
        return next(1024 * int(line.split()[1]) for line in status if line.startswith("VmHWM"))


def reset_peak_memory():
    with open("/proc/self/clear_refs", "w") as control:
        control.write("5")
