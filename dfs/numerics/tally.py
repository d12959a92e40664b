"""Blocks of 0, 1 and 2, such as genotypes and indicators. Two products give the sums of any function of them."""

from itertools import product
from typing import NamedTuple

import numpy as np

from dfs.numerics.geometry import CACHED_VALUES, SLAB
from dfs.numerics.sparse import is_missing, true_cells

_FIRST_ROWS = 9


class Tally(NamedTuple):
    """The sums of some vectors over the rows in which a column has each of its values but the usual one."""

    usual: np.ndarray  # (p,)
    others: np.ndarray  # (2, p)
    sums: np.ndarray  # (2, k, p)
    missing: np.ndarray  # (k, p) sums over the rows without a value
    n_missing: np.ndarray  # (p,)

    def of_vectors(self, at: slice) -> "Tally":
        return self._replace(sums=self.sums[:, at], missing=self.missing[at])

    def total(self, terms: np.ndarray) -> np.ndarray:
        """Return, with shape (k, p), the vectors' products with columns that hold ``terms`` for the `others`, or 0."""
        return terms[0] * self.sums[0] + terms[1] * self.sums[1]


def can_tally(X: np.ndarray, missing: float = np.nan) -> bool:
    """Return whether a block holds only 0, 1, 2 and the ``missing`` value."""
    tiles = (X[at] for at in (np.s_[:1, :], *_tiles(X.shape)))
    if X.dtype.kind == "f":
        return all(((tile == 0) | (tile == 1) | (tile == 2) | is_missing(tile, missing)).all() for tile in tiles)
    if X[0].max() > 2 or X.max() > 2:
        return False
    return bool(X.min() >= 0) or all(((tile >= 0) | is_missing(tile, missing)).all() for tile in tiles)


def _tiles(shape: tuple[int, ...]) -> list[tuple[slice, slice]]:
    width = CACHED_VALUES // min(shape[0], SLAB)
    corners = product(range(0, shape[1], width), range(0, shape[0], SLAB))
    return [(slice(top, top + SLAB), slice(left, left + width)) for left, top in corners]


def tally(X: np.ndarray, V: np.ndarray, missing: float = np.nan) -> Tally:
    """Return the tally of a block with the columns of V, which are multiplied in V's own type."""
    (_, p), k, has_gaps = X.shape, V.shape[1], X.dtype.kind == "f" or X.min() < 0
    usual = _usual_values(X, missing)
    others = (usual + np.array([[1], [2]])) % 3
    codes, V = others.astype(np.int8)[:, :, None], np.ascontiguousarray(V)
    sums, lacking, n_missing = np.zeros((2, p, k)), np.zeros((p, k)), np.zeros(p, np.int64)
    for rows, at in _tiles(X.shape):
        tile = np.ascontiguousarray(X[rows, at].T)
        sums[:, at] += (tile == codes[:, at]).astype(V.dtype) @ V[rows]
        if has_gaps and (mask := is_missing(tile, missing)).any():
            gaps, starts = true_cells(mask)
            columns = np.flatnonzero(counts := starts[1:] - starts[:-1])
            lacking[at][columns] += np.add.reduceat(V[rows].take(gaps, axis=0), starts[columns])
            n_missing[at] += counts
    return Tally(usual, others, sums.transpose(0, 2, 1), lacking.T, n_missing)


def _usual_values(X: np.ndarray, missing: float) -> np.ndarray:
    """Return the median of each column's first rows, or else any value that it has."""
    head = X[:_FIRST_ROWS]
    head = np.sort(np.where(is_missing(head, missing), np.nan, head.astype(np.float64)), axis=0)  # gaps go last
    usual = head[(np.count_nonzero(head == head, axis=0) - 1) // 2, np.arange(X.shape[1])]
    if (unknown := np.flatnonzero(np.isnan(usual))).size:
        usual[unknown] = np.fmax(np.fmax.reduce(X[:, unknown], axis=0), 0)
    return usual
