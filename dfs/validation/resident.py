"""A small table that a cluster's workers hold whole, so that a fold is one task and not a series of round trips."""

from dataclasses import dataclass, replace

import numpy as np

from dfs.engine.dataset import Dataset
from dfs.engine.executor import Executor, Handle
from dfs.engine.source import Piece, Source, take
from dfs.planning.geometry import Index, Shape

_MOST_VALUES = 2**23  # beyond this, a ranking's own stages are long enough to share out
_BYTES_PER_VALUE = 64  # room for the table, and for what a method otherwise keeps on the client


@dataclass(eq=False)
class Resident(Source):
    """A table that is one array on the workers."""

    array: Handle
    shape: Shape
    dtype: np.dtype

    def piece(self, rows: Index, columns: Index) -> Piece:
        return Piece(take, (self.array, rows, columns))


def resident_if_small(executor: Executor, data: Dataset) -> Dataset:
    """Return placed data with a `Resident` source if that saves time, and otherwise as it is."""
    n_rows, n_columns = shape = data.source.shape
    if not executor.is_cluster or n_rows * n_columns > min(_MOST_VALUES, executor.task_memory // _BYTES_PER_VALUE):
        return data
    [array] = executor.hold("read table", Piece.load, [(data.source.piece(range(n_rows), range(n_columns)),)])
    return replace(data, source=Resident(array, shape, data.source.dtype))
