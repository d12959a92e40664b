"""Score selectors by the models that their features give on unseen rows, and print a Markdown table.

    pip install abess fastcan
    python -m benchmarks.quality DATA_FOLDER [METHOD...]

DATA_FOLDER holds sets/NAME.npz with `X`, `y` (floating point for regression) and optionally `groups`. Each set is
cut to at most 1,600 complete rows and five folds, by group where it has groups. The top 10, 25, 50, 100, 200 and 400
features of a fold's training rows feed a ridge model, tuned by leave-one-out, and a Gaussian kernel ridge model. The
score is the mean of the 12 unweighted average recalls or R^2 values, in percent.
"""

import sys
import warnings
from functools import partial
from pathlib import Path

import joblib
import numpy as np
from sklearn import metrics, model_selection
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import RidgeCV
from sklearn.preprocessing import StandardScaler

from benchmarks import peers
from benchmarks.harness import header, row
from dfs.selectors.registry import make_selector


def ours(method, X, y, **parameters):
    task = "regression" if y.dtype.kind == "f" else "classification"
    selector = make_selector(method, n_features_to_select=min(X.shape[1], peers.SIZES[-1]), task=task, **parameters)
    return peers.prefixes(np.argsort(selector.fit(X, y).ranking_))


METHODS = {
    "random-cca": partial(ours, "random-cca"),
    "SVM-RFE": peers.svm_rfe,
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


def predictions(train, T, test):
    scaler, centre = StandardScaler().fit(train), T.mean(axis=0)
    train, test = scaler.transform(train), scaler.transform(test).clip(-10, 10)
    for model in (RidgeCV(np.logspace(-2, 4, 13)), KernelRidge(0.1, kernel="rbf", gamma=0.5 / train.shape[1])):
        yield model.fit(train, T - centre).predict(test).reshape(len(test), -1) + centre


def score(path, method):
    warnings.simplefilter("ignore")
    data = dict(np.load(path))
    rows = np.sort(np.random.default_rng(0).permutation(np.flatnonzero(np.isfinite(data["X"]).all(axis=1)))[:1600])
    X, y, groups = (data[key][rows] if key in data else None for key in ("X", "y", "groups"))
    if y.dtype.kind == "f":
        T, splitter, metric = y.astype(float)[:, None], model_selection.KFold, metrics.r2_score
    else:
        y = np.unique(y, return_inverse=True)[1]
        T, splitter, metric = np.eye(y.max() + 1)[y], model_selection.StratifiedKFold, metrics.balanced_accuracy_score
    folds = splitter(5, shuffle=True, random_state=0) if groups is None else model_selection.GroupKFold(5)
    outputs = np.empty((2 * len(peers.SIZES), *T.shape))
    for train, test in folds.split(X, y, groups):
        chosen = [X[:, subset].astype(float) for subset in METHODS[method](X[train], y[train]).values()]
        outputs[:, test] = [output for Z in chosen for output in predictions(Z[train], T[train], Z[test])]
    return 100 * np.mean([metric(y, output[:, 0] if T.shape[1] == 1 else output.argmax(axis=1)) for output in outputs])


def main(folder, *methods):
    methods, table = methods or list(METHODS), []
    header("Set", *methods)
    paths = sorted(Path(folder, "sets").glob("*.npz"), key=lambda path: path.stem.lower())
    jobs = (joblib.delayed(score)(path, method) for path in paths for method in methods)
    scores = joblib.Parallel(-1, return_as="generator", batch_size=1)(jobs)
    for path in paths:
        table.append([next(scores) for _ in methods])
        row(path.stem, *marked(table[-1]))
    row("Mean", *marked(np.mean(table, axis=0)))


def marked(scores):
    return [f"**{value:.1f}**" if value == max(scores) else f"{value:.1f}" for value in scores]


if __name__ == "__main__":
    main(*sys.argv[1:])
