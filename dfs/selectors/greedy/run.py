"""Associations of a few columns with all others, computed where the table is, for the greedy selectors."""

from collections.abc import Callable
from functools import partial

import numpy as np

from dfs.data.dataset import Dataset
from dfs.data.source import Piece
from dfs.engine.blocks import tall_piece
from dfs.engine.executor import Executor
from dfs.numerics.geometry import pick, spans
from dfs.selectors.greedy.information import Bins, CutRule, discretize, information, join, pack
from dfs.selectors.greedy.plan import SORTED_AT_ONCE, BinningPlan, correlation_batch, plan_binning
from dfs.selectors.greedy.search import largest
from dfs.selectors.job import Job


class Lookahead:
    """Serve one column's associations at a time, computing those of the likeliest next picks in the same pass."""

    def __init__(self, compute: Callable[[np.ndarray], np.ndarray], batch: int) -> None:
        self._compute, self._batch = compute, batch
        self._rows: dict[int, np.ndarray] = {}

    def __call__(self, column: int, promise: np.ndarray) -> np.ndarray:
        if column not in self._rows:
            promise = promise.copy()
            promise[list(self._rows)], promise[column] = -np.inf, np.inf
            anchors = np.sort(largest(promise, self._batch))
            self._rows = dict(list(self._rows.items())[-max(16, 3 * self._batch) :])
            self._rows.update(zip(anchors.tolist(), self._compute(anchors), strict=True))
        return self._rows[column]


def _products(anchors: np.ndarray, piece: Piece) -> np.ndarray:
    return anchors.T @ piece.load()


def _products_within(positions: np.ndarray, piece: Piece) -> np.ndarray:
    Z = piece.load()
    return Z[:, positions].T @ Z


def correlations(job: Job, columns: np.ndarray) -> Lookahead:
    """Return the absolute Pearson correlations among ``columns``, by position."""
    executor, table = job.executor, job.table
    row_spans, column_spans = spans(table.shape[0]), spans(len(columns))
    pieces = [[table.piece(rows, pick(columns, span)) for rows in row_spans] for span in column_spans]

    def compute(anchors: np.ndarray) -> np.ndarray:
        if len(pieces) == 1:  # each task reads the anchors anyway
            sums = executor.reduce("correlations", _products_within, [[(anchors, piece) for piece in pieces[0]]])
        else:
            tasks = [(table.piece(rows, columns[anchors]),) for rows in row_spans]
            held = list(executor.hold("fetch columns", Piece.load, tasks))
            sums = executor.reduce("correlations", _products, [list(zip(held, down, strict=True)) for down in pieces])
        return np.abs(np.hstack(list(sums))) / table.shape[0]

    return Lookahead(compute, correlation_batch(len(columns)))


def checked_binning_plan(executor: Executor, data: Dataset, n_bins: int, n_picks: int) -> BinningPlan:
    """Plan the binning of a table, or refuse one whose columns cannot be sorted or whose bins cannot be kept."""
    source = data.source
    plan = plan_binning(source.shape, source.dtype.itemsize, n_bins, n_picks, executor.task_share, executor.latency)
    executor.require(plan.task_memory, f"Binning a column of {source.shape[0]:,} rows", "fit on a sample of the rows")
    executor.require_held(plan.held_memory, "The binned table")
    return plan


def _bin_block(piece: Piece, fill: np.ndarray | None, rule: CutRule) -> Bins:
    X, parts = piece.load(), []
    step = max(1, SORTED_AT_ONCE // len(X))
    for start in range(0, X.shape[1], step):
        columns = np.ascontiguousarray(X[:, start : start + step].T)
        if fill is not None and (gaps := np.isnan(columns)).any():
            columns = np.where(gaps, fill[start : start + step, None], columns)
        parts.append(pack(discretize(columns, rule)))
    return join(parts)


def _some_columns(block: Bins, positions: np.ndarray) -> list[Bins]:
    return [block.column(j) for j in positions]


class BinnedTable:
    """Some columns of a job, read once, binned by ``rule`` and kept where tasks run.

    ``normalized`` chooses symmetrical uncertainty over mutual information. Without ``impute``, missing values stay
    out of the bins.
    """

    def __init__(
        self, job: Job, columns: np.ndarray, plan: BinningPlan, rule: CutRule, *, normalized: bool, impute: bool = True
    ) -> None:
        executor, table = job.executor, job.table
        executor.follow((plan.width, plan.batch))
        self._executor, self._batch = executor, plan.batch
        self._measure = partial(information, n=table.shape[0], normalized=normalized)
        self._spans = spans(len(columns), plan.width)
        tasks = [
            (tall_piece(executor, table.source, range(table.shape[0]), block), table.mean[block] if impute else None)
            for block in (pick(columns, span) for span in self._spans)
        ]
        self._blocks = list(executor.hold("binning", partial(_bin_block, rule=rule), tasks))

    def relevance(self, targets: np.ndarray) -> np.ndarray:
        """Return each column's mean association with the coded ``targets``, of shape (n_targets, n_samples)."""
        return self._against([pack(codes[None]) for codes in targets]).mean(axis=0)

    def associations(self) -> Lookahead:
        """Return the associations among the columns, by position."""
        return Lookahead(lambda anchors: self._against(self._fetch(anchors)), self._batch)

    def _fetch(self, anchors: np.ndarray) -> list[Bins]:
        groups = np.split(anchors, np.searchsorted(anchors, [span.start for span in self._spans[1:]]))
        places = zip(self._blocks, self._spans, groups, strict=True)
        tasks = [(block, group - span.start) for block, span, group in places if len(group)]
        handles = self._executor.hold("fetch columns", _some_columns, tasks)
        return [column for handle in handles for column in self._executor.get(handle)]

    def _against(self, anchors: list[Bins]) -> np.ndarray:
        shared = self._executor.put(anchors)
        tasks = [(shared, block) for block in self._blocks]
        return np.hstack(list(self._executor.map("information", self._measure, tasks)))
