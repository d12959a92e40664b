"""From a file or an array to a store, what a store holds in a few lines, and the part that a ranking selects."""

import os
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from dfs.errors import DfsError, readable_size, some_of
from dfs.ingestion.opening import features_only, make_request, read_table, sources_of
from dfs.store.contents import Contents, is_present
from dfs.store.locations import Location, PathLike, StorageOptions
from dfs.store.outputs import check_harmless
from dfs.store.publish import check_destination

if TYPE_CHECKING:
    from dfs.store.reader import Store

_MOST_SHOWN = 10


def ingest(
    source: Any,
    store: PathLike,
    target: Any = None,
    *,
    y: Any = None,
    labels: Any = None,
    groups: Any = None,
    event: Any = None,
    covariates: Any = None,
    drop: str | Sequence[str] | None = None,
    keep: str | Sequence[str] | None = None,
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
) -> "Store":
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
    event : str or array of shape (n_samples,)
        Whether each row's time, which is the target, ends in an event rather than being censored.
    covariates : str, list of str, array or frame
        What rankings of this store are adjusted for.
    drop, keep, categorical : str or list of str
        Columns to leave out, to rank although they look like identifiers, and to take as categories exactly as written.
    transpose : bool
        Whether the source has features in rows.
    task : {"auto", "classification", "regression", "survival"}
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
    from dfs.store.writer import write_store  # zarr is slow to import, and a command on a small file needs none

    if target is not None and y is not None:
        raise DfsError("Both target and y are given. Give the target once.")
    if not isinstance(store, str | os.PathLike):
        raise DfsError(f"store is a {type(store).__name__}; give the path to write to, as in ingest(X, 'X.zarr', y=y).")
    location = Location.of(store, storage_options)
    options = {
        "labels": labels,
        "drop": drop,
        "keep": keep,
        "transpose": transpose,
        "task": task,
        "feature_names": feature_names,
        "categorical": categorical,
        "header": header,
        "key": key,
        "encoding": encoding,
        "decimal": decimal,
        "need_target": need_target,
        "storage_options": storage_options,
        # Temporary files are as large as the store, so they go on its disk rather than in /tmp, which may be memory.
        "scratch": os.path.dirname(location.path) if location.is_local else None,
        "read_once": True,
    }
    columns = {"y": target if y is None else y, "groups": groups, "sample_ids": sample_ids}
    columns |= {"event": event, "covariates": covariates}
    request, given = make_request(columns, options)
    check_harmless(location, [each for each in (*sources_of(source), labels) if isinstance(each, str | os.PathLike)])
    check_destination(location)
    with request.open_files:
        return write_store(features_only(read_table(source, request, given)), location)


def summary(table: Contents, n_missing: int | None = None) -> str:
    """Describe the shape, the targets, the missing values and whatever was left out or assumed."""
    (n_rows, n_features), dtype, targets = table.X.shape, table.X.dtype, list(table.targets)
    size = readable_size(n_rows * n_features * dtype.itemsize)
    size = size if table.X.n_stored is None else f"sparse, {table.X.n_stored:,} values"
    lines = [f"{n_rows:,} rows x {n_features:,} features ({dtype}, {size})"]
    if table.task is not None and len(targets) > 1:
        lines.append(f"{len(targets):,} targets, used jointly: {some_of(targets)}")
    else:
        lines += [_describe_target(table, name) for name in targets[:_MOST_SHOWN]] or ["No target"]
    if targets and (n_unlabelled := np.count_nonzero(~table.complete("y"))):
        lines.append(f"Rows without a target: {n_unlabelled:,} (stored, and left out of a fit)")
    if table.groups is not None:
        lines.append(f"Groups: {len(set(table.groups[is_present(table.groups)].tolist())):,}")
    if n_missing is not None:
        lines.append(f"Missing values: {n_missing:,}" + " (each counts as its column's mean)" * bool(n_missing))
    return "\n".join(lines + table.notes)


def _describe_target(table: Contents, name: str) -> str:
    values, task = table.columns[name][is_present(table.columns[name])], table.target_tasks[name]
    if not len(values):
        return f"Target {name!r}: no values"
    if table.task == "survival":
        event = table.roles["event"][0]
        return f"Target {name!r}: survival, with {np.count_nonzero(table.columns[event] == 1):,} events in {event!r}"
    if task != "classification":
        return f"Target {name!r}: {task or 'classes or a score'}, from {values.min():g} to {values.max():g}"
    classes, counts = np.unique(values, return_counts=True)
    texts = [f"{each:g}" if isinstance(each, float) else str(each) for each in classes[:_MOST_SHOWN].tolist()]
    shown = ", ".join(f"{text} ({count:,})" for text, count in zip(texts, counts, strict=False))
    return f"Target {name!r}: classification, {len(classes):,} classes: {shown}" + ", ..." * (
        len(classes) > _MOST_SHOWN
    )


def leading(table: Contents, k: int | None) -> Contents:
    """Return the first ``k`` features of a table that was opened in a ranking's order."""
    n_features, schema = table.X.shape[1], table.schema
    if (k := k or n_features) > n_features:
        raise DfsError(f"The ranking lists only {n_features:,} features. Select fewer, or rank again with a larger -k.")
    return replace(table, X=table.X.view(columns=range(k)), schema=schema.take(np.arange(k)))
