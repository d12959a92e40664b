"""A zarr array as a source, which tasks read for themselves, and any source as a zarr or Dask array."""

import asyncio
import json
import math
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import zarr
from zarr.abc.buffer import Buffer, BufferPrototype
from zarr.abc.store import ByteRequest

from dfs.data.coded import MissingCoded
from dfs.data.grid import assemble
from dfs.data.source import Container, Piece, RemotePiece, Source
from dfs.numerics.geometry import RECHUNK_BYTES, SLAB, STRIP, Index, Shape
from dfs.store.blocks import BlockReader, region_of
from dfs.store.chunks import ReadOnlyStore, checked
from dfs.store.description import IDENTITY, METADATA
from dfs.store.encoding import array_metadata, chunk_bytes
from dfs.store.locations import REQUESTS_AT_ONCE

if TYPE_CHECKING:
    import dask.array as da

_SMALLEST_USEFUL_CHUNK = 2**13  # values; below this, the cost per chunk outweighs the reading


def source_of(array: zarr.Array) -> Source:
    """Return the source behind any zarr array, be it a store's own or a view from `as_zarr_array`."""
    if isinstance(array.store, _SourceStore):
        return array.store.table.source
    source = ZarrSource(array)
    if IDENTITY in array.attrs and isinstance(missing := array.attrs.get("_FillValue"), int):
        return MissingCoded(source, missing)
    return source


class ZarrSource(Container):
    """A zarr array's values, as they are stored."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.array = checked(self.array)

    def __str__(self) -> str:
        return str(self.reader)

    def piece(self, rows: Index, columns: Index) -> Piece:
        arguments = self.reader, self.reader.block, self.dtype, rows, columns
        if self.reader.store.folder or self.reader.in_memory:
            return Piece(assemble, arguments)
        return RemotePiece(assemble, (*arguments, REQUESTS_AT_ONCE))

    def shared(self) -> Source | None:
        return None if self.reader.in_memory else self

    def stamp(self) -> str:
        return self.reader.stamp()

    def to_rechunk(self) -> "da.Array | None":
        """Rechunk if reading by strips would decode the chunks many times over, or they are too small to read fast."""
        sides = zip(self.array.chunks, self.shape, strict=True)
        aligned = all(STRIP % min(size, length) == 0 or length <= min(size, SLAB) for size, length in sides)
        return None if aligned and self._has_large_chunks else as_dask_array(self, self.dtype)

    @property
    def _has_large_chunks(self) -> bool:
        n_values = math.prod(map(min, self.array.chunks, self.shape))
        return n_values >= min(_SMALLEST_USEFUL_CHUNK, math.prod(min(length, STRIP) for length in self.shape))

    @cached_property
    def reader(self) -> BlockReader:
        if self._has_large_chunks and not self.array.shards:
            return BlockReader.of_chunks(self.array)
        return BlockReader(self.array, tuple(size * max(1, STRIP // size) for size in self.array.chunks))


@dataclass(frozen=True, eq=False)
class _Sliceable:
    """A source as a dense array that reads rectangles."""

    source: Source
    dtype: np.dtype
    ndim = 2

    @property
    def shape(self) -> Shape:
        return self.source.shape

    def __getitem__(self, region: tuple[slice, ...]) -> np.ndarray:
        rows, columns = (range(length)[part] for length, part in zip(self.shape, region, strict=True))
        return self.source.piece(rows, columns).load().astype(self.dtype, copy=False)


def as_dask_array(source: Source, dtype: np.dtype) -> "da.Array":
    """Return a source as a dense Dask array whose chunks are whole numbers of what it decodes together."""
    import dask.array as da

    n_rows, n_columns = source.shape
    n_values = RECHUNK_BYTES // dtype.itemsize
    height, width = map(min, source.grain, source.shape)
    if source.n_stored is not None:  # whose lines may be far too long to hold dense
        height, width = min(height, n_values), min(width, n_values)
    count = max(1, n_values // (height * width))
    # As near to square as they can be: long, thin chunks would each be cut into a piece for every block.
    down = int(np.clip(math.isqrt(count * width // height), 1, min(count, -(-n_rows // height))))
    across = min(count // down, -(-n_columns // width))
    chunks = height * (count // across), width * across
    meta = np.empty((0, 0), dtype)
    # With a getter of its own, Dask hands on only whole chunks' slices, and not the user's.
    table = _Sliceable(source, dtype)
    return da.from_array(table, chunks, name=False, getitem=_chunk_of, inline_array=True, meta=meta)


def _chunk_of(table: _Sliceable, region: tuple[slice, ...]) -> np.ndarray:
    return table[region]


class _SourceStore(ReadOnlyStore):
    """The files of a plain zarr array, each made from a source when it is asked for."""

    def __init__(self, table: _Sliceable, name: str) -> None:
        super().__init__()
        self.table, self.name = table, name
        self.chunks = (min(table.shape[0], STRIP), min(table.shape[1], STRIP))
        self.metadata = array_metadata(table.shape, self.chunks, table.dtype, ("sample", "feature"))

    def __repr__(self) -> str:
        return self.name

    async def get(self, key: str, prototype: BufferPrototype, byte_range: ByteRequest | None = None) -> Buffer | None:
        if not key.startswith("c/"):
            return prototype.buffer.from_bytes(json.dumps(self.metadata).encode()) if key == METADATA else None
        # Not in zarr's own threads, which reading the source may need.
        with ThreadPoolExecutor(1) as thread:
            content = await asyncio.get_running_loop().run_in_executor(thread, self._chunk, key)
        return prototype.buffer.from_bytes(content)

    def _chunk(self, key: str) -> bytes:
        position = tuple(map(int, key.split("/")[1:]))
        return chunk_bytes(self.table[region_of(position, self.chunks)], self.chunks)


def as_zarr_array(source: Source, dtype: np.dtype, name: str) -> zarr.Array:
    """Return a source as a dense, read-only zarr array."""
    return zarr.open_array(_SourceStore(_Sliceable(source, dtype), name), mode="r", zarr_format=3)
