"""Standard scores that outliers cannot dominate.

Values are clipped at 3 standard deviations and standardised again. Where that removes most of a column's variance,
the outliers had set its scale, so it is clipped instead at 6 median deviations from its median.
"""

from typing import NamedTuple

import numpy as np

from dfs.numerics.moments import Scaling, row_runs
from dfs.numerics.sparse import Shifted, Sparse

LIMIT, ROBUST_LIMIT = 3.0, 6.0
_DOMINATED = 0.7  # the share of the standard deviation below which clipping has changed the scale
_COLUMNS_AT_ONCE = 256


class Clipping(NamedTuple):
    """Per column, in its own units: ``(clip(x, low, high) - centre) / scale``."""

    low: np.ndarray
    high: np.ndarray
    centre: np.ndarray
    scale: np.ndarray


def rescale(Z: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Standardise ``Z`` in place, and return the means and spreads that it had."""
    share = (weights / weights.sum()).astype(Z.dtype)
    origin = Z[0].copy()  # measured from a value of its own, a constant column is exactly 0
    shift, squares = np.zeros_like(origin), np.zeros_like(origin)
    for run in row_runs(Z):
        Z[run] -= origin
        shift += share[run] @ Z[run]
        squares += share[run] @ np.square(Z[run])
    spread = np.sqrt(np.maximum(squares - shift * shift, 0))
    factor = 1 / np.where(spread > 0, spread, 1)
    for run in row_runs(Z):
        Z[run] -= shift
        Z[run] *= factor
    return origin + shift, spread


def _filled(X: np.ndarray, mean: np.ndarray) -> np.ndarray:
    D = np.array(X, np.float64, order="C")
    np.copyto(D, mean, where=np.isnan(D))
    return D


def _medians(D: np.ndarray, weights: np.ndarray, *, skip_zeros: bool) -> np.ndarray:
    """Return the weighted median of each row of ``D``. Zeros can be skipped only where they are the least values."""
    n, rows = D.shape[1], np.arange(len(D))
    if np.ptp(weights) == 0:
        ordered = np.sort(D)
        skipped = np.minimum((ordered == 0).sum(axis=1), n - 1) if skip_zeros else 0
        below, above = (n + skipped - 1) // 2, (n + skipped) // 2
    else:
        order = np.argsort(D)
        ordered = np.take_along_axis(D, order, axis=1)
        reached = np.cumsum(weights[order] * (ordered != 0 if skip_zeros else 1), axis=1)
        below, above = ((reached >= reached[:, -1:] * half).argmax(axis=1) for half in (0.5 - 1e-12, 0.5 + 1e-12))
    return (ordered[rows, below] + ordered[rows, above]) / 2


def fit_clipping(
    X: np.ndarray, mean: np.ndarray, spread: np.ndarray, has_missing: bool, weights: np.ndarray
) -> tuple[np.ndarray, Clipping]:
    """Return float32 clipped scores of rows ``X`` of a table with that ``mean`` and ``spread``, and their rule."""
    spread = np.where(spread > 0, spread, 1)
    Z = Scaling(mean, spread, LIMIT, has_missing).apply(X, np.float32)
    centre, scale = rescale(Z, weights)
    rule = Clipping(
        mean - LIMIT * spread, mean + LIMIT * spread, mean + centre * spread, np.where(scale > 0, scale, 1) * spread
    )
    dominated = np.flatnonzero(scale < _DOMINATED)
    for start in range(0, len(dominated), _COLUMNS_AT_ONCE):
        columns = dominated[start : start + _COLUMNS_AT_ONCE]
        D = _filled(X[:, columns].T, mean[columns, None])
        median = _medians(D, weights, skip_zeros=False)
        D -= median[:, None]
        # Zero deviations are left out, so that a sparse column keeps its few values.
        reach = ROBUST_LIMIT * _medians(np.abs(D), weights, skip_zeros=True)
        varies = reach > 0
        columns, median, reach = columns[varies], median[varies], reach[varies]
        D = np.clip(D[varies].T / reach, -1, 1, order="C")
        centre, scale = rescale(D, weights)
        Z[:, columns] = D
        for vector, values in zip(
            rule, (median - reach, median + reach, median + centre * reach, scale * reach), strict=True
        ):
            vector[columns] = values
    return Z, rule


def apply_clipping(X: np.ndarray, mean: np.ndarray, rule: Clipping) -> np.ndarray:
    """Return the float32 scores of other rows under the same rule. Missing values count as ``mean``."""
    Z = np.empty(X.shape, np.float32)
    for run in row_runs(X):
        D = _filled(X[run], mean)
        np.clip(D, rule.low, rule.high, out=D)
        D -= rule.centre
        np.multiply(D, 1 / rule.scale, out=Z[run])
    return Z


def apply_to_sparse(X: Sparse, mean: np.ndarray, rule: Clipping) -> Shifted:
    """Return what `apply_clipping` does, with the stored values and the zeros clipped apart."""

    def scores(values: np.ndarray, at: np.ndarray) -> np.ndarray:
        return (np.clip(_filled(values, mean[at]), rule.low[at], rule.high[at]) - rule.centre[at]) / rule.scale[at]

    return Shifted.of(X, scores)


def clipped_scores(X: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the clipped scores of a few whole columns without missing values."""
    mean = np.average(X, axis=0, weights=weights)
    spread = np.sqrt(np.average(np.square(X - mean), axis=0, weights=weights))
    return fit_clipping(X, mean, spread, False, weights)[0]
