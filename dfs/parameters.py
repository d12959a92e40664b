"""The types of estimators' parameters, and their checks."""

import os
from collections.abc import Collection, Hashable
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from dfs.errors import DfsError, some_of

if TYPE_CHECKING:
    from distributed import Client
    from distributed.deploy import Cluster

Size = int | float | str | None
Columns = str | int | Collection[str | int] | np.ndarray | None
Together = str | os.PathLike[str] | Collection[Hashable] | None
Folder = str | os.PathLike[str] | None
RandomState = int | np.random.RandomState | np.random.Generator | None
Scheduler: TypeAlias = "str | Client | Cluster | None"


def check_count(name: str, value: Any, least: int = 1) -> int:
    """Return ``value``, a whole number of at least ``least``."""
    if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < least:
        raise DfsError(f"{name} is {value!r}; it must be a whole number of at least {least}.")
    return int(value)


def check_number(name: str, value: Any, *, positive: bool = False) -> float:
    """Return ``value``, a finite number that is not negative, or else is ``positive``."""
    if not isinstance(value, Real) or not 0 <= float(value) < np.inf or (positive and value == 0):
        raise DfsError(f"{name} is {value!r}; it must be a number {'above' if positive else 'of at least'} 0.")
    return float(value)


def check_choice(name: str, value: Any, *choices: Any) -> Any:
    """Return ``value``, one of ``choices``."""
    value = bool(value) if isinstance(value, np.bool_) else value
    if not any(value is choice or (isinstance(value, str) and value == choice) for choice in choices):
        raise DfsError(f"{name} is {value!r}; choose one of {some_of(choices, len(choices))}.")
    return value


def check_count_or_share(name: str, value: Any) -> int | float:
    """Return ``value``, a whole number of at least 1 or a fraction in (0, 1]."""
    if isinstance(value, Real) and not isinstance(value, Integral) and 0 < float(value) <= 1:
        return float(value)
    if isinstance(value, Integral) and not isinstance(value, bool) and int(value) >= 1:
        return int(value)
    raise DfsError(f"{name} is {value!r}; it must be a whole number of at least 1, or a fraction between 0 and 1.")


def count_of(name: str, value: Any, total: int) -> int:
    """Return ``value`` if it is a count, or else that share of ``total``, and at least 1."""
    size = check_count_or_share(name, value)
    return max(1, int(size * total)) if isinstance(size, float) else size


def draw_seed(random_state: RandomState) -> int:
    """Return the seed that ``random_state`` stands for: itself, or a draw from a generator or from NumPy's own."""
    if isinstance(random_state, np.random.Generator):
        return int(random_state.integers(2**31))
    if random_state is None or isinstance(random_state, np.random.RandomState):
        return int((random_state or np.random).randint(2**31))
    return check_count("random_state, unless a generator or None,", random_state, least=0)


def find_columns(name: str, wanted: Any, n_columns: int, feature_names: np.ndarray | None) -> np.ndarray:
    """Return the sorted indices of the columns given by name, by index or as a mask."""
    items = np.atleast_1d(
        np.array([] if wanted is None else list(wanted) if isinstance(wanted, set) else wanted, object)
    )
    if len(items) == n_columns and all(isinstance(item, bool | np.bool_) for item in items):
        return np.flatnonzero(items)
    named = feature_names is not None and any(isinstance(item, str) for item in items)
    by_name = {feature: j for j, feature in enumerate(feature_names)} if named else {}  # type: ignore[arg-type]
    columns = [by_name.get(item, item) if isinstance(item, str) else item for item in items]
    if unknown := [
        j for j in columns if isinstance(j, bool) or not (isinstance(j, Integral) and 0 <= int(j) < n_columns)
    ]:
        raise DfsError(
            f"{name} lists {some_of(unknown)}, which X does not have. Give its feature names, or column numbers from "
            f"0 to {n_columns - 1}."
        )
    return np.unique(np.array(columns, np.int64))
