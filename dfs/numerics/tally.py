"""Blocks of 0, 1 and 2, such as genotypes and indicators. Two products give the sums of any function of them."""

from itertools import product
from typing import NamedTuple

import numpy as np

from dfs.numerics.geometry import CACHED_VALUES, SLAB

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


def can_tally(X: np.ndarray) -> bool:
    """Return whether a block holds only 0, 1, 2 and missing values."""
    if X.dtype.kind != "f":
        return bool(X[0].max() <= 2 and X.max() <= 2 and X.min() >= 0)
    tiles = (X[at] for at in (np.s_[:1, :], *_tiles(X.shape)))
    return all(((tile == 0) | (tile == 1) | (tile == 2) | np.isnan(tile)).all() for tile in tiles)


def _tiles(shape: tuple[int, ...]) -> list[tuple[slice, slice]]:
    width = CACHED_VALUES // min(shape[0], SLAB)
    corners = product(range(0, shape[1], width), range(0, shape[0], SLAB))
    return [(slice(top, top + SLAB), slice(left, left + width)) for left, top in corners]


def tally(X: np.ndarray, V: np.ndarray) -> Tally:
    """Return the tally of a block with the columns of V, which are multiplied in V's own type."""
    (_, p), k, has_gaps = X.shape, V.shape[1], X.dtype.kind == "f"
    head = np.sort(X[:_FIRST_ROWS], axis=0).astype(np.float64)  # missing values go last
    usual = head[(np.count_nonzero(head == head, axis=0) - 1) // 2, np.arange(p)]
    if (unknown := np.flatnonzero(np.isnan(usual))).size:  # it must be a value that the column has
        usual[unknown] = np.nan_to_num(np.fmax.reduce(X[:, unknown], axis=0))
    others = (usual + np.array([[1], [2]])) % 3
    codes, V = others.astype(np.int8)[:, :, None], np.ascontiguousarray(V)
    sums, missing, n_missing = np.zeros((2, p, k)), np.zeros((p, k)), np.zeros(p, np.int64)
    for rows, at in _tiles(X.shape):
        tile = np.ascontiguousarray(X[rows, at].T)
        sums[:, at] += (tile == codes[:, at]).astype(V.dtype) @ V[rows]
        if has_gaps and (gaps := np.isnan(tile)).any():
            missing[at] += gaps.astype(V.dtype) @ V[rows]
            n_missing[at] += np.count_nonzero(gaps, axis=1)
    return Tally(usual, others, sums.transpose(0, 2, 1), missing.T, n_missing)
