"""One table given to `evaluate`, with the vectors that describe its rows."""

import os
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

import dfs
from dfs.data.source import Source
from dfs.errors import DfsError, some_of
from dfs.ingestion.names import matching
from dfs.ingestion.opening import open_features
from dfs.ingestion.outcomes import retargeted
from dfs.ingestion.targets import target_array
from dfs.store.locations import Location, StorageOptions
from dfs.store.reader import METADATA, Store, is_store

VECTORS = ("y", "groups", "rank_by", "recordings", "split")
_STORED_APART = ("groups", "sample_ids")  # a store keeps these beside its targets


@dataclass
class Part:
    """A table, and an array with one entry per row for each of `VECTORS` that it has."""

    source: Source
    feature_names: np.ndarray | None
    vectors: dict[str, np.ndarray]
    task: str | None  # of y, where its container says


def named_columns(wanted: Any) -> list[str]:
    """Return the column names in ``wanted``, which is a name, or else values."""
    return [wanted] if isinstance(wanted, str) else []


def columns_to_store(targets: Sequence[str], wanted: Mapping[str, Any]) -> list[str]:
    """Return the columns of a file to ingest as targets, so that none of those named passes for a feature."""
    others = [name for role in VECTORS[2:] for name in named_columns(wanted.get(role))]
    kept_anyway = (*_STORED_APART, *named_columns(wanted.get("groups")))
    return list(dict.fromkeys([*targets, *(name for name in others if name not in kept_anyway)]))


def open_part(
    X: Any, wanted: Mapping[str, Any], task: str | None, storage_options: StorageOptions, cleanup: ExitStack
) -> Part:
    """Open a container, store or file. Each entry of ``wanted`` is values, or the name of a column of ``X``."""
    wanted = {role: value for role, value in wanted.items() if value is not None}
    if isinstance(X, str | os.PathLike) and not _is_zarr(X, storage_options):
        X = _ingested(X, wanted, task, storage_options, cleanup)
    elif hasattr(X, "columns"):
        X, wanted = _take_out_columns(X, wanted)
    source, names, store = open_features(X, None if storage_options is None else dict(storage_options))
    if store is not None:
        wanted, task = _look_up(store, wanted, task)
    if "y" not in wanted:
        raise DfsError("There is no target to predict. Give y (--target): its values, or the name of its column.")
    if str(getattr(wanted["y"], "dtype", "")).lower().startswith(("categor", "enum")):
        task = task or "classification"
    vectors = {role: _vector(role, value, source.shape[0]) for role, value in wanted.items()}
    return Part(source, names, vectors, task)


def _is_zarr(path: Any, storage_options: StorageOptions) -> bool:
    if is_store(path, storage_options):
        return True
    location = Location.of(path, storage_options)
    with location.explaining("read"):
        return any(location.fs.isfile((location / name).path) for name in (METADATA, ".zarray"))


def _ingested(
    path: Any, wanted: dict[str, Any], task: str | None, options: StorageOptions, cleanup: ExitStack
) -> Store:
    store = os.path.join(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="dfs-")), "input.zarr")
    targets = columns_to_store(named_columns(wanted.get("y")), wanted)
    return dfs.ingest(
        path,
        store,
        targets or None,
        groups=next(iter(named_columns(wanted.get("groups"))), None),
        task=task if len(targets) < 2 else None,  # it is the task of y alone
        need_target=isinstance(wanted.get("y", ""), str),
        storage_options=options,
    )


def _take_out_columns(frame: Any, wanted: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    named = {role: name for role, name in wanted.items() if isinstance(name, str)}
    if named.get("recordings") == "groups" and "groups" in named:
        named["recordings"] = named["groups"]
    if unknown := [name for name in named.values() if name not in frame.columns]:
        raise DfsError(f"X has no column {some_of(unknown)}. Its columns are {some_of(frame.columns)}.")
    taken = {*named.values(), *(name for values in wanted.values() for name in _own_columns(frame, values))}
    features = frame[[name for name in frame.columns if name not in taken]] if taken else frame
    return features, wanted | {role: frame[name] for role, name in named.items()}


def _own_columns(frame: Any, values: Any) -> list[Any]:
    """Return the columns that ``values`` was taken from, as in ``evaluate(frame, frame["label"])``."""
    series = [values[name] for name in values.columns] if hasattr(values, "columns") else [values]
    named = [each for each in series if getattr(each, "name", None) in list(frame.columns)]
    return [each.name for each in named if pd.Series(_array(each)).equals(pd.Series(_array(frame[each.name])))]


def _array(values: Any) -> np.ndarray:
    values = values.compute() if hasattr(values, "compute") else values
    # As objects, missing values stay missing; NumPy would spell out a NaN among text, and drop a mask.
    if isinstance(values, list | tuple | np.ma.MaskedArray):
        return np.array(values.tolist() if isinstance(values, np.ndarray) else values, object)
    return np.asarray(values.toarray() if hasattr(values, "toarray") else values)


def _look_up(store: Store, wanted: dict[str, Any], task: str | None) -> tuple[dict[str, Any], str | None]:
    found: dict[str, Any] = {} if store.groups is None else {"groups": store.groups}
    used = set()
    for role, value in wanted.items():
        if role != "y" and isinstance(value, str):
            name = next((store.target_names[i] for i in matching([value], store.target_names)), value)
            used.add(name)
            value = _stored(store, name)
        found[role] = value
    targets = named_columns(wanted["y"]) if "y" in wanted else [n for n in store.target_names if n not in used]
    if targets:
        view = retargeted(store, targets, task)
        if view is None:
            raise DfsError(f"The store has no target {some_of(targets)}; it has {some_of(store.target_names)}.")
        found["y"], task = view.y, view.task
    return found, task


def _stored(store: Store, name: str) -> np.ndarray:
    if name not in (*_STORED_APART, store.groups_name):
        return store.column(name)
    values = store.sample_ids if name == "sample_ids" else store.groups
    if values is None:
        raise DfsError(f"The data has no {name}. Name their column (--groups or --id) when you ingest it.")
    return values


def _vector(role: str, values: Any, n_rows: int) -> np.ndarray:
    if isinstance(values, str):
        raise DfsError(f"{role} is the name {values!r}, but this X has no named columns. Give one value per row.")
    array = _array(values)
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.shape[:1] != (n_rows,) or array.ndim > (2 if role in ("y", "rank_by") else 1):
        raise DfsError(f"X has {n_rows:,} rows but {role} has shape {array.shape}. Give one value per row.")
    return array


def known_rows(values: np.ndarray) -> np.ndarray:
    """Mark the rows in which nothing is missing: NaN, None or empty text."""
    cells = pd.DataFrame(values)
    return (cells.notna() & (cells != "")).all(axis=1).to_numpy()


def labels_of(values: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Return some rows of a target, checked, with bytes as text."""
    labels = target_array(values, rows)[0]
    return np.char.decode(labels, errors="replace") if labels.dtype.kind == "S" else labels
