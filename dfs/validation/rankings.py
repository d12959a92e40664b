"""Rank each set of training rows."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from dfs.engine.containers import ArraySource
from dfs.engine.dataset import Dataset
from dfs.engine.executor import Executor
from dfs.engine.job import Status
from dfs.engine.session import inline_executor
from dfs.validation.resident import Resident


class Selection(NamedTuple):
    """The top of a ranking."""

    columns: np.ndarray  # best first
    own_size: int | None  # for methods that find their own
    n_included: int

    def usable(self, sizes: Sequence[int]) -> list[int]:
        """Return the sizes as the selector keeps them: with every included column, and no excluded one."""
        return np.unique(np.clip(sizes, self.n_included, len(self.columns))).tolist()


def rank_each(
    selector: Any, executor: Executor, data: Dataset, row_sets: Sequence[np.ndarray], depth: int
) -> Iterator[Selection]:
    """Fit a copy of ``selector`` on each set of rows of placed data, and yield at least its ``depth`` best columns."""
    # A greedy search goes only as deep as it is asked to.
    selector = clone(selector).set_params(n_features_to_select=depth, verbose=False, scheduler=None)
    if not isinstance(data.source, Resident) or selector.checkpoint is not None:  # only the client saves
        return (_rank(selector, executor, data, rows) for rows in row_sets)
    shared = executor.put((selector, data.target, data.feature_names, data.groups, data.weights))
    tasks = [(data.source.array, shared, rows, executor.task_memory) for rows in row_sets]
    return executor.map("rank", _rank_in_task, tasks)


def _rank_in_task(X: np.ndarray, shared: tuple[Any, ...], rows: np.ndarray, memory: int) -> Selection:
    selector, *vectors = shared
    with inline_executor(memory) as executor:
        return _rank(selector, executor, Dataset(ArraySource(X), *vectors), rows)


def _rank(selector: Any, executor: Executor, data: Dataset, rows: np.ndarray) -> Selection:
    fitted = clone(selector).set_params(scheduler=executor)
    fitted.fit(data if len(rows) == data.source.shape[0] else data.take(rows))
    depth = fitted.n_features_
    own_size = None if fitted.own_size_ is None else fitted.set_params(n_features_to_select=None).n_features_
    best = np.flatnonzero(fitted.ranking_ <= max(depth, own_size or 0))
    return Selection(best[np.argsort(fitted.ranking_[best])], own_size, int((fitted._status == Status.INCLUDED).sum()))
