"""All the labelled rows of an evaluation, and what each is for."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from dfs.data.dataset import Dataset, RowData
from dfs.data.targets import Target
from dfs.scoring.scorer import Scorer

TRAIN, DEV, TEST = "train", "dev", "test"


@dataclass(frozen=True, eq=False, kw_only=True)
class Study:
    """The labelled rows. ``data`` has the target to predict, and ``roles`` says what each row is for."""

    data: Dataset
    rank_target: Target
    roles: np.ndarray
    recordings: np.ndarray | None
    group_labels: np.ndarray | None  # as the user wrote them; the data's groups are numbers
    origins: np.ndarray  # each row's number in its own table
    positive: int  # of two classes, the code of the one to detect
    column_names: dict[str, str]  # of the target, the groups and so on, where they are columns of the table
    notes: list[str]

    @property
    def ranked(self) -> Dataset:
        """The data as the selectors see it."""
        return replace(self.data, target=self.rank_target)

    def rows(self, *roles: str) -> np.ndarray:
        return np.flatnonzero(np.isin(self.roles, roles))

    def take(self, rows: np.ndarray) -> "Study":
        """Return some rows, with classes numbered as they were."""
        target, rank_target = (replace(each, values=each.values[rows]) for each in (self.data.target, self.rank_target))
        return replace(
            self,
            data=replace(self.data.take(rows), target=target),
            rank_target=rank_target,
            roles=self.roles[rows],
            recordings=None if self.recordings is None else self.recordings[rows],
            group_labels=None if self.group_labels is None else self.group_labels[rows],
            origins=self.origins[rows],
        )

    def scorer(self, folds: Sequence[np.ndarray], sampled: np.ndarray, inflation: float = 1.0) -> Scorer:
        """Return a scorer of the folds' sampled rows, in which each class has the share that it has in all."""
        rows = np.concatenate(folds)
        data, seen, weights = self.data, rows[sampled[rows]], self.data.weights
        if data.target.classes is not None and len(seen) < len(rows):
            sampled_sizes = self._class_sizes(seen)
            factors = self._class_sizes(rows) / np.where(sampled_sizes > 0, sampled_sizes, 1)
            weights = factors[data.target.values] * (1 if weights is None else weights)
        described = RowData(target=data.target, groups=data.groups, weights=weights, order=data.order)
        return Scorer(described, seen, self.recordings, self.positive, inflation, folds)

    def class_shares(self, rows: np.ndarray) -> np.ndarray | None:
        """Return how common each class is among these rows, if the target has classes."""
        if self.data.target.classes is None:
            return None
        sizes = self._class_sizes(rows)
        return sizes / sizes.sum()

    def _class_sizes(self, rows: np.ndarray) -> np.ndarray:
        if self.recordings is not None:
            rows = rows[np.unique(self.recordings[rows], return_index=True)[1]]
        weights = None if self.data.weights is None else self.data.weights[rows]
        return np.bincount(self.data.target.values[rows], weights, self.data.target.n_columns)
