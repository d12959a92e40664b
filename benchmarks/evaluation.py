"""Time the default evaluation against the same grid through GridSearchCV with a cached pipeline.

    python -m benchmarks.evaluation DATA

DATA/sets/emodb_compare.npz holds X, y and groups. Both sides get the same rankers, folds, sizes, values of C and
cores, and the baseline of all features. GridSearchCV ranks once per fold thanks to its cache, and is not nested:
it fits each candidate on 5 training sets where dfs uses 15, and its best score comes from the rows that chose it.
"""

import tempfile
import warnings
from functools import partial
from pathlib import Path

import click
import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.svm import SVC, LinearSVC

import dfs
from benchmarks.harness import best_time, header, row, size
from dfs.ingestion.targets import encode_target
from dfs.scoring.folds import make_folds
from dfs.scoring.learners import C_GRID
from dfs.selectors.registry import make_selector

SVMS = {
    "LinearSVC (the objective that dfs solves)": LinearSVC(class_weight="balanced"),
    "SVC (hinge loss, one against one)": SVC(kernel="linear", class_weight="balanced"),
}


class Ranked(TransformerMixin, BaseEstimator):
    """The best columns in order, so that one cached fit serves every size."""

    def __init__(self, method, depth):
        self.method = method
        self.depth = depth

    def fit(self, X, y):
        self.columns_ = np.argsort(make_selector(self.method).fit(X, y).ranking_)[: self.depth]
        return self

    def transform(self, X):
        return X[:, self.columns_]


def first(X, count):
    return X[:, :count]


def grid_search(X, y, folds, methods, sizes, svm):
    """Search every method and all features, and return the first method's best UAR."""
    search = partial(GridSearchCV, scoring="balanced_accuracy", cv=folds, n_jobs=-1, refit=False, error_score="raise")
    # Nested, so that the cheap steps after the ranking do not pay for hashing and writing to the cache.
    model = Pipeline([("top", FunctionTransformer(first)), ("scale", StandardScaler()), ("svm", svm)])
    grid = {"model__top__kw_args": [{"count": count} for count in sizes], "model__svm__C": C_GRID}
    with tempfile.TemporaryDirectory() as cache, warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        pipelines = [Pipeline([("rank", Ranked(m, sizes[-1])), ("model", model)], memory=cache) for m in methods]
        best = [search(pipeline, grid).fit(X, y).best_score_ for pipeline in pipelines]
        search(model[1:], {"svm__C": C_GRID}).fit(X, y)
    return best[0]


@click.command(help=__doc__)
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--columns", type=int, help="Use only so many features, for a quick trial.")
def main(data, columns):
    table = np.load(data / "sets" / "emodb_compare.npz")
    X, y, groups = np.ascontiguousarray(table["X"][:, :columns]), table["y"], table["groups"]
    results = []
    seconds = best_time(lambda: results.append(dfs.evaluate(X, y, groups=groups)), 1)
    settings = results[0].settings
    folds = make_folds(encode_target(y), groups, np.arange(len(y)), settings["cv"], settings["seed"])

    print(f"{size(X.shape)}, {len(settings['sizes'])} sizes, {len(C_GRID)} values of C")
    header("Run", "Seconds", "Relative to dfs", "UAR")
    row("`dfs.evaluate`, nested", seconds, 1.0, f"{results[0].score.value:.1%}")
    search = partial(grid_search, X, y, folds, settings["methods"], settings["sizes"])
    for name, svm in SVMS.items():
        taken = best_time(lambda svm=svm: results.append(search(svm)), 1)
        row(f"GridSearchCV, {name}", taken, taken / seconds, f"{results[-1]:.1%}")


if __name__ == "__main__":
    from benchmarks import evaluation  # this file: the cache cannot hash a class of __main__ in joblib's workers

    evaluation.main()
