"""One pass over the table for the columns that might add something to a model. Its scores only choose candidates."""

from functools import reduce
from typing import NamedTuple

import numpy as np

from dfs.data.grid import slabs_of
from dfs.data.source import Piece
from dfs.engine.executor import Executor, add
from dfs.engine.table import Table
from dfs.numerics.geometry import pick
from dfs.numerics.moments import Scaling, row_runs
from dfs.numerics.sparse import cheapest_form, columns_of, with_values
from dfs.selectors.discovery.kernel import CURVED, LINEAR, TERM_SHARES

_CLIP = 3.0
_CURVED_HANDICAP = 2 * np.log(TERM_SHARES[LINEAR] / TERM_SHARES[CURVED])


class _Sums(NamedTuple):
    """Of c clipped columns, each measured from any origin, and v vectors. They add up over rows."""

    powers: np.ndarray  # (4, c) of the first four powers
    linear: np.ndarray  # (c, v) of the products with the vectors
    squared: np.ndarray  # (c, v) and of the squares' products


def scan(
    executor: Executor, table: Table, columns: np.ndarray, residuals: np.ndarray, probes: np.ndarray
) -> np.ndarray:
    """Return the squared normal score of each column's better term, for its best residual.

    ``residuals`` are centred, with a variance of 1 in each direction that is compared. If those are not simply all
    rows, ``probes`` are draws of noise in the same directions, whose products with a column tell its variance there.
    """
    table, vectors = table.select(columns), np.hstack([residuals, probes]).astype(np.float32)
    slabs = slabs_of(table.source, max(8, 2 * vectors.shape[1]))
    scaling = Scaling(table.mean, table.scale, _CLIP, bool(table.missing.any()))
    by_rows = [(rows, executor.share(pick(vectors, rows))) for rows in slabs.rows]
    groups = [[(table.source.piece(r, c), scaling.take(c), part) for r, part in by_rows] for c in slabs.columns]
    skew = np.mean(residuals**3, axis=0) / np.mean(residuals**2, axis=0) ** 1.5
    return np.concatenate([_scores(sums, len(vectors), skew) for sums in executor.reduce("scan", _sums, groups)])


def _sums(piece: Piece, scaling: Scaling, vectors: np.ndarray) -> _Sums:
    X = cheapest_form(piece.as_stored())
    if isinstance(X, np.ndarray):
        return reduce(add, (_dense_sums(scaling.apply(X[run], np.float32), vectors[run]) for run in row_runs(X)))
    D = scaling.apply_to_sparse(X).stored  # measured from the score of its zero, a column stays sparse
    powers = [np.bincount(columns_of(D), D.data**k, D.shape[1]) for k in (1, 2, 3, 4)]
    return _Sums(np.array(powers, np.float64), D.T @ vectors, with_values(D, D.data**2).T @ vectors)


def _dense_sums(Z: np.ndarray, vectors: np.ndarray) -> _Sums:
    squares, ones = np.square(Z), np.ones(len(Z), np.float32)
    powers = [ones @ Z, ones @ squares, np.einsum("ij,ij->j", squares, Z), np.einsum("ij,ij->j", squares, squares)]
    return _Sums(np.array(powers, np.float64), Z.T @ vectors, squares.T @ vectors)


def _scores(sums: _Sums, n_rows: int, residual_skew: np.ndarray) -> np.ndarray:
    """Score each column's values, and what they leave of its square, against each residual. Return the best."""
    m1, m2, m3, m4 = sums.powers[:, :, None] / n_rows  # the moments about 0
    variance = np.maximum(m2 - m1**2, 1e-12)
    slope = (m3 - m1 * m2) / variance  # of the square on the values
    curved_variance = m4 - m2**2 - slope**2 * variance
    is_curved = curved_variance > 0.01 * variance**2
    n_targets = len(residual_skew)

    def standardised(products: np.ndarray, variance: np.ndarray) -> np.ndarray:
        noise = products[:, n_targets:]
        spread = np.square(noise).mean(axis=1, keepdims=True) if noise.size else n_rows * variance
        return products[:, :n_targets] / np.sqrt(np.maximum(spread, 1e-8 * n_rows * variance + 1e-30))

    linear = standardised(sums.linear, variance)
    curved = standardised(sums.squared - slope * sums.linear, np.where(is_curved, curved_variance, 1)) * is_curved
    # A rare value that meets a rare case is less of a surprise than its normal score says: take a Poisson tail.
    skew = (m3 - 3 * m1 * m2 + 2 * m1**3) / variance**1.5 * residual_skew / np.sqrt(n_rows)
    excess = np.maximum(skew * linear, 1e-3)
    discount = 2 * ((1 + excess) * np.log1p(excess) - excess) / excess**2
    return np.maximum(linear**2 * discount, curved**2 - _CURVED_HANDICAP).max(axis=1)
