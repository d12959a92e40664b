"""Reading zarr arrays. A lost or damaged chunk is an error that names it, never a fill value."""

from collections.abc import Iterable
from typing import Any, TypeGuard

import zarr
from zarr.abc.store import Store as ZarrStore
from zarr.errors import NodeTypeValidationError
from zarr.storage import LocalStore, StorePath, WrapperStore

from dfs.errors import DfsError, without_credentials
from dfs.store.locations import Location, PathLike, StorageOptions

# Set on every array of a dfs store. Other writers may leave out chunks that hold only the fill value.
EVERY_CHUNK_WRITTEN = "dfs_every_chunk_written"
RESTORE = "Restore the data from a copy, or ingest it again."


def _chunk_name(store: ZarrStore, key: str) -> str:
    where = store.root if isinstance(store, LocalStore) else getattr(store, "path", type(store).__name__)
    return f"Chunk {key} of {without_credentials(str(where))}"


class _CompleteStore(WrapperStore[ZarrStore]):
    async def get(self, key: str, prototype: Any, byte_range: Any = None) -> Any:
        value = await self._store.get(key, prototype, byte_range)
        if value is None and "/c/" in f"/{key}":
            raise DfsError(f"{_chunk_name(self._store, key)} is missing. {RESTORE}")
        return value


class _NamingPipeline:
    """A codec pipeline that, when a read fails, finds the chunk at fault. Sound reads cost nothing extra."""

    def __init__(self, pipeline: Any, store: ZarrStore) -> None:
        self.pipeline = pipeline
        self.store = store

    def __getattr__(self, name: str) -> Any:
        return getattr(self.pipeline, name)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.pipeline, self.store)

    async def read(self, batch_info: Iterable[Any], *args: Any, **kwargs: Any) -> Any:
        chunks = list(batch_info)
        try:
            return await self.pipeline.read(chunks, *args, **kwargs)
        except (DfsError, MemoryError):
            raise
        except Exception:  # Every codec has its own exception class.
            if len(chunks) > 1:
                for chunk in chunks:
                    await self.read([chunk], *args, **kwargs)
                raise
        path = chunks[0][0]
        try:
            await path.get()
        except Exception as error:
            problem = f"cannot be read ({type(error).__name__}). Check the connection and your access to it."
        else:
            problem = f"is damaged. {RESTORE}"
        raise DfsError(f"{_chunk_name(self.store, path.path)} {problem}")


def checked(array: zarr.Array) -> zarr.Array:
    """Return a view of ``array`` that raises ``DfsError`` on a damaged chunk and can be sent to other processes.

    A missing chunk is an error too if the array belongs to a dfs store.
    """
    if isinstance(array.async_array.codec_pipeline, _NamingPipeline):
        return array
    store = array.store
    if isinstance(store, LocalStore):
        store = LocalStore(store.root.absolute(), read_only=True)
    guarded = _CompleteStore(store) if array.attrs.get(EVERY_CHUNK_WRITTEN) else store
    view = zarr.AsyncArray(array.metadata, StorePath(guarded, array.path))
    # zarr's only other way to choose a pipeline is its global configuration, which belongs to the user.
    object.__setattr__(view, "codec_pipeline", _NamingPipeline(view.codec_pipeline, store))
    return zarr.Array(view)


def open_array(path: PathLike, storage_options: StorageOptions = None) -> zarr.Array:
    """Open the bare zarr array (v2 or v3) at a path or URL, read-only and checked."""
    location = Location.of(path, storage_options)
    with location.explaining("read"):
        try:
            return checked(zarr.open_array(location.zarr_store(read_only=True), mode="r"))
        except (FileNotFoundError, NodeTypeValidationError):
            raise DfsError(
                f"There is no zarr array at {location}. Give a store made by `dfs ingest`, or the path of the array "
                "itself inside its group."
            ) from None
        except (ValueError, KeyError, TypeError):
            raise DfsError(f"The metadata of {location} is damaged. {RESTORE}") from None


def open_arrays(location: Location) -> Any:
    """Return the zarr array at ``location`` or, of a group, all its arrays by name."""
    node = zarr.open(location.zarr_store(read_only=True), mode="r")
    if isinstance(node, zarr.Array):
        return checked(node)
    return {name: checked(each) for name, each in node.members(max_depth=None) if is_zarr_array(each)}


def is_zarr_array(value: Any) -> TypeGuard[zarr.Array]:
    return isinstance(value, zarr.Array)
