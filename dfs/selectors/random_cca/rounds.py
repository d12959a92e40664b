"""What the rounds share: what is known of the rows, the slabs that tasks read, and the columns still in the running."""

from typing import NamedTuple

import numpy as np

from dfs.data.dataset import RowData
from dfs.data.source import Piece
from dfs.engine.table import Table
from dfs.errors import DfsError
from dfs.numerics.clipping import Clipping, clipped_scores, fit_clipping
from dfs.numerics.geometry import Index, as_slice, best_first
from dfs.numerics.relevance import target_basis
from dfs.selectors.random_cca.kernel import Rows, class_targets

LEAST_LEFT = 1e-4  # of a column's variance; where the covariates leave less, that is rounding
_CARRY = 2.0  # the earlier rounds' weight beside the latest


class Known(NamedTuple):
    """What is known of the rows. The covariates are already regressed out of the targets and the forced columns."""

    rows: Rows
    covariates: np.ndarray  # over all rows they are uncorrelated, with mean 0 and variance 1

    def take(self, rows: Index) -> "Known":
        at = as_slice(rows)
        return Known(self.rows.take(at), self.covariates[at])

    def without_covariates(self, Z: np.ndarray) -> np.ndarray:
        """Return what the covariates leave of standardised columns, standardised again, or 0 if they leave nothing."""
        if not self.covariates.size:
            return Z
        w = self.rows.w
        Z = _residuals(Z, _standard_basis(self.covariates, w), w)
        left = w @ np.square(Z) / w.sum()
        Z /= np.sqrt(np.where(left > LEAST_LEFT, left, np.inf))
        return Z


def known_rows(data: RowData, forced: np.ndarray) -> Known:
    """Return the targets, weights and covariates as the rounds use them, with the values of the ``forced`` columns."""
    target, n_rows = data.target, len(forced)
    weights = np.ones(n_rows) if data.weights is None else data.weights / data.weights.mean()
    covariates = np.empty((n_rows, 0))
    if data.covariates is not None:
        covariates = _standard_basis(data.covariates.matrix(), weights)
    Q = target.values if target.classes is None else class_targets(target.values, weights)
    if covariates.size:
        spread, Q = Q.std(axis=0), _residuals(Q.astype(np.float64), covariates, weights)
        if not (is_left := Q.std(axis=0) > 1e-6 * spread).any():
            raise DfsError(
                "The covariates already determine the target, which leaves nothing to rank the features by. "
                "Adjust for fewer covariates."
            )
        Q = Q[:, is_left]
    if target.classes is None:
        Q = _clipped(Q, covariates, weights)
        Q = Q[:, np.lexsort(np.abs(Q[:64]))]  # the order in which the targets were given must not reach the rounding
    Q = Q / max(np.sqrt(weights @ np.einsum("ij,ij->i", Q, Q) / n_rows), 1e-30)
    F = _clipped(forced, covariates, weights) if forced.size else forced
    rows = Rows(*(np.ascontiguousarray(values, np.float32) for values in (Q, F, weights)))
    return Known(rows, covariates.astype(np.float32))


def _clipped(values: np.ndarray, covariates: np.ndarray, weights: np.ndarray) -> np.ndarray:
    scores = clipped_scores(values, weights)
    return _residuals(scores, covariates, weights) if covariates.size else scores


def _standard_basis(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    weights = weights.astype(np.float64)
    return target_basis(values.astype(np.float64), weights) * np.sqrt(weights.sum() / weights)[:, None]


def _residuals(values: np.ndarray, basis: np.ndarray, weights: np.ndarray) -> np.ndarray:
    basis = np.column_stack([np.ones(len(basis)), basis]).astype(values.dtype)
    return values - basis @ ((basis.T * (weights / weights.sum()).astype(values.dtype)) @ values)


class Cell(NamedTuple):
    """Raw values, not yet read, with all that a task needs to make sense of them."""

    raw: Piece
    mean: np.ndarray
    spread: np.ndarray
    has_missing: bool
    known: Known

    def clipped(self) -> tuple[np.ndarray, Clipping]:
        """Return clipped standard scores, and the rule that these rows gave."""
        return fit_clipping(self.raw.load(), self.mean, self.spread, self.has_missing, self.known.rows.w)


def cell_of(table: Table, known: Known, rows: Index | None = None) -> Cell:
    """Return all of a table's columns, in some rows or in all."""
    rows = range(table.shape[0]) if rows is None else rows
    raw = table.source.piece(rows, range(table.shape[1]))
    return Cell(raw, table.mean, table.spread, bool(table.missing.any()), known.take(rows))


class Elimination:
    """Columns that leave round by round. A column ranks by the round that it left in, then by its score there."""

    def __init__(self, carried: np.ndarray) -> None:
        self.alive = np.arange(len(carried))  # in index order, so that a near tie cannot reshuffle later rounds
        self.carried = carried  # the survivors' scores so far
        self.dropped: list[np.ndarray] = []  # best first

    def cut(self, saliency: np.ndarray, keep: int, spared: np.ndarray) -> None:
        """Keep the ``spared`` columns, and the best others by this round's and the earlier rounds' saliency."""
        now, before = (part / max(np.abs(part).mean(), 1e-300) for part in (saliency, self.carried))
        scores = now + _CARRY * before
        order = best_first(np.where(np.isin(self.alive, spared), np.inf, scores))
        kept = np.sort(order[:keep])
        self.dropped.insert(0, self.alive[order[keep:]])
        self.alive, self.carried = self.alive[kept], np.maximum(scores[kept], scores[order[keep - 1]])
