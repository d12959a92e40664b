"""The unit that the default ranking's tasks read: a slab of rows of some columns."""

from typing import NamedTuple

import numpy as np

from dfs.engine.source import Piece
from dfs.engine.table import Table
from dfs.kernels.clipping import Clipping, fit_clipping
from dfs.kernels.kernel_cca import Rows
from dfs.planning.geometry import Index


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
