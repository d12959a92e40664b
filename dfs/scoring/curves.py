"""Predict held-out rows from a ranking's best columns, at every size.

Only the chosen columns are ever put together, and only by tasks.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from dfs.data.dataset import Dataset, RowData
from dfs.data.grid import is_sparse
from dfs.data.source import Block, Piece, Source
from dfs.engine.blocks import HeldArray
from dfs.engine.executor import Executor, Handle, Task
from dfs.numerics.geometry import SLAB, batches
from dfs.scoring.encoding import MOST_INDICATORS, Encoding, Levels
from dfs.scoring.folds import Split
from dfs.scoring.learners import Learner, Model, examples
from dfs.scoring.predictions import Predictions

MOST_FEATURES = 1000


class Trial(NamedTuple):
    """Sets of columns to learn from, each the first few of ``columns``. The covariates join every set."""

    split: Split
    columns: np.ndarray
    widths: Sequence[int]
    settings: Sequence[int] | None = None  # one for each width; by default, all of them for every width


def size_grid(n_features: int, steps: Sequence[float] = (1, 2, 5)) -> list[int]:
    """Return round sizes, ``steps`` in each decade, that end at `MOST_FEATURES` or at all the features."""
    largest = min(n_features, MOST_FEATURES)
    sizes = {int(step * 10**decade) for decade in range(len(str(largest))) for step in steps}
    return [*sorted(size for size in sizes if size < largest), largest]


def most_rows(splits: Sequence[Split]) -> int:
    """Return the most rows that a learner's task would hold."""
    return max(len(split.train) + len(split.held) for split in splits)


def encoded_width(data: Dataset, n_columns: int) -> int:
    """Return the most columns that a learner may get for so many of the table's, with the covariates."""

    def extra(levels: Levels, most: int) -> int:
        widths = [len(each) if len(each) <= MOST_INDICATORS else data.target.n_columns for each in levels.values()]
        return sum(sorted(widths, reverse=True)[:most])

    width = n_columns + extra(data.schema.levels, n_columns)
    if data.covariates is None:
        return width
    n_covariates = data.covariates.values.shape[1]
    return width + n_covariates + extra(data.covariates.schema.levels, n_covariates)


def count_affordable(executor: Executor, data: Dataset, learner: Learner, n_rows: int, widths: Sequence[int]) -> int:
    """Return how many of the rising ``widths`` fit a task, and refuse if none does."""
    needs = [learner.memory(n_rows, encoded_width(data, width)) for width in widths]
    what = f"Learning from {n_rows:,} rows of {widths[0]:,} features"
    executor.require(needs[0], what, "evaluate with smaller sizes or a smaller max_rows")
    return sum(need <= executor.task_memory for need in needs)


def predict_sizes(
    executor: Executor, data: Dataset, learner: Learner, trials: Sequence[Trial]
) -> Iterator[list[list[Predictions]]]:
    """Yield each trial's predictions, by width and then by setting."""
    levels = executor.put(dict(data.schema.levels))
    # Enough trials at once to keep the workers busy, and few enough that their columns take little room.
    for batch in [trials] if isinstance(data.source, HeldArray) else batches(trials, executor.n_threads):
        tasks = [(levels, *task) for trial in batch for task in _tasks(executor, data, learner, trial)]
        results = executor.map("learn", _predict, tasks)
        yield from [[next(results) for _ in trial.widths] for trial in batch]


def fit_model(
    executor: Executor, data: Dataset, learner: Learner, rows: np.ndarray, columns: np.ndarray, setting: int
) -> tuple[Encoding, Model]:
    """Learn from some rows and columns at one setting, in a task."""
    [task] = _tasks(executor, data, learner, Trial(Split(rows, rows[:0]), columns, [len(columns)], [setting]))
    [handle] = executor.hold("fit the model", _fit, [(executor.put(dict(data.schema.levels)), *task)])
    return executor.get(handle)


class _Inputs(NamedTuple):
    """The columns of one model, for its training rows and then its held-out rows."""

    piece: Piece | None
    columns: np.ndarray
    covariates: np.ndarray
    covariate_levels: Levels

    def load(self, table_levels: Levels) -> tuple[np.ndarray, Levels]:
        """Return the values, and the levels of categories by their place among them."""
        levels = {place: table_levels[j] for place, j in enumerate(self.columns.tolist()) if j in table_levels}
        levels |= {len(self.columns) + j: each for j, each in self.covariate_levels.items()}
        return with_covariates(None if self.piece is None else self.piece.load(), self.covariates), levels


def with_covariates(raw: np.ndarray | None, covariates: np.ndarray) -> np.ndarray:
    """Return a model's columns. One that has neither features nor covariates gets a constant."""
    if raw is None:
        return covariates if covariates.size else np.zeros((len(covariates), 1))
    return np.hstack([raw, covariates]) if covariates.size else raw


def _tasks(executor: Executor, data: Dataset, learner: Learner, trial: Trial) -> list[Task]:
    rows, taught = np.concatenate(trial.split), examples(data, trial.split.train)
    covariates = np.empty((len(rows), 0)) if data.covariates is None else data.covariates.values[rows]
    covariate_levels = {} if data.covariates is None else data.covariates.schema.levels
    pieces = gathered(executor, data.source, rows, trial.columns, [width for width in trial.widths if width])
    tasks = []
    for i, width in enumerate(trial.widths):
        inputs = _Inputs(pieces.get(width), trial.columns[:width], covariates, covariate_levels)
        settings = range(len(learner.settings)) if trial.settings is None else [trial.settings[i]]
        tasks.append((learner, inputs, taught, settings))
    return tasks


def _predict(
    table_levels: Levels, learner: Learner, inputs: _Inputs, taught: RowData, settings: Sequence[int]
) -> list[Predictions]:
    raw, levels = inputs.load(table_levels)
    n_train = len(taught.target.values)
    encoding, Z = learner.encode(raw[:n_train], levels, taught.target)
    held = encoding.apply(raw[n_train:])
    return [model.predict(held) for model in learner.fit(Z, taught, settings)]


def _fit(
    table_levels: Levels, learner: Learner, inputs: _Inputs, taught: RowData, settings: Sequence[int]
) -> tuple[Encoding, Model]:
    encoding, Z = learner.encode(*inputs.load(table_levels), taught.target)
    return encoding, learner.fit(Z, taught, settings)[0]


def gathered(
    executor: Executor, source: Source, rows: np.ndarray, columns: np.ndarray, widths: Sequence[int]
) -> dict[int, Piece]:
    """Return, for each width, a piece of so many of ``columns``. The table is read once for all of them."""
    if isinstance(source, HeldArray) or not widths:
        return {width: source.piece(rows, columns[:width]) for width in widths}
    in_order = np.sort(columns[: max(widths)])
    blocks = _extract(executor, source, np.sort(rows), in_order)
    row_places, column_places = np.argsort(np.argsort(rows)), np.searchsorted(in_order, columns)
    return {width: Piece(_joined, (blocks, row_places, column_places[:width])) for width in widths}


def _extract(executor: Executor, source: Source, rows: np.ndarray, columns: np.ndarray) -> list[list[Handle]]:
    """Cut out sorted rows and columns slab by slab, so that no task needs much of a dense table."""
    row_runs, column_runs = (np.split(i, np.flatnonzero(np.diff(i // SLAB)) + 1) for i in (rows, columns))
    if is_sparse(source):
        row_runs, column_runs = [rows], [columns]
    tasks = [(source.piece(r, c),) for r in row_runs for c in column_runs]
    handles = executor.hold("read columns", Piece.as_stored, tasks)
    return [[next(handles) for _ in column_runs] for _ in row_runs]


def _joined(blocks: list[list[Block]], rows: np.ndarray, columns: np.ndarray) -> Block:
    if any(sparse.issparse(block) for run in blocks for block in run):
        whole = sparse.block_array([[sparse.csc_array(block) for block in run] for run in blocks], format="csc")
        return whole[:, columns].tocsr()[rows]
    return np.vstack([np.hstack(run)[:, columns] for run in blocks])[rows]
