"""The metrics. Each gives its value on all rows, and then without each block of rows in turn, for the jackknife."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TypeAlias

import numpy as np
from scipy import sparse, special

from dfs.scoring.predictions import Predictions

_GRADING = 9  # median deviations of the margins, over the root of their number: how near a close call is


def adder(labels: np.ndarray, weights: np.ndarray | None = None) -> sparse.csr_array:
    """Return the matrix that sums rows by label."""
    return sparse.csr_array((np.ones(len(labels)) if weights is None else weights, (labels, np.arange(len(labels)))))


@dataclass(frozen=True, eq=False)
class Sample:
    """The rows that are scored. Its versions are the whole, and then the rest without each of ``blocks``, if given."""

    truth: np.ndarray
    weights: np.ndarray
    blocks: np.ndarray | None
    n_classes: int
    positive: int  # of two classes, the one to detect
    folds: np.ndarray | None = None  # which model predicted each row, if there are several

    def sums(self, terms: np.ndarray) -> np.ndarray:
        """Return each version's weighted sums of the columns of ``terms``."""
        if self.blocks is None:
            return (self.weights @ terms)[None]
        return _versions(self._by_block @ terms)

    def class_sums(self, terms: np.ndarray | float = 1.0) -> np.ndarray:
        """Return each version's weighted sum of ``terms`` in each true class."""
        if self.blocks is None:
            return np.bincount(self.truth, self.weights * terms, self.n_classes)[None]
        cells, n_cells = self.blocks * self.n_classes + self.truth, (self.blocks.max() + 1) * self.n_classes
        return _versions(np.bincount(cells, self.weights * terms, n_cells).reshape(-1, self.n_classes))

    @cached_property
    def _by_block(self) -> sparse.csr_array:
        assert self.blocks is not None
        return adder(self.blocks, self.weights)

    @cached_property
    def version_weights(self) -> np.ndarray:
        """Each row's weight in each version, of shape (n_rows, n_versions), for metrics that are not sums."""
        if self.blocks is None:
            return self.weights[:, None]
        return self.weights[:, None] * (self.blocks[:, None] != np.arange(-1, self.blocks.max() + 1))


_Formula: TypeAlias = Callable[[Sample, Predictions], np.ndarray]


def _versions(by_block: np.ndarray) -> np.ndarray:
    total = by_block.sum(axis=0)
    return np.vstack([total, total - by_block])


def mean_of_known(values: np.ndarray) -> np.ndarray:
    """Return the mean of the finite values along the last axis."""
    known = np.isfinite(values)
    return np.where(known, values, 0).sum(axis=-1) / known.sum(axis=-1)


def _mean_over_classes(values: np.ndarray) -> np.ndarray:
    # A class that lies in one block keeps its value without it, or its absence would pass for noise.
    return mean_of_known(np.where(np.isfinite(values), values, values[0]))


def _hits(sample: Sample, predicted: Predictions) -> np.ndarray:
    return 1.0 * (predicted.values == sample.truth)


def _graded_hits(sample: Sample, predicted: Predictions) -> np.ndarray:
    """Count a close call as partly right, whichever way it went. The scores must be those that decided."""
    hits = _hits(sample, predicted)
    if not predicted.scores.size:
        return hits
    is_true = sample.truth[:, None] == np.arange(sample.n_classes)
    gaps = predicted.scores[is_true] - np.where(is_true, -np.inf, predicted.scores).max(axis=1)
    margins = np.abs(gaps) * (2 * hits - 1)
    width = _GRADING * np.median(np.abs(margins - np.median(margins))) / len(margins) ** 0.5
    return special.ndtr(margins / width) if width > 0 else hits


def recalls(sample: Sample, predicted: Predictions, hits: _Formula = _hits) -> np.ndarray:
    """Return each version's recall of each class."""
    return sample.class_sums(hits(sample, predicted)) / sample.class_sums()


def _uar(sample: Sample, predicted: Predictions, hits: _Formula = _hits) -> np.ndarray:
    return _mean_over_classes(recalls(sample, predicted, hits))


def _mean(sample: Sample, terms: np.ndarray) -> np.ndarray:
    terms = terms.reshape(len(terms), -1)
    return sample.sums(terms) / sample.sums(np.ones((len(terms), 1)))


def _accuracy(sample: Sample, predicted: Predictions, hits: _Formula = _hits) -> np.ndarray:
    return _mean(sample, hits(sample, predicted))[:, 0]


def _log_loss(sample: Sample, predicted: Predictions) -> np.ndarray:
    of_truth, least = predicted.scores[np.arange(len(sample.truth)), sample.truth], np.finfo(np.float64).eps
    return _mean(sample, -np.log(np.clip(of_truth, least, 1 - least)))[:, 0]


def _mae(sample: Sample, predicted: Predictions) -> np.ndarray:
    return _mean(sample, np.abs(predicted.values - sample.truth)).mean(axis=1)


def _rmse(sample: Sample, predicted: Predictions) -> np.ndarray:
    return np.sqrt(np.maximum(_mean(sample, (predicted.values - sample.truth) ** 2), 0)).mean(axis=1)


def _r2(sample: Sample, predicted: Predictions) -> np.ndarray:
    centred = sample.truth - sample.truth.mean(axis=0)
    squares = _mean(sample, centred**2)
    variance = squares - _mean(sample, centred) ** 2
    rounding = 1e-10 * squares.max(axis=0)  # all that is left of a rare label without its rows
    errors = _mean(sample, (predicted.values - sample.truth) ** 2)
    return mean_of_known(1 - errors / np.where(variance > rounding, variance, 0))


def detections(scores: np.ndarray, is_case: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the weight of the true and of the false positives as the threshold falls past each distinct score.

    ``weights`` has a column for each version, and so have the results, whose first row is 0.
    """
    order = np.argsort(-scores, kind="stable")
    ends = np.append(np.flatnonzero(np.diff(scores[order])), len(order) - 1)
    found, false = (np.cumsum(weights[order] * mask[order, None], axis=0)[ends] for mask in (is_case, ~is_case))
    none = np.zeros((1, weights.shape[1]))
    return np.vstack([none, found]), np.vstack([none, false])


def _roc_area(found: np.ndarray, false: np.ndarray) -> np.ndarray:
    return np.trapezoid(found, false, axis=0) / (found[-1] * false[-1])


def _precision_area(found: np.ndarray, false: np.ndarray) -> np.ndarray:
    precision = np.nan_to_num(found / (found + false))
    return (np.diff(found, axis=0) * precision[1:]).sum(axis=0) / found[-1]


def _against_the_rest(
    area: Callable[[np.ndarray, np.ndarray], np.ndarray], sample: Sample, predicted: Predictions
) -> np.ndarray:
    """Return the area for the positive one of two classes, or else its mean over classes."""
    codes = [sample.positive] if sample.n_classes == 2 else np.unique(sample.truth).tolist()
    areas = [area(*detections(predicted.scores[:, c], sample.truth == c, sample.version_weights)) for c in codes]
    return _mean_over_classes(np.column_stack(areas))


def _auc(sample: Sample, predicted: Predictions) -> np.ndarray:
    return _against_the_rest(_roc_area, sample, predicted)


def _average_precision(sample: Sample, predicted: Predictions) -> np.ndarray:
    return _against_the_rest(_precision_area, sample, predicted)


def _c_index(sample: Sample, predicted: Predictions) -> np.ndarray:
    """Harrell's concordance over the pairs within each fold, since each model's risks have a scale of their own."""
    folds = np.zeros(len(sample.truth)) if sample.folds is None else sample.folds
    masks = (folds == fold for fold in np.unique(folds))
    by_fold = [_pairs(sample.truth[rows], predicted.values[rows, 0], sample.version_weights[rows]) for rows in masks]
    concordant, comparable = np.sum(by_fold, axis=0)
    return concordant / comparable


def _pairs(truth: np.ndarray, risks: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return each version's weight of concordant pairs, and then of all comparable ones, in n log^2 n steps.

    An event is compared with the rows that outlast it, which include those censored at its time. In order of falling
    time those are the first few, and the binary digits of their count cut them into aligned runs of 1, 2, 4, ... rows.
    """
    time, event = truth[:, 0], truth[:, 1] > 0
    order = np.lexsort((event, -time))
    time, event, weights = time[order], event[order], weights[order]
    risks, n_rows = np.unique(risks[order], return_inverse=True)[1], len(order)
    starts = np.append(True, (np.diff(time) != 0) | np.diff(event))
    n_outlasting = np.maximum.accumulate(np.where(starts, np.arange(n_rows), 0))

    def running(values: np.ndarray) -> np.ndarray:
        return np.vstack([np.zeros(values.shape[1]), np.cumsum(values, axis=0)])

    concordant = np.zeros(weights.shape[1])
    for digit in range(n_rows.bit_length()):
        keys = (np.arange(n_rows) >> digit) * n_rows + risks
        by_key = np.argsort(keys)
        keys, below = keys[by_key], running(weights[by_key])
        asking = np.flatnonzero(event & ((n_outlasting >> digit) % 2 == 1))
        run = (n_outlasting[asking] >> digit) - 1
        lower, no_higher = (np.searchsorted(keys, run * n_rows + risks[asking], side) for side in ("left", "right"))
        less_risky = (below[lower] + below[no_higher]) / 2 - below[run << digit]  # a tie counts half
        concordant += (weights[asking] * less_risky).sum(axis=0)
    return np.array([concordant, (weights[event] * running(weights)[n_outlasting[event]]).sum(axis=0)])


@dataclass(frozen=True)
class Metric:
    """A measure of predictions."""

    name: str
    formula: _Formula
    bounds: tuple[float, float] = (0, 1)
    needs_scores: bool = False  # of classes
    most_blocks: int = 1000  # more groups than this are left out several at a time
    graded_formula: _Formula | None = None  # for a count of hits, which jumps with each close call

    @property
    def is_share(self) -> bool:
        return self.bounds == (0, 1)

    @property
    def graded(self) -> "Metric":
        """The same measure, as choices go by it."""
        return replace(self, formula=self.graded_formula or self.formula)


LOSSES = ("rmse", "mae", "log_loss")
BY_NAME = {
    metric.name: metric
    for metric in (
        Metric("uar", _uar, graded_formula=partial(_uar, hits=_graded_hits)),
        Metric("accuracy", _accuracy, graded_formula=partial(_accuracy, hits=_graded_hits)),
        Metric("auc", _auc, needs_scores=True, most_blocks=50),
        Metric("average_precision", _average_precision, needs_scores=True, most_blocks=50),
        Metric("log_loss", _log_loss, (0, np.inf), needs_scores=True),
        Metric("rmse", _rmse, (0, np.inf)),
        Metric("mae", _mae, (0, np.inf)),
        Metric("r2", _r2, (-np.inf, 1)),
        Metric("c_index", _c_index, most_blocks=50),
    )
}


def merit(metric: str, values: np.ndarray | float) -> np.ndarray:
    """Return a metric's values with the sign that makes higher better, and undefined values worst."""
    return np.nan_to_num(np.negative(values) if metric in LOSSES else values, nan=-np.inf)
