"""Tables held as a grid of blocks: on the workers, in memory or in a scratch file."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import Any, Literal

import numpy as np
from scipy import sparse

from dfs.data.grid import Cuts, Position, Slabs, assemble, assemble_sparse, by_block, grid, is_sparse, slabs_of
from dfs.data.source import Block, Piece, Source, take
from dfs.engine.cost import table_bytes
from dfs.engine.executor import Executor, Handle
from dfs.engine.local import LocalExecutor
from dfs.engine.spill import Spilled, unspilled
from dfs.numerics.geometry import SLAB, Index, Shape, as_slice, block_shape, spans


def _assemble_held(join: Callable[..., Block], positions: list[Position], blocks: list[Any], *arguments: Any) -> Block:
    held = dict(zip(positions, blocks, strict=True))
    return join(lambda at: unspilled(held[at]), *arguments)


@dataclass(eq=False)
class HeldSource(Source):
    """Blocks that an executor keeps. Those of a sparse table come with its `Source.stored_counts`."""

    blocks: dict[Position, Handle]
    shape: Shape
    dtype: np.dtype
    cuts: tuple[Cuts, Cuts] | None = None
    counts: np.ndarray | None = None
    by_rows: bool = False
    origin_of: Callable[[int, int], tuple[int, int]] | None = None  # if these are some of the user's columns

    def __post_init__(self) -> None:
        self.n_stored = None if self.counts is None else int(self.counts.sum())

    def stored_counts(self) -> np.ndarray:
        return super().stored_counts() if self.counts is None else self.counts

    def origin(self, row: int, column: int) -> tuple[int, int]:
        return (self.origin_of or super().origin)(row, column)

    def piece(self, rows: Index, columns: Index) -> Piece:
        cuts, join = self.cuts or block_shape(self.shape), assemble if self.counts is None else assemble_sparse
        touched = list(
            product(*([share.number for share in shares] for shares in map(by_block, (rows, columns), cuts)))
        )
        blocks = [self.blocks[at] for at in touched]
        return Piece(_assemble_held, (join, touched, blocks, cuts, self.dtype, rows, columns))

    @property
    def streams(self) -> bool:
        return isinstance(self.blocks[0, 0], np.ndarray | sparse.sparray | Spilled)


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


def _kept(piece: Piece, keep: Callable[[Block], Any]) -> Any:
    block = piece.as_stored()
    return keep(np.ascontiguousarray(block)) if isinstance(block, np.ndarray) else _kept_sparse(block, keep)


def _kept_sparse(block: Block, keep: Callable[[Block], Any]) -> Any:
    # Compressed along its shorter side, a block's size follows its values.
    block = sparse.csc_array(block) if block.shape[0] > block.shape[1] else sparse.csr_array(block)
    return block if keep is np.asarray else keep(block)


def _read_sparse(piece: Piece, keep: Callable[[Block], Any]) -> Any:
    return _kept_sparse(piece.as_stored(), keep)


def copy_blocks(executor: Executor, source: Source, rows: Sequence[Index], columns: Sequence[Index]) -> HeldSource:
    """Copy some of a table to the workers, one block for each set of rows and of columns. Sparse stays sparse."""
    shape = sum(map(len, rows)), sum(map(len, columns))
    cuts = tuple(np.cumsum([0, *map(len, sets)])[:-1] for sets in (rows, columns))
    counts, n_bytes = None, shape[0] * shape[1] * source.dtype.itemsize
    if is_sparse(source):
        counts = _estimated_counts(source, np.concatenate(columns)) * shape[0] / source.shape[0]
        n_bytes = table_bytes(source) * int(counts.sum()) // max(source.n_stored or 0, 1)
    keep = executor.spiller_if_large(n_bytes)
    tasks = [(source.piece(r, c), keep) for r, c in product(rows, columns)]
    blocks = executor.hold("gather", _kept if counts is None else _read_sparse, tasks)
    positions = product(range(len(rows)), range(len(columns)))
    return HeldSource(dict(zip(positions, blocks, strict=True)), shape, source.dtype, (cuts[0], cuts[1]), counts)


def copy_columns(executor: Executor, source: Source, columns: np.ndarray, n_shares: int | None) -> Source:
    """Copy some sorted columns to the workers, in one read at most.

    The columns of a dense table are read in ``n_shares`` equal shares or, with None, slab by slab.
    """
    slabs = copying_slabs(source)
    if n_shares and not is_sparse(source):
        shares = np.array_split(columns, n_shares)
    else:
        shares = np.split(columns, np.searchsorted(columns, slabs.cuts[1][1:]))
    copy = copy_blocks(executor, source, slabs.rows, [share for share in shares if share.size])
    return replace(copy, origin_of=source.view(columns=columns).origin)


def copying_slabs(source: Source) -> Slabs:
    """Return the slabs by which `copy_columns` reads a table."""
    return slabs_of(source) if is_sparse(source) else Slabs(spans(source.shape[0]), spans(source.shape[1]), None)


def _estimated_counts(source: Source, columns: np.ndarray) -> np.ndarray:
    if source.by_rows:
        return np.full(len(columns), (source.n_stored or 0) / source.shape[1])
    return source.stored_counts()[columns]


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
