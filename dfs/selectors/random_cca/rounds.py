"""What the rounds share: the slabs that their tasks read, and the columns that are still in the running."""

from typing import NamedTuple

import numpy as np

from dfs.data.source import Piece
from dfs.engine.table import Table
from dfs.numerics.clipping import Clipping, fit_clipping
from dfs.numerics.geometry import Index, best_first
from dfs.selectors.random_cca.kernel import Rows

_CARRY = 2.0  # the earlier rounds' weight beside the latest


class Cell(NamedTuple):
    """Raw values, not yet read, with all that a task needs to make sense of them."""

    raw: Piece
    mean: np.ndarray
    spread: np.ndarray
    has_missing: bool
    rows: Rows

    def clipped(self) -> tuple[np.ndarray, Clipping]:
        """Return clipped standard scores, and the rule that these rows gave."""
        return fit_clipping(self.raw.load(), self.mean, self.spread, self.has_missing, self.rows.w)


class Slab(NamedTuple):
    """Rows that are read together: their places in the table, and their targets and weights."""

    places: Index
    rows: Rows

    def of(self, table: Table) -> Cell:
        """Return these rows of all the table's columns."""
        raw = table.source.piece(self.places, range(table.shape[1]))
        return Cell(raw, table.mean, table.spread, bool(table.missing.any()), self.rows)


class Elimination:
    """Columns that leave round by round. A column ranks by the round that it left in, then by its score there."""

    def __init__(self, carried: np.ndarray) -> None:
        self.alive = np.arange(len(carried))  # in index order, so that a near tie cannot reshuffle later rounds
        self.carried = carried  # the survivors' scores so far
        self.dropped: list[np.ndarray] = []  # best first

    def cut(self, saliency: np.ndarray, keep: int) -> np.ndarray:
        """Keep the best survivors by this round's and the earlier rounds' saliency. Return their former places."""
        now, before = (part / max(np.abs(part).mean(), 1e-300) for part in (saliency, self.carried))
        scores = now + _CARRY * before
        order = best_first(scores)
        kept = np.sort(order[:keep])
        self.dropped.insert(0, self.alive[order[keep:]])
        self.alive, self.carried = self.alive[kept], scores[kept]
        return kept
