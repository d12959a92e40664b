"""Pieces that reach down the whole table."""

import numpy as np

from dfs.engine.executor import Executor
from dfs.engine.source import Piece, Source
from dfs.planning.geometry import SLAB, Index


def tall_piece(executor: Executor, source: Source, rows: Index, columns: Index) -> Piece:
    """Return a piece of sorted ``rows`` whose task need not hold every block of the source that they touch."""
    if source.streams or source.shape[0] <= SLAB:
        return source.piece(rows, columns)
    runs = np.split(np.asarray(rows), np.searchsorted(rows, range(SLAB, source.shape[0], SLAB)))
    parts = executor.hold("cut columns", Piece.load, [(source.piece(run, columns),) for run in runs if len(run)])
    return Piece(np.vstack, (list(parts),))
