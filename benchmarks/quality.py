"""Score selectors by the models that their features give on unseen rows, and print a Markdown table.

    pip install lightgbm abess fastcan
    python -m benchmarks.quality FOLDER [--protocol few|many] [--sets NAME...] [--methods NAME...]

FOLDER holds NAME.npz with `X`, `y` (floating point for regression) and optionally `groups`, which folds keep whole.
A selector sees a fold's training rows, and its best features feed two models, of which one is ridge regression tuned by
leave-one-out. A set's score is the mean over sizes and models, in percent.

few    5 to 100 features, and at most half of them; the other model is LightGBM. At most 9,000 rows, with medians in the
       gaps, in five folds, or three above 2,500 rows. Chance scores 0: R^2, 2 AUC - 1, or adjusted mean recall.
many   10 to 400 features; the other model is Gaussian kernel ridge. At most 1,600 complete rows, in five folds. R^2, or
       mean recall.
"""

import argparse
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import joblib
import numpy as np
from sklearn import ensemble, metrics, model_selection
from sklearn.impute import SimpleImputer
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import RidgeCV
from sklearn.preprocessing import StandardScaler
from sklearn.utils.class_weight import compute_sample_weight

from benchmarks import peers
from benchmarks.harness import header, row
from dfs.selectors.registry import make_selector


def is_quantity(y):
    return y.dtype.kind == "f"


def ours(method, X, y, **parameters):
    task = "regression" if is_quantity(y) else "classification"
    selector = make_selector(method, n_features_to_select=min(X.shape[1], peers.SIZES[-1]), task=task, **parameters)
    return np.argsort(selector.fit(X, y).ranking_)


def lightgbm(y, **parameters):
    from lightgbm import LGBMClassifier, LGBMRegressor

    kind, leaf = LGBMRegressor if is_quantity(y) else LGBMClassifier, min(max(len(y) // 20, 3), 20)
    return kind(max_bin=63, min_child_samples=leaf, random_state=0, n_jobs=1, verbose=-1, **parameters)


def by_lightgbm_gain(X, y):
    """Features that no tree uses follow in the order of the F test."""
    gains = lightgbm(y, colsample_bytree=0.3, importance_type="gain").fit(X, y).feature_importances_
    by_f = ours("f-test", X, y)
    return by_f[np.argsort(-gains[by_f], kind="stable")]


def by_random_forest(X, y):
    forest = ensemble.RandomForestClassifier()
    if is_quantity(y):
        forest = ensemble.RandomForestRegressor(min_samples_leaf=5, max_features=min(100, X.shape[1] // 3))
    return np.argsort(-forest.set_params(random_state=0).fit(X, y).feature_importances_, kind="stable")


# Each gives an order of the features, or one subset for each of `peers.SIZES`.
METHODS = {
    "random-cca": partial(ours, "random-cca"),
    "LightGBM": by_lightgbm_gain,
    "random forest": by_random_forest,
    "SVM-RFE": lambda X, y: peers.svm_rfe(X, y)[peers.SIZES[-1]],
    "extra trees": peers.extra_trees,
    "fastcan": peers.fastcan,
    "abess": peers.abess,
    "slcca": partial(ours, "slcca"),
    "mrmr, F": partial(ours, "mrmr", measure="f"),
    "mrmr": partial(ours, "mrmr"),
    "cfs": partial(ours, "cfs"),
    "rsfs": partial(ours, "rsfs"),
    "f-test": partial(ours, "f-test"),
}


def as_columns(y, width):
    return y[:, None].astype(float) if is_quantity(y) else np.eye(width)[y]


def standardised(train, test):
    scaler = StandardScaler().fit(train)
    return scaler.transform(train), scaler.transform(test).clip(-10, 10)


def ridge_and_kernel(train, y, test, width):
    (train, test), T = standardised(train, test), as_columns(y, width)
    for model in (RidgeCV(np.logspace(-2, 4, 13)), KernelRidge(0.1, kernel="rbf", gamma=0.5 / train.shape[1])):
        yield model.fit(train, T - T.mean(axis=0)).predict(test).reshape(len(test), -1) + T.mean(axis=0)


def ridge_and_trees(train, y, test, width):
    weights = compute_sample_weight("balanced", y) if width > 2 else None
    Z, unseen = standardised(train, test)
    yield RidgeCV(np.logspace(-2, 4, 13)).fit(Z, as_columns(y, width), weights).predict(unseen).reshape(len(test), -1)
    trees = lightgbm(y, n_estimators=60, num_leaves=min(max(len(y) // 200, 4), 16), reg_lambda=1)
    trees.fit(train, y, sample_weight=weights)
    yield trees.predict(test)[:, None] if is_quantity(y) else trees.predict_proba(test) @ np.eye(width)[trees.classes_]


def plain_score(y, outputs, adjusted=False):
    if is_quantity(y):
        return metrics.r2_score(y, outputs)
    return metrics.balanced_accuracy_score(y, outputs.argmax(axis=1), adjusted=adjusted)


def score_above_chance(y, outputs):
    if outputs.shape[1] == 2:
        return 2 * metrics.roc_auc_score(y, outputs[:, 1]) - 1
    return plain_score(y, outputs, adjusted=True)


class Layout(NamedTuple):
    """How a protocol uses a table."""

    rows: np.ndarray
    sizes: list[int]
    n_folds: int
    shuffle: bool  # within the folds' splitter, if the rows are not shuffled yet


def few_features(X):
    rows = np.random.default_rng(0).permutation(len(X))[:9000]
    return Layout(rows, [k for k in (5, 10, 20, 50, 100) if 2 * k <= X.shape[1]], 3 if len(rows) > 2500 else 5, False)


def many_features(X):
    complete = np.flatnonzero(np.isfinite(X).all(axis=1))
    return Layout(np.sort(np.random.default_rng(0).permutation(complete)[:1600]), list(peers.SIZES), 5, True)


class Protocol(NamedTuple):
    layout: Callable
    models: Callable
    metric: Callable
    methods: list[str]


_FOR_FEW = ["random-cca", "LightGBM", "random forest", "SVM-RFE", "mrmr, F", "f-test"]
PROTOCOLS = {
    "few": Protocol(few_features, ridge_and_trees, score_above_chance, _FOR_FEW),
    "many": Protocol(many_features, ridge_and_kernel, plain_score, [_FOR_FEW[0], *list(METHODS)[3:]]),
}


def folds_of(y, groups, layout):
    if groups is not None:
        return model_selection.GroupKFold(layout.n_folds).split(y, y, groups)
    kind = model_selection.KFold if is_quantity(y) else model_selection.StratifiedKFold
    return kind(layout.n_folds, shuffle=layout.shuffle, random_state=0 if layout.shuffle else None).split(y, y)


def score(path, method, protocol, seed=0):
    """Return the set's score, and the CPU seconds of one ranking."""
    warnings.simplefilter("ignore")
    data = dict(np.load(path))
    layout = protocol.layout(data["X"])
    X, y, groups = (data[key][layout.rows] if key in data else None for key in ("X", "y", "groups"))
    X = SimpleImputer(strategy="median", keep_empty_features=True).fit_transform(X)
    y = y.astype(float) if is_quantity(y) else np.unique(y, return_inverse=True)[1]
    width = 1 if is_quantity(y) else y.max() + 1
    outputs, seconds = np.empty((len(layout.sizes), 2, len(y), width)), 0.0
    seeded = {"random_state": seed} if method == "random-cca" else {}
    for train, test in folds_of(y, groups, layout):
        start = time.process_time()
        ranked = METHODS[method](X[train], y[train], **seeded)
        seconds += time.process_time() - start
        for of_size, k in zip(outputs, layout.sizes, strict=True):
            chosen = X[:, ranked[k] if isinstance(ranked, dict) else ranked[:k]].astype(float)
            of_size[:, test] = list(protocol.models(chosen[train], y[train], chosen[test], width))
    scores = [protocol.metric(y, output) for output in outputs.reshape(-1, len(y), width)]
    return 100 * np.mean(scores), seconds / layout.n_folds


def marked(scores):
    return [f"**{value:.1f}**" if value == max(scores) else f"{value:.1f}" for value in scores]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--protocol", choices=PROTOCOLS, default="few")
    parser.add_argument("--sets", nargs="+", help="by default, all in the folder")
    parser.add_argument("--methods", nargs="+", choices=METHODS)
    parser.add_argument("--seed", type=int, default=0, help="the random_state of random-cca")
    parser.add_argument("--jobs", type=int, default=-1, help="processes; by default, one for each core")
    options = parser.parse_args()
    protocol = PROTOCOLS[options.protocol]
    methods = options.methods or protocol.methods
    if options.protocol == "few" and (unfit := {"extra trees", "fastcan", "abess"}.intersection(methods)):
        parser.error(f"{', '.join(sorted(unfit))} can be scored only with --protocol many")
    names = options.sets or sorted((path.stem for path in options.folder.glob("*.npz")), key=str.lower)
    if not names:
        parser.error(f"{options.folder} holds no .npz file")

    header("Set", *methods)
    paths = (options.folder / f"{name}.npz" for name in names)
    jobs = (joblib.delayed(score)(path, method, protocol, options.seed) for path in paths for method in methods)
    results, table = joblib.Parallel(options.jobs, return_as="generator", batch_size=1)(jobs), []
    for name in names:
        table.append([next(results) for _ in methods])
        row(name, *marked([points for points, _ in table[-1]]))
    points, seconds = np.mean(table, axis=0).T
    row("Mean", *marked(points))
    row("CPU seconds", *seconds)


if __name__ == "__main__":
    main()
