"""Moments on which the steps follow a logistic fit of two classes.

Least squares takes all rows as equally noisy, so rare columns that fall among the doubtful rows look real by luck.
Yet it makes the best use of columns that are about normal (Efron 1975), and so it is kept for those.
Near a fit, the logistic loss is least squares with other weights and targets, so the same steps serve.
"""

import numpy as np

from dfs.numerics import blas
from dfs.selectors.random_cca.kernel import Sample
from dfs.selectors.random_cca.models import Smoothing
from dfs.selectors.random_cca.stepwise import Moments

_HEAVY_TAILS = 6  # a kurtosis: twice the normal one, and that of a flag on one row in eight
_NEWTON_STEPS = 3
_LEAST_CURVATURE = 0.25  # of a row far from the boundary, beside one on it; this also keeps a step from overshooting


def is_better(Q: np.ndarray, kurtoses: np.ndarray) -> bool:
    """Return whether one target has two values, and most of the columns that matter are far from normal."""
    return Q.shape[1] == 1 and len(np.unique(Q)) == 2 and bool(np.median(kurtoses) > _HEAVY_TAILS)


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
