"""Predict held-out rows from a ranking's best columns, at every size.

Only the chosen columns are ever put together, and only by tasks.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from dfs.data.dataset import Dataset
from dfs.data.source import Piece, Source
from dfs.engine.blocks import HeldArray
from dfs.engine.executor import Executor, Handle, Task
from dfs.numerics.geometry import SLAB, batches
from dfs.numerics.moments import Scaling
from dfs.scoring.folds import Split
from dfs.scoring.learners import Learner
from dfs.scoring.metrics import Estimate, Scorer, merit

MOST_FEATURES = 1000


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


def training_target(data: Dataset, split: Split) -> tuple[np.ndarray, np.ndarray | None]:
    """Return the targets and weights of a split's training rows, with classes numbered as in the whole data."""
    return data.target.values[split.train], None if data.weights is None else data.weights[split.train]


def predict_sizes(executor: Executor, data: Dataset, learner: Learner, trials: Sequence[Trial]) -> Iterator[np.ndarray]:
    """Yield each trial's predictions, of shape (n_sizes, n_settings, n_held, ...)."""
    # Enough trials at once to keep the workers busy, and few enough that their columns take little room.
    for batch in [trials] if isinstance(data.source, HeldArray) else batches(trials, executor.n_threads):
        tasks = [task for trial in batch for task in _tasks(executor, data, learner, trial)]
        results = executor.map("learn", _predict, tasks)
        yield from [np.stack([next(results) for _ in trial.sizes]) for trial in batch]


def _tasks(executor: Executor, data: Dataset, learner: Learner, trial: Trial) -> list[Task]:
    rows, columns = np.concatenate(trial.split), np.sort(trial.columns)
    if isinstance(data.source, HeldArray):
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
    raw = piece.load()
    Z = Scaling.of(raw[: len(y)]).apply(raw)
    return learner.predict(Z[: len(y)], y, weights, Z[len(y) :])


def size_grid(n_features: int, steps: Sequence[float] = (1, 2, 5)) -> list[int]:
    """Return round sizes, ``steps`` in each decade, that end at `MOST_FEATURES` or at all the features."""
    largest = min(n_features, MOST_FEATURES)
    sizes = {int(step * 10**decade) for decade in range(len(str(largest))) for step in steps}
    return [*sorted(size for size in sizes if size < largest), largest]


def tune(scorer: Scorer, metric: str, predictions: np.ndarray) -> tuple[np.ndarray, list[Estimate]]:
    """Return each size's best setting, the earlier of equals, and its score.

    ``predictions`` has shape (n_sizes, n_settings, n_rows, ...).
    """
    values = np.array([[scorer.value(metric, predicted) for predicted in settings] for settings in predictions])
    best = merit(metric, values).argmax(axis=1)
    return best, [scorer.estimate(metric, settings[i]) for settings, i in zip(predictions, best, strict=True)]


def within_one_error(metric: str, curve: Sequence[Estimate]) -> int:
    """Return the first position on ``curve`` whose score is within one standard error of the best."""
    merits = merit(metric, np.array([point.value for point in curve]))
    best = int(merits.argmax())
    return int((merits >= merits[best] - np.nan_to_num(curve[best].error)).argmax())
