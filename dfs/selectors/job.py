"""What a selection method is given and gives back, and the way from there to a ranking of every column."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from dfs.data.dataset import Dataset, Schema
from dfs.engine.executor import Executor
from dfs.engine.table import Table
from dfs.errors import DfsError
from dfs.numerics.geometry import as_slice, best_first
from dfs.numerics.moments import find_copies

FEWEST_MISSING = 5  # rows; the gaps of fewer could only look telling by luck


class Status(IntEnum):
    """Why a column stands where it does. The ranking lists the kinds in this order, and never selects the last two."""

    INCLUDED = 0
    RANKED = 1
    COPY = 2
    CONSTANT = 3
    EXCLUDED = 4
    IDENTIFIER = 5


@dataclass(frozen=True, eq=False)
class Job:
    """A method's input. It ranks ``columns``, the sorted indices of the table's usable columns.

    After the user's own, the table may have columns that `dfs.selectors.features` made.
    """

    executor: Executor
    data: Dataset
    table: Table
    columns: np.ndarray
    included: np.ndarray
    seed: int
    feature_of: np.ndarray | None = None  # for each column, one of the user's that it stands for
    evidence: np.ndarray | None = None  # for a summary, minus the log p-value of its feature's F test; else NaN

    @property
    def n_features(self) -> int:
        """The number of the user's columns."""
        return self.table.shape[1] if self.feature_of is None else int(self.feature_of.max()) + 1

    def features(self, columns: np.ndarray) -> np.ndarray:
        """Return the user's columns that these stand for."""
        return columns if self.feature_of is None else self.feature_of[columns]

    @property
    def with_included(self) -> np.ndarray:
        """The sorted columns that a search sees: those to rank, and the included ones that vary."""
        return np.sort(np.concatenate([self.columns, self.included[self.table.spread[self.included] > 0]]))

    @property
    def with_gaps(self) -> np.ndarray:
        """The user's columns for which the table has an indicator of where they are missing."""
        if self.evidence is None:
            return self.columns[:0]
        made = self.columns[self.columns >= self.n_features]
        return self.features(made[np.isnan(self.evidence[made])])

    def given(self) -> np.ndarray:
        """Return all that the others are ranked given: the included columns, and the covariates."""
        parts = [np.empty((self.table.shape[0], 0))]
        if self.included.size:
            parts.append(self.table.fetch(self.executor, self.included))
        if self.data.covariates is not None:
            parts.append(self.data.covariates.matrix())
        return np.hstack(parts)


class Ranking(NamedTuple):
    """A method's output: one score for each of the job's columns. Ties go to the earlier column."""

    scores: np.ndarray
    size: int | None = None  # for methods that find their own subset: how many of the job's columns it has


def scores_from_order(order: np.ndarray) -> np.ndarray:
    """Return scores from 1 down towards 0, for a method whose result is an order of positions, best first."""
    scores = np.empty(len(order))
    scores[order] = 1 - np.arange(len(order)) / len(order)
    return scores


class Wishes(NamedTuple):
    """What the user asked of particular columns."""

    included: np.ndarray
    excluded: np.ndarray
    together: Sequence[np.ndarray]  # the sorted columns of each group


class Standing(NamedTuple):
    """Where each of the user's columns stands before a method ranks any."""

    status: np.ndarray
    copy_of: np.ndarray  # or -1
    head: np.ndarray | None  # the first column of its group, or itself; None without groups

    def having(self, status: Status) -> np.ndarray:
        return np.flatnonzero(self.status == status)


def set_aside(table: Table, schema: Schema, wishes: Wishes, *, as_published: bool) -> Standing:
    """Find the columns that need no ranking. A method ``as_published`` ranks copies, and is blind to gaps."""
    varies, n_rows = table.spread > 0, table.shape[0]
    is_plain = varies.copy()
    is_plain[list(schema.levels)] = False
    if not as_published and table.missing.any():
        varies |= (table.missing >= FEWEST_MISSING) & (table.missing < n_rows)
    status = np.where(varies, Status.RANKED, Status.CONSTANT).astype(np.uint8)
    for column, reason in schema.passed_over.items():
        status[column] = Status.IDENTIFIER if reason == "identifier" else Status.EXCLUDED
    status[wishes.included], status[wishes.excluded] = Status.INCLUDED, Status.EXCLUDED
    head = np.arange(len(status)) if wishes.together else None
    for group in wishes.together:
        if head is not None and len(columns := group[status[group] < Status.EXCLUDED]) > 1:
            status[columns], head[columns], is_plain[columns] = status[columns].min(), columns[0], False
    if status.min() > Status.RANKED:
        raise DfsError(
            f"There is no usable column: each of the {len(status):,} feature(s) is constant, missing or excluded."
        )
    copy_of = np.full(len(status), -1)
    if not as_published:
        forced, free = (np.flatnonzero(is_plain & (status == kind)) for kind in (Status.INCLUDED, Status.RANKED))
        candidates = np.concatenate([forced, free])
        originals = find_copies(table.signature[:, as_slice(candidates)])
        originals[: len(forced)] = -1
        copy_of[candidates[originals >= 0]] = candidates[originals[originals >= 0]]
        status[copy_of >= 0] = Status.COPY
    return Standing(status, copy_of, head)


class FullRanking(NamedTuple):
    """Every column's rank and score. Sizes count features, of which a group of columns is one."""

    ranks: np.ndarray
    scores: np.ndarray
    ends: np.ndarray | None  # with groups: how many columns the first 1, 2, ... features have
    own_size: int | None

    def count_features(self, n_columns: int) -> int:
        """Return how many features the first columns make."""
        return n_columns if self.ends is None else int(np.searchsorted(self.ends, n_columns, side="right"))

    def count_columns(self, n_features: int) -> int:
        """Return how many columns the first features have."""
        return n_features if self.ends is None or not n_features else int(self.ends[n_features - 1])


def full_ranking(standing: Standing, job: Job, ranking: Ranking) -> FullRanking:
    """Rank each feature by the best of its job's columns, and put back the columns that were set aside."""
    (status, copy_of, head), features = standing, job.features(job.columns)
    features = features if head is None else head[features]
    scores = np.full(len(status), ranking.scores.min(initial=0.0))
    np.maximum.at(scores, features, ranking.scores)
    scores[status == Status.INCLUDED] = 2 * ranking.scores.max(initial=0.0) or 1.0
    scores = scores if head is None else scores[head]
    keys = np.where(copy_of >= 0, scores[copy_of], scores)
    order = best_first(keys) if head is None else np.lexsort((head, -keys))
    order = order[np.argsort(status[order], kind="stable")]
    ranks = np.empty(len(order), np.int64)
    ranks[order] = np.arange(1, len(order) + 1)
    ends = None if head is None else 1 + np.flatnonzero(np.diff(head[order], append=-1))
    full = FullRanking(ranks, scores, ends, None)
    if ranking.size is None:
        return full
    n_chosen = len(np.unique(features[best_first(ranking.scores)[: ranking.size]]))
    return full._replace(own_size=max(1, full.count_features(len(standing.having(Status.INCLUDED))) + n_chosen))
