"""A table with all that describes it: what opening any input gives, and what a store or a file is written from."""

from dataclasses import dataclass, field

import numpy as np

from dfs.data.dataset import Schema
from dfs.data.source import Source
from dfs.data.targets import Task
from dfs.numerics.geometry import batches

GROUPS = "groups"  # A table's column of this name holds the groups, so that they survive `dfs select`.


def slices(length: int, step: int) -> list[slice]:
    """Return the batches of ``range(length)`` as slices, which index arrays without a copy."""
    return [slice(run.start, run.stop) for run in batches(range(length), step)]


def is_present(values: np.ndarray) -> np.ndarray:
    """Mark the entries of a per-row column that are not missing. Missing is NaN, or empty text."""
    return ~np.isnan(values) if values.dtype.kind in "biuf" else values != ""


@dataclass(eq=False)
class Contents:
    """Features, and the columns that describe their rows.

    Attributes
    ----------
    columns
        One entry for each row: numbers with NaN, or text objects with empty text, where it is missing.
    roles
        The names of the columns that serve as "y", "groups" and so on. A column need not have a role.
    target_tasks, task
        The task of each target alone, and of all together. None is undecided.
    notes
        What was assumed, joined, decoded or left out.
    matrix
        Which of an AnnData's matrices the features are, such as "layers/counts"; or of a file's arrays, if another is
        its default.
    key
        What the user named where that is no matrix, such as a sheet.
    """

    X: Source
    schema: Schema = field(default_factory=Schema)
    columns: dict[str, np.ndarray] = field(default_factory=dict)
    roles: dict[str, list[str]] = field(default_factory=dict)
    target_tasks: dict[str, Task | None] = field(default_factory=dict)
    task: Task | None = None
    sample_ids: np.ndarray | None = None
    notes: list[str] = field(default_factory=list)
    matrix: str | None = None
    key: str | None = None

    def values_of(self, role: str) -> np.ndarray | None:
        """Return the column that has a role, or a matrix if several have it."""
        columns = [self.columns[name] for name in self.roles.get(role, ())]
        return np.column_stack(columns) if columns[1:] else next(iter(columns), None)

    def complete(self, role: str) -> np.ndarray:
        """Mark the rows that have a value in every column of a role."""
        return np.logical_and.reduce([is_present(self.columns[name]) for name in self.roles[role]])

    @property
    def feature_names(self) -> np.ndarray:
        """The schema's names, or else x0, x1 and so on."""
        names = self.schema.names
        return np.array([f"x{column}" for column in range(self.X.shape[1])], object) if names is None else names

    @property
    def targets(self) -> dict[str, np.ndarray]:
        return {name: self.columns[name] for name in self.roles.get("y", ())}

    @property
    def groups(self) -> np.ndarray | None:
        return self.values_of("groups")

    @property
    def groups_name(self) -> str:
        return self.roles.get("groups", [GROUPS])[0]
