"""Minimum redundancy, maximum relevance."""

from collections.abc import Sequence
from typing import Any

from dfs.engine.dataset import Dataset
from dfs.engine.executor import Executor
from dfs.engine.job import Job, Ranking
from dfs.errors import DfsError
from dfs.estimators.base import Selector
from dfs.estimators.parameters import check_choice, check_count, count_of
from dfs.methods.mrmr import MRMR
from dfs.planning.cost import Stage

_USUAL_PICKS = {None: 100, "auto": 1000}  # the most features that each setting can select
_MOST_BINS = 32  # counting takes time in proportion to the square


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
    task, scheduler, checkpoint, storage_options, verbose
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
        n_features_to_select: int | float | str | None = None,
        *,
        measure: str = "mi",
        criterion: str = "auto",
        n_bins: int | None = None,
        task: str = "auto",
        scheduler: Any = None,
        checkpoint: Any = None,
        storage_options: dict[str, Any] | None = None,
        verbose: bool = False,
    ) -> None:
        self.n_features_to_select = n_features_to_select
        self.measure = measure
        self.criterion = criterion
        self.n_bins = n_bins
        self.task = task
        self.scheduler = scheduler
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
        self.n_picks_ = method.n_picks if method.n_picks < len(job.columns) else job.table.shape[1]
        return method.rank(job)

    @property
    def n_features_(self) -> int:
        """The number of selected features. It follows ``n_features_to_select`` as far as the search went."""
        if (size := super().n_features_) > self.n_picks_:
            raise DfsError(
                f"n_features_to_select asks for {size:,} features, but the fit picked {self.n_picks_:,}. Fit again."
            )
        return size
