"""A table as every method sees it, whichever way it came in: its values, its columns' schema, and its row data."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Self

import numpy as np

from dfs.data.source import Source
from dfs.data.targets import Target


@dataclass(frozen=True, eq=False)
class Schema:
    """What a source's columns are. Each is one of the user's columns, and one feature.

    Attributes
    ----------
    names
        None if the table has none.
    levels
        The columns of categories. Such a column holds positions in its levels, and NaN where it is missing.
    passed_over
        The columns that are never ranked, each with its reason, such as "identifier".
    integers
        The columns that were of an integer type, which they get back when they are written to a file.
    """

    names: np.ndarray | None = None
    levels: Mapping[int, np.ndarray] = field(default_factory=dict)
    passed_over: Mapping[int, str] = field(default_factory=dict)
    integers: frozenset[int] = frozenset()

    def take(self, columns: np.ndarray) -> "Schema":
        """Return the schema of some columns."""
        places = np.flatnonzero(np.isin(columns, [*self.levels, *self.passed_over, *self.integers]))
        moved = dict(zip(places.tolist(), columns[places].tolist(), strict=True))
        return Schema(
            None if self.names is None else self.names[columns],
            {new: self.levels[old] for new, old in moved.items() if old in self.levels},
            {new: self.passed_over[old] for new, old in moved.items() if old in self.passed_over},
            frozenset(new for new, old in moved.items() if old in self.integers),
        )


@dataclass(frozen=True, eq=False)
class Covariates:
    """Columns that are adjusted for, and never ranked. As in a source, a category is a code, and NaN is missing."""

    values: np.ndarray
    schema: Schema

    def __getitem__(self, rows: np.ndarray) -> "Covariates":
        return Covariates(self.values[rows], self.schema)

    def matrix(self) -> np.ndarray:
        """Return the columns for a linear fit: an indicator for each level, and one for where a number is missing."""
        columns = []
        for j, values in enumerate(self.values.T):
            missing = np.isnan(values)
            if j in self.schema.levels:
                columns.append(values[:, None] == np.unique(values[~missing]))
            else:
                columns.append(np.where(missing, 0 if missing.all() else values[~missing].mean(), values))
            if missing.any():
                columns.append(missing)
        return np.column_stack(columns).astype(np.float64)


@dataclass(frozen=True, eq=False, kw_only=True)
class RowData:
    """All that is known about the rows beside their features. Every array has one entry for each row."""

    target: Target
    groups: np.ndarray | None = None  # rows of one group are held out together
    weights: np.ndarray | None = None  # positive, with a mean of at least 1
    covariates: Covariates | None = None
    order: np.ndarray | None = None  # numbers that rise with time: no fold learns from rows later than it predicts

    def take(self, rows: np.ndarray) -> Self:
        """Return some rows."""
        known = {each.name: getattr(self, each.name) for each in fields(RowData) if each.name != "target"}
        taken = {name: values[rows] for name, values in known.items() if values is not None}
        return replace(self, target=self.target.take(rows), **taken)


@dataclass(frozen=True, eq=False, kw_only=True)
class Dataset(RowData):
    """What a fit sees. Every estimator's ``fit`` takes one in place of ``X`` and ``y``."""

    source: Source
    schema: Schema = field(default_factory=Schema)
    notes: tuple[str, ...] = ()  # what was assumed, joined, decoded or left out when it was opened
    groups_name: str | None = None
    matrix: str | None = None  # which of its file's or AnnData's matrices the table is, such as "layers/counts"
    key: str | None = None  # what the user named where that is no matrix, such as a sheet
    row_columns: tuple[str, ...] = ()  # the names of its columns that describe the rows, such as the target

    def take(self, rows: np.ndarray) -> Self:
        """Return some rows, without copying the features."""
        return replace(super().take(rows), source=self.source.view(rows))
