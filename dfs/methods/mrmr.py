"""Minimum redundancy, maximum relevance (Peng, Long and Ding 2005)."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from dfs.engine.dataset import Dataset
from dfs.engine.executor import Executor
from dfs.engine.job import Job, Ranking, scores_from_order
from dfs.kernels.discretize import discretize, equal_frequency_cuts
from dfs.kernels.greedy import Associations, mrmr_order
from dfs.methods.associations import BinnedTable, checked_binning_plan, correlations
from dfs.methods.f_test import f_scores
from dfs.planning.associations import correlation_stages
from dfs.planning.cost import Stage
from dfs.targets import MAX_IMPLIED_CLASSES

_DEFAULT_BINS = 5
_LEAST_ROWS_PER_VALUE = 5  # on average, for a column to count as discrete already
_LEAST_CORRELATION = 1e-3  # as in mrmr-selection
_LEAST_INFORMATION = 1e-9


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
        relevance, redundancy = (f_scores(job), correlations(job, job.columns)) if self.linear else self._binned(job)
        floor = _LEAST_CORRELATION if self.linear else _LEAST_INFORMATION
        order = mrmr_order(relevance, redundancy, min(self.n_picks, len(job.columns)), self.quotient, floor)
        return Ranking(scores_from_order(order))

    def _binned(self, job: Job) -> tuple[np.ndarray, Associations]:
        target, n_bins = job.data.target, self.n_bins or _DEFAULT_BINS
        discrete = min(MAX_IMPLIED_CLASSES, len(target.values) // _LEAST_ROWS_PER_VALUE)
        rule = partial(equal_frequency_cuts, n_bins, self.n_bins or max(n_bins, discrete))
        plan = checked_binning_plan(job.executor, job.data, n_bins, self.n_picks)
        binned = BinnedTable(job, job.columns, plan, rule, normalized=False)
        codes = discretize(target.values.T, rule) if target.task == "regression" else target.values[None]
        return binned.relevance(codes), binned.associations()
