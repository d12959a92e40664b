"""The F test as a selector: the usual baseline."""

from collections.abc import Sequence
from typing import Any

from dfs.engine.dataset import Dataset
from dfs.engine.executor import Executor
from dfs.engine.job import Job, Ranking
from dfs.estimators.base import Selector
from dfs.methods.f_test import f_scores
from dfs.planning.cost import Stage, slab_pass


class FTestSelector(Selector):
    """Rank each feature by its own F statistic, as `f_classif` and `f_regression` do, on tables of any size.

    Parameters
    ----------
    n_features_to_select, task, scheduler, storage_options, verbose
        As for `RandomCCASelector`.
    """

    def __init__(
        self,
        n_features_to_select: int | float | str | None = None,
        *,
        task: str = "auto",
        scheduler: Any = None,
        storage_options: dict[str, Any] | None = None,
        verbose: bool = False,
    ) -> None:
        self.n_features_to_select = n_features_to_select
        self.task = task
        self.scheduler = scheduler
        self.storage_options = storage_options
        self.verbose = verbose

    def _stages(self, executor: Executor, data: Dataset) -> Sequence[Stage]:
        source = data.source
        return [slab_pass("cross products", source.shape, source.dtype.itemsize + 8, source.workers(executor))]

    def _rank(self, job: Job) -> Ranking:
        return Ranking(f_scores(job))
