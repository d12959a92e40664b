"""A table of numbers, wherever it lives, from which tasks read pieces."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np
from scipy import sparse

from dfs.errors import DfsError
from dfs.numerics.geometry import Index, Shape, as_slice, batches, compose

if TYPE_CHECKING:
    import dask.array as da

TILE_CELLS = 2**22  # how many values are handled at once when a table is streamed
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


class RemotePiece(Piece):
    """A piece that comes over a network, and so is worth asking for early."""


class Source(ABC):
    """A table of numbers, samples by features. `dfs.engine.placement` brings one within reach of a run's tasks."""

    shape: Shape
    dtype: np.dtype
    n_stored: int | None = None  # the values that a sparse source holds, which a view estimates; None if dense
    by_rows: bool = False  # whether runs of whole rows are what a sparse source reads cheaply, rather than columns
    grain: Shape = (1, 1)  # the rows and columns that are decoded together, whatever is asked for

    @abstractmethod
    def piece(self, rows: Index, columns: Index) -> Piece:
        """Return some rows and columns, which may come in any order."""

    def stored_counts(self) -> np.ndarray:
        """Return about how many values each row holds if `by_rows`, or else each column."""
        length, other = self.shape if self.by_rows else self.shape[::-1]
        return np.full(length, other if self.n_stored is None else self.n_stored / length)

    def gather(self, columns: Sequence[int] | np.ndarray, rows: range | None = None) -> np.ndarray:
        """Read some whole columns here and now, a run of rows at a time."""
        runs = batches(rows or range(self.shape[0]), max(self.grain[0], TILE_CELLS // self.shape[1], 1))
        return np.concatenate([self.piece(run, np.asarray(columns, np.intp)).load() for run in runs])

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
        if len(self.array.shape) != 2:
            raise DfsError(f"X has shape {self.array.shape}. Reshape your data to two dimensions, samples by features.")
        self.shape, self.dtype = (int(self.array.shape[0]), int(self.array.shape[1])), np.dtype(self.array.dtype)
        if self.dtype.kind not in "biuf":
            cause = "Complex data not supported" if self.dtype.kind == "c" else f"X holds values of type {self.dtype}"
            raise DfsError(f"{cause}; features must be real numbers.")
        if sparse.issparse(self.array):
            self.n_stored, self.by_rows = self.array.nnz, self.array.format == "csr"
        self.grain = getattr(self.array, "chunksize", None) or getattr(self.array, "chunks", None) or (1, 1)


@dataclass(eq=False)
class Derived(Source):
    """A source that shows another."""

    base: Source

    @property
    def parts(self) -> Sequence[Source]:
        return (self.base,)

    def with_parts(self, parts: Sequence[Source]) -> Source:
        return replace(self, base=parts[0])

    def stored_counts(self) -> np.ndarray:
        return self.base.stored_counts()


@dataclass(eq=False)
class View(Derived):
    """Some rows and columns of another source."""

    rows: Index | None
    columns: Index | None

    def __post_init__(self) -> None:
        n_rows, n_columns = self.base.shape
        self.shape = (
            n_rows if self.rows is None else len(self.rows),
            n_columns if self.columns is None else len(self.columns),
        )
        self.dtype, self.grain, self.by_rows = self.base.dtype, self.base.grain, self.base.by_rows
        if self.base.n_stored is not None:
            self.n_stored = self.base.n_stored * self.shape[0] * self.shape[1] // max(n_rows * n_columns, 1)

    def stored_counts(self) -> np.ndarray:
        index, across = (self.rows, 1) if self.by_rows else (self.columns, 0)
        counts = self.base.stored_counts() * (self.shape[across] / self.base.shape[across])
        return counts if index is None else counts[as_slice(index)]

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
        self.dtype, self.grain = np.result_type(*{part.dtype for part in parts}), parts[0].grain
        if any(part.n_stored is not None for part in parts):
            self.n_stored = sum(math.prod(part.shape) if part.n_stored is None else part.n_stored for part in parts)
            self.by_rows = any(part.by_rows for part in parts)

    def stored_counts(self) -> np.ndarray:
        if any(part.by_rows != self.by_rows for part in self.parts):
            return super().stored_counts()
        counts = [part.stored_counts() for part in self.parts]
        return np.concatenate(counts) if self.by_rows else np.sum(counts, axis=0)

    @property
    def parts(self) -> Sequence[Source]:
        return self._parts

    def with_parts(self, parts: Sequence[Source]) -> Source:
        return Stacked(parts)

    def piece(self, rows: Index, columns: Index) -> Piece:
        rows = np.asarray(rows)
        part_of = np.searchsorted(self._starts, rows, side="right") - 1
        pieces = [self.parts[i].piece(rows[part_of == i] - self._starts[i], columns) for i in np.unique(part_of)]
        if len(pieces) == 1 and self.n_stored is None and self.parts[part_of[0]].dtype == self.dtype:
            return pieces[0]
        order = np.argsort(np.argsort(part_of, kind="stable"))
        return Piece(_stack, (pieces, order, self.dtype, self.n_stored is not None))

    def origin(self, row: int, column: int) -> tuple[int, int]:
        part = int(np.searchsorted(self._starts, row, side="right")) - 1
        return self.parts[part].origin(row - int(self._starts[part]), column)


def _stack(pieces: list[Piece], order: np.ndarray, dtype: np.dtype, is_sparse: bool) -> Block:
    blocks = [piece.as_stored() for piece in pieces]
    if is_sparse or any(map(sparse.issparse, blocks)):
        return sparse.vstack(list(map(sparse.csr_array, blocks)), "csr", dtype)[as_slice(order)]
    return np.vstack(blocks, dtype=dtype)[as_slice(order)]


def take(array: Block, rows: Index, columns: Index) -> Block:
    """Return ``array[rows][:, columns]`` by the cheapest route."""
    r, c = as_slice(rows), as_slice(columns)
    if not isinstance(array, np.ndarray):
        return _take_rows(array.T, c, r).T if array.format == "csc" else _take_rows(array, r, c)
    if isinstance(c, slice):
        return array[r, c]
    if isinstance(r, slice) and array.flags.c_contiguous:
        return array[r].take(c, axis=1)
    return array[r, c] if isinstance(r, slice) else array[np.ix_(r, c)]


def _take_rows(array: sparse.csr_array, rows: slice | np.ndarray, columns: slice | np.ndarray) -> sparse.csr_array:
    if isinstance(rows, slice):  # SciPy would test every value's column, even to take all
        starts = array.indptr[rows.start : rows.stop + 1]
        own = slice(starts[0], starts[-1])
        parts = array.data[own], array.indices[own], starts - starts[0]
        array = sparse.csr_array(parts, (len(starts) - 1, array.shape[1]), copy=True)
    else:
        array = array[rows]
    return array if isinstance(columns, slice) and columns == slice(0, array.shape[1]) else array[:, columns]
