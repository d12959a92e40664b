"""Rows that are copies of others. Left on both sides of a split, they would let memory pass for skill."""

import numpy as np
import pandas as pd

from dfs.data.dataset import Dataset
from dfs.data.source import Piece
from dfs.data.targets import numbered
from dfs.engine.executor import Executor
from dfs.numerics.geometry import spans
from dfs.numerics.moments import row_runs

_FEWEST_DISTINCT = 20  # a table of fewer distinct rows holds the levels of a design, which new rows will share


def _half_hashes(X: np.ndarray, seed: int) -> np.ndarray:
    """Return two hashes per row, each of a random half of the columns. Zeros and missing values add nothing."""
    rng, width = np.random.default_rng(seed), X.shape[1]
    factors = np.zeros((2, width), np.uint64)
    factors[rng.permutation(width) % 2, range(width)] = rng.integers(2**64, size=width, dtype=np.uint64) | 1
    hashes = np.empty((len(X), 2), np.uint64)
    for run in row_runs(X):
        values = np.where(np.abs(X[run]) > 0, X[run], 0).astype(np.float64)
        hashes[run] = pd.util.hash_array(values.ravel()).reshape(values.shape) @ factors.T
    return hashes


def _hash_piece(piece: Piece, seed: int) -> np.ndarray:
    return _half_hashes(piece.load(), seed)


def repeated_rows(executor: Executor, data: Dataset, order: np.ndarray) -> np.ndarray:
    """Mark the rows of placed data that copy the features and target of one earlier in ``order``, in another group.

    Rows of a few discrete features also coincide by chance, and must stay. Chance makes halves of rows coincide far
    more often than whole ones, so rows count as copies only if each half is theirs alone, and is not blank.
    """
    n_rows, n_columns = data.source.shape
    tasks = [[(data.source.piece(r, c), c.start) for c in spans(n_columns)] for r in spans(n_rows)]
    halves = np.vstack(list(executor.reduce("find repeated rows", _hash_piece, tasks)))
    # No run of features starts at n_columns, so the target gets factors of its own.
    whole = halves.sum(axis=1) + _half_hashes(data.target.values.reshape(n_rows, -1), n_columns).sum(axis=1)
    _, first, kind = np.unique(whole[order], return_index=True, return_inverse=True)
    repeated = np.zeros(n_rows, bool)
    if _FEWEST_DISTINCT <= len(first) < n_rows:
        units = np.arange(n_rows) if data.groups is None else numbered(data.groups)
        repeated[order] = units[order] != units[order[first[kind]]]
        for half in halves.T:
            repeated &= (half != 0) & (pd.Series(whole).groupby(half).transform("nunique").to_numpy() == 1)
    return repeated
