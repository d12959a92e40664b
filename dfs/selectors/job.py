"""What a selection method is given, and what it gives back."""

from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from dfs.data.dataset import Dataset
from dfs.engine.executor import Executor
from dfs.engine.table import Table
from dfs.errors import DfsError
from dfs.numerics.geometry import as_slice, best_first
from dfs.numerics.moments import find_copies


class Status(IntEnum):
    """Why a column stands where it does. The ranking lists the kinds in this order."""

    INCLUDED = 0
    RANKED = 1
    COPY = 2
    CONSTANT = 3
    EXCLUDED = 4


@dataclass(frozen=True, eq=False)
class Job:
    """A method's input. It ranks ``columns``, the sorted indices of the table's usable columns."""

    executor: Executor
    data: Dataset
    table: Table
    columns: np.ndarray
    included: np.ndarray
    seed: int

    @property
    def with_included(self) -> np.ndarray:
        """The sorted columns that a search sees: those to rank, and the included ones that vary."""
        return np.union1d(self.columns, self.included[self.table.spread[self.included] > 0])


class Ranking(NamedTuple):
    """A method's output: one score for each of the job's columns. Ties go to the earlier column."""

    scores: np.ndarray
    size: int | None = None  # for methods that find their own subset: how many of the job's columns it has


def scores_from_order(order: np.ndarray) -> np.ndarray:
    """Return scores from 1 down towards 0, for a method whose result is an order of positions, best first."""
    scores = np.empty(len(order))
    scores[order] = 1 - np.arange(len(order)) / len(order)
    return scores


def set_aside(
    table: Table, included: np.ndarray, excluded: np.ndarray, drop_copies: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Return each column's `Status`, and the column of which it is a copy, or -1."""
    status = np.where(table.spread > 0, Status.RANKED, Status.CONSTANT).astype(np.uint8)
    status[included], status[excluded] = Status.INCLUDED, Status.EXCLUDED
    copy_of = np.full(len(status), -1)
    if drop_copies:
        forced = included[table.spread[included] > 0]
        candidates = np.concatenate([forced, np.flatnonzero(status == Status.RANKED)])
        originals = find_copies(table.signature[:, as_slice(candidates)])
        originals[: len(forced)] = -1
        copy_of[candidates[originals >= 0]] = candidates[originals[originals >= 0]]
        status[copy_of >= 0] = Status.COPY
    counts = np.bincount(status, minlength=len(Status))
    if not counts[Status.RANKED] and not counts[Status.INCLUDED]:
        raise DfsError(
            f"There is no usable column: each of the {len(status):,} feature(s) is constant, missing or excluded."
        )
    return status, copy_of


def full_ranking(status: np.ndarray, copy_of: np.ndarray, ranked: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return every column's rank and score, given the scores of the ranked ones."""
    scores = np.full(len(status), ranked.min(initial=0.0))
    scores[status == Status.RANKED] = ranked
    scores[status == Status.INCLUDED] = 2 * ranked.max(initial=0.0) or 1.0
    order = best_first(np.where(copy_of >= 0, scores[copy_of], scores))
    order = order[np.argsort(status[order], kind="stable")]
    ranks = np.empty(len(order), np.int64)
    ranks[order] = np.arange(1, len(order) + 1)
    return ranks, scores
