"""Targets and groups in the form in which they are stored, and each target's task."""

from collections.abc import Mapping, Sequence

import numpy as np

from dfs.data.targets import Task
from dfs.errors import DfsError
from dfs.ingestion.columns import Column
from dfs.ingestion.names import matching
from dfs.ingestion.targets import infer_task
from dfs.store.reader import Store, is_present


def tasks_of(
    targets: Mapping[str, Column], task: str | None, *, must_decide: bool
) -> tuple[Task | None, dict[str, Task | None]]:
    """Return the task of the targets together and that of each alone. None is undecided."""
    alone = len(targets) == 1
    tasks = {name: _task_of(name, column, task, alone, must_decide) for name, column in targets.items()}
    if alone:
        return next(iter(tasks.values())), tasks
    return "regression" if targets and not any(column.is_text for column in targets.values()) else None, tasks


def _task_of(name: str, column: Column, task: str | None, alone: bool, must_decide: bool) -> Task | None:
    values = column.values[is_present(column.values)]
    if not len(values):
        return None
    if column.is_text:
        return infer_task(values, task if alone else None)
    if np.isinf(values).any():
        row = np.isinf(column.values).argmax()
        raise DfsError(f"Target {name!r} is infinite in row {row} (counting from 0). Replace it or make it missing.")
    try:
        typed = values.astype(np.int64) if column.integer else values
        return infer_task(typed, task, declared=column.declared, from_text=column.untyped)
    except DfsError:
        if alone and must_decide:
            raise
        return None


def stored_target(column: Column, task: Task | None) -> np.ndarray:
    """Return the values, with numbered classes as integers unless some are missing."""
    return _whole_if_possible(column.values) if task == "classification" or column.integer else column.values


def stored_groups(column: Column) -> np.ndarray:
    """Return the values, as integers if that is exactly how all are written."""
    if not column.is_text:
        return _whole_if_possible(column.values)
    plain = all(
        text.isascii() and text.isdigit() and len(text) < 19 and str(int(text)) == text for text in set(column.values)
    )
    return column.values.astype(np.int64) if plain else column.values


def _whole_if_possible(values: np.ndarray) -> np.ndarray:
    whole = values.dtype.kind == "f" and (np.abs(values) <= 2**53).all() and (values == np.round(values)).all()
    return values.astype(np.int64) if whole else values


def retargeted(store: Store, patterns: Sequence[str], task: str | None) -> Store | None:
    """Return a view of the store with only the targets named and the task given, or None if it lacks one."""
    if not all(matching([pattern], store.target_names) for pattern in patterns):
        return None
    names = [store.target_names[index] for index in matching(patterns, store.target_names)] or store.target_names
    task = None if task == "auto" else task
    if names == store.target_names and task is None:
        return store
    if task is None and len(names) == 1:
        task = store.target_tasks[names[0]]
    columns = {name: Column(Column.of(store.column(name)).values, untyped=True) for name in names}
    joint, tasks = tasks_of(columns, task, must_decide=True)
    return store.with_targets(tasks, joint)
