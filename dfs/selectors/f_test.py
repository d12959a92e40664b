"""The F test of each column against the target: the usual baseline."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import special
from sklearn.utils.validation import check_is_fitted

from dfs.data.dataset import Dataset
from dfs.engine.cost import Stage, table_pass
from dfs.engine.executor import Executor
from dfs.engine.limits import Memory
from dfs.engine.placement import workers_for
from dfs.engine.table import Table, cross_products, measure
from dfs.parameters import Columns, Folder, Scheduler, Size, Together
from dfs.selectors.base import WeightedSelector
from dfs.selectors.bases import Bases, bases_of, fitted_rows
from dfs.selectors.discovery.alone import f_freedom, f_values, f_vectors
from dfs.selectors.job import Job, Ranking, Status, Wishes


def f_scores(job: Job, bases: Bases | None = None) -> np.ndarray:
    """Return the F statistic of what each of the job's columns adds to those that are included."""
    bases = bases or fitted_rows(job)
    if job.table.products is None:
        cross = cross_products(job.executor, job.table, job.columns, f_vectors(bases))
    else:
        cross = job.table.products[job.columns]
    return f_values(job, bases, job.columns, cross)


class FTestSelector(WeightedSelector):
    """Rank each feature by its own F statistic, as `f_classif` and `f_regression` do, on tables of any size.

    Parameters
    ----------
    n_features_to_select, include, exclude, keep, keep_together, task
        As for `RandomCCASelector`.
    scheduler, n_jobs, memory, checkpoint, storage_options, verbose
        As for `RandomCCASelector`.

    Attributes
    ----------
    scores_, pvalues_ : ndarray of shape (n_features,)
        The F statistics and their p-values. The other attributes are as for `RandomCCASelector`.
    """

    def __init__(
        self,
        n_features_to_select: Size = None,
        *,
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

    def _takes_one_read(self, data: Dataset, wishes: Wishes) -> bool:
        """Return whether the vectors and the columns are known before the table is read."""
        return not (wishes.included.size or wishes.together or data.schema.levels)

    def _measure(self, executor: Executor, data: Dataset, wishes: Wishes) -> Table:
        if not self._takes_one_read(data, wishes):
            return super()._measure(executor, data, wishes)
        given = np.empty((data.source.shape[0], 0)) if data.covariates is None else data.covariates.matrix()
        return measure(executor, data.source, data.weights, data.schema.names, vectors=f_vectors(bases_of(data, given)))

    def _stages(self, executor: Executor, data: Dataset) -> Sequence[Stage]:
        if self._takes_one_read(data, self._wishes(data)):
            return []
        return [table_pass("cross products", data.source, workers_for(executor, data.source), bytes_per_value=8)]

    def _rank(self, job: Job) -> Ranking:
        bases = fitted_rows(job)
        self._freedom, self._with_gaps = f_freedom(bases), job.with_gaps
        return Ranking(f_scores(job, bases))

    @property
    def pvalues_(self) -> np.ndarray:
        """The p-value of each feature's F test, which takes rows as independent. NaN if the feature is not tested."""
        check_is_fitted(self, "ranking_")
        p_values, is_ranked, is_copy = (
            np.full(len(self.scores_), np.nan),
            self._status == Status.RANKED,
            self.copy_of_ >= 0,
        )
        if is_ranked.any():
            p_values[is_ranked] = special.fdtrc(*self._freedom, self.scores_[is_ranked])
            p_values[self._with_gaps] *= 2  # the better of two tests
        p_values[is_copy] = p_values[self.copy_of_[is_copy]]
        return np.minimum(p_values, 1)
