"""zarr arrays whose chunks are checked as they are fetched. A lost or damaged one is an error, never a fill value."""

import asyncio
from collections.abc import AsyncIterator, Iterable
from pathlib import Path
from typing import Any, NamedTuple, TypeGuard

import google_crc32c
import numpy as np
import zarr
from zarr.abc.buffer import Buffer, BufferPrototype
from zarr.abc.store import ByteRequest
from zarr.abc.store import Store as ZarrStore
from zarr.buffer import default_buffer_prototype
from zarr.storage import FsspecStore, LocalStore, StorePath

from dfs.errors import DfsError, without_credentials
from dfs.store import faults
from dfs.store.description import (
    CHECKSUMS,
    CHECKSUMS_DIGEST,
    EVERY_CHUNK_WRITTEN,
    IDENTITY,
    METADATA,
    UNFINISHED,
    digest,
)
from dfs.store.faults import RESTORE
from dfs.store.locations import Location

_SOUND = 0x48674BC7  # the CRC32C of any bytes followed by their own
_MOST_LISTS = 256
_checksum_lists: dict[str, bytes] = {}  # by digest; a process fetches each once, so that tasks need not carry it


class ReadOnlyStore(ZarrStore):
    """A zarr store with no way in but `get`. zarr's own wrapper hands on whatever shortcuts later versions add."""

    supports_writes = supports_deletes = supports_listing = False

    def __init__(self) -> None:
        super().__init__(read_only=True)

    def __eq__(self, other: object) -> bool:
        return self is other

    async def get_partial_values(
        self, prototype: BufferPrototype, key_ranges: Iterable[tuple[str, ByteRequest | None]]
    ) -> list[Buffer | None]:
        return await asyncio.gather(*(self.get(key, prototype, byte_range) for key, byte_range in key_ranges))

    async def exists(self, key: str) -> bool:
        return await self.get(key, default_buffer_prototype()) is not None

    async def set(self, key: str, value: Buffer) -> None:
        self._check_writable()

    async def delete(self, key: str) -> None:
        self._check_writable()

    def list_prefix(self, prefix: str = "") -> AsyncIterator[str]:
        raise NotImplementedError("This view of one array cannot be listed.")

    list = list_dir = list_prefix


class Witness(NamedTuple):
    """A file that holds ``text`` for as long as an array is the one that was opened."""

    key: str
    text: str


class CheckedStore(ReadOnlyStore):
    """The files of one array. Those of a dfs store must all be there, and be the ones that were written."""

    def __init__(self, array: zarr.Array, witness: Witness | None) -> None:
        super().__init__()
        inner = array.store
        self.folder: Path | None = inner.root.absolute() if isinstance(inner, LocalStore) else None
        self.inner = inner if self.folder is None else LocalStore(self.folder, read_only=True)
        self.prefix = f"{array.path}/".lstrip("/")
        self.grid = array.cdata_shape
        self.is_complete = bool(array.attrs.get(EVERY_CHUNK_WRITTEN))
        self.list_digest = str(array.attrs.get(CHECKSUMS_DIGEST, ""))
        own_metadata = self.prefix + (METADATA if array.metadata.zarr_format == 3 else ".zarray")
        self.witness = witness or Witness(own_metadata, str(array.attrs.get(IDENTITY, "")))

    def __repr__(self) -> str:
        if isinstance(self.inner, FsspecStore):
            return without_credentials(self.inner.fs.unstrip_protocol(self.inner.path))
        return without_credentials(str(self.folder or self.inner))

    async def get(self, key: str, prototype: BufferPrototype, byte_range: ByteRequest | None = None) -> Buffer | None:
        value = await self._fetch(key, byte_range)
        if self.is_complete and key.startswith(f"{self.prefix}c/"):
            await self._check(key, value)
        elif value is None:
            await self._check_witness()  # or else a process that cannot see the array would read it as fill values
        return value

    def get_quickly(self, key: str) -> bytes | None:
        """Return a local chunk, or None if anything is amiss or unknown. zarr's way, through `get`, then says what."""
        if self.folder is None:
            return None
        try:
            content = (self.folder / key).read_bytes()
            if not self.is_complete:
                return content
            if self.list_digest:
                is_ours = self._is_listed(key, content, _checksum_lists.get(self.list_digest, b""))
            else:
                is_ours = self.witness.text.encode() in (self.folder / self.witness.key).read_bytes()
        except OSError:
            return None
        return content if is_ours and google_crc32c.value(content) == _SOUND else None

    def _is_listed(self, key: str, content: bytes, checksums: bytes) -> bool:
        position = [int(number) for number in key.removeprefix(f"{self.prefix}c/").split("/")]
        at = 4 * int(np.ravel_multi_index(position, self.grid))
        return content[-4:] == checksums[at : at + 4]

    async def _check(self, key: str, value: Buffer | None) -> None:
        if value is None:
            problem = "is missing"
        elif google_crc32c.value(content := value.to_bytes()) != _SOUND:
            problem = "is damaged"
        elif not self.list_digest:
            return await self._check_witness()  # In format 1, nothing else ties a chunk to its store.
        elif not self._is_listed(key, content, await self._checksums()):
            problem = "is damaged: it was written for another store, or another place in this one"
        else:
            return None
        await self._check_witness()
        raise DfsError(f"Chunk {key} of {self} {problem}. {RESTORE}")

    async def _checksums(self) -> bytes:
        if (checksums := _checksum_lists.get(self.list_digest)) is None:
            checksums = await self._content(self.prefix + CHECKSUMS) or b""
            if digest(checksums) != self.list_digest:
                await self._check_witness()
                raise DfsError(f"{self.prefix}{CHECKSUMS} of {self} is missing or damaged. {RESTORE}")
            if len(_checksum_lists) >= _MOST_LISTS:
                _checksum_lists.clear()
            _checksum_lists[self.list_digest] = checksums
        return checksums

    async def _check_witness(self) -> None:
        content = await self._content(self.witness.key)
        if content is None and await self._content(UNFINISHED) is None:
            raise faults.unseen(self)
        if content is None or self.witness.text.encode() not in content:
            raise faults.replaced(self)

    async def _content(self, key: str) -> bytes | None:
        value = await self._fetch(key)
        return None if value is None else value.to_bytes()

    async def _fetch(self, key: str, byte_range: ByteRequest | None = None) -> Buffer | None:
        try:
            return await self.inner.get(key, default_buffer_prototype(), byte_range)
        except FileNotFoundError:  # of the whole folder
            return None
        except MemoryError:
            raise
        except Exception as error:  # Each kind of storage has classes of its own, whose text may hold credentials.
            kind = faults.Unreachable if faults.may_pass(error) else DfsError
            raise kind(
                f"{key} of {self} cannot be read ({type(error).__name__}). Check the connection and your access to it."
            ) from None


def checked(array: zarr.Array, witness: Witness | None = None) -> zarr.Array:
    """Return a read-only view of ``array`` through a `CheckedStore`. It can be sent to other processes."""
    if isinstance(array.store, ReadOnlyStore):
        return array
    return zarr.Array(zarr.AsyncArray(array.metadata, StorePath(CheckedStore(array, witness), array.path)))


def open_node(location: Location) -> zarr.Array | zarr.Group:
    """Open the zarr array or group at ``location``, read-only. Its arrays are not yet `checked`."""
    return zarr.open(location.zarr_store(), mode="r")


def open_arrays(location: Location) -> Any:
    """Return the zarr array at ``location`` or, of a group, all its arrays by name."""
    node = open_node(location)
    if isinstance(node, zarr.Array):
        return checked(node)
    return {name: checked(each) for name, each in node.members(max_depth=None) if is_zarr_array(each)}


def is_zarr_array(value: Any) -> TypeGuard[zarr.Array]:
    return isinstance(value, zarr.Array)
