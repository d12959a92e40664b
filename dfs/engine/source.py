"""A table of features, wherever it lives, from which tasks read pieces."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from dfs.engine.executor import Executor
from dfs.planning.cost import Stage, Workers
from dfs.planning.geometry import Index, Shape, as_slice, compose


class Piece(NamedTuple):
    """Some rows and columns, not yet read. It is cheap to send to a task, which calls `load`."""

    read: Callable[..., np.ndarray]
    arguments: tuple[Any, ...]

    def load(self) -> np.ndarray:
        """Return the values. They may be a view of the user's array, so never write to them."""
        return self.read(*self.arguments)


class Source(ABC):
    """A table of numbers, samples by features."""

    shape: Shape
    dtype: np.dtype

    def place(self, executor: Executor) -> "Source":
        """Return the same table in a form that the executor's tasks can read. Placing twice costs nothing more."""
        return self

    def copying(self, executor: Executor) -> Stage | None:
        """Return the cost of `place`, if it copies the table."""
        return None

    def workers(self, executor: Executor) -> Workers:
        """Return what a plan must know of the executor, once this table is placed on it."""
        hold_table = executor.is_cluster and (not self.streams or self.copying(executor) is not None)
        return Workers(executor.n_threads, executor.is_cluster, hold_table)

    @abstractmethod
    def piece(self, rows: Index, columns: Index) -> Piece:
        """Return a piece of a placed source. Indices may come in any order."""

    @property
    def streams(self) -> bool:
        """Whether a task can read many pieces in turn without holding them all."""
        return True

    def view(self, rows: Index | None = None, columns: Index | None = None) -> "Source":
        """Return some rows and columns as a source, without copying."""
        return self if rows is None and columns is None else View(self, rows, columns)

    def origin(self, row: int, column: int) -> tuple[int, int]:
        """Return a cell's position in the table that the user gave."""
        return row, column


@dataclass(eq=False)
class View(Source):
    """Some rows and columns of another source."""

    base: Source
    rows: Index | None
    columns: Index | None

    def __post_init__(self) -> None:
        n_rows, n_columns = self.base.shape
        self.shape = (
            n_rows if self.rows is None else len(self.rows),
            n_columns if self.columns is None else len(self.columns),
        )
        self.dtype = self.base.dtype

    def place(self, executor: Executor) -> Source:
        return View(self.base.place(executor), self.rows, self.columns)

    def copying(self, executor: Executor) -> Stage | None:
        return self.base.copying(executor)

    def view(self, rows: Index | None = None, columns: Index | None = None) -> Source:
        # One view of the base, so that a task which is sent it is not sent every index of this one.
        return self.base.view(
            self.rows if rows is None else compose(self.rows, rows),
            self.columns if columns is None else compose(self.columns, columns),
        )

    def piece(self, rows: Index, columns: Index) -> Piece:
        return self.base.piece(compose(self.rows, rows), compose(self.columns, columns))

    @property
    def streams(self) -> bool:
        return self.base.streams

    def origin(self, row: int, column: int) -> tuple[int, int]:
        return self.base.origin(
            row if self.rows is None else int(self.rows[row]),
            column if self.columns is None else int(self.columns[column]),
        )


def take(array: Any, rows: Index, columns: Index) -> np.ndarray:
    """Return ``array[rows][:, columns]`` of a NumPy or SciPy array as a dense array, by the cheapest route."""
    r, c = as_slice(rows), as_slice(columns)
    if not isinstance(array, np.ndarray):
        return (array[:, c][r] if array.format == "csc" else array[r][:, c]).toarray()
    if isinstance(c, slice):
        return array[r, c]
    if isinstance(r, slice) and array.flags.c_contiguous:
        return array[r].take(c, axis=1)
    return array[r, c] if isinstance(r, slice) else array[np.ix_(r, c)]


def plain_array(array: Any) -> np.ndarray:
    """Return a sparse or masked array as an ordinary one, with NaN where it is masked."""
    if isinstance(array, np.ma.MaskedArray):
        return np.ma.filled(array.astype(np.result_type(array, np.float32)), np.nan)
    return np.asarray(array.todense() if hasattr(array, "todense") else array)
