"""Predict held-out rows from a ranking's best columns, at every size.

Only the chosen columns are ever put together, and only by tasks.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from dfs.engine.dataset import Dataset
from dfs.engine.executor import Executor, Handle, Task
from dfs.engine.source import Piece, Source
from dfs.kernels import moments
from dfs.planning.geometry import SLAB, batches
from dfs.validation.folds import Split
from dfs.validation.learners import Learner
from dfs.validation.resident import Resident


class Trial(NamedTuple):
    """Sets of columns to learn from, each the first few of ``columns``."""

    split: Split
    columns: np.ndarray
    sizes: Sequence[int]


def most_rows(splits: Sequence[Split]) -> int:
    """Return the most rows that a learner's task would hold."""
    return max(len(split.train) + len(split.held) for split in splits)


def affordable(executor: Executor, learner: Learner, n_rows: int, sizes: Sequence[int]) -> list[int]:
    """Return those of the rising ``sizes`` that fit a task, and refuse if none does."""
    fitting = [size for size in sizes if learner.memory(n_rows, size) <= executor.task_memory] or [sizes[0]]
    what = f"Learning from {n_rows:,} rows of {fitting[-1]:,} features"
    executor.require(learner.memory(n_rows, fitting[-1]), what, "evaluate with smaller sizes or a smaller max_rows")
    return fitting


def standardized(raw: np.ndarray, n_train: int) -> np.ndarray:
    """Scale and impute all rows by the statistics of the first ``n_train``. A column constant in those becomes 0."""
    found = moments.block_moments(raw[:n_train], 0, None)
    spread = np.sqrt(found.squares / n_train)
    return moments.standardize(raw, found.mean, np.where(spread > 0, spread, np.inf), has_missing=True)


def training_target(data: Dataset, split: Split) -> tuple[np.ndarray, np.ndarray | None]:
    """Return the targets and weights of a split's training rows, with classes numbered as in the whole data."""
    return data.target.values[split.train], None if data.weights is None else data.weights[split.train]


def predict_sizes(executor: Executor, data: Dataset, learner: Learner, trials: Sequence[Trial]) -> Iterator[np.ndarray]:
    """Yield each trial's predictions, of shape (n_sizes, n_settings, n_held, ...)."""
    # Enough trials at once to keep the workers busy, and few enough that their columns take little room.
    for wave in [trials] if isinstance(data.source, Resident) else batches(trials, executor.n_threads):
        tasks = [task for trial in wave for task in _tasks(executor, data, learner, trial)]
        results = executor.map("learn", _predict, tasks)
        yield from [np.stack([next(results) for _ in trial.sizes]) for trial in wave]


def _tasks(executor: Executor, data: Dataset, learner: Learner, trial: Trial) -> list[Task]:
    rows, columns = np.concatenate(trial.split), np.sort(trial.columns)
    if isinstance(data.source, Resident):
        pieces = [data.source.piece(rows, trial.columns[:size]) for size in trial.sizes]
    else:
        blocks = _extract(executor, data.source, np.sort(rows), columns)
        row_places, column_places = np.argsort(np.argsort(rows)), np.searchsorted(columns, trial.columns)
        pieces = [Piece(_joined, (blocks, row_places, column_places[:size])) for size in trial.sizes]
    return [(learner, piece, *training_target(data, trial.split)) for piece in pieces]


def _extract(executor: Executor, source: Source, rows: np.ndarray, columns: np.ndarray) -> list[list[Handle]]:
    """Cut out sorted rows and columns slab by slab, so that no task needs much of the table."""
    row_runs, column_runs = (np.split(i, np.flatnonzero(np.diff(i // SLAB)) + 1) for i in (rows, columns))
    tasks = [(source.piece(r, c),) for r in row_runs for c in column_runs]
    handles = executor.hold("read columns", Piece.load, tasks)
    return [[next(handles) for _ in column_runs] for _ in row_runs]


def _joined(blocks: list[list[np.ndarray]], rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    return np.vstack([np.hstack(run)[:, columns] for run in blocks])[rows]


def _predict(learner: Learner, piece: Piece, y: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
    Z = standardized(piece.load(), len(y))
    return learner.predict(Z[: len(y)], y, weights, Z[len(y) :])
