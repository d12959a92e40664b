"""Reading a dfs store. docs/store-format.md describes the format."""

import json
from functools import cached_property
from typing import Any

import numpy as np
import zarr
from zarr.storage import StorePath

from dfs.credentials import PrivateOptions, PrivateUrl
from dfs.data.coded import MissingCoded
from dfs.data.compressed import Compressed, CompressedSource
from dfs.data.dataset import Schema
from dfs.data.source import Source
from dfs.data.targets import Task
from dfs.errors import DfsError, some_of
from dfs.numerics.geometry import STRIP
from dfs.store import faults
from dfs.store.blocks import BlockReader, ZarrVector
from dfs.store.chunks import Witness, checked
from dfs.store.contents import Contents, is_present
from dfs.store.description import (
    EVERY_CHUNK_WRITTEN,
    IDENTITY,
    METADATA,
    UNFINISHED,
    Description,
    Layout,
    array_digest,
    damaged_metadata,
    read_description,
)
from dfs.store.locations import Location, PathLike, StorageOptions
from dfs.store.source import ZarrSource, as_zarr_array

_LONGEST_FIXED_TEXT = 256  # NumPy gives every entry the room of the longest, so beyond this they stay objects.


class Store:
    """A table made by :func:`dfs.ingest`. Use :func:`dfs.open_store` to get one.

    Attributes
    ----------
    path : str
        Its absolute path or URL.
    shape : tuple of int
        The numbers of rows and of features.
    target_names : list of str
        Empty if the store has no target.
    column_names : list of str
        The per-row columns that `column` returns: the targets, the groups and any others.
    task : {"classification", "regression", "survival"} or None
        None if there is no target, or there are targets of different kinds.
    target_tasks : dict
        The task of each target taken alone, None where it could be either.
    identity : str
        Different for every ingest.
    """

    def __init__(self, location: Location, description: Description) -> None:
        self.location = location
        self.path = location.path
        self._description = description
        self.identity = description.identity
        self.task = description.task
        self.target_tasks: dict[str, Task | None] = {each["name"]: each["task"] for each in description.targets}
        self.target_names = list(self.target_tasks)
        self.column_names = [*self.target_names, *description.columns]
        self.groups_name = description.groups_name
        self.n_missing = description.n_missing
        self.notes = description.notes
        self._layout = description.layout or Layout(description.arrays["X"], self._array("X").dtype.name)
        self.shape = (self._layout.shape[0], self._layout.shape[1])
        self._stored = self._open_features()  # now, so that damage is found on opening

    def __repr__(self) -> str:
        return f"<dfs store {self.location}: {self.shape[0]:,} rows, {self.shape[1]:,} features>"

    def __fspath__(self) -> str:
        return self.path

    def __getstate__(self) -> dict[str, Any]:
        """Leave out the credentials, and the open arrays, which hold them too."""
        state = {name: value for name, value in vars(self).items() if name not in ("_stored", "X")}
        path = self.path if self.location.is_local else PrivateUrl(self.path)
        return state | {"path": path, "location": Location(path, PrivateOptions(self.location.options))}

    @cached_property
    def _stored(self) -> Source:
        return self._open_features()

    def _open_features(self) -> Source:
        if self._layout.bands is None:
            return ZarrSource(self._array("X"))
        data, indices, indptr, counts = (
            ZarrVector.of(self._array(f"X_{name}")) for name in (*Compressed._fields, "counts")
        )
        return CompressedSource(Compressed(data, indices, indptr), self.shape, bands=self._layout.bands, counts=counts)

    @property
    def source(self) -> Source:
        """The features as tasks read them: sparse, or small integers, if they are stored so."""
        return self._stored if self._layout.missing is None else MissingCoded(self._stored, self._layout.missing)

    @cached_property
    def X(self) -> zarr.Array:
        """The features as a dense, read-only zarr array of floats. A lost or damaged chunk raises ``DfsError``."""
        if isinstance(self._stored, ZarrSource) and self._stored.dtype.kind == "f":
            return self._stored.array
        return as_zarr_array(self.source, np.dtype(self._layout.dtype), str(self.location))

    @cached_property
    def y(self) -> np.ndarray | None:
        """One entry per stored row, or one row for several targets. NaN or empty text where there is no label."""
        columns = [self.column(name) for name in self.target_names]
        if len(columns) < 2:
            return columns[0] if columns else None
        if any(column.dtype.kind not in "biuf" for column in columns):
            raise DfsError(
                f"The targets of {self.location} ({some_of(self.target_names)}) are not all numeric, so they cannot be "
                "used jointly. Choose one with --target, or with store.column(name)."
            )
        return np.column_stack(columns)

    @cached_property
    def labelled(self) -> np.ndarray:
        """Whether each row has a value for every target."""
        labelled = np.full(self.shape[0], bool(self.target_names))
        for name in self.target_names:
            labelled &= is_present(self._column(name))
        return labelled

    @cached_property
    def feature_names(self) -> np.ndarray:
        """The name of each column of ``X``."""
        return self._read("feature_names")

    @cached_property
    def schema(self) -> Schema:
        """The features' names, the levels of those that are categories, and those that are never ranked."""
        entries = list(map(json.loads, self._read("schema"))) if "schema" in self._description.arrays else []
        levels = {each["column"]: np.array(each["levels"], object) for each in entries if "levels" in each}
        passed_over = {each["column"]: each["passed_over"] for each in entries if "passed_over" in each}
        integers = frozenset(column for each in entries for column in each.get("integers", ()))
        return Schema(self.feature_names, levels, passed_over, integers)

    @cached_property
    def sample_ids(self) -> np.ndarray | None:
        """The name of each row, if known."""
        return self._read("sample_ids") if "sample_ids" in self._description.arrays else None

    @cached_property
    def groups(self) -> np.ndarray | None:
        """The group of each row, such as its speaker, if known."""
        return _plain_text(self._read("groups")) if "groups" in self._description.arrays else None

    def column(self, name: str) -> np.ndarray:
        """Return the target, or the other per-row column, called ``name``, as numbers or as text."""
        return _plain_text(self._column(name))

    def _column(self, name: str) -> np.ndarray:
        if name in self._description.columns:
            return self._read(self._description.columns[name])
        if name not in self.target_names:
            raise DfsError(
                f"{self.location} has no target {name!r}; it has {some_of(self.column_names) or 'none'}. "
                "To store a column as a target, name it with --target when you ingest."
            )
        position = self.target_names.index(name)
        if "y" not in self._description.arrays:
            return self._read(f"y_{position}")
        return self._joint_targets.reshape(self.shape[0], -1)[:, position]

    @cached_property
    def _joint_targets(self) -> np.ndarray:
        return self._read("y")

    def contents(self) -> Contents:
        """Return all that the store holds. The features stay where they are."""
        return Contents(
            self.source,
            self.schema,
            columns={name: self._column(name) for name in self.column_names},
            roles={role: list(names) for role, names in self._description.roles.items()},
            target_tasks=dict(self.target_tasks),
            task=self.task,
            sample_ids=self.sample_ids,
            notes=list(self.notes),
            matrix=self._description.matrix,
        )

    def verify(self) -> None:
        """Read every chunk of every array, and raise ``DfsError`` at the first that is lost, damaged or foreign."""
        for name in self._description.arrays:
            reader = BlockReader.of_chunks(self._array(name))
            for position in np.ndindex(reader.array.cdata_shape):
                reader(position)

    def _read(self, name: str) -> np.ndarray:
        values = np.asarray(self._array(name)[...])
        return values.astype(object) if values.dtype.kind == "T" else values

    def _array(self, name: str) -> zarr.Array:
        content = (self.location / name / METADATA).read()
        try:
            metadata = json.loads(content or b"")
            if self._is_as_written(name, metadata):
                array = zarr.Array.from_dict(StorePath(self.location.zarr_store(), name), metadata)
                return checked(array, Witness(METADATA, self.identity))
        except (ValueError, KeyError, TypeError, IndexError):
            pass
        if (now := read_description(self.location)) is None and (self.location / UNFINISHED).read() is None:
            raise faults.unseen(self.location)
        if now is None or now.get("identity") != self.identity:
            raise faults.replaced(self.location)
        raise damaged_metadata(self.location, name)

    def _is_as_written(self, name: str, metadata: dict[str, Any]) -> bool:
        if not metadata["attributes"][EVERY_CHUNK_WRITTEN]:
            return False
        if self._description.format_version > 1:
            return array_digest(metadata) == self._description.digests[name]
        # Format 1 has no digests, but always wrote these the same way.
        is_float = metadata["data_type"].startswith("float")
        return (
            IDENTITY not in metadata["attributes"]
            and metadata["shape"] == self._description.arrays[name]
            and metadata["codecs"][0].get("configuration", {}).get("endian", "little") == "little"
            and metadata["codecs"][-1]["name"] == "crc32c"
            and metadata["chunk_key_encoding"] == {"name": "default", "configuration": {"separator": "/"}}
            and is_float == (metadata["fill_value"] == "NaN")
            and (name != "X" or metadata["chunk_grid"]["configuration"]["chunk_shape"] == _strips(metadata["shape"]))
        )


def _strips(shape: list[int]) -> list[int]:
    return [min(length, STRIP) for length in shape]


def _plain_text(values: np.ndarray) -> np.ndarray:
    is_short_text = values.dtype == object and max(map(len, values)) <= _LONGEST_FIXED_TEXT
    return values.astype(str) if is_short_text else values


def open_store(path: PathLike, storage_options: StorageOptions = None) -> Store:
    """Open a store made by :func:`dfs.ingest`, read-only.

    Parameters
    ----------
    path : str or path
        A folder, or a URL such as ``s3://bucket/features.zarr``.
    storage_options : dict, optional
        Passed to fsspec for a URL.
    """
    if isinstance(path, Store):
        return path
    location = Location.of(path, storage_options)
    if (found := read_description(location)) is None:
        raise DfsError(_why_not_a_store(location))
    return Store(location, Description.of(found, location))


def _why_not_a_store(location: Location) -> str:
    with location.explaining("read"):
        if not location.fs.exists(location.path):
            return f"{location} does not exist. Check the path."
        if location.fs.exists((location / UNFINISHED).path):
            return f"{location} is unfinished: its ingest was interrupted or is still running. Ingest the data again."
    return f"{location} is not a dfs store, or its {METADATA} is damaged. Make a store with `dfs ingest`."
