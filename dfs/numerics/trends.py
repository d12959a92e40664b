"""What each column says of the targets by itself and by its square, from sums that one read of the table gives.

A column enters as d: its distance from the median of a few rows, clipped at 6 of their median deviations. Where those
rows are all alike, as in a rare word or variant, d is the sign of the distance. So the rule is known before the read,
and the sums add up over any cut of the rows.
"""

from typing import NamedTuple

import numpy as np

from dfs.numerics.clipping import ROBUST_LIMIT
from dfs.numerics.geometry import Index, cached_tiles, pick, thin_product
from dfs.numerics.sparse import Block, Sparse, columns_of, with_values
from dfs.numerics.tally import Tally

N_REFERENCE_ROWS = 63
_LARGEST_EXPONENT = 126  # of a power of two in float32
_LEAST_SHARE = 1e-4  # of a sum of squares: what is left below this is rounding


class Contrasts(NamedTuple):
    """The vectors that columns are multiplied with, side by side and times the rows' weights.

    First come ``n_given`` orthonormal ones that are regressed out, of which the first is constant. Then come the
    ``n_targets`` targets, as many adjusted targets if ``n_adjusted``, and last the targets' sizes, if any.
    """

    vectors: np.ndarray
    n_given: int
    n_targets: int
    n_adjusted: int

    def take(self, rows: Index) -> "Contrasts":
        return self._replace(vectors=pick(self.vectors, rows))


class Trends(NamedTuple):
    """Sums over some rows, with one row for each column. V is the contrasts, and v their constant vector."""

    linear: np.ndarray  # d'V
    square: np.ndarray  # (d^2)'V
    third: np.ndarray  # (d^3)'v
    fourth: np.ndarray  # (d^4)'v


class Evidence(NamedTuple):
    """Each column's scores. For an irrelevant column each is about standard normal."""

    linear: np.ndarray  # a linear effect on the targets
    adjusted: np.ndarray  # the same, on the adjusted targets
    curved: np.ndarray  # what its square adds to that
    scatter: np.ndarray  # any effect on the targets' sizes, which is the trace that an interaction leaves

    def take(self, columns: np.ndarray) -> "Evidence":
        return Evidence(*(scores[columns] for scores in self))


class _Rule(NamedTuple):
    """``d = clip((x - median) * factor, -bound, bound)``. Factors are powers of two, so any dtype gives the same d."""

    median: np.ndarray
    factor: np.ndarray
    bound: np.ndarray

    def distances(self, values: np.ndarray | float, at: np.ndarray | slice = slice(None)) -> np.ndarray:
        """Return d for values of the columns ``at``."""
        d = np.clip((values - self.median[at]) * self.factor[at], -(bound := self.bound[at]), bound)
        d[np.isnan(d)] = 0
        return d


def reference_rows(rows: range) -> np.ndarray:
    """Return an odd number of rows, evenly spread."""
    count = min(N_REFERENCE_ROWS, max(1, len(rows) - 1 + len(rows) % 2))
    return rows.start + (2 * np.arange(count) + 1) * len(rows) // (2 * count)


def _rule(reference: Block) -> _Rule:
    n_rows, n_columns = reference.shape
    median, reach = np.zeros(n_columns), np.zeros(n_columns)
    at: slice | np.ndarray = slice(None)
    if not isinstance(reference, np.ndarray):
        at = np.unique(columns_of(reference))
        reference = reference[:, at].toarray()
    D = np.array(reference.T, np.result_type(reference, np.float32), order="C")
    D.sort()  # missing values go last
    each, n_known = np.arange(len(D)), n_rows - np.count_nonzero(np.isnan(D), axis=1)
    middle = np.nan_to_num(D[each, n_known // 2])
    D -= middle[:, None]
    np.abs(D, out=D).sort()
    # Zero deviations are left out, so that a sparse column keeps its few values.
    deviation = D[each, np.minimum((np.count_nonzero(D == 0, axis=1) + n_known) // 2, n_rows - 1)]
    median[at], reach[at] = middle, np.nan_to_num(deviation).astype(np.float64)
    bound, exponent = np.frexp(reach)
    factor = np.ldexp(1.0, np.where(reach > 0, -exponent, _LARGEST_EXPONENT))
    return _Rule(median, factor, np.where(reach > 0, ROBUST_LIMIT * bound.astype(np.float32), 1))


@np.errstate(over="ignore", invalid="ignore")
def block_trends(X: Block, reference: Block, V: np.ndarray) -> Trends:
    """Return a block's sums, given its columns' reference rows. Gaps count as the median."""
    rule = _rule(reference)
    return _dense_trends(X, rule, V) if isinstance(X, np.ndarray) else _sparse_trends(X, rule, V)


@np.errstate(over="ignore", invalid="ignore")
def tallied_trends(tallied: Tally, reference: Block, V: np.ndarray) -> Trends:
    """Return the same from the block's tally with V."""
    rule = _rule(reference)
    others, usual = rule.distances(tallied.others), rule.distances(tallied.usual)
    known = (np.ones(len(V)) @ V)[:, None] - tallied.missing
    linear, square, third, fourth = (tallied.total(others**k - usual**k) + usual**k * known for k in range(1, 5))
    return Trends(linear.T, square.T, third[0], fourth[0])


def _dense_trends(X: np.ndarray, rule: _Rule, V: np.ndarray) -> Trends:
    p, dtype = X.shape[1], np.result_type(X, np.float32)
    median, factor = rule.median.astype(dtype), np.minimum(rule.factor, np.finfo(dtype).max).astype(dtype)
    high, low, V = rule.bound, -rule.bound, np.array(V.T, np.float32, order="C")
    linear, square, third, fourth = np.zeros((len(V), p)), np.zeros((len(V), p)), np.zeros(p), np.zeros(p)
    for rows, at in cached_tiles(X.shape):
        D = np.array(X[rows, at], dtype, order="C")
        D -= median[at]
        D *= factor[at]
        D = D.astype(np.float32, copy=False)
        np.maximum(np.minimum(D, high[at], out=D), low[at], out=D)
        products = thin_product(V[:, rows], D)
        if np.isnan(products[0]).any():
            D[np.isnan(D)] = 0
            products = thin_product(V[:, rows], D)
        linear[:, at] += products
        D2 = np.square(D)
        square[:, at] += thin_product(V[:, rows], D2)
        third[at] += V[0, rows] @ np.multiply(D, D2, out=D)
        fourth[at] += V[0, rows] @ np.square(D2, out=D2)
    return Trends(linear.T, square.T, third, fourth)


def _sparse_trends(X: Sparse, rule: _Rule, V: np.ndarray) -> Trends:
    columns, totals, constant = columns_of(X), np.ones(len(V)) @ V, np.ascontiguousarray(V[:, 0])
    stored, zero = rule.distances(X.data, columns), rule.distances(0.0)
    is_shifted = zero.any()

    def sums(values: np.ndarray, at_zero: np.ndarray, vectors: np.ndarray, total: np.ndarray) -> np.ndarray:
        if not is_shifted:
            return with_values(X, values).T @ vectors
        return with_values(X, values - at_zero[columns]).T @ vectors + np.multiply.outer(at_zero, total)

    squared = np.square(stored)
    return Trends(
        sums(stored, zero, V, totals),
        sums(squared, zero**2, V, totals),
        sums(squared * stored, zero**2 * zero, constant, totals[0]),
        sums(squared**2, np.square(zero**2), constant, totals[0]),
    )


def evidence(trends: Trends, contrasts: Contrasts) -> Evidence:
    """Return the scores, from the sums over all rows."""
    n_rows, (_, n_given, n_targets, n_adjusted) = len(contrasts.vectors), contrasts
    linear, square = np.ascontiguousarray(trends.linear.T), np.ascontiguousarray(trends.square.T)
    given, root = slice(n_given), n_rows**0.5  # the constant vector is the weights over this root
    variance = _left(root * square[0], _dot(linear[given], linear[given]))
    slope = (root * trends.third - _dot(linear[given], square[given])) / variance
    curvature = _left(root * trends.fourth, _dot(square[given], square[given]) + slope**2 * variance)
    first = np.square(linear[n_given:]) / variance
    second = np.square(square[n_given:] - slope * linear[n_given:]) / curvature
    targets, adjusted = slice(n_targets), slice(n_adjusted, n_adjusted + n_targets)
    sizes = np.vstack([first[adjusted.stop :], second[adjusted.stop :]])
    return Evidence(*map(_normal, (first[targets], first[adjusted], second[adjusted], sizes)))


def _dot(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->j", a, b)


def _left(total: np.ndarray, explained: np.ndarray) -> np.ndarray:
    return np.maximum(total - explained, _LEAST_SHARE * total) + 1e-300


def _normal(squares: np.ndarray) -> np.ndarray:
    """Return the normal score of each column's sum of squared normals (Wilson and Hilferty's approximation)."""
    if not len(squares):
        return np.full(squares.shape[1], -np.inf)
    variance = 2 / (9 * len(squares))
    return (np.cbrt(squares.mean(axis=0)) - 1 + variance) / variance**0.5
