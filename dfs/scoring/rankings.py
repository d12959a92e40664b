"""Rank each set of training rows."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple, Protocol

import numpy as np

from dfs.data.arrays import ArraySource
from dfs.data.dataset import Dataset
from dfs.engine.blocks import HeldArray
from dfs.engine.executor import Executor
from dfs.engine.session import inline_executor

if TYPE_CHECKING:
    import pandas as pd


class Selection(NamedTuple):
    """The top of a ranking. Sizes count columns or, where columns are kept together, their groups."""

    columns: np.ndarray  # best first
    own_size: int | None  # for methods that find their own
    n_included: int
    ends: np.ndarray | None = None  # with groups: how many of the columns the best 1, 2, ... groups hold
    summary: "pd.DataFrame | None" = None  # of the leading features, if it was asked for and the method has one

    @property
    def depth(self) -> int:
        """The largest size."""
        return len(self.columns if self.ends is None else self.ends)

    def width(self, size: int) -> int:
        """Return how many columns a size stands for."""
        size = min(size, self.depth)
        return int(self.ends[size - 1]) if size and self.ends is not None else size

    def top(self, size: int) -> np.ndarray:
        return self.columns[: self.width(size)]

    def usable(self, sizes: Sequence[int]) -> list[int]:
        """Return the sizes as the selector keeps them, with no excluded column. The included ones alone come first."""
        forced = [self.n_included] if self.n_included else []
        return np.unique(np.clip([*forced, *sizes], self.n_included, self.depth)).tolist()


class Ranker(Protocol):
    """What ranks the folds of a larger run."""

    @property
    def needs_client(self) -> bool:
        """Whether `rank_fold` must run in this process, and not inside a task."""

    def rank_fold(self, executor: Executor, data: Dataset, depth: int, n_described: int = 0) -> Selection:
        """Return at least the ``depth`` best columns of placed data, describe the first few, and stay unchanged."""


class Fold(NamedTuple):
    """Rows to rank, and what is wanted of their ranking."""

    rows: np.ndarray
    depth: int
    n_described: int = 0


def rank_each(ranker: Ranker, executor: Executor, data: Dataset, folds: Sequence[Fold]) -> Iterator[Selection]:
    """Yield the best columns on each set of rows of placed data."""
    if not isinstance(data.source, HeldArray) or ranker.needs_client:
        return (_rank(ranker, executor, data, fold) for fold in folds)
    shared = executor.put(ranker), executor.put(replace(data, source=replace(data.source, array=None)))
    tasks = [(data.source.array, *shared, fold, executor.task_memory) for fold in folds]
    return executor.map("rank", _rank_in_task, tasks)


def _rank_in_task(X: np.ndarray, ranker: Ranker, data: Dataset, fold: Fold, memory: int) -> Selection:
    with inline_executor(memory) as executor:
        return _rank(ranker, executor, replace(data, source=ArraySource(X)), fold)


def _rank(ranker: Ranker, executor: Executor, data: Dataset, fold: Fold) -> Selection:
    taken = data if len(fold.rows) == data.source.shape[0] else data.take(fold.rows)
    return ranker.rank_fold(executor, taken, fold.depth, fold.n_described)
