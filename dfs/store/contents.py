"""A table ready to be written, to a store or to a file."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import DTypeLike

from dfs.data.targets import Task
from dfs.numerics.geometry import batches

TILE_CELLS = 2**22
GROUPS = "groups"  # A table's column of this name holds the groups, so that they survive `dfs select`.


class Matrix:
    """Numbers, possibly far more than fit in memory, that can be read a rectangle at a time."""

    shape: tuple[int, int]
    dtype: DTypeLike  # The narrower of float32 and float64 that is known to hold every value.
    grain: tuple[int, int] = (1, 1)  # The rows and columns that are decoded together, whatever is asked for.

    def read(self, rows: slice, columns: np.ndarray) -> np.ndarray:
        """Return the given columns, which are distinct and ascending, of a range of rows."""
        raise NotImplementedError

    def gather(self, columns: Sequence[int] | np.ndarray) -> np.ndarray:
        """Return a few whole columns, in any order."""
        distinct, order = np.unique(np.asarray(columns, dtype=np.int64), return_inverse=True)
        step = max(self.grain[0], TILE_CELLS // self.shape[1], 1)
        return np.concatenate([self.read(rows, distinct) for rows in slices(self.shape[0], step)])[:, order]


def slices(length: int, step: int) -> list[slice]:
    """Return the batches of ``range(length)`` as slices, which index arrays without a copy."""
    return [slice(run.start, run.stop) for run in batches(range(length), step)]


@dataclass
class Contents:
    """Features with all that describes them. In a per-row vector, NaN or empty text is missing."""

    X: Matrix
    feature_names: Sequence[str] | np.ndarray
    targets: dict[str, np.ndarray] = field(default_factory=dict)
    target_tasks: dict[str, Task | None] = field(default_factory=dict)
    task: Task | None = None
    sample_ids: np.ndarray | None = None
    groups: np.ndarray | None = None
    groups_name: str = GROUPS
    notes: list[str] = field(default_factory=list)
