"""Reading a dfs store. docs/store-format.md describes the format."""

import json
from functools import cached_property
from typing import Any

import numpy as np
import zarr

from dfs.data.dataset import Schema
from dfs.data.targets import Task
from dfs.errors import DfsError, some_of
from dfs.store.chunks import EVERY_CHUNK_WRITTEN, RESTORE, checked
from dfs.store.contents import Contents, is_present
from dfs.store.locations import Location, PathLike, StorageOptions
from dfs.store.source import ZarrSource

FORMAT_VERSION = 1
METADATA = "zarr.json"
UNFINISHED = "dfs-unfinished"


class Store:
    """A table made by :func:`dfs.ingest`. Use :func:`dfs.open_store` to get one.

    Attributes
    ----------
    path : str
        Its absolute path or URL.
    X : zarr.Array of shape (n_samples, n_features)
        Read-only. Reading a lost or damaged chunk raises ``DfsError``.
    target_names : list of str
        Empty if the store has no target.
    task : {"classification", "regression"} or None
        None if there is no target, or there are targets of different kinds.
    target_tasks : dict
        The task of each target taken alone, None where it could be either.
    identity : str
        Different for every ingest.
    """

    def __init__(self, location: Location, description: dict[str, Any]) -> None:
        self.location = location
        self.path = location.path
        self.identity: str = description["identity"]
        self.task: Task | None = description["task"]
        self.target_tasks: dict[str, Task | None] = {each["name"]: each["task"] for each in description["targets"]}
        self.target_names = list(self.target_tasks)
        self.groups_name: str = description["groups_name"]
        self.n_missing: int = description["n_missing"]
        self.notes: list[str] = description["notes"]
        self._shapes: dict[str, list[int]] = description["arrays"]
        self.X = self._array("X")
        self.shape = (self.X.shape[0], self.X.shape[1])

    def __repr__(self) -> str:
        return f"<dfs store {self.location}: {self.shape[0]:,} rows, {self.shape[1]:,} features>"

    def __fspath__(self) -> str:
        return self.path

    @cached_property
    def y(self) -> np.ndarray | None:
        """One entry per stored row, or one row for several targets. NaN or empty text where there is no label."""
        if "y" in self._shapes:
            return self._joint_targets
        columns = [self.column(name) for name in self.target_names]
        if len(columns) < 2:
            return columns[0] if columns else None
        if any(column.dtype.kind == "U" for column in columns):
            raise DfsError(
                f"The targets of {self.location} ({some_of(self.target_names)}) are not all numeric, so they cannot be "
                "used jointly. Choose one with --target, or with store.column(name)."
            )
        return np.column_stack(columns)

    @cached_property
    def _joint_targets(self) -> np.ndarray:
        return self._read("y", str)

    @cached_property
    def labelled(self) -> np.ndarray:
        """Whether each row has a value for every target."""
        labelled = np.full(self.shape[0], bool(self.target_names))
        for name in self.target_names:
            labelled &= is_present(self.column(name))
        return labelled

    @cached_property
    def feature_names(self) -> np.ndarray:
        """The name of each column of ``X``."""
        return self._read("feature_names", object)

    @cached_property
    def sample_ids(self) -> np.ndarray | None:
        """The name of each row, if known."""
        return self._values("sample_ids", object)

    @cached_property
    def groups(self) -> np.ndarray | None:
        """The group of each row, such as its speaker, if known."""
        return self._values("groups", str)

    def column(self, name: str) -> np.ndarray:
        """Return the target called ``name``, as numbers or as text."""
        if name not in self.target_names:
            raise DfsError(
                f"{self.location} has no target {name!r}; it has {some_of(self.target_names) or 'none'}. "
                "To store a column as a target, name it with --target when you ingest."
            )
        position = self.target_names.index(name)
        if "y" not in self._shapes:
            return self._read(f"y_{position}", str)
        return self._joint_targets.reshape(self.shape[0], -1)[:, position]

    def contents(self) -> Contents:
        """Return all that the store holds. The features stay where they are."""
        columns = {name: self.column(name) for name in self.target_names}
        roles = {"y": self.target_names} if columns else {}
        if self.groups is not None:
            columns.setdefault(self.groups_name, self.groups)
            roles["groups"] = [self.groups_name]
        columns = {name: each.astype(object) if each.dtype.kind == "U" else each for name, each in columns.items()}
        described = (columns, roles, self.target_tasks, self.task, self.sample_ids, self.notes)
        return Contents(ZarrSource(self.X), Schema(self.feature_names), *described)

    def _values(self, name: str, text_type: type) -> np.ndarray | None:
        return self._read(name, text_type) if name in self._shapes else None

    def _read(self, name: str, text_type: type) -> np.ndarray:
        values = np.asarray(self._array(name)[...])
        return values.astype(object).astype(text_type) if values.dtype.kind == "T" else values

    def _array(self, name: str) -> zarr.Array:
        damaged = DfsError(f"{name}/{METADATA} of {self.location} is missing or damaged. {RESTORE}")
        with self.location.explaining("read"):
            try:
                array = zarr.open_array(self.location.zarr_store(read_only=True), path=name, mode="r", zarr_format=3)
            except (FileNotFoundError, ValueError, KeyError, TypeError):
                raise damaged from None
        if list(array.shape) != self._shapes[name] or not array.attrs.get(EVERY_CHUNK_WRITTEN):
            raise damaged
        return checked(array)


def _description(location: Location) -> Any:
    """Return the dfs attributes of the group at ``location``, or None if there is no such group."""
    with location.explaining("read"):
        try:
            return json.loads(location.fs.cat_file((location / METADATA).path))["attributes"]["dfs"]
        except (FileNotFoundError, NotADirectoryError, ValueError, KeyError, TypeError):
            return None


def is_store(path: PathLike, storage_options: StorageOptions = None) -> bool:
    """Tell whether a path or URL holds a finished dfs store, of any format version."""
    return isinstance(path, Store) or _description(Location.of(path, storage_options)) is not None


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
    description = _description(location)
    if description is None:
        raise DfsError(_why_not_a_store(location))
    try:
        if description["format_version"] > FORMAT_VERSION:
            raise DfsError(
                f"{location} has store format {description['format_version']}, and this dfs reads up to "
                f"{FORMAT_VERSION}. Upgrade dfs, or ingest the data again."
            )
        return Store(location, description)
    except (KeyError, TypeError):
        raise DfsError(f"{METADATA} of {location} is damaged. {RESTORE}") from None


def _why_not_a_store(location: Location) -> str:
    with location.explaining("read"):
        if not location.fs.exists(location.path):
            return f"{location} does not exist. Check the path."
        if location.fs.exists((location / UNFINISHED).path):
            return f"{location} is unfinished: its ingest was interrupted or is still running. Ingest the data again."
    return f"{location} is not a dfs store, or its {METADATA} is damaged. Make a store with `dfs ingest`."
