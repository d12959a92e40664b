"""The baseline that keeps every feature, without ever putting a wide table together or making a sparse one dense."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy import sparse

from dfs.data.dataset import Dataset, RowData
from dfs.data.grid import is_sparse
from dfs.data.source import Piece
from dfs.data.targets import Target
from dfs.engine.executor import Executor
from dfs.errors import readable_size
from dfs.numerics import blas
from dfs.numerics.geometry import SLAB, STRIP, batches, pick, spans
from dfs.scoring.curves import Trial, encoded_width, predict_sizes
from dfs.scoring.encoding import Levels, Standardised
from dfs.scoring.folds import Split
from dfs.scoring.learners import Learner, examples
from dfs.scoring.predictions import Predictions

_MOST_VALUES = 2**28
_JITTER = 1e-10  # of the mean squared norm: lets a singular Gram matrix be factorised


def _uses_gram(data: Dataset, learner: Learner, n_rows: int) -> bool:
    is_wide = n_rows < data.source.shape[1] or is_sparse(data.source)
    return learner.is_linear and is_wide and n_rows <= SLAB


def _memory(data: Dataset, learner: Learner, n_rows: int) -> int:
    n_features = data.source.shape[1]
    width = max(n_rows, min(STRIP, n_features)) if _uses_gram(data, learner, n_rows) else n_features
    return learner.memory(n_rows, encoded_width(data, width))


def obstacle(executor: Executor, data: Dataset, learner: Learner, n_rows: int, largest_size: int) -> str | None:
    """Return why the baseline cannot be afforded, or None."""
    n_features = len(usable_columns(data))
    table = f"{n_rows:,} rows of {n_features:,} features"
    if min(n_rows, n_features) > SLAB:
        return f"{table} exceed its limit of {SLAB:,} on the shorter side"
    if not _uses_gram(data, learner, n_rows):
        if is_sparse(data.source) and n_features > largest_size:
            return f"{table} are sparse, and this learner would need them dense"
        if n_rows * n_features > _MOST_VALUES:
            return f"{table} exceed its limit of {_MOST_VALUES:,} values"
    if (needed := _memory(data, learner, n_rows)) > executor.task_memory:
        return f"{table} need {readable_size(needed)} per task, and each has {readable_size(executor.task_memory)}"
    return None


def usable_columns(data: Dataset) -> np.ndarray:
    """Return the columns that are not passed over."""
    return np.delete(np.arange(data.source.shape[1]), list(data.schema.passed_over))


def predict_all(
    executor: Executor, data: Dataset, learner: Learner, trials: Sequence[Trial], n_rows: int
) -> Iterator[list[list[Predictions]]]:
    """Do as `predict_sizes` does, for trials of one width that hold at most ``n_rows`` rows."""
    executor.require(_memory(data, learner, n_rows), "The baseline of all features")
    if not _uses_gram(data, learner, n_rows):
        yield from predict_sizes(executor, data, learner, trials)
        return
    for batch in batches(trials, executor.n_threads):
        groups = [_gram_tasks(data, trial.split, trial.columns, max(STRIP, n_rows)) for trial in batch]
        grams = executor.accumulate("products of rows", _gram, groups)
        tasks = [
            (learner, gram, examples(data, trial.split.train), trial.settings or range(len(learner.settings)))
            for gram, trial in zip(grams, batch, strict=True)
        ]
        yield from ([by_setting] for by_setting in executor.map("learn", _predict, tasks))


def _gram_tasks(data: Dataset, split: Split, columns: np.ndarray, width: int) -> list[tuple[Piece, Levels, Target]]:
    rows, target, all_levels = np.concatenate(split), examples(data, split.train).target, data.schema.levels
    tasks = []
    for span in spans(len(columns), 16 * SLAB if is_sparse(data.source) else width):
        run = pick(columns, span)
        coded = np.flatnonzero(np.isin(run, list(all_levels))).tolist()
        levels: Levels = {place: all_levels[run[place]] for place in coded}
        tasks.append((data.source.piece(rows, run), levels, target))
    if data.covariates is not None:
        tasks.append((Piece(np.asarray, (data.covariates.values[rows],)), data.covariates.schema.levels, target))
    return tasks


def _gram(piece: Piece, levels: Levels, target: Target) -> np.ndarray:
    """Return the lower triangle of the products of encoded rows. The training rows come first."""
    raw, n_train = piece.as_stored(), len(target.values)
    if isinstance(raw, np.ndarray):
        return _dense_gram(raw, levels, target)
    raw = sparse.csc_array(raw, dtype=np.float64)
    # Categories and columns with missing values need an encoding that is dense, so they go a strip at a time.
    awkward = np.union1d(np.flatnonzero(np.isnan(raw.sum(axis=0))), list(levels)).astype(np.intp)
    gram = _sparse_gram(raw[:, np.delete(np.arange(raw.shape[1]), awkward)], n_train)
    for strip in batches(awkward.tolist(), STRIP):
        coded = {place: levels[j] for place, j in enumerate(strip) if j in levels}
        gram += _dense_gram(raw[:, strip].toarray(), coded, target)
    return gram


def _dense_gram(raw: np.ndarray, levels: Levels, target: Target) -> np.ndarray:
    encoding, train = Standardised.fit(raw[: len(target.values)], levels, target)
    return blas.products(np.vstack([train, encoding.apply(raw[len(train) :])]), of_rows=True)


def _sparse_gram(raw: sparse.csc_array, n_train: int) -> np.ndarray:
    """Standardising would fill the table, so it is only scaled, and the products are centred instead."""
    mean, mean_square = raw[:n_train].mean(axis=0), raw[:n_train].power(2).mean(axis=0)
    variance = mean_square - mean**2
    factors = 1 / np.sqrt(np.where(variance > 1e-12 * mean_square, variance, np.inf))
    scaled, centre = raw @ sparse.diags_array(factors), mean * factors
    along = scaled @ centre - centre @ centre / 2
    return np.tril((scaled @ scaled.T).toarray() - along - along[:, None])


def _predict(learner: Learner, gram: np.ndarray, taught: RowData, settings: Sequence[int]) -> list[Predictions]:
    # The factor's rows have the same products as the table's. Training rows come first, so its first columns
    # depend on them alone.
    n_train = len(taught.target.values)
    rows = blas.cholesky(gram.copy(), _JITTER * (gram.diagonal()[:n_train].mean() + gram.diagonal() + 1))[:, :n_train]
    return [model.predict(rows[n_train:]) for model in learner.fit(rows[:n_train], taught, settings)]
