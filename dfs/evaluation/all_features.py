"""The baseline that keeps every feature, without ever putting a wide table together."""

from collections.abc import Iterator, Sequence

import numpy as np

from dfs.data.dataset import Dataset
from dfs.data.source import Piece
from dfs.engine.executor import Executor
from dfs.errors import readable_size
from dfs.numerics import blas
from dfs.numerics.geometry import SLAB, STRIP, batches, spans
from dfs.numerics.moments import Scaling
from dfs.scoring.curves import Trial, predict_sizes, training_target
from dfs.scoring.folds import Split
from dfs.scoring.learners import Learner

_MOST_VALUES = 2**28
_JITTER = 1e-10  # of the mean squared norm: lets a singular Gram matrix be factorised


def _uses_gram(learner: Learner, n_rows: int, n_features: int) -> bool:
    return learner.is_linear and n_rows < n_features and n_rows <= SLAB


def _memory(learner: Learner, n_rows: int, n_features: int) -> int:
    width = max(n_rows, min(STRIP, n_features)) if _uses_gram(learner, n_rows, n_features) else n_features
    return learner.memory(n_rows, width)


def obstacle(executor: Executor, learner: Learner, n_rows: int, n_features: int) -> str | None:
    """Return why the baseline cannot be afforded, or None."""
    table = f"{n_rows:,} rows of {n_features:,} features"
    if min(n_rows, n_features) > SLAB:
        return f"{table} exceed its limit of {SLAB:,} on the shorter side"
    if not _uses_gram(learner, n_rows, n_features) and n_rows * n_features > _MOST_VALUES:
        return f"{table} exceed its limit of {_MOST_VALUES:,} values"
    if (needed := _memory(learner, n_rows, n_features)) > executor.task_memory:
        return f"{table} need {readable_size(needed)} per task, and each has {readable_size(executor.task_memory)}"
    return None


def predict_all(
    executor: Executor, data: Dataset, learner: Learner, splits: Sequence[Split], n_rows: int
) -> Iterator[np.ndarray]:
    """Yield each split's predictions, shaped as those of `predict_sizes` for one size."""
    n_features = data.source.shape[1]
    executor.require(_memory(learner, n_rows, n_features), "The baseline of all features")
    if not _uses_gram(learner, n_rows, n_features):
        trials = [Trial(split, np.arange(n_features), [n_features]) for split in splits]
        yield from predict_sizes(executor, data, learner, trials)
        return
    column_runs = spans(n_features, max(STRIP, min(SLAB, n_rows)))
    for batch in batches(splits, executor.n_threads):
        groups = [[(data.source.piece(np.concatenate(s), run), len(s.train)) for run in column_runs] for s in batch]
        grams = executor.accumulate("products of rows", _gram, groups)
        tasks = [(learner, gram, *training_target(data, split)) for gram, split in zip(grams, batch, strict=True)]
        yield from executor.map("learn", _predict, tasks)


def _gram(piece: Piece, n_train: int) -> np.ndarray:
    raw = piece.load()
    return blas.products(Scaling.of(raw[:n_train]).apply(raw), of_rows=True)


def _predict(learner: Learner, gram: np.ndarray, y: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
    # The factor's rows have the same products as the table's. Training rows come first, so its first columns
    # depend on them alone.
    rows = blas.cholesky(gram.copy(), _JITTER * (gram.diagonal()[: len(y)].mean() + gram.diagonal() + 1))[:, : len(y)]
    return learner.predict(rows[: len(y)], y, weights, rows[len(y) :])[None]
