"""The F test of each column against the target: the usual baseline."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from dfs.data.dataset import Dataset
from dfs.engine.cost import Stage, table_pass
from dfs.engine.executor import Executor
from dfs.engine.limits import Memory
from dfs.engine.placement import workers_for
from dfs.engine.table import Table, cross_products, measure
from dfs.numerics.relevance import f_statistics
from dfs.parameters import Columns, Folder, Scheduler, Size, Together
from dfs.selectors.base import WeightedSelector
from dfs.selectors.bases import Bases, bases_of, fitted_rows
from dfs.selectors.features.kernel import beta_evidence
from dfs.selectors.job import Job, Ranking, Wishes


def _vectors(bases: Bases) -> np.ndarray:
    return np.hstack([bases.given, bases.targets]) * (1 if bases.root is None else bases.root[:, None])


def f_scores(job: Job) -> np.ndarray:
    """Return the F statistic of what each of the job's columns adds to those that are included."""
    _, given, targets = bases = fitted_rows(job)
    if job.table.products is None:
        cross = cross_products(job.executor, job.table, job.columns, _vectors(bases))
    else:
        cross = job.table.products[job.columns]
    n_rows = len(targets) if job.data.weights is None else job.data.weights.sum()
    scores = f_statistics(cross, n_rows, given.shape[1])
    if job.evidence is None:
        return scores
    # A category or a group scores the F that a single column with the same p-value would have.
    grid, n_targets = np.geomspace(1e-6, 1e15, 5000), targets.shape[1]
    n_free = max(1, n_rows - cross.shape[1] - 1)
    levels = beta_evidence(grid / (grid + n_free / n_targets), n_targets / 2, n_free / 2)
    evidence = job.evidence[job.columns]
    return np.where(np.isnan(evidence), scores, np.interp(evidence, levels, grid))


class FTestSelector(WeightedSelector):
    """Rank each feature by its own F statistic, as `f_classif` and `f_regression` do, on tables of any size.

    Parameters
    ----------
    n_features_to_select, include, exclude, keep, keep_together, task
        As for `RandomCCASelector`.
    scheduler, n_jobs, memory, checkpoint, storage_options, verbose
        As for `RandomCCASelector`.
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
        return measure(executor, data.source, data.weights, data.schema.names, vectors=_vectors(bases_of(data, given)))

    def _stages(self, executor: Executor, data: Dataset) -> Sequence[Stage]:
        if self._takes_one_read(data, self._wishes(data)):
            return []
        return [table_pass("cross products", data.source, workers_for(executor, data.source), bytes_per_value=8)]

    def _rank(self, job: Job) -> Ranking:
        return Ranking(f_scores(job))
