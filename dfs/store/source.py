"""A zarr array as a source, which tasks read for themselves, a block at a time."""

import math
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import google_crc32c
import numpy as np
import zarr
from zarr.codecs import BytesCodec, Crc32cCodec
from zarr.storage import LocalStore, MemoryStore, WrapperStore

from dfs.data.grid import assemble
from dfs.data.source import Container, Piece, Source
from dfs.numerics.geometry import RECHUNK_BYTES, SLAB, STRIP, Index

if TYPE_CHECKING:
    import dask.array as da

_SOUND = 0x48674BC7  # the CRC32C of any bytes followed by their own
_SMALLEST_USEFUL_CHUNK = 2**13  # values; below this, zarr's cost per chunk outweighs the reading
_READS_AT_ONCE = 8  # hides the latency of remote storage


class ZarrSource(Container):
    """A zarr array."""

    def __str__(self) -> str:
        return str(self.array.store_path)

    def piece(self, rows: Index, columns: Index) -> Piece:
        reader = self._reader
        threads = 0 if reader.folder else _READS_AT_ONCE
        return Piece(assemble, (reader, reader.block, self.dtype, rows, columns, threads))

    def shared(self) -> Source | None:
        return None if isinstance(_innermost_store(self.array), MemoryStore) else self

    def stamp(self) -> str:
        found = zarr.open_array(self.array.store_path, zarr_format=self.array.metadata.zarr_format)
        return repr((found.shape, found.chunks, found.dtype, found.attrs.asdict()))

    def to_rechunk(self) -> "da.Array | None":
        """Rechunk if reading by strips would decode the chunks many times over, or they are too small to read fast."""
        chunks = [min(size, length) for size, length in zip(self.array.chunks, self.shape, strict=True)]
        aligned = all(
            STRIP % size == 0 or size == length <= SLAB for size, length in zip(chunks, self.shape, strict=True)
        )
        large = math.prod(chunks) >= min(_SMALLEST_USEFUL_CHUNK, math.prod(min(n, STRIP) for n in self.shape))
        return None if aligned and large else as_dask_array(self.array)

    @cached_property
    def _reader(self) -> "BlockReader":
        sides = zip(self.array.chunks, self.shape, strict=True)
        return BlockReader(self.array, tuple(size if size >= min(length, STRIP) else STRIP for size, length in sides))


def _innermost_store(array: zarr.Array) -> object:
    store = array.store
    while isinstance(store, WrapperStore):
        store = store._store
    return store


@dataclass(frozen=True, eq=False)
class BlockReader:
    """Reads blocks of shape ``block`` by their position."""

    array: zarr.Array
    block: tuple[int, ...]

    @cached_property
    def folder(self) -> Path | None:
        """Where each block is a local file of plain numbers and a checksum, as in a store of dense features."""
        store, codecs = _innermost_store(self.array), getattr(self.array.metadata, "codecs", ())
        is_plain = codecs == (BytesCodec(endian="little"), Crc32cCodec()) and self.array.chunks == self.block
        return store.root / self.array.path if is_plain and isinstance(store, LocalStore) else None

    def __call__(self, at: tuple[int, ...]) -> np.ndarray:
        """Return a block. One at the array's edge may be padded."""
        # Reading the file takes a sixth of zarr's time. If anything is amiss, zarr reads it and says what.
        if self.folder:
            with suppress(OSError, ValueError):
                data = (self.folder / self.array.metadata.encode_chunk_key(at)).read_bytes()
                if google_crc32c.value(data) == _SOUND:
                    return np.frombuffer(memoryview(data)[:-4], self.array.dtype.newbyteorder("<")).reshape(self.block)
        return np.asarray(
            self.array[tuple(slice(i * size, (i + 1) * size) for i, size in zip(at, self.block, strict=True))]
        )


def as_dask_array(array: zarr.Array) -> "da.Array":
    """Return a zarr array as a Dask array whose chunks are whole numbers of its own."""
    import dask.array as da

    height, width = map(min, array.chunks, array.shape)
    count = max(1, RECHUNK_BYTES // (height * width * array.dtype.itemsize))
    # As near to square as they can be: long, thin chunks would each be cut into a piece for every block.
    down = int(np.clip(math.isqrt(count * width // height), 1, min(count, -(-array.shape[0] // height))))
    across = min(count // down, -(-array.shape[1] // width))
    chunks = height * (count // across), width * across
    return da.from_array(array, chunks, name=False, inline_array=True, meta=np.empty((0, 0), array.dtype))
