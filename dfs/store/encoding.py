"""Writing a store's zarr arrays. Chunks are encoded here, since their checksums must be known, and it is quicker."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import google_crc32c
import numpy as np
import zarr
from numcodecs import VLenUTF8, zstd
from zarr.abc.codec import BytesBytesCodec
from zarr.codecs import Crc32cCodec, ZstdCodec

from dfs.data.grid import Position
from dfs.numerics.geometry import batches
from dfs.store.description import (
    CHECKSUMS,
    CHECKSUMS_DIGEST,
    EVERY_CHUNK_WRITTEN,
    IDENTITY,
    METADATA,
    array_digest,
    digest,
)
from dfs.store.locations import Location

VECTOR_CHUNK = 2**16
_ZSTD_LEVEL = 1


def array_metadata(
    shape: Sequence[int],
    chunks: Sequence[int],
    dtype: np.dtype,
    dimensions: Sequence[str],
    compressors: Sequence[BytesBytesCodec] = (),
) -> dict[str, Any]:
    """Return the content of an array's metadata file, as zarr would write it."""
    files: dict[str, Any] = {}
    zarr.create_array(
        files,
        shape=tuple(shape),
        chunks=tuple(chunks),
        dtype=dtype.newbyteorder("<") if dtype.kind in "biuf" else str,
        fill_value=np.nan if dtype.kind == "f" else None,
        compressors=compressors,
        dimension_names=dimensions,
        zarr_format=3,
    )
    return json.loads(files[METADATA].to_bytes())


def chunk_bytes(values: np.ndarray, chunks: tuple[int, ...]) -> bytes:
    """Return a chunk before any compression, padded to its full shape."""
    is_text = values.dtype.kind not in "biuf"
    if values.shape != chunks or is_text:
        padded = np.full(chunks, "", object) if is_text else np.zeros(chunks, values.dtype)
        padded[tuple(map(slice, values.shape))] = values
        values = padded
    if is_text:
        return bytes(VLenUTF8().encode(values))
    return values.astype(values.dtype.newbyteorder("<"), copy=False).tobytes()


@dataclass(eq=False)
class NewStore:
    """A store that is being written, with the shape and the digest of each array that is finished."""

    location: Location
    identity: str
    shapes: dict[str, list[int]] = field(default_factory=dict)
    digests: dict[str, str] = field(default_factory=dict)

    def write_array(self, name: str, values: np.ndarray, dimensions: Sequence[str]) -> None:
        """Write an array that is in memory, in chunks of whole rows."""
        array = NewVector(self, name, values.dtype, compress=True)
        array.append(values)
        array.finish(dimensions)


@dataclass(eq=False)
class NewArray:
    """An array whose chunks are written in any order, by any thread."""

    store: NewStore
    name: str
    dtype: np.dtype
    chunks: tuple[int, ...]
    compress: bool
    checksums: dict[Position, bytes] = field(default_factory=dict)

    def write(self, at: Position, values: np.ndarray) -> None:
        content = chunk_bytes(values, self.chunks)
        if self.compress:
            content = zstd.compress(content, _ZSTD_LEVEL)
        self.checksums[at] = google_crc32c.value(content).to_bytes(4, "little")
        self._file("/".join(["c", *map(str, at)])).write(content + self.checksums[at])

    def finish(self, shape: Sequence[int], dimensions: Sequence[str], missing: int | None = None) -> None:
        """Write the checksums and the metadata. ``missing`` is named as xarray understands it."""
        checksums = b"".join(checksum for _, checksum in sorted(self.checksums.items()))
        compressors = [ZstdCodec(level=_ZSTD_LEVEL), Crc32cCodec()] if self.compress else [Crc32cCodec()]
        metadata = array_metadata(shape, self.chunks, self.dtype, dimensions, compressors)
        metadata["attributes"] = {
            EVERY_CHUNK_WRITTEN: True,
            IDENTITY: self.store.identity,
            CHECKSUMS_DIGEST: digest(checksums),
            **({} if missing is None else {"_FillValue": missing}),
        }
        self._file(CHECKSUMS).write(checksums)
        self._file(METADATA).write(json.dumps(metadata, indent=2).encode())
        self.store.shapes[self.name], self.store.digests[self.name] = list(shape), array_digest(metadata)

    def _file(self, key: str) -> Location:
        return self.store.location / self.name / key


class NewVector:
    """An array that grows at its end."""

    def __init__(self, store: NewStore, name: str, dtype: np.dtype, *, compress: bool) -> None:
        self._array = NewArray(store, name, dtype, (VECTOR_CHUNK,), compress)
        self._waiting = np.empty(0, dtype)
        self.length = 0

    def append(self, values: np.ndarray) -> None:
        self.length += len(values)
        values = values.astype(self._array.dtype, copy=False)
        values = np.concatenate([self._waiting, values]) if len(self._waiting) else values
        n_ready = len(values) - len(values) % VECTOR_CHUNK
        self._array.chunks = (VECTOR_CHUNK, *values.shape[1:])
        self._write(values[:n_ready])
        self._waiting = values[n_ready:].copy()

    def finish(self, dimensions: Sequence[str]) -> None:
        others = self._array.chunks[1:]
        self._array.chunks = (max(1, min(self.length, VECTOR_CHUNK)), *others)
        self._write(self._waiting)
        self._array.finish((self.length, *others), dimensions)

    def _write(self, values: np.ndarray) -> None:
        for chunk in batches(values, VECTOR_CHUNK):
            self._array.write((len(self._array.checksums), *[0] * (chunk.ndim - 1)), chunk)
