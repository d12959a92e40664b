"""Correlation-based feature selection (Hall 1999), with the conventions of WEKA's CfsSubsetEval."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from dfs.data.dataset import Dataset
from dfs.engine.cost import Stage
from dfs.engine.executor import Executor
from dfs.engine.limits import Memory
from dfs.engine.table import cross_products
from dfs.numerics.relevance import target_basis
from dfs.parameters import Columns, Folder, Scheduler, Size, Together, check_choice
from dfs.selectors.base import Selector
from dfs.selectors.greedy.information import mdl_cuts
from dfs.selectors.greedy.plan import correlation_stages
from dfs.selectors.greedy.run import BinnedTable, checked_binning_plan, correlations
from dfs.selectors.greedy.search import Associations, cfs_order
from dfs.selectors.job import Job, Ranking, scores_from_order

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
    columns = np.union1d(job.with_included, np.flatnonzero(job.table.spread == 0)) if as_weka else job.with_included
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
        np.flatnonzero(np.isin(columns, job.included)).tolist(),
    )
    usable = np.isin(columns, job.columns)
    return Ranking(scores_from_order(order)[usable], int(usable[order[:size]].sum())), merit


class CFSSelector(Selector):
    """Search for a subset of features that follow the target but not each other (Hall 1999).

    A best-first search maximises the merit ``k r_t / sqrt(k + k (k - 1) r_f)`` of k features, where ``r_t`` is their
    mean association with the target and ``r_f`` that with each other. For classes, association is the symmetrical
    uncertainty after Fayyad and Irani's discretisation; for quantities, the absolute Pearson correlation.

    Parameters
    ----------
    n_features_to_select : int, float or "auto", optional
        By default, or with "auto", the size of the subset found.
    standardize : bool, default=True
        False selects as WEKA's CfsSubsetEval with BestFirst does. Against a quantity it weights each feature by its
        standard deviation, so units matter. Against classes it shares missing values out among the bins. Copies of
        other columns stay candidates.
    locally_predictive : bool, default=True
        After the search, add each feature that is associated with no selected one more than with the target.
    include, exclude, keep, keep_together, task
        As for `RandomCCASelector`.
    scheduler, n_jobs, memory, checkpoint, storage_options, verbose
        As for `RandomCCASelector`.

    Attributes
    ----------
    ranking_ : ndarray of shape (n_features,)
        1 is best: the subset in order of joining, then the other features by their association with the target.
    scores_ : ndarray of shape (n_features,)
        Falls evenly from 1 along the ranking.
    merit_ : float
        The merit of the search's subset, before locally predictive features join.
    """

    _finds_size = True

    def __init__(
        self,
        n_features_to_select: Size = None,
        *,
        standardize: bool = True,
        locally_predictive: bool = True,
        include: Columns = None,
        exclude: Columns = None,
        keep: Columns = None,
        keep_together: Together = None,
        task: str = "auto",
        scheduler: Scheduler = None,
        n_jobs: int | None = None,
        memory: Memory = None,
        checkpoint: Folder = None,
        storage_options: dict[str, Any] | None = None,
        verbose: bool = False,
    ) -> None:
        self.n_features_to_select = n_features_to_select
        self.standardize = standardize
        self.locally_predictive = locally_predictive
        self.include = include
        self.exclude = exclude
        self.keep = keep
        self.keep_together = keep_together
        self.task = task
        self.scheduler = scheduler
        self.n_jobs = n_jobs
        self.memory = memory
        self.checkpoint = checkpoint
        self.storage_options = storage_options
        self.verbose = verbose

    @property
    def _is_published(self) -> bool:
        return not self.standardize

    def _stages(self, executor: Executor, data: Dataset) -> Sequence[Stage]:
        check_choice("standardize", self.standardize, True, False)
        check_choice("locally_predictive", self.locally_predictive, True, False)
        return cfs_stages(executor, data)

    def _rank(self, job: Job) -> Ranking:
        ranking, self.merit_ = select_subset(job, not self.standardize, self.locally_predictive)
        return ranking
