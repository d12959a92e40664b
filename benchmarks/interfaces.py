"""Time every method through every interface, and print seconds and, in brackets, peak memory in MB. Linux only.

    python -m benchmarks.interfaces [ROWSxCOLUMNS[@DENSITY]...]

The array is each row's reference. Memory is what this process gained; for the command line, the whole process; for
the cluster, which has two workers and reads the store, a whole worker. Without a density, the sparse matrix has
every cell filled; with one, the store is sparse too. The peer is the nearest thing in scikit-learn or zarr, on the
array. The ELM learns from at most 3,000 rows.
"""

import ctypes
import gc
import subprocess
import sys
import tempfile
import warnings
from functools import cache, partial

import dask
import dask.array as da
import numpy as np
import pandas as pd
import scipy.sparse
import zarr
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.feature_selection import SelectKBest, f_classif
from sklearn.kernel_approximation import Nystroem
from sklearn.kernel_ridge import KernelRidge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

import dfs
from benchmarks import harness
from benchmarks.harness import best_time, cluster, header, row, size, table
from dfs.scoring.learners import C_GRID
from dfs.selectors.registry import METHODS, make_selector

SHAPES = ("100x20", "450x9000", "18000x300", "2500x7000@0.01")
INTERFACES = ("array", "frame", "sparse", "Dask array", "store", "cluster", "command line")
SIZES, ELM_ROWS, SEEDED = [5, 20], 3000, partial(dfs.RandomCCASelector, random_state=0)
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
    return f"{best_time(run, 3, 0.6):.2g} ({(harness.peak_memory() - before) // 10**6})"


def on_cluster(client, run):
    client.run(harness.reset_peak_memory)
    return f"{best_time(run, 3, 0.6):.2g} ({max(client.run(harness.peak_memory).values()) // 10**6})"


def from_shell(*arguments):
    command, outputs = [sys.executable, "-c", RUN_AND_REPORT, *arguments], []
    seconds = best_time(lambda: outputs.append(subprocess.run(command, capture_output=True, check=True).stdout), 1)
    return f"{seconds:.2g} ({int(outputs[0].split()[-1]) * 1024 // 10**6})"


def peers(X, y, folder):
    """Return what users would otherwise run, by the feature that it stands beside."""
    trees = "extra trees", lambda: ExtraTreesClassifier(n_jobs=-1, random_state=0).fit(X, y).feature_importances_
    kernel = make_pipeline(Nystroem(n_components=min(len(X), 2500), random_state=0), LinearDiscriminantAnalysis())
    grid = {"selectkbest__k": SIZES, "linearsvc__C": C_GRID}
    search = GridSearchCV(make_pipeline(SelectKBest(), LinearSVC()), grid, n_jobs=-1)
    best = SelectKBest(k=20).fit(X, y)
    return dict.fromkeys(METHODS, trees) | {
        "f-test": ("f_classif", lambda: f_classif(X, y)),
        "LFDA": ("LDA", lambda: LinearDiscriminantAnalysis().fit(X, y)),
        "MSKLPDA": ("Nystroem, LDA", lambda: kernel.fit(X, y)),
        "evaluate, f-test": ("GridSearchCV", lambda: search.fit(X, y)),
        "ELM": ("KernelRidge", lambda: KernelRidge(kernel="rbf").fit(X[:ELM_ROWS].astype(float), y[:ELM_ROWS])),
        "ingest": ("zarr", lambda: zarr.create_array(f"{folder}/z", data=X, chunks=(512, 512), overwrite=True)),
        "transform, select": ("SelectKBest", lambda: best.transform(X)),
    }


def by_default(X, scheduler, y, covariates=None, **parameters):
    return SEEDED(scheduler=scheduler, **parameters).fit(X, y, covariates=covariates)


def features(folder, y, n_columns):
    """Yield the name, the call and the command of each feature that takes every interface."""
    summarise = ["rank", f"{folder}/s.zarr", "-o", f"{folder}/ranking.csv"]
    rank, rng = [*summarise, "--no-summary"], np.random.default_rng(0)
    survival = np.rec.fromarrays([rng.random(len(y)) < 0.7, rng.exponential(1 + y)])
    yield '"auto"', partial(by_default, y=y, n_features_to_select="auto"), [*rank, "-kauto"]
    yield "summary", lambda X, scheduler: SEEDED(scheduler=scheduler).fit_summary(X, y), summarise
    yield "covariates", partial(by_default, y=y, covariates=rng.standard_normal((len(y), 3))), None
    yield "survival", partial(by_default, y=survival), None
    yield "keep_together", partial(by_default, y=y, keep_together=np.arange(n_columns) // 10), None
    yield "fdr", partial(by_default, y=y, fdr=0.1), [*summarise, "--fdr", "0.1"]
    for method in METHODS:
        yield (
            method,
            lambda X, scheduler, method=method: make_selector(method, scheduler=scheduler).fit(X, y),
            [*rank, "--method", method],
        )
    for name in ("LFDA", "MSKLPDA"):
        yield name, lambda X, scheduler, name=name: getattr(dfs, name)(scheduler=scheduler).fit(X, y), None
    yield (
        "evaluate, f-test",
        lambda X, scheduler: dfs.evaluate(X, y, methods="f-test", sizes=SIZES, baselines=False, scheduler=scheduler),
        ["evaluate", f"{folder}/s.zarr", "--method", "f-test", "--sizes", "5,20", "--no-baselines"],
    )


def thinned(shape, density):
    """Return a table with that share of its cells filled, and classes that depend on 20 of its columns."""
    rng = np.random.default_rng(0)
    X = scipy.sparse.random_array(shape, density=density, dtype=np.float32, rng=rng).toarray()
    return X, (X[:, :20] @ rng.standard_normal((20, 4)) + 0.1 * rng.standard_normal((len(X), 4))).argmax(axis=1)


def compare(shape, density, folder, client):
    X, y = thinned(shape, density) if density else table(*shape, classes=4)
    store = dfs.ingest(scipy.sparse.csr_array(X) if density else X, f"{folder}/s.zarr", y=y).path
    containers = [X, pd.DataFrame(X).add_prefix("x"), scipy.sparse.csr_array(X), da.from_array(X, (2000, 2000)), store]
    others, timed = peers(X, y, folder), cache(lambda name, run: f"{name} {in_process(run)}")

    def report(name, call, inputs, remote="", command=None):
        cells = [in_process(partial(call, each)) for each in inputs] + [""] * (len(containers) - len(inputs))
        row(
            name,
            *cells,
            remote,
            from_shell(*command) if command else "",
            timed(*others[name]) if name in others else "",
        )

    header(size(shape) + f", {density:.0%} filled" * bool(density), *INTERFACES, "peer")
    for name, call, command in features(folder, y, shape[1]):
        report(
            name, partial(call, scheduler=None), containers, on_cluster(client, partial(call, store, client)), command
        )
    report("ELM", lambda X: dfs.KernelELMClassifier().fit(X, y[:ELM_ROWS]), [c[:ELM_ROWS] for c in containers[:3]])
    copy = f"{folder}/c.zarr"
    report("ingest", lambda X: dfs.ingest(X, copy, y=y), containers, command=["ingest", store, "-o", copy])
    selector = dfs.FTestSelector(20).fit(store)
    select = ["select", store, "--ranking", f"{folder}/ranking.csv", "-k", "20", "-o", f"{folder}/chosen.csv"]
    report("transform, select", lambda X: dask.compute(selector.transform(X)), containers, command=select)


def main(shapes):
    header("Start-up", "Seconds")
    for name, arguments in (("`import dfs`", ["-c", "import dfs"]), ("`dfs --help`", ["-m", "dfs", "--help"])):
        row(name, best_time(lambda a=arguments: subprocess.run([sys.executable, *a], capture_output=True, check=True)))
    with cluster(memory="4GB") as client:
        for shape, _, density in (each.partition("@") for each in shapes):
            with tempfile.TemporaryDirectory() as folder:
                compare(tuple(map(int, shape.split("x"))), float(density or 0), folder, client)


if __name__ == "__main__":
    warnings.simplefilter("ignore")  # of empty columns, and of nothing discovered
    main(sys.argv[1:] or SHAPES)
