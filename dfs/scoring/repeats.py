"""Rows that are copies of others. Left on both sides of a split, they would let memory pass for skill.

Rows of a few discrete features also coincide by chance, and must stay. Chance makes halves of rows coincide far more
often than whole ones, so each row is described by two random halves of its columns, and rows count as copies only if
each half is theirs alone. Exact copies are found by hashes, and rounded ones by distance in a few random directions.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from dfs.data.dataset import Dataset
from dfs.data.grid import slabs_of
from dfs.data.source import Piece
from dfs.data.targets import numbered
from dfs.engine.executor import Executor
from dfs.engine.table import measure
from dfs.numerics.geometry import pick
from dfs.numerics.moments import row_runs

_FEWEST_DISTINCT = 20  # a table of fewer distinct rows holds the levels of a design, which new rows will share
_NEARLY_ALL = 0.8
_N_DIRECTIONS = 4  # for each half
_N_NEIGHBOURS = 6
_NEAR = 1e-3  # of a typical row's distance from the centre
_ROUNDING, _RELATIVE_ROUNDING = 5e-7, 5e-6  # of six decimals, and of six digits, which is coarser than float32


class _Halves(NamedTuple):
    """Two descriptions of each row. Zeros and missing values add nothing to either."""

    hashes: np.ndarray  # (n_rows, 2)
    points: np.ndarray  # (n_rows, 2 * _N_DIRECTIONS)


def _describe(piece: Piece, factors: np.ndarray, seed: int) -> _Halves:
    X, rng, width = piece.as_stored(), np.random.default_rng(seed), len(factors)
    in_half = (rng.permutation(width)[:, None] % 2 == [0, 1]) & (factors > 0)[:, None]
    keys = (rng.integers(2**64, size=(width, 1), dtype=np.uint64) | 1) * in_half
    directions = rng.standard_normal((width, 2 * _N_DIRECTIONS)) * factors[:, None] * in_half.repeat(_N_DIRECTIONS, 1)
    if not isinstance(X, np.ndarray):
        values = _known(X.data)
        hashed, known = (type(X)((data, X.indices, X.indptr), X.shape) for data in (pd.util.hash_array(values), values))
        return _Halves(hashed @ keys, known @ directions)
    found = _Halves(np.empty((len(X), 2), np.uint64), np.empty((len(X), 2 * _N_DIRECTIONS)))
    for run in row_runs(X):
        values = _known(X[run])
        found.hashes[run] = pd.util.hash_array(values.ravel()).reshape(values.shape) @ keys
        found.points[run] = values @ directions
    return found


def _known(values: np.ndarray) -> np.ndarray:
    return np.where((values != 0) & (values == values), values, 0).astype(np.float64)


def _neighbourhoods(points: np.ndarray, hashes: np.ndarray) -> np.ndarray:
    """Label the points, alike where they are nearly the same."""
    _, first, places = np.unique(hashes, return_index=True, return_inverse=True)
    distinct = points[first]
    typical = np.median(np.linalg.norm(points - np.median(points, axis=0), axis=1))
    near = KDTree(distinct, balanced_tree=False).query(distinct, _N_NEIGHBOURS, distance_upper_bound=_NEAR * typical)[1]
    own, rank = np.nonzero(near < len(distinct))
    links = sparse.coo_array((np.ones(len(own)), (own, near[own, rank])), shape=(len(distinct),) * 2)
    return connected_components(links, directed=False)[1][places]


def _copies(halves: list[np.ndarray], targets: np.ndarray, units: np.ndarray) -> np.ndarray:
    """Mark the rows that have both labels and the target of an earlier row of another unit, and not by chance."""
    kinds = numbered(numbered(halves[0]) * len(units) + numbered(halves[1]))
    first = np.unique(kinds, return_index=True)[1][kinds]
    if not _FEWEST_DISTINCT <= kinds.max() + 1 < len(kinds):
        return np.zeros(len(kinds), bool)
    rounding = np.minimum(2 * (_ROUNDING + _RELATIVE_ROUNDING * np.abs(targets)), _NEAR * targets.std(axis=0))
    same_target = (np.abs(targets - targets[first]) <= rounding).all(axis=1)
    suspects = (units != units[first]) & ~np.isin(kinds, kinds[~same_target])
    alone = [pd.Series(kinds).groupby(half).transform("nunique").to_numpy() == 1 for half in halves]
    copies = suspects & alone[0] & alone[1]
    # Where nearly all are shown to be copies, so are the few whose halves happen to occur elsewhere.
    return suspects if copies.sum() >= _NEARLY_ALL * suspects.sum() else copies


def repeated_rows(executor: Executor, data: Dataset, order: np.ndarray) -> np.ndarray:
    """Mark the rows of placed data that copy the features and target of one earlier in ``order``, in another group.

    A copy may have been rounded, to float32 or to six decimals or digits. Columns that are passed over do not count.
    """
    source, table = data.source, measure(executor, data.source, names=data.schema.names)
    n_rows = source.shape[0]
    # A column counts by its spread, or less if rounding can change it by more than a small part of that.
    rounding = _ROUNDING + _RELATIVE_ROUNDING * np.abs(table.mean)
    factors = 1 / np.fmax(table.scale, 10 * rounding / _NEAR)
    factors[list(data.schema.passed_over)] = 0
    slabs = slabs_of(source, n_vectors=2 + 2 * _N_DIRECTIONS)
    tasks = [[(source.piece(r, c), pick(factors, c), c.start) for c in slabs.columns] for r in slabs.rows]
    runs = list(executor.reduce("find repeated rows", _describe, tasks))
    hashes, points = np.vstack([run.hashes for run in runs])[order], np.vstack([run.points for run in runs])[order]

    units = order if data.groups is None else numbered(data.groups)[order]
    targets = data.target.values.reshape(n_rows, -1)[order]
    exact = _copies(list(hashes.T), targets, units)
    rounded = _copies(list(map(_neighbourhoods, np.hsplit(points, 2), hashes.T)), targets, units)
    repeated = np.zeros(n_rows, bool)
    repeated[order] = (exact | rounded) & (hashes != 0).all(axis=1)  # a blank half is no evidence
    return repeated
