"""Minimum redundancy, maximum relevance (Peng, Long and Ding 2005)."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from dfs.data.dataset import Dataset
from dfs.data.targets import MAX_IMPLIED_CLASSES
from dfs.engine.cost import Stage
from dfs.engine.executor import Executor
from dfs.engine.limits import Memory
from dfs.errors import DfsError
from dfs.parameters import Columns, Folder, Scheduler, Size, Together, check_choice, check_count, count_of
from dfs.selectors.base import Selector
from dfs.selectors.f_test import f_scores
from dfs.selectors.greedy.information import discretize, equal_frequency_cuts
from dfs.selectors.greedy.plan import correlation_stages
from dfs.selectors.greedy.run import BinnedTable, checked_binning_plan, correlations
from dfs.selectors.greedy.search import Associations, mrmr_order
from dfs.selectors.job import Job, Ranking, scores_from_order

_DEFAULT_BINS = 5
_LEAST_ROWS_PER_VALUE = 5  # on average, for a column to count as discrete already
_LEAST_CORRELATION = 1e-3  # as in mrmr-selection
_LEAST_INFORMATION = 1e-9
_USUAL_PICKS = {None: 100, "auto": 1000}  # the most features that each setting can select
_MOST_BINS = 32  # counting takes time in proportion to the square


@dataclass(frozen=True)
class MRMR:
    """A search for ``n_picks`` columns, by F statistic and correlation if ``linear``, or else by information."""

    linear: bool
    quotient: bool
    n_bins: int | None
    n_picks: int

    def stages(self, executor: Executor, data: Dataset) -> Sequence[Stage]:
        """Return the cost of `rank`, or refuse it."""
        if self.linear:
            return correlation_stages(data.source.shape, data.source.dtype.itemsize, self.n_picks)
        return checked_binning_plan(executor, data, self.n_bins or _DEFAULT_BINS, self.n_picks).stages

    def rank(self, job: Job) -> Ranking:
        """Rank the job's columns."""
        given = np.isin(job.with_included, job.included)
        job = replace(job, columns=job.with_included, included=np.empty(0, np.int64))
        relevance, redundancy = (f_scores(job), correlations(job, job.columns)) if self.linear else self._binned(job)
        floor = _LEAST_CORRELATION if self.linear else _LEAST_INFORMATION
        n_picks = min(self.n_picks, len(job.columns))
        order = mrmr_order(relevance, redundancy, n_picks, self.quotient, floor, np.flatnonzero(given).tolist())
        return Ranking(scores_from_order(order)[~given])

    def _binned(self, job: Job) -> tuple[np.ndarray, Associations]:
        target, n_bins = job.data.target, self.n_bins or _DEFAULT_BINS
        discrete = min(MAX_IMPLIED_CLASSES, len(target.values) // _LEAST_ROWS_PER_VALUE)
        rule = partial(equal_frequency_cuts, n_bins, self.n_bins or max(n_bins, discrete))
        plan = checked_binning_plan(job.executor, job.data, n_bins, self.n_picks)
        binned = BinnedTable(job, job.columns, plan, rule, normalized=False)
        codes = discretize(target.values.T, rule) if target.task == "regression" else target.values[None]
        return binned.relevance(codes), binned.associations()


class MRMRSelector(Selector):
    """Pick features one at a time, trading relevance to the target against redundancy with earlier picks.

    Each pick maximises ``relevance - mean redundancy`` (Peng, Long and Ding 2005), or their quotient.

    Parameters
    ----------
    n_features_to_select : int, float or "auto", optional
        By default half of the features, at most 100. Without a refit it can change up to ``n_picks_``.
    measure : {"mi", "f"}, default="mi"
        "mi" takes the mutual information of binned values for both terms. "f" takes the F statistic for relevance
        and the absolute Pearson correlation for redundancy.
    criterion : {"auto", "difference", "quotient"}, default="auto"
        "auto" is the difference for "mi" and the quotient for "f".
    n_bins : int, optional
        For "mi", the number of equally filled bins, from 2 to 32, for features and numeric targets that have more
        distinct values. By default 5, and a column with up to 20 distinct values, and five rows for each, keeps them.
    include, exclude, keep, keep_together, task
        As for `RandomCCASelector`.
    scheduler, n_jobs, memory, checkpoint, storage_options, verbose
        As for `RandomCCASelector`.

    Attributes
    ----------
    ranking_ : ndarray of shape (n_features,)
        1 is best: the picks in order, then the other features by the criterion of the last pick.
    scores_ : ndarray of shape (n_features,)
        Falls evenly from 1 along the ranking, since the criterion itself can rise from pick to pick.
    n_picks_ : int
        How far the search went: ``n_features_to_select`` if that is a number, 1,000 for "auto", or else 100.
    """

    def __init__(
        self,
        n_features_to_select: Size = None,
        *,
        measure: str = "mi",
        criterion: str = "auto",
        n_bins: int | None = None,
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
        self.measure = measure
        self.criterion = criterion
        self.n_bins = n_bins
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

    def _method(self, data: Dataset) -> MRMR:
        linear = check_choice("measure", self.measure, "mi", "f") == "f"
        criterion = check_choice("criterion", self.criterion, "auto", "difference", "quotient")
        if self.n_bins is not None and check_count("n_bins", self.n_bins, 2) > _MOST_BINS:
            raise DfsError(
                f"n_bins is {self.n_bins}; choose at most {_MOST_BINS}, or measure='f', which needs no bins."
            )
        quotient = linear if criterion == "auto" else criterion == "quotient"
        n_features = data.source.shape[1]
        return MRMR(linear, quotient, self.n_bins, min(n_features, self._count_picks(n_features)))

    def _count_picks(self, n_features: int) -> int:
        if self.n_features_to_select in _USUAL_PICKS:
            return _USUAL_PICKS[self.n_features_to_select]
        return count_of("n_features_to_select", self.n_features_to_select, n_features)

    def _stages(self, executor: Executor, data: Dataset) -> Sequence[Stage]:
        return self._method(data).stages(executor, data)

    def _rank(self, job: Job) -> Ranking:
        method = self._method(job.data)
        is_complete = method.n_picks >= len(job.with_included)
        self.n_picks_ = job.table.shape[1] if is_complete else max(method.n_picks, len(job.included))
        return method.rank(job)

    @property
    def _size(self) -> int:
        """The number of selected features. It follows ``n_features_to_select`` as far as the search went."""
        if (size := super()._size) > getattr(self, "n_picks_", size):  # with nothing left to rank, no search ran
            raise DfsError(
                f"n_features_to_select asks for {size:,} features, but the fit picked {self.n_picks_:,}. Fit again."
            )
        return size
