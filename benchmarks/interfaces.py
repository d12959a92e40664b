"""Time every method through every interface, and print seconds and, in brackets, peak memory in MB. Linux only.

    python -m benchmarks.interfaces [ROWSxCOLUMNS...]

The array is each row's reference. Memory is what this process gained; for the command line, the whole process; for
the cluster, which has two workers and reads the store, a whole worker. The sparse matrix has every cell filled.
"""

import ctypes
import gc
import subprocess
import sys
import tempfile

import dask.array as da
import pandas as pd
import scipy.sparse
from sklearn.feature_selection import f_classif

import dfs
from benchmarks import harness
from benchmarks.harness import best_time, cluster, header, row, size, table
from dfs.estimators.registry import METHODS, make_selector

SHAPES = ("100x20", "450x9000", "18000x300")
INTERFACES = ("array", "frame", "sparse", "Dask array", "store", "cluster", "command line")
RUN_AND_REPORT = """
import atexit, dfs.cli
atexit.register(lambda: print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]))
dfs.cli.main()
"""


def in_process(run):
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)
    harness.reset_peak_memory()
    before = harness.peak_memory()
    return f"{best_time(run, 3, 1.5):.2g} ({(harness.peak_memory() - before) // 10**6})"


def on_cluster(client, run):
    client.run(harness.reset_peak_memory)
    return f"{best_time(run, 3, 1.5):.2g} ({max(client.run(harness.peak_memory).values()) // 10**6})"


def from_shell(*arguments):
    command, outputs = [sys.executable, "-c", RUN_AND_REPORT, *arguments], []
    seconds = best_time(lambda: outputs.append(subprocess.run(command, capture_output=True, check=True).stdout), 1)
    return f"{seconds:.2g} ({int(outputs[0].split()[-1]) * 1024 // 10**6})"


def features(folder, y):
    """Yield each feature's name, how to call it, and its command."""
    for method in METHODS:
        yield (
            method,
            lambda X, scheduler, method=method: make_selector(method, scheduler=scheduler).fit(X, y),
            ["rank", f"{folder}/s.zarr", "--method", method, "-o", f"{folder}/ranking.csv"],
        )
    for name in ("LFDA", "MSKLPDA"):
        yield name, lambda X, scheduler, name=name: getattr(dfs, name)(scheduler=scheduler).fit(X, y), None
    yield (
        "evaluate, f-test",
        lambda X, scheduler: dfs.evaluate(X, y, methods="f-test", sizes=[5, 20], baselines=False, scheduler=scheduler),
        ["evaluate", f"{folder}/s.zarr", "--method", "f-test", "--sizes", "5,20", "--no-baselines"],
    )


def compare(shape, folder, client):
    X, y = table(*shape, classes=4)
    store = dfs.ingest(X, f"{folder}/s.zarr", y=y).path
    containers = [X, pd.DataFrame(X).add_prefix("f"), scipy.sparse.csr_array(X), da.from_array(X, (2000, 2000)), store]
    header(size(shape), *INTERFACES)
    for name, call, command in features(folder, y):
        cells = [in_process(lambda call=call, container=container: call(container, None)) for container in containers]
        remote = on_cluster(client, lambda call=call: call(store, client))
        row(name, *cells, remote, from_shell(*command) if command else "")
    copies = [in_process(lambda source=source: dfs.ingest(source, f"{folder}/c.zarr", y=y)) for source in containers]
    row("ingest", *copies, "", from_shell("ingest", store, "-o", f"{folder}/c.zarr"))
    chosen = ["--ranking", f"{folder}/ranking.csv", "-k", "20", "-o", f"{folder}/chosen.csv"]
    row("select", *[""] * 6, from_shell("select", store, *chosen))
    row("scikit-learn's `f_classif`", in_process(lambda: f_classif(X, y)), *[""] * 6)


def main(shapes):
    header("Start-up", "Seconds")
    for name, arguments in (("`import dfs`", ["-c", "import dfs"]), ("`dfs --help`", ["-m", "dfs", "--help"])):
        row(name, best_time(lambda a=arguments: subprocess.run([sys.executable, *a], capture_output=True, check=True)))
    with cluster(memory="4GB") as client:
        for shape in shapes:
            with tempfile.TemporaryDirectory() as folder:
                compare(tuple(map(int, shape.split("x"))), folder, client)


if __name__ == "__main__":
    main(sys.argv[1:] or SHAPES)
