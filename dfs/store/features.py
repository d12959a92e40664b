"""Writing a store's features in bounded memory: dense in square chunks, sparse in bands of rows."""

import math
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from itertools import pairwise, product
from typing import NamedTuple, TypeVar

import numpy as np
from scipy import sparse
from tqdm import tqdm

from dfs.data.derived import exact_floats, float_type
from dfs.data.source import TILE_CELLS, Block, Source
from dfs.errors import DfsError
from dfs.numerics.geometry import STRIP, batches
from dfs.store.contents import slices
from dfs.store.description import Layout
from dfs.store.encoding import NewArray, NewStore, NewVector

T = TypeVar("T")

BAND_VALUES = 2**23
_BAND_VALUES_PER_COLUMN = 8  # Each band has a pointer for each column, which must stay a small part of its size.
_LARGEST_TILE_CELLS = 2**24
_SMALL_INTEGERS = tuple(map(np.dtype, ("int8", "uint8", "int16")))


class Written(NamedTuple):
    layout: Layout
    n_missing: int


class _TooNarrow(Exception):
    """Raised with values that the type in use does not hold."""


def write_features(store: NewStore, X: Source, names: np.ndarray) -> Written:
    """Write X in the smallest type that holds it.

    The type is taken from the first values, and the writing starts again if later ones need a larger one. That is
    rare, and spares every other table a pass.
    """
    types = [*_SMALL_INTEGERS, float_type(X.dtype)]
    write = _write_dense if X.n_stored is None else _write_sparse
    while True:
        try:
            return write(store, _Reading(X, names, types[0]))
        except _TooNarrow as raised:
            types = [dtype for dtype in types if _narrowed(raised.args[0], dtype) is not None]


def _missing_code(dtype: np.dtype) -> int | None:
    return int(np.iinfo(dtype).min) if dtype.kind == "i" else None


def _narrowed(values: np.ndarray, dtype: np.dtype) -> np.ndarray | None:
    """Return the values in this type, or None if it does not hold them."""
    if dtype.kind == "f":
        return values
    code = _missing_code(dtype)
    with np.errstate(invalid="ignore"):
        narrow = values.astype(dtype)
    is_same = narrow == values
    if code is not None:
        is_same &= narrow != code
        if values.dtype.kind == "f" and not is_same.all():
            is_missing = np.isnan(values)
            narrow[is_missing] = code
            is_same |= is_missing
    return narrow if is_same.all() else None


@dataclass(eq=False)
class _Reading:
    """Reads the features as they are to be stored."""

    X: Source
    names: np.ndarray
    dtype: np.dtype

    def stored(self, values: np.ndarray, cell: Callable[[int], tuple[int, int]]) -> tuple[np.ndarray, int]:
        """Return values in the stored type, and how many are missing. ``cell`` locates one by its flat position."""
        n_missing = values.size - np.count_nonzero(np.isfinite(values)) if values.dtype.kind == "f" else 0
        if n_missing and np.isinf(values).any():
            row, column = cell(int(np.argmax(np.isinf(values))))
            raise DfsError(
                f"{self.describe(column)} is infinite in row {row} (counting from 0). Replace the value, make it "
                "missing, or drop the column."
            )
        if self.dtype.kind == "f":
            floats = exact_floats(values.reshape(1, -1), lambda at: self.describe(cell(at)[1]))
            return floats.reshape(values.shape).astype(self.dtype, copy=False), int(n_missing)
        if (narrow := _narrowed(values, self.dtype)) is None:
            raise _TooNarrow(values)
        return narrow, int(n_missing)

    def describe(self, column: int) -> str:
        return f"Feature {str(self.names[column])!r}"

    def written(self, n_missing: int, bands: list[int] | None = None) -> Written:
        missing = _missing_code(self.dtype) if n_missing else None
        return Written(Layout(list(self.X.shape), float_type(self.X.dtype).name, missing, bands), n_missing)


def _with_progress(steps: Iterable[T], total: int) -> Iterable[T]:
    return tqdm(steps, "Writing", total, leave=False, unit="tile", delay=1, disable=None)


def _write_dense(store: NewStore, reading: _Reading) -> Written:
    """Write tiles of whole chunks, so that each chunk has one writer."""
    X = reading.X
    n_rows, n_columns = X.shape

    def read(rows: range, columns: range) -> tuple[np.ndarray, int]:
        values = np.ascontiguousarray(X.piece(rows, columns).load())
        return reading.stored(values, lambda at: (rows[at // len(columns)], columns[at % len(columns)]))

    middle, _ = read(*(range(length)[max(0, length // 2 - STRIP // 2) :][:STRIP] for length in X.shape))
    # Anything but a table of mostly zeros compresses too little to repay slower reads.
    compress = bool((middle == 0).mean() > 0.75)
    array = NewArray(store, "X", reading.dtype, (min(n_rows, STRIP), min(n_columns, STRIP)), compress)

    def write_chunk(top: int, left: int, tile: np.ndarray, place: tuple[slice, slice]) -> None:
        array.write(((top + place[0].start) // STRIP, (left + place[1].start) // STRIP), tile[place])

    def write_tile(tile: tuple[range, range]) -> int:
        rows, columns = tile
        values, n_missing = read(rows, columns)
        places = product(slices(len(rows), STRIP), slices(len(columns), STRIP))
        list(writers.map(partial(write_chunk, rows.start, columns.start, values), places))
        return n_missing

    height, width = _tile_shape(X)
    tiles = list(product(batches(range(n_rows), height), batches(range(n_columns), width)))
    with ThreadPoolExecutor(8) as writers, ThreadPoolExecutor(2) as readers:
        written = reading.written(sum(_with_progress(readers.map(write_tile, tiles), len(tiles))))
    array.finish(X.shape, ("sample", "feature"), written.layout.missing)
    return written


def _tile_shape(X: Source) -> tuple[int, int]:
    """Return whole chunks that cover the source's grain where memory allows, so that little is decoded twice."""
    height, width = (math.ceil(min(grain, length) / STRIP) for grain, length in zip(X.grain, X.shape, strict=True))
    usual, largest = TILE_CELLS // STRIP**2, _LARGEST_TILE_CELLS // STRIP**2
    width = min(max(width, usual // height), largest, math.ceil(X.shape[1] / STRIP))
    height = min(max(height, usual // width), largest * STRIP // min(width * STRIP, X.shape[1]))
    return height * STRIP, width * STRIP


def _write_sparse(store: NewStore, reading: _Reading) -> Written:
    """Write each band's columns after those of the band above, as `dfs.data.compressed` reads them."""
    X = reading.X
    bands = _runs(X.stored_counts(), max(BAND_VALUES, _BAND_VALUES_PER_COLUMN * X.shape[1])) if X.by_rows else []
    if bands:
        tiles = [(rows, range(X.shape[1])) for rows in bands]
    else:  # To cut whole columns into bands would take a pass for each band.
        bands = [range(X.shape[0])]
        tiles = [(bands[0], columns) for columns in _runs(X.stored_counts(), TILE_CELLS)]
    data = NewVector(store, "X_data", reading.dtype, compress=False)
    indices = NewVector(store, "X_indices", np.min_scalar_type(max(map(len, bands)) - 1), compress=False)
    indptr = NewVector(store, "X_indptr", np.dtype(np.int64), compress=True)
    indptr.append(np.zeros(1))
    counts, n_missing = np.zeros(X.shape[1], np.int64), 0
    for rows, columns in _with_progress(tiles, len(tiles)):
        block = _by_columns(X.piece(rows, columns).as_stored())
        values, n_more = reading.stored(block.data, partial(_cell, block, rows, columns))
        indptr.append(block.indptr[1:].astype(np.int64) + data.length)
        data.append(values)
        indices.append(block.indices)
        counts[columns.start : columns.stop] += np.diff(block.indptr)
        n_missing += n_more
        del block, values  # before the next are read
    for vector, dimension in ((data, "value"), (indices, "value"), (indptr, "pointer")):
        vector.finish((dimension,))
    store.write_array("X_counts", counts, ("feature",))
    return reading.written(n_missing, [rows.start for rows in bands])


def _runs(counts: np.ndarray, n_values: int) -> list[range]:
    """Cut rows or columns into near-equal runs of about ``n_values`` at most, given how many each holds."""
    ends = np.cumsum(counts, dtype=np.float64)
    cuts = np.searchsorted(ends, np.linspace(0, ends[-1], math.ceil(ends[-1] / n_values) + 1)[1:-1])
    return [range(*run) for run in pairwise(sorted({0, *cuts.tolist(), len(counts)}))]


def _by_columns(block: Block) -> sparse.csc_array:
    """Return a block with ordered columns, each cell at most once. The block itself may be the user's."""
    block = sparse.csc_array(block)
    if not block.has_canonical_format:
        block = block.copy()
        block.sum_duplicates()
    return block


def _cell(block: sparse.csc_array, rows: range, columns: range, at: int) -> tuple[int, int]:
    return rows[block.indices[at]], columns[int(np.searchsorted(block.indptr, at, side="right")) - 1]
