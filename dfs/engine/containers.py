"""A source for each container that users keep their features in."""

import math
import mmap
import os
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from dfs.engine.blocks import HeldSource, ScratchSource, assemble, grid
from dfs.engine.executor import Executor
from dfs.engine.local import LocalExecutor
from dfs.engine.source import Piece, Source, take
from dfs.errors import DfsError, some_of
from dfs.planning.cost import Stage
from dfs.planning.geometry import RECHUNK_BYTES, SLAB, STRIP, Index, Shape, block_shape

_SMALLEST_USEFUL_CHUNK = 2**13  # values; below this, zarr's cost per chunk outweighs the reading
_READS_AT_ONCE = 8  # hides the latency of remote storage


@dataclass(eq=False)
class _Container(Source):
    array: Any

    def __post_init__(self) -> None:
        if len(self.array.shape) != 2 or 0 in self.array.shape:
            raise DfsError(f"X has shape {self.array.shape}; it must be a table of samples by features.")
        self.shape, self.dtype = tuple(map(int, self.array.shape)), np.dtype(self.array.dtype)  # type: ignore[assignment]
        if self.dtype.kind not in "biuf":
            raise DfsError(f"X holds values of type {self.dtype}; features must be real numbers.")

    def _sending(self) -> Stage:
        return Stage("send to the workers", len(grid(self.shape)), 1, self._block_bytes)

    @property
    def _block_bytes(self) -> int:
        return math.prod(block_shape(self.shape)) * self.dtype.itemsize

    def _sent(self, executor: Executor) -> Source:
        cells = grid(self.shape).items()
        blocks = {at: executor.put(self.array[r.start : r.stop, c.start : c.stop]) for at, (r, c) in cells}
        return HeldSource(blocks, self.shape, self.dtype)


class ArraySource(_Container):
    """A NumPy array or memmap, or a SciPy sparse matrix."""

    def _readable(self, executor: Any) -> Source | None:
        if not executor.is_cluster:
            return self
        mapped = _MappedSource.of(self.array)
        return mapped if mapped and not executor.blind_to(mapped.stamp) else None

    def copying(self, executor: Executor) -> Stage | None:
        return None if self._readable(executor) else self._sending()

    def place(self, executor: Executor) -> Source:
        return self._readable(executor) or self._sent(executor)

    def piece(self, rows: Index, columns: Index) -> Piece:
        return Piece(take, (self.array, rows, columns))


@dataclass(eq=False)
class _MappedSource(Source):
    """A memmap that workers open for themselves."""

    path: str
    offset: int
    order: Any
    shape: Shape
    dtype: np.dtype

    @classmethod
    def of(cls, array: Any) -> "_MappedSource | None":
        # A slice of a memmap keeps its parent's offset, and a private map's changes are not in the file.
        if not (isinstance(array, np.memmap) and isinstance(array.base, mmap.mmap) and array.mode != "c"):
            return None
        if not (array.filename and os.path.exists(array.filename)):
            return None
        array.flush()
        path, order = str(array.filename), "C" if array.flags.c_contiguous else "F"
        return cls(path, array.offset, order, array.shape, array.dtype)

    def stamp(self) -> int:
        return os.stat(self.path).st_mtime_ns

    def piece(self, rows: Index, columns: Index) -> Piece:
        return Piece(self._read, (rows, columns))

    def _read(self, rows: Index, columns: Index) -> np.ndarray:
        return np.array(take(np.memmap(self.path, self.dtype, "r", self.offset, self.shape, self.order), rows, columns))


class DaskSource(_Container):
    """A Dask array. It is computed once, into blocks."""

    def copying(self, executor: Executor) -> Stage | None:
        chunk_bytes = math.prod(map(max, self.array.chunks)) * self.dtype.itemsize
        n_tasks = self.array.npartitions + executor.is_cluster * len(grid(self.shape))
        return Stage("rechunk (at least)", n_tasks, 1, 2 * max(chunk_bytes, self._block_bytes))

    def place(self, executor: Any) -> Source:
        if isinstance(executor, LocalExecutor):
            scratch = ScratchSource.create(executor, self.shape, self.dtype)
            self.array.store(scratch, lock=False, scheduler="threads", num_workers=executor.n_threads)
            return scratch
        return HeldSource(executor.persist(self.array, block_shape(self.shape)), self.shape, self.dtype)

    def piece(self, rows: Index, columns: Index) -> Piece:
        raise TypeError("a Dask array must be placed before it is read")


class ZarrSource(_Container):
    """A zarr array, which tasks read for themselves."""

    @property
    def needs_rechunk(self) -> bool:
        """Whether reading by strips would decode the chunks many times over, or they are too small to read fast."""
        chunks = [min(size, length) for size, length in zip(self.array.chunks, self.shape, strict=True)]
        aligned = all(
            STRIP % size == 0 or size == length <= SLAB for size, length in zip(chunks, self.shape, strict=True)
        )
        large = math.prod(chunks) >= min(_SMALLEST_USEFUL_CHUNK, math.prod(min(n, STRIP) for n in self.shape))
        return not (aligned and large)

    def _must_send(self, executor: Executor) -> bool:
        from dfs.storage.blocks import is_in_memory

        return executor.is_cluster and is_in_memory(self.array)  # it would travel whole with every task

    def copying(self, executor: Executor) -> Stage | None:
        if self._must_send(executor):
            return self._sending()
        return DaskSource(as_dask_array(self.array)).copying(executor) if self.needs_rechunk else None

    def place(self, executor: Any) -> Source:
        if self._must_send(executor):
            return self._sent(executor)
        if executor.is_cluster and self not in executor.visible:
            self._check_visible(executor)
        return DaskSource(as_dask_array(self.array)).place(executor) if self.needs_rechunk else self

    def _check_visible(self, executor: Any) -> None:
        from dfs.storage.blocks import stamp

        if blind := executor.blind_to(partial(stamp, self.array)):
            raise DfsError(
                f"{some_of(blind, 3)} cannot see {self.array.store_path}. Workers read the store themselves: put it "
                "on a file system that they share, under the same path, or on S3."
            )
        executor.visible.add(self)

    def piece(self, rows: Index, columns: Index) -> Piece:
        reader = self._reader
        return Piece(
            assemble, (reader, reader.block, self.dtype, rows, columns, 0 if reader.folder else _READS_AT_ONCE)
        )

    @cached_property
    def _reader(self) -> Any:
        from dfs.storage.blocks import BlockReader

        sides = zip(self.array.chunks, self.shape, strict=True)
        return BlockReader(self.array, tuple(size if size >= min(length, STRIP) else STRIP for size, length in sides))


def as_dask_array(array: Any) -> Any:
    """Return a zarr array as a Dask array whose chunks are whole numbers of its own."""
    import dask.array as da

    height, width = map(min, array.chunks, array.shape)
    count = max(1, RECHUNK_BYTES // (height * width * array.dtype.itemsize))
    # As near to square as they can be: long, thin chunks would each be cut into a piece for every block.
    down = int(np.clip(math.isqrt(count * width // height), 1, min(count, -(-array.shape[0] // height))))
    across = min(count // down, -(-array.shape[1] // width))
    chunks = height * (count // across), width * across
    return da.from_array(array, chunks, name=False, inline_array=True, meta=np.empty((0, 0), array.dtype))
