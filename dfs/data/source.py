"""A table of numbers, wherever it lives, from which tasks read pieces."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np
from scipy import sparse

from dfs.errors import DfsError
from dfs.numerics.geometry import Index, Shape, as_slice, compose

if TYPE_CHECKING:
    import dask.array as da

Block: TypeAlias = np.ndarray | sparse.csr_array | sparse.csc_array


class Piece(NamedTuple):
    """Some rows and columns, not yet read. It is cheap to send to a task, which reads it.

    The values may be a view of the user's array, so never write to them.
    """

    read: Callable[..., Block]
    arguments: tuple[Any, ...]

    def as_stored(self) -> Block:
        """Return the values, sparse if the source is."""
        return self.read(*self.arguments)

    def load(self) -> np.ndarray:
        """Return the values as a dense array."""
        block = self.as_stored()
        return block if isinstance(block, np.ndarray) else block.toarray()


class Source(ABC):
    """A table of numbers, samples by features. `dfs.engine.placement` brings one within reach of a run's tasks."""

    shape: Shape
    dtype: np.dtype

    @abstractmethod
    def piece(self, rows: Index, columns: Index) -> Piece:
        """Return some rows and columns, which may come in any order."""

    @property
    def parts(self) -> Sequence["Source"]:
        """The sources that this one is made of."""
        return ()

    def with_parts(self, parts: Sequence["Source"]) -> "Source":
        """Return the same table, made of other copies of its `parts`."""
        return self

    @property
    def streams(self) -> bool:
        """Whether a task can read many pieces in turn without holding them all."""
        return all(part.streams for part in self.parts)

    def shared(self) -> "Source | None":
        """Return the table as other processes open it for themselves, or None if it lives in this one alone."""
        return None

    def stamp(self) -> object:
        """Return what a process finds in storage, so that those which see another table, or none, can be named."""
        return None

    def to_rechunk(self) -> "da.Array | None":
        """Return the table as a Dask array, if it must be computed into blocks before pieces are cheap."""
        return None

    def view(self, rows: Index | None = None, columns: Index | None = None) -> "Source":
        """Return some rows and columns as a source, without copying."""
        return self if rows is None and columns is None else View(self, rows, columns)

    def origin(self, row: int, column: int) -> tuple[int, int]:
        """Return a cell's position in the table that the user gave."""
        return row, column


@dataclass(eq=False)
class Container(Source):
    """A source that wraps an array of another library."""

    array: Any

    def __post_init__(self) -> None:
        if len(self.array.shape) != 2 or 0 in self.array.shape:
            raise DfsError(f"X has shape {self.array.shape}; it must be a table of samples by features.")
        self.shape, self.dtype = (int(self.array.shape[0]), int(self.array.shape[1])), np.dtype(self.array.dtype)
        if self.dtype.kind not in "biuf":
            raise DfsError(f"X holds values of type {self.dtype}; features must be real numbers.")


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

    @property
    def parts(self) -> Sequence[Source]:
        return (self.base,)

    def with_parts(self, parts: Sequence[Source]) -> Source:
        return replace(self, base=parts[0])

    def view(self, rows: Index | None = None, columns: Index | None = None) -> Source:
        # One view of the base, so that a task which is sent it is not sent every index of this one.
        return self.base.view(
            self.rows if rows is None else compose(self.rows, rows),
            self.columns if columns is None else compose(self.columns, columns),
        )

    def piece(self, rows: Index, columns: Index) -> Piece:
        return self.base.piece(compose(self.rows, rows), compose(self.columns, columns))

    def origin(self, row: int, column: int) -> tuple[int, int]:
        return self.base.origin(
            row if self.rows is None else int(self.rows[row]),
            column if self.columns is None else int(self.columns[column]),
        )


class Stacked(Source):
    """Sources with the same columns, one below another."""

    def __init__(self, parts: Sequence[Source]) -> None:
        self._parts, self._starts = parts, np.cumsum([0, *(part.shape[0] for part in parts)])
        self.shape = (int(self._starts[-1]), parts[0].shape[1])
        self.dtype = np.result_type(*{part.dtype for part in parts})

    @property
    def parts(self) -> Sequence[Source]:
        return self._parts

    def with_parts(self, parts: Sequence[Source]) -> Source:
        return Stacked(parts)

    def piece(self, rows: Index, columns: Index) -> Piece:
        rows = np.asarray(rows)
        part_of = np.searchsorted(self._starts, rows, side="right") - 1
        pieces = [self.parts[i].piece(rows[part_of == i] - self._starts[i], columns) for i in np.unique(part_of)]
        return Piece(_stack, (pieces, np.argsort(np.argsort(part_of, kind="stable")), self.dtype))

    def origin(self, row: int, column: int) -> tuple[int, int]:
        part = int(np.searchsorted(self._starts, row, side="right")) - 1
        return self.parts[part].origin(row - int(self._starts[part]), column)


def _stack(pieces: list[Piece], order: np.ndarray, dtype: np.dtype) -> Block:
    blocks = [piece.as_stored() for piece in pieces]
    if any(map(sparse.issparse, blocks)):
        return sparse.vstack(list(map(sparse.csr_array, blocks)), "csr", dtype)[as_slice(order)]
    return np.vstack(blocks, dtype=dtype)[as_slice(order)]


def take(array: Block, rows: Index, columns: Index) -> Block:
    """Return ``array[rows][:, columns]`` by the cheapest route."""
    r, c = as_slice(rows), as_slice(columns)
    if not isinstance(array, np.ndarray):
        return array[:, c][r] if array.format == "csc" else array[r][:, c]
    if isinstance(c, slice):
        return array[r, c]
    if isinstance(r, slice) and array.flags.c_contiguous:
        return array[r].take(c, axis=1)
    return array[r, c] if isinstance(r, slice) else array[np.ix_(r, c)]
