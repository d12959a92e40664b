"""Sparse tables that stay in their files, as the three vectors of SciPy's CSR or CSC form.

A *line* is a row of a CSR matrix or a column of a CSC matrix: the values that are stored one after another.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple, Protocol

import numpy as np
from scipy import sparse

from dfs.data.source import Block, Piece, Source
from dfs.errors import DfsError
from dfs.numerics.geometry import Index, Shape, as_slice

_MOST_VALUES = 2**21  # that are in memory at once, beside those that were asked for


class Vector(Protocol):
    """A one-dimensional array in storage, which can be sent to other processes."""

    @property
    def dtype(self) -> np.dtype: ...

    @property
    def chunk(self) -> int:
        """How many entries are read together, whatever is asked for."""

    def __len__(self) -> int: ...

    def read(self, spans: Iterable[range]) -> Iterator[np.ndarray]:
        """Yield each span's entries. The spans ascend, and none is empty."""

    def stamp(self) -> object:
        """As `Source.stamp`."""


def _runs(is_cut: np.ndarray) -> list[slice]:
    """Cut a sequence wherever ``is_cut`` marks the step from one entry to the next."""
    return [slice(*ends) for ends in pairwise([0, *(1 + np.flatnonzero(is_cut)).tolist(), len(is_cut) + 1])]


def _gather(vector: Vector, starts: np.ndarray, stops: np.ndarray) -> np.ndarray:
    """Return the entries of ascending spans, one after another. Spans that lie close are read as one."""
    if not (is_filled := stops > starts).any():
        return np.empty(0, vector.dtype)
    starts, stops = starts[is_filled], stops[is_filled]
    runs = _runs((starts[1:] - stops[:-1] > vector.chunk) | (np.diff(starts // _MOST_VALUES) > 0))
    spans = [range(starts[run][0], stops[run][-1]) for run in runs]
    parts = []
    for run, span, entries in zip(runs, spans, vector.read(spans), strict=True):
        lengths = stops[run] - starts[run]
        ends = np.cumsum(lengths)
        if ends[-1] != len(span):
            entries = entries[np.arange(ends[-1]) + np.repeat(stops[run] - span.start - ends, lengths)]
        parts.append(entries)
    return np.concatenate(parts)


class Compressed(NamedTuple):
    """The vectors of a sparse matrix, under SciPy's names."""

    data: Vector
    indices: Vector
    indptr: Vector

    def bounds(self, lines: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return where each of some ascending lines starts and stops among the values."""
        if isinstance(run := as_slice(lines), slice):
            [pointers] = self.indptr.read([range(run.start, run.stop + 1)])
        else:
            # Each line's start, and its stop where the next line does not give that.
            pointers = _gather(self.indptr, wanted := np.union1d(lines, lines + 1), wanted + 1)
        pointers = pointers.astype(np.int64)
        if pointers[0] < 0 or pointers[-1] > min(len(self.data), len(self.indices)) or (np.diff(pointers) < 0).any():
            raise self.damaged("its pointers are out of order")
        at = np.arange(len(lines)) if isinstance(run, slice) else np.searchsorted(wanted, lines)
        return pointers[at], pointers[at + 1]

    def read(self, lines: np.ndarray, length: int, places: Index) -> sparse.csr_array:
        """Return some ascending lines of this ``length`` as rows, with only some ``places`` of each."""
        starts, stops = self.bounds(lines)
        wanted, blocks = as_slice(places), []
        is_whole = isinstance(wanted, slice) and len(places) == length
        for run in _runs(np.diff(np.cumsum(stops - starts) // _MOST_VALUES) > 0):
            block = self._block(starts[run], stops[run], length)
            blocks.append(block if is_whole else block[:, wanted])
        return sparse.vstack(blocks, "csr") if blocks[1:] else blocks[0]

    def _block(self, starts: np.ndarray, stops: np.ndarray, length: int) -> sparse.csr_array:
        values, indices = _gather(self.data, starts, stops), _gather(self.indices, starts, stops)
        if len(indices) and (indices.min() < 0 or indices.max() >= length):  # SciPy would write out of bounds.
            raise self.damaged("it has values outside its shape")
        index_type = sparse.get_index_dtype(maxval=max(length, len(values)))
        pointers = np.append(0, np.cumsum(stops - starts)).astype(index_type)
        parts = (values.astype(_scipy_type(values.dtype), copy=False), indices.astype(index_type, copy=False), pointers)
        block = sparse.csr_array(parts, (len(starts), length))
        block.sum_duplicates()
        return block

    def damaged(self, cause: str) -> DfsError:
        return DfsError(f"The sparse matrix of {self.data} is damaged: {cause}. Restore it from a copy.")


def _scipy_type(dtype: np.dtype) -> np.dtype:
    return np.dtype(np.float32) if dtype == np.float16 else dtype.newbyteorder("=")


@dataclass(eq=False)
class CompressedSource(Source):
    """A CSR matrix if ``by_rows``, and otherwise a CSC matrix.

    A CSC matrix may be cut into ``bands`` of rows, given by their first rows, so that some rows can be read without
    the others. The bands' lines follow one another in the vectors, and each counts its rows from 0. ``counts`` then
    holds the number of values in each whole column.
    """

    vectors: Compressed
    shape: Shape
    by_rows: bool = False
    bands: list[int] = field(default_factory=lambda: [0])
    counts: Vector | None = None

    def __post_init__(self) -> None:
        self.dtype, self.n_stored = _scipy_type(self.vectors.data.dtype), len(self.vectors.data)
        self._n_lines, self._length = self.shape if self.by_rows else self.shape[::-1]
        self.grain = (1, self._length) if self.by_rows else (-(-self._length // len(self.bands)), 1)
        if self.dtype.kind not in "biuf":
            raise DfsError(f"{self} holds values of type {self.dtype}; features must be real numbers.")
        if len(self.vectors.indptr) != len(self.bands) * self._n_lines + 1:
            raise self.vectors.damaged(f"its pointers do not fit its shape, {self.shape}")

    def __str__(self) -> str:
        return str(self.vectors.data)

    def shared(self) -> Source:
        return self

    def stamp(self) -> object:
        return self.vectors.data.stamp()

    def stored_counts(self) -> np.ndarray:
        if self.counts is not None:
            return next(self.counts.read([range(self._n_lines)])).astype(np.int64)
        starts, stops = self.vectors.bounds(np.arange(self._n_lines))
        return stops - starts

    def piece(self, rows: Index, columns: Index) -> Piece:
        return Piece(self._read, (rows, columns))

    def _read(self, rows: Index, columns: Index) -> Block:
        if not len(rows) or not len(columns):
            return sparse.csr_array((len(rows), len(columns)), dtype=self.dtype)
        lines, places = (rows, columns) if self.by_rows else (columns, rows)
        (lines, line_order), (places, place_order) = _ascending(lines), _ascending(places)
        numbers = np.arange(lines.start, lines.stop) if isinstance(lines, range) else lines
        blocks = [
            self.vectors.read(band * self._n_lines + numbers, stop - start, within)
            for band, (start, stop) in enumerate(pairwise([*self.bands, self._length]))
            if len(within := _between(places, start, stop))
        ]
        block = sparse.hstack(blocks, "csr") if blocks[1:] else blocks[0]
        if line_order is not None:
            block = block[line_order]
        if place_order is not None:
            block = block[:, place_order].sorted_indices()
        return block if self.by_rows else block.T


def _ascending(index: Index) -> tuple[Index, np.ndarray | None]:
    """Return the distinct entries in order, and where the given ones are among them, unless that is no change."""
    if isinstance(index, range):
        return index, None
    index = index.astype(np.int64, copy=False)
    return (index, None) if (np.diff(index) > 0).all() else np.unique(index, return_inverse=True)


def _between(ascending: Index, start: int, stop: int) -> Index:
    """Return the entries from ``start`` to ``stop``, counted from ``start``."""
    if isinstance(ascending, range):
        return range(max(ascending.start, start) - start, min(ascending.stop, stop) - start)
    first, last = np.searchsorted(ascending, [start, stop])
    return ascending[first:last] - start
