"""From a file or an array to a store."""

import os
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

import numpy as np

from dfs.data.targets import TASKS
from dfs.errors import DfsError
from dfs.ingestion.append import appended
from dfs.ingestion.bookkeeping import leave_out_bookkeeping
from dfs.ingestion.columns import Column, as_text, columns_of
from dfs.ingestion.features import features_of
from dfs.ingestion.formats import read_source
from dfs.ingestion.names import matching
from dfs.ingestion.outcomes import stored_groups, stored_target, tasks_of
from dfs.ingestion.raw_table import RawTable
from dfs.ingestion.request import Request
from dfs.ingestion.roles import assign_roles, leave_out_copies, missing_target, name_rows
from dfs.store.contents import Contents
from dfs.store.locations import Location, PathLike, StorageOptions
from dfs.store.outputs import check_harmless
from dfs.store.publish import check_destination
from dfs.store.reader import Store
from dfs.store.writer import write_store


def ingest(
    source: Any,
    store: PathLike,
    target: Any = None,
    *,
    y: Any = None,
    labels: Any = None,
    groups: Any = None,
    drop: str | Sequence[str] | None = None,
    transpose: bool = False,
    task: str | None = None,
    feature_names: Sequence[str] | None = None,
    sample_ids: Any = None,
    categorical: str | Sequence[str] | None = None,
    header: bool | None = None,
    key: str | None = None,
    encoding: str | None = None,
    decimal: str | None = None,
    need_target: bool | None = None,
    storage_options: StorageOptions = None,
) -> Store:
    """Write a table as a store, in bounded memory, and return the store.

    Columns are named exactly, or without regard to case and spacing, or by a pattern with ``*`` and ``?``.

    Parameters
    ----------
    source : path, URL, array, sparse matrix or frame, or a list of these
        Several are appended as rows, with columns matched by name. docs/input-files.md lists the formats.
    store : path or URL
        Where to write. An existing dfs store, unless it is a source, is replaced once the new one is complete.
        Nothing else ever is.
    target : str, list of str, or array
        The target's columns, or its values. By default an ARFF file's last attribute, or an array called ``y``.
    y : array of shape (n_samples,) or (n_samples, n_targets)
        The target's values. NaN or None marks a row without a label.
    labels : path or frame
        A table of targets and groups, joined by sample name.
    groups, sample_ids : str or array of shape (n_samples,)
        A column's name, or the values.
    drop, categorical : str or list of str
        Columns to leave out, and columns to take as categories exactly as written.
    transpose : bool
        Whether the source has features in rows.
    task : {"auto", "classification", "regression"}
    feature_names : list of str
        One name for each column of the source.
    header : bool
        Whether a delimited file's first row holds names. By default its content decides.
    key : str
        The array, layer or sheet to read from a file that has several.
    encoding : str
        Of text files. By default UTF-8.
    decimal : {".", ","}
        The decimal mark. If given, the other one is taken to mark thousands, also in 1,234.
    need_target : bool
        Whether to refuse data without a target. By default only files are refused.
    storage_options : dict
        Passed to fsspec for every URL.
    """
    sources = _sources(source)
    if task is not None and task not in TASKS:
        raise DfsError(f"task is {task!r}; choose one of {', '.join(TASKS)}.")
    if decimal not in (None, ".", ","):
        raise DfsError(f"decimal is {decimal!r}; choose '.' or ','.")
    if target is not None and y is not None:
        raise DfsError("Both target and y are given. Give the target once.")
    if isinstance(y, str) or not _could_be_names(target):
        target, y = y, target
    if not isinstance(store, str | os.PathLike):
        raise DfsError(f"store is a {type(store).__name__}; give the path to write to, as in ingest(X, 'X.zarr', y=y).")
    location = Location.of(store, storage_options)
    check_harmless(location, [each for each in (*sources, labels) if isinstance(each, str | os.PathLike)])
    check_destination(location)
    with ExitStack() as stack:
        request = Request(
            stack.enter_context(_scratch_folder(location)),
            stack,
            targets=_patterns(target),
            groups=_patterns(groups) if isinstance(groups, str) else (),
            ids=_patterns(sample_ids) if isinstance(sample_ids, str) else (),
            drop=_patterns(drop),
            categorical=_patterns(categorical),
            transpose=transpose,
            header=header,
            key=key,
            encoding=encoding,
            decimal=decimal,
            storage_options=storage_options,
        )
        data = appended([_read_data(each, feature_names, request) for each in sources])
        if _are_labels(target, data):
            y, request = target, replace(request, targets=())
        if sample_ids is not None and not request.ids:
            data.sample_ids = _vector(sample_ids, data, "sample_ids")[1].texts()
        labels_request = replace(request, is_labels=True, transpose=False, header=None, key=None)
        label_table = None if labels is None else read_source(labels, labels_request)
        roles = assign_roles(data, label_table, request, default_target=y is None)
        if y is not None:
            roles.targets = columns_of(y, data.n_rows, "y")
        if groups is not None and not request.groups:
            roles.groups = dict([_vector(groups, data, "groups")])
        leave_out_copies(data, [y, groups, sample_ids])
        X, names = features_of(data, roles.taken)
        if not roles.targets and (isinstance(sources[0], str | os.PathLike) if need_target is None else need_target):
            raise missing_target(data)

        if task in (None, "auto") and list(roles.targets) == data.default_targets:
            task = data.default_task
        joint, tasks = tasks_of(roles.targets, task, must_decide=need_target is not False)
        targets = {name: stored_target(column, tasks[name]) for name, column in roles.targets.items()}
        contents = Contents(X, names, targets, tasks, joint, data.sample_ids, notes=data.notes)
        for name, column in roles.groups.items():
            contents.groups_name, contents.groups = name, stored_groups(column)
        return write_store(contents, location)


def _sources(source: Any) -> list[Any]:
    if not isinstance(source, list | tuple):
        return [source]
    if not source:
        raise DfsError("There is nothing to ingest: the list of sources is empty.")
    is_one_row = not isinstance(source[0], str | os.PathLike) and len(getattr(source[0], "shape", [0])) == 1
    return [source] if is_one_row else list(source)


def _could_be_names(target: Any) -> bool:
    is_list = isinstance(target, list | tuple)
    return (
        target is None or isinstance(target, str | int) or (is_list and all(isinstance(name, str) for name in target))
    )


def _are_labels(target: Any, data: RawTable) -> bool:
    """Tell a list of text labels from a list of column names."""
    return (
        isinstance(target, list | tuple) and len(target) == data.n_rows > 1 and not matching(target[:2], data.all_names)
    )


def _patterns(names: Any) -> tuple[str, ...]:
    if names is None:
        return ()
    return tuple(dict.fromkeys(map(str, [names] if isinstance(names, str | int) else names)))


def _scratch_folder(location: Location) -> tempfile.TemporaryDirectory[str]:
    """Temporary files are as large as the store, so they go on its disk rather than in /tmp, which may be memory."""
    parent = os.path.dirname(location.path) if location.is_local else None
    with location.explaining("write"):
        if parent:
            os.makedirs(parent, exist_ok=True)
        return tempfile.TemporaryDirectory(prefix="dfs-scratch-", dir=parent)


def _read_data(source: Any, feature_names: Sequence[str] | None, request: Request) -> RawTable:
    table = read_source(source, request)
    if not table.n_rows:
        raise DfsError(f"{table.source} has no rows of data.")
    if feature_names is not None:
        if len(feature_names) != len(table.names):
            raise DfsError(f"feature_names has {len(feature_names):,} names for {len(table.names):,} columns.")
        table.names = [as_text(name) for name in feature_names]
    name_rows(table, request)
    leave_out_bookkeeping(table, request)
    return table


def _vector(values: Any, data: RawTable, what: str) -> tuple[str, Column]:
    columns = columns_of(values, data.n_rows, what)
    if len(columns) != 1:
        raise DfsError(f"{what} has shape {np.shape(values)}; give one value per sample.")
    return columns.popitem()
