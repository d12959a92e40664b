"""The kinds of target. Each knows its numeric form, how to stratify by it, and how it is scored by default."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np

from dfs.errors import DfsError
from dfs.numerics.cox import RiskSets

Task = Literal["classification", "regression", "survival"]
TASKS = ("auto", "classification", "regression", "survival")
MAX_IMPLIED_CLASSES = 20
_LONGEST_FIXED_LABEL = 100


@dataclass(frozen=True, eq=False)
class Target(ABC):
    """A validated target, with one entry of ``values`` for each row."""

    values: np.ndarray
    classes: np.ndarray | None = None

    task: ClassVar[Task]
    size_metric: ClassVar[str]  # what ``n_features_to_select="auto"`` goes by

    @property
    @abstractmethod
    def n_columns(self) -> int:
        """The width of `matrix`."""

    @abstractmethod
    def matrix(self) -> np.ndarray:
        """Return what a linear fit predicts, of shape (n_samples, n_columns)."""

    def strata(self) -> np.ndarray:
        """Return each row's stratum, from 0: a sample of the rows should keep the strata's shares."""
        return np.zeros(len(self.values), np.intp)

    @abstractmethod
    def take(self, rows: np.ndarray) -> "Target":
        """Return the target of some rows, as if they had been given alone."""


class Classes(Target):
    """``values`` holds codes of ``classes``, numbered by first appearance so that their names cannot matter."""

    classes: np.ndarray
    task, size_metric = "classification", "uar"

    @classmethod
    def of(cls, labels: np.ndarray) -> "Classes":
        if labels.dtype == object:  # Sorting millions of Python strings would take seconds.
            codes = numbered(labels)
            classes = labels[np.unique(codes, return_index=True)[1]]
            # In an array of text every entry is as wide as the longest.
            classes = classes.astype(str) if max(map(len, map(str, classes))) <= _LONGEST_FIXED_LABEL else classes
        else:
            classes, first, codes = np.unique(labels, return_index=True, return_inverse=True)
            order = np.argsort(first)
            classes, codes = classes[order], np.argsort(order)[codes]
        if len(classes) < 2:
            raise DfsError(f"The target has only one class, {str(classes[0])!r}; at least two classes are needed.")
        return cls(codes, classes)

    def __str__(self) -> str:
        return f"classification, {self.n_columns} classes"

    @property
    def n_columns(self) -> int:
        return len(self.classes)

    def matrix(self) -> np.ndarray:
        return (self.values[:, None] == np.arange(self.n_columns)) * 1.0

    def strata(self) -> np.ndarray:
        return self.values

    def take(self, rows: np.ndarray) -> "Classes":
        return self.of(self.classes[self.values[rows]])


class Quantities(Target):
    """``values`` has shape (n_samples, n_targets)."""

    task, size_metric = "regression", "r2"

    @classmethod
    def of(cls, values: np.ndarray) -> "Quantities":
        quantities = values.astype(np.float64).reshape(len(values), -1)
        if (quantities == quantities[0]).all():
            raise DfsError(f"The target is the same in all {len(values):,} sample(s), so no feature can predict it.")
        return cls(quantities)

    def __str__(self) -> str:
        return f"regression, {self.n_columns} target" + "s" * (self.n_columns > 1)

    @property
    def n_columns(self) -> int:
        return self.values.shape[1]

    def matrix(self) -> np.ndarray:
        return self.values

    def take(self, rows: np.ndarray) -> "Quantities":
        return self.of(self.values[rows])


class Survival(Target):
    """``values`` has two columns: a time, and 1 if it ends in an event or 0 if it is censored."""

    task, size_metric = "survival", "c_index"

    @classmethod
    def of(cls, time: np.ndarray, event: np.ndarray) -> "Survival":
        if (time < 0).any():
            raise DfsError(f"The survival time in row {np.argmax(time < 0)} is negative. Count from each row's start.")
        if not event.any():
            raise DfsError(f"All {len(time):,} rows are censored. Mark the rows that end in an event as true, or 1.")
        return cls(np.column_stack([time, event]).astype(np.float64))

    def __str__(self) -> str:
        return f"survival, {self.event.sum():,} events"

    @property
    def time(self) -> np.ndarray:
        return self.values[:, 0]

    @property
    def event(self) -> np.ndarray:
        return self.values[:, 1] > 0

    @property
    def n_columns(self) -> int:
        return 1

    def matrix(self) -> np.ndarray:
        return RiskSets.of(self.time, self.event).residuals(np.zeros(len(self.values)))[:, None]

    def strata(self) -> np.ndarray:
        return self.event.astype(np.intp)

    def take(self, rows: np.ndarray) -> "Survival":
        return self.of(self.time[rows], self.event[rows])


def numbered(labels: np.ndarray) -> np.ndarray:
    """Number labels by first appearance, so that their names cannot matter. Missing labels share one number."""
    import pandas as pd

    return pd.factorize(labels, use_na_sentinel=False)[0]
