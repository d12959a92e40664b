"""Metrics with standard errors and intervals.

Every metric is a function of sums over rows, so leaving a group out is a subtraction. That makes the jackknife
over groups, which respects that one speaker's rows are alike, as cheap as the metric itself.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import sparse, special

from dfs.data.targets import Target, numbered

LOSSES = ("rmse", "mae")
CONFIDENCE = 0.95
_MOST_BLOCKS = 1000  # more groups than this are left out several at a time


class Estimate(NamedTuple):
    """A figure, its standard error and its 95% interval."""

    value: float
    error: float
    low: float
    high: float


def merit(metric: str, values: np.ndarray) -> np.ndarray:
    """Return a metric's values with the sign that makes higher better, and undefined values worst."""
    return np.nan_to_num(-values if metric in LOSSES else values, nan=-np.inf)


def _mean_of_known(values: np.ndarray) -> np.ndarray:
    known = np.isfinite(values)
    return np.where(known, values, 0).sum(axis=-1) / known.sum(axis=-1)


def _recalls(sums: np.ndarray) -> np.ndarray:
    return sums[1] / sums[0]


def _r2(sums: np.ndarray) -> np.ndarray:
    weight, _, squared_error, total, squares = sums
    spread = squares - total**2 / weight
    rounding = 1e-10 * np.atleast_2d(squares).max(axis=0)  # all that is left of a rare label without its rows
    return _mean_of_known(1 - squared_error / np.where(spread > rounding, spread, 0))


# Each takes the sums of `Scorer._sums`, whose last axis runs over classes or targets.
_FORMULAS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "uar": lambda sums: _mean_of_known(_recalls(sums)),
    "accuracy": lambda sums: sums[1].sum(axis=-1) / sums[0].sum(axis=-1),
    "mae": lambda sums: (sums[1] / sums[0]).mean(axis=-1),
    "rmse": lambda sums: np.sqrt(np.maximum(sums[2], 0) / sums[0]).mean(axis=-1),
    "r2": _r2,
}


def _adder(labels: np.ndarray, weights: np.ndarray | None = None) -> sparse.csr_array:
    """Return the matrix that sums rows by label."""
    return sparse.csr_array((np.ones(len(labels)) if weights is None else weights, (labels, np.arange(len(labels)))))


def _cases(classes: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Count each class's independent cases. A group of one class is one: recognising it gets all its rows right."""
    first = np.unique(groups, return_index=True)[1]
    counted = np.isin(groups, groups[classes != classes[first][groups]])
    counted[first] = True
    return np.bincount(classes[counted])


class Scorer:
    """Scores predictions of ``rows``: class codes of shape (n_rows,), or quantities of shape (n_rows, n_targets).

    With ``recordings``, the predictions of each one are pooled first, by majority or by mean, and it counts once.
    """

    def __init__(
        self,
        target: Target,
        rows: np.ndarray,
        groups: np.ndarray | None = None,
        weights: np.ndarray | None = None,
        recordings: np.ndarray | None = None,
    ) -> None:
        self.n_classes = 0 if target.classes is None else target.n_columns
        self._recordings = None if recordings is None else numbered(recordings[rows])
        self.truth = self.pool(target.values[rows])
        self.rows = rows if self._recordings is None else rows[np.unique(self._recordings, return_index=True)[1]]
        blocks = None if groups is None else numbered(groups[self.rows])
        if blocks is None or not blocks.any():
            blocks = np.arange(len(self.rows))
        self._cases = _cases(self.truth, blocks) if self.n_classes else np.empty(0)
        self._blocks = blocks % _MOST_BLOCKS
        self._n_blocks = int(self._blocks.max()) + 1
        self._weights = np.ones(len(self.rows)) if weights is None else weights[self.rows]
        self._by_block = _adder(self._blocks, self._weights)

    def pool(self, predicted: np.ndarray) -> np.ndarray:
        """Return one prediction per recording, or per row if there are no recordings."""
        if self._recordings is None:
            return predicted
        if self.n_classes:
            return self._tally(self._recordings, predicted).argmax(axis=1)
        return _adder(self._recordings) @ predicted / np.bincount(self._recordings)[:, None]

    def _tally(self, labels: np.ndarray, codes: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
        size = (labels.max() + 1) * self.n_classes
        return np.bincount(labels * self.n_classes + codes, weights, size).reshape(-1, self.n_classes)

    def _sums(self, predicted: np.ndarray) -> np.ndarray:
        """Return an array of shape (n_sums, n_blocks, n_classes or n_targets)."""
        truth, predicted = self.truth, self.pool(predicted)
        if self.n_classes:
            return np.stack([self._tally(self._blocks, truth, self._weights * x) for x in (1, truth == predicted)])
        errors, centred = predicted - truth, truth - truth.mean(axis=0)
        terms = (np.ones_like(truth), np.abs(errors), errors**2, centred, centred**2)
        return np.stack([self._by_block @ term for term in terms])

    @np.errstate(invalid="ignore", divide="ignore")
    def value(self, metric: str, predicted: np.ndarray) -> float:
        """Return a metric alone."""
        return float(_FORMULAS[metric](self._sums(predicted).sum(axis=1)))

    def estimate(self, metric: str, predicted: np.ndarray) -> Estimate:
        """Return a metric with its uncertainty."""
        value, error = self._jackknife(_FORMULAS[metric], predicted)
        if self.n_classes:
            counts = self._cases[self._cases > 0]
            n_rows = len(counts) ** 2 / (1 / counts).sum() if metric == "uar" else counts.sum()
            return self._proportion(float(value), float(error), n_rows)
        bounds = (0, np.inf) if metric in LOSSES else (-np.inf, 1)
        low, high = np.clip(value + np.array([-1, 1]) * self._quantile() * error, *bounds).tolist()
        return Estimate(float(value), float(error), low, high)

    def recalls(self, predicted: np.ndarray) -> dict[int, Estimate]:
        """Return the recall of each class that has rows here, by its code."""
        values, errors = self._jackknife(_recalls, predicted)
        return {c: self._proportion(values[c], errors[c], n) for c, n in enumerate(self._cases) if n}

    def chance(self, metric: str) -> float:
        """Return the score of the best constant guess."""
        if self.n_classes:
            totals = np.bincount(self.truth, self._weights)
            return float(1 / np.count_nonzero(totals) if metric == "uar" else totals.max() / totals.sum())
        mae = np.abs(self.truth - np.median(self.truth, axis=0)).mean()
        return float({"rmse": self.truth.std(axis=0).mean(), "mae": mae, "r2": 0.0}[metric])

    @np.errstate(invalid="ignore", divide="ignore")
    def _jackknife(self, formula: Callable[[np.ndarray], np.ndarray], predicted: np.ndarray) -> tuple[np.ndarray, ...]:
        sums = self._sums(predicted)
        total = sums.sum(axis=1)
        rest = total[:, None] - sums
        if formula is _FORMULAS["uar"]:  # a class of one block keeps its recall, or its absence would pass for noise
            rest = np.where(rest[0] > 0, rest, total[:, None])
        replicates = formula(rest).T
        variance = (self._n_blocks - 1) * _mean_of_known((replicates - _mean_of_known(replicates)[..., None]) ** 2)
        return formula(total), np.sqrt(variance)

    def _quantile(self) -> float:
        return float(special.stdtrit(max(1, self._n_blocks - 1), (1 + CONFIDENCE) / 2))

    def _proportion(self, value: float, error: float, n_rows: float) -> Estimate:
        """Wilson's interval at the effective number of rows, which has width even at 0% and 100%."""
        n = min(n_rows, value * (1 - value) / error**2) if error > 0 and 0 < value < 1 else n_rows
        share = self._quantile() ** 2 / n
        centre, half = value + share / 2, np.sqrt(share * value * (1 - value) + share**2 / 4)
        low, high = np.clip(np.array([centre - half, centre + half]) / (1 + share), [0, value], [value, 1]).tolist()
        return Estimate(float(value), float(error), low, high)
