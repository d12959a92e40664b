"""From whatever the user gave as ``y`` to a target of the right kind."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from dfs.data.targets import MAX_IMPLIED_CLASSES, Classes, Quantities, Target, Task
from dfs.errors import DfsError
from dfs.ingestion.columns import Column
from dfs.store.contents import is_present


def encode_target(y: ArrayLike, task: str | None = "auto") -> Target:
    """Return per-row values that are all present, with a column for each target if there are several, as a target."""
    values = np.asarray(y)
    values = values.astype(str) if values.dtype == object else values
    return (Quantities if infer_task(values, task) == "regression" else Classes).of(values)


def infer_task(y: np.ndarray, task: str | None = "auto", *, from_text: bool = False) -> Task:
    """Decide whether ``y``, which has no missing values, holds classes or quantities.

    ``from_text`` marks numbers read from a text file, whose dtype says nothing about them.
    """
    numeric = y.dtype.kind in "biuf"
    if y.ndim == 2 and y.shape[1] > 1:
        if not numeric:
            raise DfsError("Several targets must all be numeric. Rank against one text target at a time.")
        return "regression"
    if task == "regression":
        if not numeric:
            raise DfsError("task is 'regression', but the target holds text. Use task='classification'.")
        return "regression"
    if task == "classification":
        return "classification"
    if not numeric:
        _refuse_numbers_as_text(y)
        return "classification"
    if y.dtype.kind == "f" and (y != np.round(y)).any():
        return "regression"
    distinct = len(np.unique(y))
    if distinct <= MAX_IMPLIED_CLASSES:
        return "classification"
    if from_text or (y.dtype.kind != "f" and distinct > len(y) / 2):
        raise DfsError(
            f"The target has {distinct:,} distinct whole numbers in {len(y):,} rows, which could be classes or a "
            "score. Set task (--task) to 'classification' or 'regression'."
        )
    return "regression" if y.dtype.kind == "f" else "classification"


def _refuse_numbers_as_text(y: np.ndarray) -> None:
    from dfs.ingestion.numbers import is_number

    distinct = set(y.ravel().tolist())
    if len(distinct) > max(MAX_IMPLIED_CLASSES, len(y) / 2) and all(is_number(str(each)) for each in distinct):
        raise DfsError(
            f"The target holds {len(distinct):,} distinct numbers written as text, in {len(y):,} rows. Convert it to "
            "numbers, or set task (--task) to 'classification' if they are classes."
        )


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
    if column.dated:
        raise DfsError(f"Target {name!r} holds dates. Convert them to numbers, such as days, or to class names.")
    task = column.task if task in (None, "auto") else task
    if column.is_text:
        return infer_task(values, task if alone else None)
    if np.isinf(values).any():
        row = np.isinf(column.values).argmax()
        raise DfsError(f"Target {name!r} is infinite in row {row} (counting from 0). Replace the infinity.")
    try:
        typed = values.astype(np.int64) if column.integer else values
        return infer_task(typed, task, from_text=column.untyped)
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
