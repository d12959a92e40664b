"""Tables as grids: of the blocks in which they are kept, and of the slabs in which a pass reads them."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise, product, starmap
from typing import NamedTuple

import numpy as np
from scipy import sparse

from dfs.data.source import Block, Source, take
from dfs.numerics.geometry import SLAB, STRIP, TALLEST_SLAB, Index, Shape, as_slice, block_shape, slab_height, spans
from dfs.numerics.sparse import is_sparse_enough

Position = tuple[int, ...]
Cuts = int | np.ndarray  # along one axis: the size of every block, or where each starts

_WIDEST_SPARSE = 2**18  # a task's result has a few dozen numbers for each column
_ROW_NUMBERS = 2**24  # the most numbers that go with a sparse slab's rows
_LEAST_VALUES = 2**20  # of a sparse slab


def locate(index: Index, cuts: Cuts) -> tuple[np.ndarray, np.ndarray]:
    """Return the block of each index, and its offset there."""
    index = np.arange(index.start, index.stop) if isinstance(index, range) else index
    if not isinstance(cuts, np.ndarray):
        return np.divmod(index, cuts)
    numbers = np.searchsorted(cuts, index, side="right") - 1
    return numbers, index - cuts[numbers]


class Share(NamedTuple):
    """The part of an index that falls in one block."""

    number: int  # the block's
    places: slice | np.ndarray  # in the index
    offsets: Index  # in the block


def by_block(index: Index, cuts: Cuts) -> list[Share]:
    """Group ``index`` by block."""
    if isinstance(index, range) and index:  # it may be millions long
        first, last = locate(np.array([index[0], index[-1]]), cuts)[0].tolist()
        starts = (
            cuts[first : last + 1].tolist() if isinstance(cuts, np.ndarray) else range(first * cuts, index.stop, cuts)
        )
        runs = pairwise([index.start, *starts[1:], index.stop])
        return [
            Share(number, slice(a - index.start, b - index.start), range(a - start, b - start))
            for number, start, (a, b) in zip(range(first, last + 1), starts, runs, strict=True)
        ]
    numbers, offsets = locate(index, cuts)
    order = np.argsort(numbers, kind="stable")
    groups = np.split(order, 1 + np.flatnonzero(np.diff(numbers[order]))) if len(order) else []
    return [Share(int(numbers[places[0]]), as_slice(places), offsets[places]) for places in groups]


def assemble(
    fetch: Callable[[Position], Block],
    block: tuple[Cuts, Cuts],
    dtype: np.dtype,
    rows: Index,
    columns: Index,
    threads: int = 0,
) -> np.ndarray:
    """Return some rows and columns of a grid, fetching each block that they touch once, and few at a time."""
    out = np.empty((len(rows), len(columns)), dtype)

    def fill(row_part: Share, column_part: Share) -> None:
        (i, row_places, r), (j, column_places, c) = row_part, column_part
        if isinstance(row_places, np.ndarray) and isinstance(column_places, np.ndarray):
            row_places = row_places[:, None]
        values = take(fetch((i, j)), r, c)
        out[row_places, column_places] = values if isinstance(values, np.ndarray) else values.toarray()

    parts = list(product(by_block(rows, block[0]), by_block(columns, block[1])))
    with ThreadPoolExecutor(threads or 1) as pool:
        list((pool.map if threads and len(parts) > 1 else map)(lambda pair: fill(*pair), parts))
    return out


def assemble_sparse(
    fetch: Callable[[Position], Block], block: tuple[Cuts, Cuts], dtype: np.dtype, rows: Index, columns: Index
) -> Block:
    """Return what `assemble` does, of sparse blocks, as a sparse array."""
    down, across = by_block(rows, block[0]), by_block(columns, block[1])
    bands = [[take(fetch((r.number, c.number)), r.offsets, c.offsets) for c in across] for r in down]
    if len(down) == len(across) == 1:
        return bands[0][0]
    joined = sparse.vstack([sparse.hstack(band, "csc") for band in bands], "csc", dtype)
    return take(joined, _places(down, len(rows)), _places(across, len(columns)))


def _places(shares: list[Share], length: int) -> np.ndarray:
    """Return where each entry of an index stands, once its shares are laid end to end."""
    each, places = np.arange(length), np.empty(length, np.intp)
    places[np.concatenate([each[share.places] for share in shares])] = each
    return places


def grid(shape: Shape, cuts: tuple[Cuts, Cuts] | None = None) -> dict[Position, tuple[range, range]]:
    """Return the rows and columns of each block in which a table of this shape is held."""
    rows, columns = (
        list(starmap(range, pairwise([*(along.tolist() if isinstance(along, np.ndarray) else range(0, n, along)), n])))
        for n, along in zip(shape, cuts or block_shape(shape), strict=True)
    )
    return {(i, j): (r, c) for i, r in enumerate(rows) for j, c in enumerate(columns)}


class Slabs(NamedTuple):
    """The runs of rows and of columns in which a pass reads a table, one pair to a task."""

    rows: list[range]
    columns: list[range]
    most_stored: int | None  # about the most values in one, if the table is sparse

    @property
    def cuts(self) -> tuple[np.ndarray, np.ndarray]:
        return np.array([run.start for run in self.rows]), np.array([run.start for run in self.columns])

    @property
    def largest(self) -> Shape:
        return max(map(len, self.rows)), max(map(len, self.columns))


def is_sparse(source: Source) -> bool:
    """Return whether a table is worth handling by its stored values."""
    return is_sparse_enough(source.n_stored, source.shape)


def dense_slabs(shape: Shape, n_vectors: int = 8) -> Slabs:
    """Cut a table by its shape. A wide one's slabs are whole columns where they can be, as its files often are."""
    n_rows, n_columns = shape
    rows = spans(n_rows, TALLEST_SLAB if n_columns > SLAB else slab_height(n_columns + n_vectors))
    width = SLAB * SLAB // max(SLAB, *map(len, rows))
    return Slabs(rows, spans(n_columns, width // STRIP * STRIP), None)


def slabs_of(source: Source, n_vectors: int = 8) -> Slabs:
    """Cut a table for a pass in which ``n_vectors`` numbers go with each row. A sparse one is cut by its values."""
    if not is_sparse(source):
        return dense_slabs(source.shape, n_vectors)
    (n_rows, n_columns), tallest = source.shape, max(TALLEST_SLAB, _ROW_NUMBERS // n_vectors)
    # A slab's values must outweigh the vectors along its uncut side.
    if source.by_rows:
        columns = spans(n_columns, _WIDEST_SPARSE)
        n_values = max(_LEAST_VALUES, 16 * len(columns[0]))
        rows = _runs(source.stored_counts(), n_values * len(columns), tallest)
    else:
        rows = spans(n_rows, tallest)
        n_values = max(_LEAST_VALUES, 2 * len(rows[0]))
        columns = _runs(source.stored_counts(), n_values * len(rows), _WIDEST_SPARSE)
    return Slabs(rows, columns, min(n_values, source.n_stored or 0))


def _runs(counts: np.ndarray, n_values: int, longest: int) -> list[range]:
    """Cut rows or columns into runs with about equal sums of ``counts``, of ``n_values`` or less."""
    reached = np.cumsum(counts, dtype=np.float64)
    marks = np.linspace(0, reached[-1], int(reached[-1] // n_values) + 2)[1:-1]
    edges = np.unique([0, *np.searchsorted(reached, marks), len(counts)]).tolist()
    return [range(a + run.start, a + run.stop) for a, b in pairwise(edges) for run in spans(b - a, longest)]
