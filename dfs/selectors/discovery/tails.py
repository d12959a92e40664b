"""Tail probabilities of a column's product with a residual, however skewed or sparse either is."""

from typing import NamedTuple

import numpy as np
from scipy import special

_BIN_WIDTH = 0.2  # in standard deviations near the mean; bins widen in proportion further out
_SMALL_GROUP = 0.1  # of the mean group's product of sums of squares
_BLUR = 0.005  # the variance of normal noise that is added to the null, for what binning and fitting leave inexact
_MOST_STEPS = 40


class _Histogram(NamedTuple):
    """Values with a mean of 0 and a variance of 1, and how often each occurs."""

    values: np.ndarray
    shares: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray) -> "_Histogram":
        scores = (values - values.mean()) / values.std()
        bins = np.rint(np.arcsinh(scores) / _BIN_WIDTH).astype(np.intp)
        bins += 1 - bins.min()
        # The extremes stay exact: a sum beyond the last bin's mean would seem impossible.
        bins[scores.argmax()], bins[scores.argmin()] = bins.max() + 1, 0
        counts, sums = np.bincount(bins), np.bincount(bins, scores)
        means, shares = sums[counts > 0] / counts[counts > 0], counts[counts > 0] / len(values)
        return cls(means / np.sqrt(shares @ means**2), shares)


def resampled_log_p(column: np.ndarray, residual: np.ndarray, z: float) -> float:
    """Return the log of the two-sided p-value of ``column @ residual``, which is ``z`` standard deviations from 0.

    The null draws each row's residual at random from all of them. The tail is Esscher's saddlepoint approximation,
    which stays finite at the very end of a discrete distribution.
    """
    n, fixed, drawn = len(column), _Histogram.of(column), _Histogram.of(residual)
    products = np.outer(fixed.values, drawn.values) * np.sign(z) / np.sqrt(n)
    counts, largest, z = n * fixed.shares, products.max(axis=1), abs(z)
    below_largest = products - largest[:, None]

    def cumulants(tilt: float) -> tuple[float, float, float]:
        """Return the cumulant generating function of the sum, and its first two derivatives."""
        odds = np.exp(tilt * below_largest) * drawn.shares
        total = odds.sum(axis=1)
        mean = (odds * products).sum(axis=1) / total
        variance = (odds * np.square(products - mean[:, None])).sum(axis=1) / total
        value = counts @ (np.log(total) + tilt * largest) + _BLUR * tilt**2 / 2
        return value, counts @ mean + _BLUR * tilt, counts @ variance + _BLUR

    low, high, tilt = 0.0, np.inf, z
    for _ in range(_MOST_STEPS):
        value, slope, curvature = cumulants(tilt)
        if abs(slope - z) <= 1e-5 * z:
            break
        low, high = (tilt, high) if slope < z else (low, tilt)
        newton = tilt + (z - slope) / curvature
        tilt = newton if low < newton < min(high, 4 * tilt) else min(4 * tilt, (low + high) / 2)
    else:
        value, _, curvature = cumulants(tilt)
    return min(0.0, value - tilt * z + float(np.log(special.erfcx(tilt * np.sqrt(curvature / 2)))))


def grouped_log_p(column: np.ndarray, residual: np.ndarray, groups: np.ndarray) -> float:
    """Return the log p-value of a t test in which each group of rows is one observation: its own correlation.

    A group in which the column or the residual hardly varies says little, so its correlation is shrunk towards 0.
    """
    products = np.bincount(groups, column * residual)
    sizes = np.bincount(groups, column**2) * np.bincount(groups, residual**2)
    correlations = (products / np.sqrt(sizes + _SMALL_GROUP * sizes.mean() + 1e-300))[sizes > 1e-9 * sizes.max()]
    if (n_groups := len(correlations)) < 2 or correlations.sum() * products.sum() <= 0:
        return 0.0
    t = abs(correlations.mean()) / np.sqrt(correlations.var(ddof=1) / n_groups + 1e-30)
    return float(np.log(2 * special.stdtr(n_groups - 1, -t) + 1e-300))


def squared_z(log_p: float | np.ndarray) -> np.ndarray:
    """Return the square of the normal score that has this two-sided p-value."""
    return special.ndtri_exp(np.minimum(log_p, 0) - np.log(2)) ** 2


def normal_p(squared: float | np.ndarray) -> np.ndarray:
    """Return the two-sided p-value of a normal score, given its square."""
    return special.erfc(np.sqrt(squared / 2))


def q_values(p_values: np.ndarray, n_tests: int, held_back: float = 0) -> np.ndarray:
    """Return Benjamini and Hochberg's q-values of some of ``n_tests`` p-values. The others count as 1.

    Each number of discoveries is counted as ``held_back`` fewer.
    """
    order = np.argsort(p_values)
    rates = p_values[order] * n_tests / (np.arange(1, len(order) + 1) - held_back)
    q = np.empty(len(order))
    q[order] = np.minimum.accumulate(rates[::-1])[::-1]
    return np.minimum(q, 1)
