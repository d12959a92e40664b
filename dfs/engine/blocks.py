"""Tables held as a grid of blocks: on the workers, in memory or in a scratch file."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import pairwise, product, starmap
from pathlib import Path
from typing import Any

import numpy as np

from dfs.engine.executor import Executor, Handle
from dfs.engine.local import LocalExecutor
from dfs.engine.source import Piece, Source, take
from dfs.engine.spool import Spooled, unspooled
from dfs.planning.geometry import Index, Shape, as_slice, block_shape

Position = tuple[int, ...]
Cuts = int | np.ndarray  # along one axis: the size of every block, or where each starts


def _locate(index: Index, cuts: Cuts) -> tuple[np.ndarray, np.ndarray]:
    """Return the block of each index, and its offset there."""
    index = np.arange(index.start, index.stop) if isinstance(index, range) else index
    if not isinstance(cuts, np.ndarray):
        return np.divmod(index, cuts)
    numbers = np.searchsorted(cuts, index, side="right") - 1
    return numbers, index - cuts[numbers]


def _by_block(index: Index, cuts: Cuts) -> list[tuple[int, Any, np.ndarray]]:
    """Group ``index`` by block: the block's number, the places in ``index``, and the offsets in the block."""
    numbers, offsets = _locate(index, cuts)
    order = np.argsort(numbers, kind="stable")
    groups = np.split(order, 1 + np.flatnonzero(np.diff(numbers[order]))) if len(order) else []
    return [(int(numbers[places[0]]), as_slice(places), offsets[places]) for places in groups]


def assemble(
    fetch: Callable[[Position], Any],
    block: tuple[Cuts, Cuts],
    dtype: Any,
    rows: Index,
    columns: Index,
    threads: int = 0,
) -> np.ndarray:
    """Return some rows and columns of a grid, fetching each block that they touch once, and few at a time."""
    out = np.empty((len(rows), len(columns)), dtype)

    def fill(row_part: tuple[Any, ...], column_part: tuple[Any, ...]) -> None:
        (i, row_places, r), (j, column_places, c) = row_part, column_part
        if isinstance(row_places, np.ndarray) and isinstance(column_places, np.ndarray):
            row_places = row_places[:, None]
        out[row_places, column_places] = take(fetch((i, j)), r, c)

    parts = list(product(_by_block(rows, block[0]), _by_block(columns, block[1])))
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


def _assemble_held(positions: list[Position], blocks: list[Any], *arguments: Any) -> np.ndarray:
    held = dict(zip(positions, blocks, strict=True))
    return assemble(lambda at: unspooled(held[at]), *arguments)


@dataclass(eq=False)
class HeldSource(Source):
    """Blocks that an executor keeps."""

    blocks: dict[Position, Handle]
    shape: Shape
    dtype: np.dtype
    cuts: tuple[Cuts, Cuts] | None = None

    def piece(self, rows: Index, columns: Index) -> Piece:
        block = self.cuts or block_shape(self.shape)
        touched = list(product(*(np.unique(numbers).tolist() for numbers, _ in map(_locate, (rows, columns), block))))
        return Piece(_assemble_held, (touched, [self.blocks[at] for at in touched], block, self.dtype, rows, columns))

    @property
    def streams(self) -> bool:
        return isinstance(self.blocks[0, 0], np.ndarray | Spooled)


@dataclass(eq=False)
class ScratchSource(Source):
    """Blocks, one after another, in a local file that takes writes of any shape."""

    path: Path
    shape: Shape
    dtype: np.dtype

    @classmethod
    def create(cls, executor: LocalExecutor, shape: Shape, dtype: np.dtype) -> "ScratchSource":
        """Return an empty table in the executor's scratch folder."""
        source = cls(executor.scratch(shape[0] * shape[1] * dtype.itemsize) / "blocks", shape, dtype)
        source._map("w+")
        return source

    def _map(self, mode: Any) -> np.ndarray:
        # Mapped anew for each use, so that the pages leave this process's resident memory.
        block = block_shape(self.shape)
        counts = (-(-length // size) for length, size in zip(self.shape, block, strict=True))
        return np.memmap(self.path, self.dtype, mode, shape=(*counts, *block))

    def __setitem__(self, region: tuple[slice, slice], values: np.ndarray) -> None:
        blocks = self._map("r+")
        rows, columns = (
            _by_block(range(s.start, s.stop), size) for s, size in zip(region, blocks.shape[2:], strict=True)
        )
        for (i, row_places, r), (j, column_places, c) in product(rows, columns):
            blocks[i, j, as_slice(r), as_slice(c)] = values[row_places, column_places]

    def piece(self, rows: Index, columns: Index) -> Piece:
        return Piece(assemble, (lambda at: self._map("r")[at], block_shape(self.shape), self.dtype, rows, columns))


def gather(
    executor: Executor,
    piece: Callable[[range, range], Piece],
    shape: Shape,
    dtype: Any,
    cuts: tuple[Cuts, Cuts] | None = None,
) -> Source:
    """Read a table once, through ``piece``, and keep it where tasks can read it again cheaply."""
    cells, dtype = grid(shape, cuts), np.dtype(dtype)
    keep = executor.keeper(shape[0] * shape[1] * dtype.itemsize)
    blocks = executor.hold("gather", _kept, [(piece(*cell), keep) for cell in cells.values()])
    return HeldSource(dict(zip(cells, blocks, strict=True)), shape, dtype, cuts)


def _kept(piece: Piece, keep: Callable[[np.ndarray], Any]) -> Any:
    return keep(piece.load())
