"""From whatever the user gave as ``y`` to a target of the right kind."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from dfs.data.dataset import Schema
from dfs.data.targets import MAX_IMPLIED_CLASSES, Classes, Quantities, Survival, Target, Task
from dfs.errors import DfsError, some_of
from dfs.ingestion import limits
from dfs.ingestion.columns import Column
from dfs.ingestion.raw_table import RawTable
from dfs.ingestion.tasks import Evidence, evidence_of, needs_evidence, whole_number_task
from dfs.numerics.geometry import STRIP, batches
from dfs.store.contents import is_present

_MOST_ROWS, _N_RUNS, _MOST_CELLS = 2**12, 64, 2**25  # of the features that are asked about whole numbers
_FEWEST_COMPARED = 20  # In fewer rows, columns can be equal by accident.
_EVENTS = {"": np.nan, "0": 0, "false": 0, "no": 0, "1": 1, "true": 1, "yes": 1}


def encode_target(y: ArrayLike, task: str | None = "auto") -> Target:
    """Return per-row values that are all present as a target.

    Several targets have a column each, as do the time and the event of survival.
    """
    values = np.asarray(y)
    if task == "survival":
        return Survival.of(values[:, 0], values[:, 1])
    if infer_task(values, task) == "regression":
        return Quantities.of(values)
    classes = Classes.of(values.ravel())
    if classes.n_columns > limits.MAX_CLASSES:
        raise DfsError(
            f"The target has {classes.n_columns:,} classes in {len(values):,} rows; the limit is "
            f"{limits.MAX_CLASSES:,}. Check that it is the right column, or merge its classes."
        )
    return classes


def infer_task(y: np.ndarray, task: str | None = "auto", evidence: Evidence | None = None) -> Task:
    """Decide whether ``y``, which has no missing values, holds classes or quantities."""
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
    return whole_number_task(y, evidence or Evidence())


def _refuse_numbers_as_text(y: np.ndarray) -> None:
    from dfs.ingestion.numbers import is_number

    distinct = set(y.ravel().tolist())
    if len(distinct) > max(MAX_IMPLIED_CLASSES, len(y) / 2) and all(is_number(str(each)) for each in distinct):
        raise DfsError(
            f"The target holds {len(distinct):,} distinct numbers written as text, in {len(y):,} rows. Convert it to "
            "numbers, or set task (--task) to 'classification' if they are classes."
        )


def tasks_of(
    table: RawTable, features: Schema, targets: Mapping[str, Column], task: str | None, must_decide: bool
) -> tuple[Task | None, dict[str, Task | None]]:
    """Return the task of the targets together and that of each alone. None is undecided."""
    alone = len(targets) == 1
    tasks: dict[str, Task | None] = dict.fromkeys(targets)
    for name, column in targets.items():
        values = _checked(name, column)
        asked = column.task if task in (None, "auto") or (column.is_text and not alone) else task
        is_open = asked is None and needs_evidence(values)
        if not len(values) or (is_open and not alone):
            continue
        evidence = _ask_features(table, features, column) if is_open else None
        try:
            tasks[name] = infer_task(values, asked, evidence)
        except DfsError:
            if column.is_text or must_decide:
                raise
        if is_open and tasks[name]:
            kind = "classes" if tasks[name] == "classification" else "a quantity"
            table.notes.append(f"Took the whole numbers of {name!r} for {kind} (--task says otherwise)")
    if alone:
        return next(iter(tasks.values())), tasks
    return "regression" if targets and not any(column.is_text for column in targets.values()) else None, tasks


def _checked(name: str, column: Column) -> np.ndarray:
    if column.dated:
        raise DfsError(f"Target {name!r} holds dates. Convert them to numbers, such as days, or to class names.")
    if not column.is_text and np.isinf(column.values).any():
        row = np.isinf(column.values).argmax()
        raise DfsError(f"Target {name!r} is infinite in row {row} (counting from 0). Replace the infinity.")
    return column.values[is_present(column.values)]


def _ask_features(table: RawTable, features: Schema, target: Column) -> Evidence:
    """Weigh a bounded part of the table: runs of rows from all over it, and runs of columns in a random order."""
    rows = np.flatnonzero(is_present(target.values))
    if len(rows) > _MOST_ROWS:
        runs = batches(rows, _MOST_ROWS // _N_RUNS)
        rows = np.concatenate([runs[run] for run in np.linspace(0, len(runs) - 1, _N_RUNS).astype(int)])
    if len(np.unique(target.values[rows])) < 3:
        return Evidence()
    strips = batches(np.delete(np.arange(len(table.names)), list(features.passed_over)), STRIP)
    chosen = np.random.default_rng(0).permutation(len(strips))[: _MOST_CELLS // (STRIP * len(rows))]
    blocks = (table.read(rows, strips[strip]) for strip in chosen)
    return evidence_of(target.values[rows], blocks, sum(len(strips[strip]) for strip in chosen))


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


def refuse_target_as_covariate(columns: Mapping[str, Mapping[str, Column]]) -> None:
    """Refuse a covariate that is a target or the event, or a copy of one. ``columns`` are by role."""
    outcomes = [*columns.get("y", {}).values(), *columns.get("event", {}).values()]
    for name, covariate in columns.get("covariates", {}).items():
        is_long = len(covariate.values) >= _FEWEST_COMPARED
        if any(covariate is each or (is_long and covariate.equals(each)) for each in outcomes):
            raise DfsError(
                f"The covariate {name!r} is the target or its event, so every model would be given the answer. Leave "
                "it out of the covariates."
            )


def split_survival(columns: dict[str, dict[str, Column]], task: str | None, notes: list[str]) -> None:
    """Move the event out of a target that holds a time and an event, and check the event, in place."""
    targets = columns.get("y", {})
    flags = [name for name, column in targets.items() if _as_event(column) is not None]
    if "event" not in columns and len(targets) == 2 and len(flags) == 1 and task != "regression":
        [time] = [column for name, column in targets.items() if name not in flags]
        flag, is_time = targets[flags[0]], not time.is_text and not (time.values < 0).any()
        is_boolean = flag.boolean or (flag.is_text and {text.lower() for text in flag.values} <= {"", "false", "true"})
        if task == "survival" or (is_time and is_boolean and task != "classification"):
            notes.append(f"Took {some_of(targets)} for a survival time and its event (--task says otherwise)")
            columns["event"] = {flags[0]: targets.pop(flags[0])}
        elif is_time and not flag.is_text and not time.task:
            raise DfsError(
                f"The targets {some_of(targets)} could be a time and an event, or two quantities. Set task (--task) to "
                "'survival' or 'regression'."
            )
    if "event" not in columns and task != "survival":
        return
    if task in ("classification", "regression"):
        raise DfsError(
            f"task is {task!r}, but the event {some_of(columns['event'])} makes the target a survival time. Leave out "
            "either task (--task) or the event (--event)."
        )
    if "event" not in columns or len(targets) != 1 or any(column.is_text for column in targets.values()):
        raise DfsError(
            "Survival needs one numeric time and one event. Give y with a boolean and a time field, or --target TIME "
            "--event COL."
        )
    [(name, column)] = columns["event"].items()
    if (event := _as_event(column)) is None:
        raise DfsError(
            f"The event {name!r} holds {some_of(sorted(set(column.texts()) - {''}))}. Make it 1 or true where the time "
            "ends in an event, and 0 or false where it is censored."
        )
    columns["event"] = {name: Column(event)}


def _as_event(column: Column) -> np.ndarray | None:
    """Return 1, 0 or NaN for each row, if the column holds nothing else."""
    if not column.is_text:
        return column.values * 1.0 if np.isin(column.values[is_present(column.values)], (0, 1)).all() else None
    if not all(text.lower() in _EVENTS for text in set(column.values)):
        return None
    return np.array([_EVENTS[text.lower()] for text in column.values], np.float64)
