"""Correlation-based feature selection (Hall 1999), with the conventions of WEKA's CfsSubsetEval."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from dfs.engine.dataset import Dataset
from dfs.engine.executor import Executor
from dfs.engine.job import Job, Ranking, scores_from_order
from dfs.kernels.discretize import mdl_cuts
from dfs.kernels.greedy import Associations, cfs_order
from dfs.kernels.relevance import target_basis
from dfs.methods.associations import BinnedTable, checked_binning_plan, correlations
from dfs.methods.f_test import cross_products
from dfs.planning.associations import correlation_stages
from dfs.planning.cost import Stage

# The data decide both numbers; plans need a guess.
_USUAL_BINS = 8
_USUAL_SIZE = 100
_NO_UNCERTAINTY = 1e-6  # WEKA's tolerance for zero


def cfs_stages(executor: Executor, data: Dataset) -> Sequence[Stage]:
    """Return the cost of `select_subset`, or refuse it."""
    n_picks = min(_USUAL_SIZE, data.source.shape[1])
    if data.target.task == "regression":
        return correlation_stages(data.source.shape, data.source.dtype.itemsize, n_picks)
    return checked_binning_plan(executor, data, _USUAL_BINS, n_picks).stages


def _uncertainties(job: Job, columns: np.ndarray, as_weka: bool) -> tuple[np.ndarray, Associations]:
    codes, classes = job.data.target.values, job.data.target.classes
    assert classes is not None
    if as_weka:  # the order of the classes settles ties between cuts
        codes = np.argsort(np.argsort(classes))[codes]
    plan = checked_binning_plan(job.executor, job.data, _USUAL_BINS, _USUAL_SIZE)
    binned = BinnedTable(job, columns, plan, partial(mdl_cuts, codes), normalized=True, impute=not as_weka)
    relevance, rows = binned.relevance(codes[None]), binned.associations()

    def associations(column: int, promise: np.ndarray) -> np.ndarray:
        row = rows(column, promise)
        return np.where(row < _NO_UNCERTAINTY, 1, row)

    return np.where(relevance < _NO_UNCERTAINTY, 0, relevance), associations


def _correlations(job: Job, columns: np.ndarray) -> tuple[np.ndarray, Associations]:
    cross = cross_products(job.executor, job.table, columns, target_basis(job.data.target.values))
    rows, constant = correlations(job, columns), job.table.spread[columns] == 0

    def associations(column: int, promise: np.ndarray) -> np.ndarray:
        return np.where(constant | constant[column], 1, rows(column, promise))

    return np.linalg.norm(cross, axis=1) / np.sqrt(job.table.shape[0]), associations


def _single_precision(values: np.ndarray) -> np.ndarray:
    # As WEKA stores them. It also makes equal columns tie exactly.
    return values.astype(np.float32).astype(np.float64)


def select_subset(job: Job, as_weka: bool, locally_predictive: bool) -> tuple[Ranking, float]:
    """Return the ranking, with the subset's size, and the merit that the search reached."""
    # Constant columns take up places in WEKA's open list, and so can change where its search ends.
    columns = np.union1d(job.columns, np.flatnonzero(job.table.spread == 0)) if as_weka else job.columns
    if job.data.target.task == "regression":
        relevance, associations = _correlations(job, columns)
        weights = job.table.scale[columns] if as_weka else np.ones(len(columns))
    else:
        relevance, associations = _uncertainties(job, columns, as_weka)
        weights = np.ones(len(columns))
    order, size, merit = cfs_order(
        _single_precision(relevance),
        weights,
        lambda *asked: _single_precision(associations(*asked)),
        locally_predictive,
    )
    usable = np.isin(columns, job.columns)
    return Ranking(scores_from_order(order)[usable], max(1, int(usable[order[:size]].sum()))), merit
