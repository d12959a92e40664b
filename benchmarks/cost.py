"""Time rankings of sparse and very wide tables beside their peers, all free to use every core. Linux only.

    pip install lightgbm pybiglasso
    python -m benchmarks.cost words [--shape 30000 300000]       beside LightGBM, and the F test beside scikit-learn's
    python -m benchmarks.cost dense [--shape 1000 100000]        beside pybiglasso, and the F test likewise
    python -m benchmarks.cost store FOLDER [--shape 2000000 2000000] [--millions 100 400]

The last runs on two workers of 750 MB each. FOLDER needs room for the table.
"""

import argparse
import tempfile
import time
import warnings
from functools import partial

import numpy as np
from scipy import sparse
from sklearn.feature_selection import f_classif, f_regression

import dfs
from benchmarks.harness import best_time, cluster, header, in_new_process, peak_memory, row, size, table

N_PLANTED = 30
SEEDED = partial(dfs.RandomCCASelector, random_state=0)


def found(ranking, planted):
    return f"{(ranking[planted] <= len(planted)).sum()} of {len(planted)}"


def compare(name, ours, peer, theirs):
    seconds = best_time(ours), best_time(theirs, 3)
    row(name, seconds[0], peer, seconds[1], seconds[1] / seconds[0])


def compare_f_tests(X, classes, quantities):
    for test, y in ((f_classif, classes), (f_regression, quantities)):
        compare("FTestSelector", partial(dfs.FTestSelector().fit, X, y), test.__name__, partial(test, X, y))


def documents(shape, rng):
    """Return counts of 60 words a row, which follow Zipf's law, and a score that sums some fairly common ones."""
    n_rows, n_words = shape
    by_frequency = rng.permutation(n_words).astype(np.int32)
    drawn = by_frequency[(40 * (1 + n_words / 40) ** rng.random(60 * n_rows) - 40).astype(int)]
    X = sparse.csr_array((np.ones(len(drawn), np.float32), drawn, 60 * np.arange(n_rows + 1, dtype=np.int32)), shape)
    X.sum_duplicates()
    planted = by_frequency[rng.choice(np.arange(100, 1500), N_PLANTED, replace=False)]
    signal = X[:, planted] @ rng.uniform(1, 2, N_PLANTED)
    return X, signal + 2 * signal.std() * rng.standard_normal(n_rows), planted


def words(options):
    from lightgbm import LGBMClassifier

    X, score, planted = documents(options.shape or (30_000, 300_000), np.random.default_rng(0))
    y = score > score.mean()
    print(f"{size(X.shape)}, {X.nnz:,} values: {found(SEEDED().fit(X, y).ranking_, planted)} planted words found")
    header("dfs", "dfs s", "Peer", "Peer s", "Times faster")
    compare("RandomCCASelector", partial(SEEDED().fit, X, y), "LightGBM", partial(LGBMClassifier(verbose=-1).fit, X, y))
    compare_f_tests(X, y, score)
    header("The same values in", "RandomCCASelector s", "FTestSelector s")
    for spacing in (1, 10):
        wider = sparse.csr_array((X.data, spacing * X.indices, X.indptr), (X.shape[0], spacing * X.shape[1]))
        row(size(wider.shape), *(best_time(partial(each.fit, wider, y)) for each in (SEEDED(), dfs.FTestSelector())))


def dense(options):
    from pybiglasso import biglasso

    X, y = table(*options.shape or (1000, 100_000), classes=2)
    preferred = np.asfortranarray(X)  # converted for it in advance
    header(size(X.shape), "dfs s", "Peer", "Peer s", "Times faster")
    compare("RandomCCASelector", partial(SEEDED().fit, X, y), "pybiglasso", partial(biglasso, preferred, y))
    compare_f_tests(X, y, y + X[:, 0])


def on_small_workers(X):
    """Return the ranking, the seconds, and the peak MB of a worker and of the client."""
    with cluster() as client:
        SEEDED(scheduler=client).fit(*table(50, 50))
        workers, start = set(client.nthreads()), time.perf_counter()
        ranking = SEEDED(scheduler=client).fit(X).ranking_
        seconds, peaks = time.perf_counter() - start, client.run(peak_memory)
    assert set(peaks) == workers, "a worker died"
    return ranking, seconds, max(peaks.values()) // 10**6, peak_memory() // 10**6


def sparse_store(path, shape, n_values):
    """Write a store with as many values in each row, whose target sums a few columns. Return those."""
    (n_rows, n_columns), rng = shape, np.random.default_rng(0)
    per_row = n_values // n_rows
    step = n_columns // per_row
    columns = rng.integers(0, step, (n_rows, per_row), np.int32)
    columns += step * np.arange(per_row, dtype=np.int32)
    values = rng.standard_exponential(columns.size, np.float32)
    X = sparse.csr_array((values, columns.ravel(), per_row * np.arange(n_rows + 1, dtype=np.int32)), shape)
    planted = rng.choice(step * per_row, N_PLANTED, replace=False)
    dfs.ingest(X, path, y=X[:, planted].sum(axis=1) + rng.standard_normal(n_rows))
    return planted


def store(options):
    shape = options.shape or (2_000_000, 2_000_000)
    header(size(shape), "Seconds", "Seconds per 100 million", "Worker peak MB", "Client peak MB", "Planted found")
    for millions in options.millions:
        with tempfile.TemporaryDirectory(dir=options.folder) as place:
            planted = in_new_process(sparse_store, path := f"{place}/s.zarr", shape, millions * 10**6)
            ranking, seconds, *peaks = in_new_process(on_small_workers, path)
        row(f"{millions} million values", seconds, 100 * seconds / millions, *peaks, found(ranking, planted))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("part", choices=["words", "dense", "store"])
    parser.add_argument("folder", nargs="?")
    parser.add_argument("--shape", type=int, nargs=2)
    parser.add_argument("--millions", type=int, nargs="+", default=[100, 400])
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")  # scikit-learn's, of empty columns
    globals()[arguments.part](arguments)
