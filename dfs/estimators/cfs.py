"""Correlation-based feature selection."""

from collections.abc import Sequence
from typing import Any

from dfs.engine.dataset import Dataset
from dfs.engine.executor import Executor
from dfs.engine.job import Job, Ranking
from dfs.estimators.base import Selector
from dfs.estimators.parameters import check_choice
from dfs.methods.cfs import cfs_stages, select_subset
from dfs.planning.cost import Stage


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
    task, scheduler, checkpoint, storage_options, verbose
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

    def __init__(
        self,
        n_features_to_select: int | float | str | None = None,
        *,
        standardize: bool = True,
        locally_predictive: bool = True,
        task: str = "auto",
        scheduler: Any = None,
        checkpoint: Any = None,
        storage_options: dict[str, Any] | None = None,
        verbose: bool = False,
    ) -> None:
        self.n_features_to_select = n_features_to_select
        self.standardize = standardize
        self.locally_predictive = locally_predictive
        self.task = task
        self.scheduler = scheduler
        self.checkpoint = checkpoint
        self.storage_options = storage_options
        self.verbose = verbose

    @property
    def _drops_copies(self) -> bool:
        return self.standardize

    def _stages(self, executor: Executor, data: Dataset) -> Sequence[Stage]:
        check_choice("standardize", self.standardize, True, False)
        check_choice("locally_predictive", self.locally_predictive, True, False)
        return cfs_stages(executor, data)

    def _rank(self, job: Job) -> Ranking:
        ranking, self.merit_ = select_subset(job, not self.standardize, self.locally_predictive)
        return ranking
