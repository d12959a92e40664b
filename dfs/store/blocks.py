"""Reading a zarr array a block at a time. Local chunks are decoded here, in a sixth of zarr's time if uncompressed."""

import gzip
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import product
from typing import Any

import google_crc32c
import numpy as np
import zarr
from numcodecs import blosc, zstd
from zarr.codecs import BytesCodec
from zarr.storage import MemoryStore

from dfs.data.grid import Position
from dfs.errors import DfsError
from dfs.store import faults
from dfs.store.chunks import CheckedStore, checked
from dfs.store.locations import REQUESTS_AT_ONCE

Decoder = Callable[[Any], Any]  # from one buffer to another


def region_of(at: Position, block: tuple[int, ...]) -> tuple[slice, ...]:
    return tuple(slice(i * size, (i + 1) * size) for i, size in zip(at, block, strict=True))


def _without_checksum(content: bytes) -> memoryview:
    return memoryview(content)[:-4]


def _verified(content: bytes) -> bytes:
    body = bytes(content[:-4])
    if google_crc32c.value(body).to_bytes(4, "little") != content[-4:]:
        raise ValueError("The checksum does not match.")
    return body


_DECODERS: dict[str, Decoder] = {
    "zstd": zstd.decompress,
    "blosc": blosc.decompress,
    "gzip": gzip.decompress,
    "crc32c": _verified,
}


@dataclass(frozen=True, eq=False)
class BlockReader:
    """Reads blocks of a checked array, of shape ``block``, by their position."""

    array: zarr.Array
    block: tuple[int, ...]

    @classmethod
    def of_chunks(cls, array: zarr.Array) -> "BlockReader":
        return cls(checked(array), array.chunks)

    @property
    def store(self) -> CheckedStore:
        assert isinstance(self.array.store, CheckedStore)
        return self.array.store

    @property
    def in_memory(self) -> bool:
        return isinstance(self.store.inner, MemoryStore)

    def __str__(self) -> str:
        return f"{self.store}/{self.array.path}".rstrip("/")

    def stamp(self) -> str:
        """Return the array's metadata as this process finds it."""
        try:
            found = zarr.open_array(self.array.store_path, mode="r", zarr_format=self.array.metadata.zarr_format)
        except FileNotFoundError:
            raise faults.unseen(self) from None
        return repr((found.shape, found.chunks, found.dtype, found.attrs.asdict()))

    @cached_property
    def _decoders(self) -> list[Decoder] | None:
        """The steps from a chunk's file to its numbers, or None if only zarr knows them."""
        array = self.array
        is_plain = not (array.filters or array.shards) and array.serializer in (None, BytesCodec(endian="little"))
        if array.dtype.itemsize == 1:  # which has no byte order
            is_plain = not (array.filters or array.shards) and isinstance(array.serializer, BytesCodec | None)
        if not is_plain or array.chunks != self.block or array.dtype.kind not in "biuf":
            return None
        names = [getattr(codec, "codec_id", None) or codec.to_dict()["name"] for codec in array.compressors[::-1]]  # type: ignore[union-attr]
        if not set(names) <= set(_DECODERS):
            return None
        decoders = [_DECODERS[str(name)] for name in names]
        return [_without_checksum, *decoders[1:]] if self.store.is_complete else decoders  # The store has checked it.

    def __call__(self, at: Position) -> np.ndarray:
        """Return a block, which may be read-only. One at the array's edge may be padded."""
        if self._decoders is not None and (content := self.store.get_quickly(self._key(at))):
            with suppress(Exception):  # zarr then has its own try.
                return self._decoded(content)
        region = region_of(at, self.block)
        try:
            return np.asarray(self.array[region])
        except (DfsError, MemoryError):
            raise
        except Exception:  # Every codec has its own exception class.
            raise DfsError(f"{self._culprit(region)} of {self.store} is damaged. {faults.RESTORE}") from None

    def _culprit(self, region: tuple[slice, ...]) -> str:
        """Return the first file that cannot be decoded, of those that a region touches."""
        sizes = self.array.shards or self.array.chunks
        ends = zip(region, sizes, self.array.shape, strict=True)
        for at in product(*(range(part.start // size, -(-min(part.stop, n) // size)) for part, size, n in ends)):
            try:
                self.array[region_of(at, sizes)]
            except Exception:
                return f"Chunk {self._key(at)}"
        return "A chunk"

    def _key(self, at: Position) -> str:
        return self.store.prefix + self.array.metadata.encode_chunk_key(at)

    def _decoded(self, content: bytes) -> np.ndarray:
        for decode in self._decoders or ():
            content = decode(content)
        if self.array.metadata.zarr_format == 2:
            return np.frombuffer(content, self.array.dtype).reshape(self.block, order=self.array.order)
        return np.frombuffer(content, self.array.dtype.newbyteorder("<")).reshape(self.block)


@dataclass(frozen=True, eq=False)
class ZarrVector:
    """A one-dimensional zarr array, as `dfs.data.compressed` reads it."""

    reader: BlockReader

    @classmethod
    def of(cls, array: zarr.Array) -> "ZarrVector":
        return cls(BlockReader.of_chunks(array))

    def __len__(self) -> int:
        return self.reader.array.shape[0]

    def __str__(self) -> str:
        return str(self.reader)

    @property
    def dtype(self) -> np.dtype:
        return self.reader.array.dtype

    @property
    def chunk(self) -> int:
        return self.reader.block[0]

    def stamp(self) -> str:
        return self.reader.stamp()

    def read(self, spans: Iterable[range]) -> Iterator[np.ndarray]:
        fetch = lru_cache(maxsize=1)(self.reader)  # One span often starts in the chunk where the last one ended.
        for span in spans:
            numbers = range(span.start // self.chunk, -(-span.stop // self.chunk))
            if self.reader.store.folder is None and len(numbers) > 1:
                with ThreadPoolExecutor(REQUESTS_AT_ONCE) as pool:
                    chunks = list(pool.map(self.reader, zip(numbers)))
            else:
                chunks = list(map(fetch, zip(numbers)))
            first = span.start % self.chunk
            yield (np.concatenate(chunks) if chunks[1:] else chunks[0])[first : first + len(span)]
