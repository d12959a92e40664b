"""The one way in. `open_table` reads any input, for fits, evaluations, ingest and the commands alike."""

import os
import weakref
from collections.abc import Mapping
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np

from dfs.data.arrays import SlicedSource
from dfs.data.dataset import Dataset, Schema
from dfs.data.source import Container, Source
from dfs.data.targets import TASKS, Task
from dfs.errors import DfsError, counted
from dfs.ingestion import limits
from dfs.ingestion.columns import Column, as_text, covariate_notes, covariates_of, times_of
from dfs.ingestion.formats import one_thread_at_a_time, read_files, read_source
from dfs.ingestion.guesses import features_of, leave_out_identifiers, take_column_called_groups
from dfs.ingestion.later import features_like
from dfs.ingestion.plink_codes import decoded_target
from dfs.ingestion.raw_table import RawTable
from dfs.ingestion.request import Request, fold, matching
from dfs.ingestion.reshaping import appended
from dfs.ingestion.roles import SEVERAL, assign_roles, missing_target, name_rows
from dfs.ingestion.targets import (
    encode_target,
    refuse_target_as_covariate,
    split_survival,
    stored_groups,
    stored_target,
    tasks_of,
)
from dfs.parameters import Columns, Scheduler, check_choice
from dfs.store.contents import Contents
from dfs.store.locations import Location, StorageOptions


def open_table(X: Any, columns: Mapping[str, Any] | None = None, **options: Any) -> Contents:
    """Open a container, a store, a file, a list of these, or a table that is already open.

    ``columns`` gives each role, such as "y" or "groups", as values or as the names of columns of ``X``. The
    ``options`` are the fields of `Request`. Temporary files last as long as the features are referred to.
    """
    request, given = make_request(columns or {}, options)
    with one_thread_at_a_time(X), request.open_files as open_files:
        contents = read_table(X, request, given)
        if not _is_quick(contents.X):
            contents.X = _copied(contents, request)
        weakref.finalize(_first_leaf(contents.X), open_files.pop_all().close)
    return contents


def open_dataset(
    X: Any,
    y: Any = None,
    *,
    groups: Any = None,
    sample_weight: Any = None,
    covariates: Any = None,
    order: Any = None,
    keep: Columns = None,
    key: str | None = None,
    task: str = "auto",
    storage_options: StorageOptions = None,
    scheduler: Scheduler = None,
) -> Dataset:
    """Validate a fit's inputs. Rows that lack the table's own target, and rows of zero weight, are left out."""
    if isinstance(X, Dataset):
        return X
    columns = {"y": y, "groups": groups, "sample_weight": sample_weight, "covariates": covariates, "order": order}
    table = open_table(X, columns, key=key, keep=keep, task=task, storage_options=storage_options, scheduler=scheduler)
    if "y" not in table.roles:
        raise DfsError("This estimator requires y to be passed, but the target y is None, and X has no target.")
    labelled = table.complete("y") & (table.complete("event") if "event" in table.roles else True)
    weights = table.values_of("sample_weight")
    if weights is not None and (weights.dtype == object or not (np.isfinite(weights) & (weights >= 0)).all()):
        raise DfsError("sample_weight must be finite and not negative.")
    has_weight = np.ones_like(labelled) if weights is None else weights > 0
    if (lacking := has_weight & ~labelled).any():
        if y is not None and not _are_names("y", y):
            raise DfsError(f"y is NaN or missing in row {lacking.argmax()} (counting from 0). Leave it out of X and y.")
        table.notes.append(f"Left out {counted(lacking.sum(), 'row')} without a target")
    if not (has_weight & labelled).any():
        raise DfsError("No row has both a target and a weight above zero, so there is nothing to fit.")
    return dataset_of(table, np.flatnonzero(has_weight & labelled))


def dataset_of(table: Contents, rows: np.ndarray) -> Dataset:
    """Return some rows of an open table, which must all have a target, as a fit sees them."""
    targets = [table.columns[name][rows] for role in ("y", "event") for name in table.roles.get(role, ())]
    if (weights := table.values_of("sample_weight")) is not None:
        weights = weights[rows].astype(np.float64) / min(1.0, weights[rows].mean(dtype=np.float64))
    order = table.values_of("order")
    covariates = {name: table.columns[name][rows] for name in table.roles.get("covariates", ())}
    return Dataset(
        source=table.X.view(None if len(rows) == table.X.shape[0] else rows),
        schema=table.schema,
        notes=(*table.notes, *covariate_notes(covariates)),
        target=encode_target(np.column_stack(targets) if targets[1:] else targets[0], table.task),
        groups=None if table.groups is None else table.groups[rows],
        groups_name=None if table.groups is None else table.groups_name,
        weights=None if weights is None or (weights == 1).all() else weights,
        covariates=covariates_of(covariates) if covariates else None,
        order=None if order is None else times_of(order[rows]),
        matrix=table.matrix,
        key=table.key,
        row_columns=tuple(table.columns),
    )


def open_features(
    X: Any, storage_options: StorageOptions = None, scheduler: Scheduler = None, matrix: str | None = None
) -> tuple[Source, np.ndarray | None]:
    """Return the features of ``X`` alone, and their names if they have any."""
    options = {"storage_options": storage_options, "scheduler": scheduler, "matrix": matrix}
    table = open_table(X, None, need_target=False, guess=False, **options)
    return table.X, table.schema.names


def make_request(columns: Mapping[str, Any], options: Mapping[str, Any]) -> tuple[Request, dict[str, Any]]:
    """Return the checked options with the columns that are given by name, and the columns given as values."""
    options = {name: value for name, value in options.items() if value is not None}
    check_choice("task", options.get("task", "auto"), *TASKS)
    check_choice("decimal", options.get("decimal", "."), ".", ",")
    options |= {name: _patterns(options[name]) for name in ("drop", "keep", "categorical") if name in options}
    if columns.get("groups") is False:
        columns, options["find_groups"] = {**columns, "groups": None}, False
    named = {role: _patterns(value) for role, value in columns.items() if _are_names(role, value)}
    given = {role: value for role, value in columns.items() if value is not None and role not in named}
    return Request({role: names for role, names in named.items() if names}, **options), given


def _are_names(role: str, value: Any) -> bool:
    if role in SEVERAL and isinstance(value, list | tuple) and all(isinstance(name, str) for name in value):
        return len(set(value)) == len(value)  # labels repeat
    return isinstance(value, str | int)


def _patterns(names: Any) -> tuple[str, ...]:
    return tuple(dict.fromkeys(map(str, [names] if isinstance(names, str | Integral) else names)))


def read_table(X: Any, request: Request, given: dict[str, Any]) -> Contents:
    """Read the input and give its columns their roles. The features may depend on the request's open files."""
    sources, labels = sources_of(X), _read_labels(request)
    if labels is not None:
        texts = [fold(text) for levels in labels.levels.values() for text in levels.codes if request.transpose]
        request = replace(request, label_columns=frozenset(labels.names) - {""}, label_texts=frozenset(texts))
    data = appended([_checked(table, request) for table in read_files(sources, request)])
    _check_key(data, request)
    data.scheduler = request.scheduler
    take_column_called_groups(data, request)
    data.settle_numbers()
    given = given | _values_taken_for_names(data, request)
    request = replace(request, named={role: names for role, names in request.named.items() if role not in given})
    if request.guess and data.may_hold_bookkeeping:
        leave_out_identifiers(data, request)
    name_rows(data, request)

    roles = assign_roles(data, labels, request, given)
    if request.like is None:
        source, schema = features_of(data, roles.taken, request)
        refuse_target_as_covariate(roles.columns)
    else:
        source, schema = features_like(data, request)
    contents = Contents(source, schema, sample_ids=data.sample_ids, notes=data.notes)
    contents.matrix = request.matrix or data.matrix
    contents.key = request.key if contents.matrix is None else None

    split_survival(roles.columns, request.task, data.notes)
    targets = roles.columns.get("y", {})
    targets |= {name: decoded_target(each, (data, labels), data.notes, "y" in given) for name, each in targets.items()}
    is_file = isinstance(sources[0], str | os.PathLike)
    if not targets and (is_file if request.need_target is None else request.need_target):
        raise missing_target(data)
    is_survival = "event" in roles.columns
    asked = "regression" if is_survival else request.task
    task, tasks = tasks_of(data, schema, targets, asked, must_decide=request.need_target is not False)
    contents.task = "survival" if is_survival else task
    _add_row_columns(contents, roles.columns, tasks, data.vectors)
    return contents


def _values_taken_for_names(data: RawTable, request: Request) -> dict[str, list[str]]:
    """Return the lists of texts that all differ, as names do, but that name no column and have one for each row."""
    return {
        role: list(names)
        for role, names in request.named.items()
        if len(names) == data.n_rows > 1 and not matching(names[:2], data.all_names)
    }


def _add_row_columns(
    contents: Contents,
    by_role: Mapping[str, Mapping[str, Column]],
    tasks: Mapping[str, Task | None],
    others: Mapping[str, Column],
) -> None:
    """Add the targets, the columns of the other roles and those that have none, each under a name of its own."""
    held: dict[str, Column] = {}
    for role in sorted(by_role, key=lambda role: role != "y"):
        for name, column in by_role[role].items():
            while held.setdefault(name, column) is not column:  # another role's values came under the same name
                name += "_"
            contents.roles.setdefault(role, []).append(name)
            if role == "y":
                contents.columns[name], contents.target_tasks[name] = stored_target(column, tasks[name]), tasks[name]
            else:
                contents.columns.setdefault(name, stored_groups(column) if role == "groups" else column.plain())
    contents.columns |= {name: column.plain() for name, column in others.items() if name not in held}


def sources_of(X: Any) -> list[Any]:
    """Tell a list of tables from a list of rows."""
    if not isinstance(X, list | tuple):
        return [X]
    if not X:
        raise DfsError("There is nothing to read: the list of sources is empty.")
    is_one_row = not isinstance(X[0], str | os.PathLike) and len(getattr(X[0], "shape", [0])) < 2
    return [X] if is_one_row else list(X)


def _read_labels(request: Request) -> RawTable | None:
    if request.labels is None:
        return None
    own = replace(
        request, is_labels=True, read_once=True, transpose=False, header=None, key=None, like=None, matrix=None
    )
    labels = read_source(request.labels, own)
    labels.settle_numbers()
    return labels


def _checked(table: RawTable, request: Request) -> RawTable:
    if not table.n_rows:
        raise DfsError(f"{table.source} has no rows of data.")
    if not table.names:
        raise DfsError(f"X has 0 feature(s) (shape={table.values.shape}) while a minimum of 1 is required.")
    if (names := request.feature_names) is not None:
        if len(names) != len(table.names):
            raise DfsError(f"feature_names has {len(names):,} names for {len(table.names):,} columns.")
        table.names, table.named = list(map(as_text, names)), True
    if request.read_once or not _is_quick(table.values):  # It will be copied.
        limits.check_shape(table.source, len(table.names), table.n_rows, is_sparse=table.values.n_stored is not None)
    return table


def _check_key(data: RawTable, request: Request) -> None:
    """Refuse a key that has nothing to choose from: the values are probably not those that were meant."""
    is_later_data = request.like is not None and not request.like_is_ranking  # It may have training's key.
    if not request.key or data.has_key or is_later_data:
        return
    fault = f"The key {request.key!r} names an array, layer or sheet, but {data.source} is a single table"
    if not request.shares_key:
        raise DfsError(f"{fault}. Give the AnnData or the file that has it, or leave the key out.")
    data.notes.append(f"{fault}, so it is for the other tables alone")


def _first_leaf(source: Source) -> Source:
    """Return what every view of a source refers to."""
    return _first_leaf(source.parts[0]) if source.parts else source


def _is_quick(source: Source) -> bool:
    """Tell whether tasks can read a source where it is."""
    if source.parts:
        return all(map(_is_quick, source.parts))
    return source.shared() is not None or (isinstance(source, Container) and not isinstance(source, SlicedSource))


def _copied(contents: Contents, request: Request) -> Source:
    """Return the features in a temporary store, which tasks read far faster than a reader's own files."""
    from dfs.store.writer import write_store

    features = Contents(contents.X, Schema(contents.schema.names))
    return write_store(features, Location.of(request.scratch_file(), None)).contents().X


def features_only(contents: Contents) -> Contents:
    """Return a table without the columns that are passed over."""
    if contents.schema.passed_over:
        columns = np.delete(np.arange(contents.X.shape[1]), list(contents.schema.passed_over))
        schema = replace(contents.schema, names=contents.feature_names).take(columns)
        contents = replace(contents, X=contents.X.view(columns=columns), schema=schema)
    return contents
