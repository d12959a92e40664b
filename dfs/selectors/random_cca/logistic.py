"""Steps that follow a logistic fit of two classes.

Least squares takes all rows as equally noisy, so rare columns that fall among the doubtful rows look real by luck.
Yet it makes the best use of columns that are about normal (Efron 1975), and so it is kept for those.
Near a fit, the logistic loss is least squares with other weights and targets, so the same steps serve.
"""

import numpy as np

from dfs.numerics import blas
from dfs.selectors.random_cca.kernel import Sample
from dfs.selectors.random_cca.models import Smoothing
from dfs.selectors.random_cca.stepwise import Moments, Steps, joint_order
from dfs.selectors.random_cca.sums import Finalists

_HEAVY_TAILS = 6  # a kurtosis: twice the normal one, and that of a flag on one row in eight
_FULL_SHARE = 0.8  # least squares has the rest, as it is surer of a flag that marks a few rows of a class
_LEAST_SAMPLED = 0.1  # of the rows; a fit on fewer would change too little
_LEAST_IN_CLASS = 20  # rows; with fewer, any column that holds one or two of them would gain
_NEWTON_STEPS = 3
_LEAST_CURVATURE = 0.25  # of a row far from the boundary, beside one on it; this also keeps a step from overshooting


def share_of_gains(Q: np.ndarray, kurtoses: np.ndarray, n_distinct_rows: float) -> float:
    """Return how far to follow a logistic fit to a sample's targets, given the ``kurtoses`` of the leading columns."""
    _, class_sizes = np.unique(Q[:, 0], return_counts=True)
    if Q.shape[1] > 1 or len(class_sizes) != 2 or np.median(kurtoses) <= _HEAVY_TAILS:
        return 0
    share_of_rows = len(Q) / n_distinct_rows
    has_rows_enough = share_of_rows > _LEAST_SAMPLED and class_sizes.min() >= _LEAST_IN_CLASS
    return _FULL_SHARE * share_of_rows if has_rows_enough else 0


def reordered(
    finalists: Finalists, columns: np.ndarray, steps: Steps, smoothing: Smoothing, share: float
) -> np.ndarray:
    """Order some columns, with that ``share`` of each gain from the logistic fit and the rest from least squares."""
    sample = Sample(finalists.Z.take(columns, axis=1), finalists.rows)
    logistic = moments(sample, smoothing._replace(ridges=smoothing.ridges[columns]))
    linear = Moments(finalists.gram.among(columns), finalists.cross[columns])
    steps = steps._replace(merits=steps.merits.take(columns))
    return columns[joint_order([logistic, linear], [share, 1 - share], steps)]


def moments(sample: Sample, smoothing: Smoothing) -> Moments:
    """Return the moments around a logistic ridge fit in which both classes weigh the same."""
    Z, (Q, _, w) = sample
    is_upper = Q[:, 0] > Q.min()
    signs = np.where(is_upper, 1, -1).astype(np.float32)
    shares = w / np.where(is_upper, w[is_upper].sum(), w[~is_upper].sum()) / 2
    fit = np.zeros_like(signs)  # half the log odds
    for _ in range(_NEWTON_STEPS):
        weights, residuals = _linearised(fit, signs, shares)
        gram, cross = _weighted_moments(Z, fit + residuals, weights)
        slopes = np.linalg.solve(gram + np.diag(smoothing.ridges / len(Z)), cross[:, 0])
        predicted = Z @ slopes.astype(np.float32)
        fit = predicted + np.average(fit + residuals - predicted, weights=weights)
    weights, residuals = _linearised(fit, signs, shares)
    targets = fit + (1 - smoothing.share) * residuals
    unit = 2 / np.ptp(Q)  # in which a faint effect has the gain that least squares gives it
    return _weighted_moments(Z, unit * targets, weights)


def _linearised(fit: np.ndarray, signs: np.ndarray, shares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the weights and residuals under which least squares has the logistic loss's slope at ``fit``."""
    expected = np.tanh(fit)
    curvature = 1 - (1 - _LEAST_CURVATURE) * expected**2
    return shares * curvature, (signs - expected) / curvature


def _weighted_moments(Z: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> Moments:
    root = np.sqrt(weights)
    weighted = Z - weights @ Z / weights.sum()
    weighted *= root[:, None]
    gram, cross = blas.symmetric(blas.products(weighted, of_rows=False)), weighted.T @ (root * targets)
    return Moments(gram.astype(np.float64), cross.astype(np.float64)[:, None])
