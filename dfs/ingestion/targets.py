"""From whatever the user gave as ``y`` to a target of the right kind."""

from datetime import date, timedelta
from decimal import Decimal
from numbers import Integral, Real
from typing import Any

import numpy as np

from dfs.data.targets import MAX_IMPLIED_CLASSES, TASKS, Classes, Quantities, Target, Task
from dfs.errors import DfsError


def encode_target(y: Any, task: str | None = "auto", rows: np.ndarray | None = None) -> Target:
    """Validate ``y`` (an array, list, series or frame, possibly lazy or sparse), or some ``rows`` of it."""
    values, declared = target_array(y, rows)
    return (Quantities if infer_task(values, task, declared=declared) == "regression" else Classes).of(values)


def infer_task(y: np.ndarray, task: str | None = "auto", *, declared: bool = False, from_text: bool = False) -> Task:
    """Decide whether ``y``, which has no missing values, holds classes or quantities.

    ``declared`` marks a column that its source calls categorical. ``from_text`` marks numbers read from a text
    file, whose dtype says nothing about them.
    """
    if task is not None and task not in TASKS:
        raise DfsError(f"task is {task!r}; choose one of {', '.join(TASKS)}.")
    numeric = y.dtype.kind in "iuf"
    if y.ndim == 2 and y.shape[1] > 1:
        if not numeric and y.dtype.kind != "b":
            raise DfsError("Several targets must all be numeric. Rank against one text target at a time.")
        return "regression"
    if task == "regression":
        if not numeric and y.dtype.kind != "b":
            raise DfsError("task is 'regression', but the target holds text. Use task='classification'.")
        return "regression"
    if task == "classification" or declared:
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
    distinct = np.unique(y)
    if len(distinct) <= max(MAX_IMPLIED_CLASSES, len(y) / 2):
        return
    try:
        distinct.astype(np.float64)
    except ValueError:
        return
    raise DfsError(
        f"The target holds {len(distinct):,} distinct numbers written as text, in {len(y):,} rows. Convert it to "
        "numbers, or set task (--task) to 'classification' if they are classes."
    )


def target_array(y: Any, rows: np.ndarray | None = None) -> tuple[np.ndarray, bool]:
    """Return ``y`` as a complete array, 1-D unless there are several targets, and whether it was categorical."""
    import pandas as pd

    if hasattr(y, "compute"):
        y = y.compute()
    dtypes = list(y.dtypes) if hasattr(y, "columns") else [getattr(y, "dtype", "")]
    declared = all(str(dtype).lower().startswith(("categor", "enum")) for dtype in dtypes)
    if isinstance(y, np.ma.MaskedArray):
        y = y.tolist()  # with None where it is masked
    # As objects, a list's NaN stays missing; among text, NumPy would spell it out.
    values = np.asarray(y.toarray() if hasattr(y, "toarray") else y, object if isinstance(y, list | tuple) else None)
    if values.ndim not in (1, 2) or values.size == 0:
        raise DfsError(f"y has shape {values.shape}; give one value, or one row of values, per sample.")
    if values.ndim == 2 and values.shape[1] == 1:
        values = values[:, 0]
    if rows is not None:
        values = values[rows]
    if values.dtype.kind == "c":
        raise DfsError("Complex data not supported: y must hold classes or real numbers.")
    if values.dtype.kind in "OT":
        _refuse(pd.isna(values.astype(object)), "is NaN or missing")
        values = _typed(values.astype(object))
    if values.dtype.kind == "M":
        raise DfsError("y holds dates. Convert them to numbers, such as days since the first, or to class names.")
    if values.dtype.kind == "m":
        values = values / np.timedelta64(1, "s")
    if values.dtype.kind == "f":
        _refuse(~np.isfinite(values), "is NaN or infinity")
    return values, declared


def _typed(objects: np.ndarray) -> np.ndarray:
    """Return an array of Python objects as the kind of array that they make."""
    kinds = set(map(type, objects.flat))
    for base, dtype in ((date | np.datetime64, "M8[s]"), (timedelta | np.timedelta64, "m8[us]"), (bytes, bytes)):
        if all(issubclass(kind, base) for kind in kinds):
            return objects.astype(dtype)
    if all(issubclass(kind, Integral | np.bool_) for kind in kinds):
        return np.array(objects.tolist())
    return objects.astype(np.float64 if all(issubclass(kind, Real | Decimal | np.bool_) for kind in kinds) else str)


def _refuse(bad: np.ndarray, problem: str) -> None:
    if bad.any():
        raise DfsError(f"y {problem} in row {np.nonzero(bad)[0][0]} (counting from 0). Leave such rows out of X and y.")
