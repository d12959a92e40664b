"""Tables held as a grid of blocks: on the workers, in memory or in a scratch file."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any, Literal

import numpy as np

from dfs.data.grid import Cuts, Position, assemble, by_block, grid, locate
from dfs.data.source import Piece, Source, take
from dfs.engine.executor import Executor, Handle
from dfs.engine.local import LocalExecutor
from dfs.engine.spill import Spilled, unspilled
from dfs.numerics.geometry import SLAB, Index, Shape, as_slice, block_shape


def _assemble_held(positions: list[Position], blocks: list[Any], *arguments: Any) -> np.ndarray:
    held = dict(zip(positions, blocks, strict=True))
    return assemble(lambda at: unspilled(held[at]), *arguments)


@dataclass(eq=False)
class HeldSource(Source):
    """Blocks that an executor keeps."""

    blocks: dict[Position, Handle]
    shape: Shape
    dtype: np.dtype
    cuts: tuple[Cuts, Cuts] | None = None

    def piece(self, rows: Index, columns: Index) -> Piece:
        block = self.cuts or block_shape(self.shape)
        touched = list(product(*(np.unique(numbers).tolist() for numbers, _ in map(locate, (rows, columns), block))))
        return Piece(_assemble_held, (touched, [self.blocks[at] for at in touched], block, self.dtype, rows, columns))

    @property
    def streams(self) -> bool:
        return isinstance(self.blocks[0, 0], np.ndarray | Spilled)


@dataclass(eq=False)
class HeldArray(Source):
    """A small table that an executor keeps as one array."""

    array: Handle
    shape: Shape
    dtype: np.dtype

    def piece(self, rows: Index, columns: Index) -> Piece:
        return Piece(take, (self.array, rows, columns))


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

    def _map(self, mode: Literal["r", "r+", "w+"]) -> np.ndarray:
        # Mapped anew for each use, so that the pages leave this process's resident memory.
        block = block_shape(self.shape)
        counts = (-(-length // size) for length, size in zip(self.shape, block, strict=True))
        return np.memmap(self.path, self.dtype, mode, shape=(*counts, *block))

    def __setitem__(self, region: tuple[slice, slice], values: np.ndarray) -> None:
        blocks = self._map("r+")
        rows, columns = (
            by_block(range(s.start, s.stop), size) for s, size in zip(region, blocks.shape[2:], strict=True)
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
    keep = executor.spiller_if_large(shape[0] * shape[1] * dtype.itemsize)
    blocks = executor.hold("gather", _kept, [(piece(*cell), keep) for cell in cells.values()])
    return HeldSource(dict(zip(cells, blocks, strict=True)), shape, dtype, cuts)


def _kept(piece: Piece, keep: Callable[[np.ndarray], Any]) -> Any:
    return keep(piece.load())


def tall_piece(executor: Executor, source: Source, rows: Index, columns: Index) -> Piece:
    """Return a piece of sorted ``rows`` whose task need not hold every block of the source that they touch."""
    if source.streams or source.shape[0] <= SLAB:
        return source.piece(rows, columns)
    runs = np.split(np.asarray(rows), np.searchsorted(rows, range(SLAB, source.shape[0], SLAB)))
    parts = executor.hold("cut columns", Piece.load, [(source.piece(run, columns),) for run in runs if len(run)])
    return Piece(np.vstack, (list(parts),))


def fetch(executor: Executor, pieces: Sequence[Sequence[Piece]], out: np.ndarray) -> np.ndarray:
    """Fill ``out``, on the client, with a grid of pieces."""
    handles = executor.hold("fetch rows", Piece.load, [(piece,) for row in pieces for piece in row])
    top = 0
    for row in pieces:
        left = 0
        for _ in row:
            block = executor.get(next(handles))
            out[top : top + block.shape[0], left : left + block.shape[1]] = block
            left += block.shape[1]
        top += block.shape[0]
    return out
