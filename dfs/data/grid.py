"""Tables that are kept as a grid of blocks, and read a block at a time."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise, product, starmap
from typing import NamedTuple

import numpy as np

from dfs.data.source import Block, take
from dfs.numerics.geometry import Index, Shape, as_slice, block_shape

Position = tuple[int, ...]
Cuts = int | np.ndarray  # along one axis: the size of every block, or where each starts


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
    offsets: np.ndarray  # in the block


def by_block(index: Index, cuts: Cuts) -> list[Share]:
    """Group ``index`` by block."""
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


def grid(shape: Shape, cuts: tuple[Cuts, Cuts] | None = None) -> dict[Position, tuple[range, range]]:
    """Return the rows and columns of each block in which a table of this shape is held."""
    rows, columns = (
        list(starmap(range, pairwise([*(along.tolist() if isinstance(along, np.ndarray) else range(0, n, along)), n])))
        for n, along in zip(shape, cuts or block_shape(shape), strict=True)
    )
    return {(i, j): (r, c) for i, r in enumerate(rows) for j, c in enumerate(columns)}
