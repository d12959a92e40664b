"""The baseline that keeps every feature, without ever putting a wide table together or making a sparse one dense."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy import sparse

from dfs.data.dataset import Dataset, RowData
from dfs.data.grid import is_sparse
from dfs.data.source import Piece
from dfs.data.targets import Target
from dfs.engine.executor import Executor, Task
from dfs.errors import readable_size
from dfs.numerics import blas
from dfs.numerics.geometry import SLAB, STRIP, batches, pick, spans
from dfs.numerics.moments import Scaling
from dfs.numerics.sparse import Sparse
from dfs.scoring.curves import Trial, encoded_width, predict_sizes
from dfs.scoring.encoding import Levels, Standardised
from dfs.scoring.learners import Learner, Part, bounding, examples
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
        parts = [learner.parts(trial.settings or range(len(learner.settings))) for trial in batch]
        fits = [(trial, part) for trial, own in zip(batch, parts, strict=True) for part in own]
        groups = [_gram_tasks(data, trial, part.bound, max(STRIP, n_rows)) for trial, part in fits]
        grams = executor.accumulate("products of rows", _gram, groups)
        tasks = [
            (part, gram, examples(data, trial.split.train)) for gram, (trial, part) in zip(grams, fits, strict=True)
        ]
        results = executor.map("learn", _predict, tasks)
        yield from ([[each for _ in own for each in next(results)]] for own in parts)


def _gram_tasks(data: Dataset, trial: Trial, bound: float | None, width: int) -> list[Task]:
    split, columns = trial.split, trial.columns
    rows, target, all_levels = np.concatenate(split), examples(data, split.train).target, data.schema.levels
    tasks: list[Task] = []
    for span in spans(len(columns), 16 * SLAB if is_sparse(data.source) else width):
        run = pick(columns, span)
        coded = np.flatnonzero(np.isin(run, list(all_levels))).tolist()
        levels: Levels = {place: all_levels[run[place]] for place in coded}
        tasks.append((data.source.piece(rows, run), levels, target, bound))
    if data.covariates is not None:
        covariates = Piece(np.asarray, (data.covariates.values[rows],))
        tasks.append((covariates, data.covariates.schema.levels, target, bound))
    return tasks


def _gram(piece: Piece, levels: Levels, target: Target, bound: float | None) -> np.ndarray:
    """Return the lower triangle of the products of encoded rows. The training rows come first."""
    raw, n_train = piece.as_stored(), len(target.values)
    if isinstance(raw, np.ndarray):
        return _dense_gram(raw, levels, target, bound)
    raw = sparse.csc_array(raw, dtype=np.float64)
    # Categories and columns with missing values need an encoding that is dense, so they go a strip at a time.
    awkward = np.union1d(np.flatnonzero(np.isnan(raw.sum(axis=0))), list(levels)).astype(np.intp)
    gram = _sparse_gram(raw[:, np.delete(np.arange(raw.shape[1]), awkward)], n_train, bound)
    for strip in batches(awkward.tolist(), STRIP):
        coded = {place: levels[j] for place, j in enumerate(strip) if j in levels}
        gram += _dense_gram(raw[:, strip].toarray(), coded, target, bound)
    return gram


def _dense_gram(raw: np.ndarray, levels: Levels, target: Target, bound: float | None) -> np.ndarray:
    encoding, train = Standardised.fit(raw[: len(target.values)], levels, target)
    Z = np.vstack([train, encoding.apply(raw[len(train) :])])
    return blas.products(Z if bound is None else bounding(train, bound).apply(Z), of_rows=True)


def _sparse_gram(raw: sparse.csc_array, n_train: int, bound: float | None) -> np.ndarray:
    """Standardising would fill the table, so the products are shifted instead."""
    scaling = Scaling(raw[:n_train].mean(axis=0), _spreads(raw[:n_train]), bound)
    stored, zero = scaling.apply_to_sparse(raw)
    if bound is not None:
        factors = 1 / _spreads(stored[:n_train])
        stored, zero = stored @ sparse.diags_array(factors), zero * factors
    along = stored @ zero + zero @ zero / 2
    return np.tril((stored @ stored.T).toarray() + along + along[:, None])


def _spreads(X: Sparse) -> np.ndarray:
    """Return the columns' standard deviations, or infinity for a constant one."""
    mean_square = X.power(2).mean(axis=0)
    variance = mean_square - X.mean(axis=0) ** 2
    return np.sqrt(np.where(variance > 1e-12 * mean_square, variance, np.inf))


def _predict(part: Part, gram: np.ndarray, taught: RowData) -> list[Predictions]:
    # The factor's rows have the same products as the table's. Training rows come first, so its first columns
    # depend on them alone.
    n_train = len(taught.target.values)
    rows = blas.cholesky(gram.copy(), _JITTER * (gram.diagonal()[:n_train].mean() + gram.diagonal() + 1))[:, :n_train]
    return [model.predict(rows[n_train:]) for model in part.learner.fit(rows[:n_train], taught, part.settings)]
