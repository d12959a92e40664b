"""Read a zarr array a block at a time."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import google_crc32c
import numpy as np
import zarr
from zarr.codecs import BytesCodec, Crc32cCodec
from zarr.storage import LocalStore, MemoryStore, WrapperStore

_SOUND = 0x48674BC7  # the CRC32C of any bytes followed by their own


def _innermost_store(array: zarr.Array) -> object:
    store = array.store
    while isinstance(store, WrapperStore):
        store = store._store
    return store


def is_in_memory(array: zarr.Array) -> bool:
    """Return whether the array lives in this process alone."""
    return isinstance(_innermost_store(array), MemoryStore)


def stamp(array: zarr.Array) -> str:
    """Return the array's metadata as this process finds it in storage."""
    found = zarr.open_array(array.store_path, zarr_format=array.metadata.zarr_format)
    return repr((found.shape, found.chunks, found.dtype, found.attrs.asdict()))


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
