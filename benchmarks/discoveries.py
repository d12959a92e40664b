"""False discoveries and power of `RandomCCASelector(fdr=)`, where the truth is known.

    python -m benchmarks.discoveries simulated [--draws 50] [--rates 0.05 0.1 0.2] [--only NAME...]
    python -m benchmarks.discoveries shuffled DATA_FOLDER [--draws 20]   real sets, with their targets shuffled
    python -m benchmarks.discoveries ipss [--draws 3]                    time beside IPSS: `pip install ipss`
    python -m benchmarks.discoveries store FOLDER [--gigabytes 12]       time beside a plain ranking, on small workers

A selected feature is true if it is planted, or is the stand-in (|r| >= 0.7) of a planted one that is not selected.
"""

import argparse
import tempfile
import time
import warnings
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse, special

import dfs
from benchmarks.harness import cluster, header, planted_store, row, size

FIRST_SEED = 5000


class Study(NamedTuple):
    X: Any
    y: np.ndarray
    planted: np.ndarray
    row_data: dict = {}  # noqa: RUF012


def chain(rng, n_rows, n_columns, correlation):
    """Return normal columns, each correlated with the one before."""
    X = rng.standard_normal((n_columns, n_rows))
    for j in range(1, n_columns):
        X[j] = correlation * X[j - 1] + np.sqrt(1 - correlation**2) * X[j]
    return X.T.copy()


def plant(rng, X, count, among=None):
    """Return some columns, and a sum of them with random signs and a variance of 1."""
    planted = rng.choice(X.shape[1] if among is None else among, count, replace=False)
    signal = (X[:, planted] / X[:, planted].std(axis=0)) @ rng.choice([-1, 1], count)
    return planted, (signal - signal.mean()) / signal.std()


def lifetimes(event, time):
    return np.rec.fromarrays([event, time], names="event,time")


def linear(rng, strength):
    X = chain(rng, 400, 2000, 0.5)
    planted, signal = plant(rng, X, 12)
    return Study(X, strength * signal + rng.standard_normal(400), planted)


def skewed(rng, strength):
    """Log-normal columns, and noise with heavy tails."""
    X = np.exp(chain(rng, 600, 1500, 0.6))
    planted, signal = plant(rng, X, 8)
    return Study(X, strength * 2 * signal + rng.lognormal(size=600), planted)


def factors(rng, strength):
    """Two classes, and three hidden factors behind all columns."""
    X = rng.standard_normal((1000, 1500)) + rng.standard_normal((1000, 3)) @ rng.normal(0.3, 0.4, (3, 1500))
    planted, signal = plant(rng, X, 10)
    return Study(X, rng.random(1000) < special.expit(strength * 3 * signal - 1), planted)


def classes(rng, strength):
    """Five classes, each with two columns of its own."""
    X = chain(rng, 600, 1500, 0.5)
    planted = rng.choice(1500, 10, replace=False)
    odds = strength * 0.8 * X[:, planted].reshape(600, 5, 2).sum(axis=2)
    return Study(X, np.array(list("abcde"))[(odds + rng.gumbel(size=odds.shape)).argmax(axis=1)], planted)


def survival(rng, strength):
    """Proportional hazards, with about 40% censored."""
    X = chain(rng, 500, 1500, 0.5)
    planted, signal = plant(rng, X, 8)
    death, censoring = rng.exponential(np.exp(-strength * 1.2 * signal)), rng.exponential(1.6, 500)
    return Study(X, lifetimes(death < censoring, np.minimum(death, censoring)), planted)


def batches(rng, strength):
    """Eight batches shift and scale every column, and the target too. Age bends both."""
    batch, age, own = rng.integers(8, size=500), rng.standard_normal(500), chain(rng, 500, 1500, 0.3)
    scale = rng.uniform(0.6, 1.6, 8)[batch]
    X = own * scale[:, None] + rng.standard_normal((8, 1500))[batch] + np.outer(age, rng.normal(0, 0.5, 1500))
    planted, signal = plant(rng, own * scale[:, None], 8)
    y = strength * signal + rng.normal(0, 1.5, 8)[batch] + age + 0.5 * age**2 + scale * rng.standard_normal(500)
    return Study(X, y, planted, {"covariates": pd.DataFrame({"batch": pd.Categorical(batch), "age": age})})


def subjects(rng, strength):
    """200 subjects, each of one class, are measured 1 to 9 times."""
    traits, subject = chain(rng, 200, 1000, 0.3), np.repeat(np.arange(200), rng.integers(1, 10, 200))
    planted, signal = plant(rng, traits, 4)
    X = traits[subject] + rng.uniform(0.2, 1, 1000) * rng.standard_normal((len(subject), 1000))
    return Study(X, (strength * 2 * signal + rng.standard_normal(200) > 0)[subject], planted, {"groups": subject})


def visits(rng, strength):
    """80 subjects have 8 visits each. Every column and the target have a level and a trend for each subject."""
    subject, visit = np.repeat(np.arange(80), 8), np.tile(np.linspace(-1.5, 1.5, 8), 80)
    levels, trends = rng.standard_normal((2, 80, 1001))
    values = levels[subject] + 0.7 * trends[subject] * visit[:, None] + 0.7 * rng.standard_normal((640, 1001))
    X = values[:, 1:]
    planted, signal = plant(rng, X, 6)
    return Study(X, strength * 2 * signal + values[:, 0], planted, {"groups": subject})


def series(rng, strength):
    """Columns and noise that drift: each value is 0.95 of the one before, plus news."""
    values = chain(rng, 501, 1500, 0.95).T
    planted, signal = plant(rng, values[:, 1:], 6)
    return Study(values[:, 1:], strength * signal + values[:, 0], planted, {"order": np.arange(1500)})


def rare_cases(rng, strength):
    """About 3% are cases, and the columns are skewed."""
    X = np.exp(0.6 * chain(rng, 2500, 1000, 0.3))
    planted, signal = plant(rng, X, 5)
    liability = strength * signal + rng.standard_normal(2500)
    return Study(X, liability > np.quantile(liability, 0.97), planted)


def sparse_counts(rng, strength):
    """Words of very different frequencies, most of them in a few rows, and a tag on 8% of the rows."""
    frequency = 0.3 / np.arange(1, 4001) ** 0.7
    X = rng.poisson(frequency * rng.gamma(1, 1, (1500, 4000))).astype(np.float32)
    planted = rng.choice(100, 8, replace=False)
    liability = strength * 2 * X[:, planted].sum(axis=1) + rng.logistic(size=1500)
    return Study(sparse.csr_array(X), liability > np.quantile(liability, 0.92), planted)


def genotypes(rng, strength):
    """Variants with frequencies from 1 to 50%, in strong linkage with their neighbours."""
    frequency = np.exp(np.log(0.01) + special.ndtr(chain(rng, 1, 2000, 0.8)[0]) * np.log(50))
    X = sum(chain(rng, 1200, 2000, 0.95) < special.ndtri(frequency) for _ in range(2)).astype(np.float32)
    planted, signal = plant(rng, X, 10, np.flatnonzero(frequency > 0.03))
    return Study(X, strength * 0.6 * signal + rng.standard_normal(1200), planted)


def mixed(rng, strength):
    """Categories of 2 to 60 levels, beside numbers with gaps."""
    n_levels = rng.integers(2, 61, 60)
    codes, numbers = rng.integers(n_levels, size=(800, 60)), rng.standard_normal((800, 60))
    effects = np.column_stack([rng.standard_normal(60)[column] for column in codes.T])
    planted, signal = plant(rng, np.hstack([effects, numbers]), 8)
    numbers[rng.random(numbers.shape) < 0.1] = np.nan
    X = pd.DataFrame({f"c{j}": pd.Categorical(column) for j, column in enumerate(codes.T)})
    X = X.join(pd.DataFrame(numbers).add_prefix("x"))
    return Study(X, strength * signal + rng.standard_normal(800), planted)


STUDIES = (
    linear,
    skewed,
    factors,
    classes,
    survival,
    batches,
    subjects,
    visits,
    series,
    rare_cases,
    sparse_counts,
    genotypes,
    mixed,
)


def select(study, rate):
    selector = dfs.RandomCCASelector(fdr=rate, random_state=0).fit(study.X, study.y, **study.row_data)
    return selector.get_support(indices=True)


def count_true(study, selected):
    missed, others = np.setdiff1d(study.planted, selected), np.setdiff1d(selected, study.planted)
    n_true = len(selected) - len(others)
    if isinstance(study.X, pd.DataFrame):  # its columns are independent
        return n_true
    X = study.X.toarray() if sparse.issparse(study.X) else study.X
    for column in missed:
        closeness = np.abs([np.corrcoef(X[:, column], X[:, other])[0, 1] for other in others])
        if closeness.max(initial=0) >= 0.7:
            n_true, others = n_true + 1, np.delete(others, closeness.argmax())
    return n_true


def outcome(study, selected):
    """Return the share of the selected that are false, and the share of the planted that are found."""
    n_true = count_true(study, selected)
    return (len(selected) - n_true) / max(1, len(selected)), n_true / len(study.planted)


def draws(make, count, strength=1):
    return (make(np.random.default_rng(FIRST_SEED + i), strength) for i in range(count))


def simulated(options):
    header("Study", *(f"False, found at {rate:.0%}" for rate in options.rates), "Runs that select noise, at 10%")
    for make in (make for make in STUDIES if make.__name__ in (options.only or [make.__name__])):
        results = [[outcome(s, select(s, rate)) for rate in options.rates] for s in draws(make, options.draws)]
        means, errors = 100 * np.mean(results, axis=0), 100 * np.std(results, axis=0) / np.sqrt(options.draws)
        cells = [
            f"{false:.1f} ± {error:.1f}, {found:.0f}" for (false, found), (error, _) in zip(means, errors, strict=True)
        ]
        n_fooled = sum(len(select(study, 0.1)) > 0 for study in draws(make, options.draws, strength=0))
        row(f"`{make.__name__}`", *cells, f"{n_fooled} of {options.draws}")


def shuffled(options):
    header("Set", "Shape", "Runs that select anything")
    counts = []
    for path in sorted(options.folder.glob("*/*.npz")):
        data = np.load(path)
        if "X" not in data or path.stem not in (options.only or [path.stem]):
            continue
        X, y = data["X"], data["y"] if "y" in data else lifetimes(data["event"].astype(bool), data["time"])
        orders = (np.random.default_rng(FIRST_SEED + i).permutation(len(y)) for i in range(options.draws))
        counts.append(sum(len(select(Study(X, y[order], []), 0.1)) > 0 for order in orders))
        row(path.stem, size(X.shape), f"{counts[-1]} of {options.draws}")
    row("all", "", f"{sum(counts)} of {len(counts) * options.draws}")


def timed(function, *arguments):
    start = time.perf_counter()
    return function(*arguments), time.perf_counter() - start


def beside_ipss(options):
    from ipss import ipss

    def by_ipss(study, rate):
        return np.array(ipss(study.X, 1.0 * study.y, target_fdr=rate, n_jobs=2)["selected_features"], int)

    header("Study", "dfs: false, found", "IPSS: false, found", "dfs, s", "IPSS, s", "Ratio")
    select(next(draws(linear, 1)), 0.1)  # imports
    for make in (linear, factors, genotypes):
        cells, seconds = [], []
        for method in (select, by_ipss):
            runs = [(study, *timed(method, study, 0.1)) for study in draws(make, options.draws)]
            false, found = 100 * np.mean([outcome(study, selected) for study, selected, _ in runs], axis=0)
            cells.append(f"{false:.0f}, {found:.0f}")
            seconds.append(float(np.median([run[2] for run in runs])))
        row(f"`{make.__name__}`", *cells, *seconds, seconds[1] / seconds[0])


def store(options):
    header("Shape", "Ranking, s", "With fdr, s", "Ratio", "False, found")
    for n_rows in (3000, 50_000, int(options.gigabytes * 250_000)):
        shape = (n_rows, int(options.gigabytes * 2.5e8 / n_rows))
        with tempfile.TemporaryDirectory(dir=options.folder) as folder, cluster() as client:
            planted = planted_store(path := f"{folder}/X.zarr", shape)
            _, plain = timed(dfs.RandomCCASelector(10, scheduler=client, random_state=0).fit, path)
            fitted, seconds = timed(dfs.RandomCCASelector(fdr=0.1, scheduler=client, random_state=0).fit, path)
        is_true = np.isin(fitted.get_support(indices=True), planted)
        row(size(shape), plain, seconds, seconds / plain, f"{(~is_true).sum()}, {is_true.sum()} of {len(planted)}")


if __name__ == "__main__":
    parts = {"simulated": simulated, "shuffled": shuffled, "ipss": beside_ipss, "store": store}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("part", choices=parts)
    parser.add_argument("folder", nargs="?", type=Path)
    parser.add_argument("--draws", type=int)
    parser.add_argument("--rates", type=float, nargs="+", default=[0.05, 0.1, 0.2])
    parser.add_argument("--only", nargs="+")
    parser.add_argument("--gigabytes", type=float, default=12)
    arguments = parser.parse_args()
    arguments.draws = arguments.draws or {"simulated": 50, "shuffled": 20}.get(arguments.part, 3)
    warnings.simplefilter("ignore")
    parts[arguments.part](arguments)
