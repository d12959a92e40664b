"""scikit-learn's selectors as rankers, and its scorers as metrics."""

import re
import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, clone
from sklearn.metrics import get_scorer, get_scorer_names
from sklearn.pipeline import Pipeline

from dfs.data.dataset import Dataset
from dfs.data.source import Block, Piece
from dfs.data.targets import Target
from dfs.engine.executor import Executor
from dfs.errors import DfsError, some_of
from dfs.evaluation.all_features import usable_columns
from dfs.evaluation.learners import labels_of, takes_missing
from dfs.scoring.curves import gathered
from dfs.scoring.metrics import BY_NAME, Metric, Sample
from dfs.scoring.names import METRICS
from dfs.scoring.predictions import Predictions
from dfs.scoring.rankings import Selection

_COUNTS = ("k", "percentile", "n_features_to_select", "max_features")  # the parameters that only say how many to keep
_COPIES = 4  # of its table, that a selector is taken to need
_SCORER_BLOCKS = 20  # each costs a call of the scorer


def last_step(estimator: Any) -> Any:
    return estimator[-1] if isinstance(estimator, Pipeline) else estimator


@dataclass(frozen=True, eq=False)
class OtherSelector:
    """Any selector with ``get_support``, or a pipeline that ends in one. It gets each fold whole, in one task."""

    selector: Any
    needs_client = False

    def rank_fold(self, executor: Executor, data: Dataset, depth: int, n_described: int = 0) -> Selection:
        columns, n_rows = usable_columns(data), data.source.shape[0]
        n_values = n_rows * len(columns) if data.source.n_stored is None else 2 * data.source.n_stored
        executor.require(8 * _COPIES * n_values, f"Giving a whole fold to {self._name}", "leave that method out")
        [piece] = gathered(executor, data.source, np.arange(n_rows), columns, [len(columns)]).values()
        [found] = executor.map("select", self._select, [(piece, labels_of(data.target), depth)])
        return found._replace(columns=columns[found.columns])

    @property
    def _name(self) -> str:
        return type(last_step(self.selector)).__name__

    def _select(self, piece: Piece, y: np.ndarray, depth: int) -> Selection:
        X = piece.as_stored() if takes_missing(self.selector) else _imputed(piece.as_stored())
        try:
            fitted = last_step(clone(self.selector).fit(X, y))
        except (ValueError, TypeError) as error:
            raise DfsError(f"{self._name} failed on {len(y):,} rows: {error} Change it, or leave it out.") from error
        support = np.asarray(fitted.get_support())
        if len(support) != X.shape[1]:
            raise DfsError(f"The steps before {self._name} change the number of columns. Let them keep every column.")
        keys = _order_keys(fitted, support)
        order = np.lexsort([np.arange(len(support)), *keys, ~support])
        parameters = fitted.get_params()
        if keys and not hasattr(fitted, "cv_results_") and any(parameters.get(name) is not None for name in _COUNTS):
            return Selection(order[:depth], None, 0)
        n_kept = int(support.sum())
        return Selection(order[: max(depth, n_kept) if keys else n_kept], n_kept, 0)


def _imputed(X: Block) -> Block:
    """Return the table with each missing value as its column's mean."""
    if not np.isnan(X.sum()):
        return X
    if isinstance(X, np.ndarray):
        gaps = np.isnan(X)
        return np.where(gaps, np.nansum(X, axis=0) / np.maximum(len(X) - gaps.sum(axis=0), 1), X)
    X = sparse.csr_array(X, dtype=np.float64, copy=True)
    gaps = np.isnan(X.data)
    X.data[gaps] = 0
    counts = X.shape[0] - np.bincount(X.indices[gaps], minlength=X.shape[1])
    X.data[gaps] = (X.sum(axis=0) / np.maximum(counts, 1))[X.indices[gaps]]
    return X


def _order_keys(fitted: Any, support: np.ndarray) -> list[np.ndarray]:
    """Return what a selector tells of its columns' order, lower first. The last key counts most."""
    keys, inner = [], last_step(getattr(fitted, "estimator_", None))
    weights = getattr(inner, "feature_importances_", None)
    if weights is None and hasattr(inner, "coef_"):
        weights = np.atleast_2d(abs(inner.coef_.toarray() if sparse.issparse(inner.coef_) else inner.coef_)).sum(axis=0)
    if weights is not None and len(weights) in (len(support), support.sum()):  # of all columns, or of those kept
        keys.append(np.zeros(len(support)))
        keys[0][support if len(weights) < len(support) else slice(None)] = -weights
    for attribute, sign in (("scores_", -1), ("ranking_", 1)):
        if np.shape(values := np.asarray(getattr(fitted, attribute, ()))) == support.shape:
            keys.append(np.nan_to_num(sign * np.asarray(values, np.float64), nan=np.inf))
    return keys


class _Replay(BaseEstimator):
    """Stands in for a model before a scorer, and gives back what the model said."""

    def __init__(self, values: np.ndarray, probabilities: np.ndarray, classes: np.ndarray | None) -> None:
        self.values, self.probabilities, self.classes = values, probabilities, classes

    def predict(self, X: np.ndarray) -> np.ndarray:
        return self.values[X[:, 0]]


class _ReplayRegressor(RegressorMixin, _Replay):
    pass


class _ReplayClassifier(ClassifierMixin, _Replay):
    @property
    def classes_(self) -> np.ndarray | None:
        return self.classes

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        return self.probabilities[X[:, 0]]

    def decision_function(self, X: np.ndarray) -> np.ndarray:
        logs = np.log(np.maximum(self.predict_proba(X), np.finfo(np.float64).tiny))
        return logs[:, 1] - logs[:, 0] if logs.shape[1] == 2 else logs


@dataclass(frozen=True, eq=False)
class _ScorerFormula:
    scorer: Any
    target: Target
    codes_classes: bool  # a scorer that is given by name takes the class 1 for the positive one

    def __call__(self, sample: Sample, predicted: Predictions) -> np.ndarray:
        classes = self.target.classes
        model: _Replay
        if classes is None:
            values = predicted.values if predicted.values.shape[1] > 1 else predicted.values[:, 0]
            model = _ReplayRegressor(values, predicted.scores, None)
        else:
            classes = 1 * (np.arange(2) == sample.positive) if self.codes_classes and len(classes) == 2 else classes
            model = _ReplayClassifier(
                classes[predicted.values], predicted.scores[:, np.argsort(classes)], np.sort(classes)
            )
        y, is_weighted = labels_of(type(self.target)(sample.truth, classes)), bool(np.ptp(sample.weights))
        scores = []
        for weights in sample.version_weights.T:
            rows = np.flatnonzero(weights)
            options = {"sample_weight": weights[rows]} if is_weighted else {}
            try:
                with warnings.catch_warnings(action="ignore"):  # of undefined scores, by the thousand
                    scores.append(float(self.scorer(model, rows[:, None], y[rows], **options)))
            except (ValueError, TypeError, AttributeError) as error:
                if not scores:
                    raise DfsError(f"The metric failed on {len(rows):,} rows: {error} Give another.") from error
                scores.append(np.nan)  # as when a block holds all of a class
        return np.array(scores)


def make_metric(metric: Any, target: Target) -> Metric:
    """Return one of dfs's metrics by name, or a scikit-learn scorer or its name as a metric."""
    own = METRICS[target.task]
    if metric is None:
        # R^2 has no unit, so a target of large values cannot outweigh the others.
        return BY_NAME["r2" if target.task == "regression" and target.n_columns > 1 else own[0]]
    is_name = isinstance(metric, str)
    if is_name and metric in own:
        return BY_NAME[metric]
    if not ((metric in get_scorer_names() and metric not in BY_NAME) if is_name else callable(metric)):
        raise DfsError(
            f"metric is {metric!r}; for {target.task}, choose one of {some_of(own)}, or give a scikit-learn scorer or "
            "its name."
        )
    if getattr(metric, "__module__", "").startswith("sklearn.metrics") and hasattr(metric, "__name__"):
        raise DfsError(
            f"metric is the function {metric.__name__}. Make a scorer of it, with sklearn.metrics.make_scorer."
        )
    formula = _ScorerFormula(get_scorer(metric), target, codes_classes=is_name)
    name = metric if is_name else _scorer_name(metric)
    return Metric(name, formula, (-np.inf, np.inf), needs_scores=True, most_blocks=_SCORER_BLOCKS)


def _scorer_name(scorer: Any) -> str:
    made = re.match(r"make_scorer\((\w+)", repr(scorer))
    name = made[1] if made else getattr(scorer, "__name__", "").strip("<>") or "score"
    name = "neg_" * ("greater_is_better=False" in repr(scorer)) + name
    return name + "_scorer" * (name in (*BY_NAME, "method", "size", "stability", "tuning", "difference", "rows"))
