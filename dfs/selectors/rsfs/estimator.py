"""Random subset feature selection."""

from collections.abc import Sequence
from typing import Any

from dfs.data.dataset import Dataset
from dfs.engine.cost import Stage
from dfs.engine.executor import Executor
from dfs.engine.limits import Memory
from dfs.engine.placement import workers_for
from dfs.errors import DfsError
from dfs.parameters import Columns, Folder, RandomState, Scheduler, Size, Together, check_count, check_number
from dfs.selectors.base import Selector
from dfs.selectors.job import Job, Ranking
from dfs.selectors.rsfs.plan import LARGEST_SUBSET, RSFSPlan
from dfs.selectors.rsfs.run import select_by_random_subsets


class RSFSSelector(Selector):
    """Keep the features whose random subsets predict better than chance allows (Rasanen and Pohjalainen 2013).

    Each draw of features is scored on held-out rows by class-balanced nearest neighbours, and credits its features
    with its unweighted average recall (for quantities, its explained variance) less that of an average draw. Dummy
    features collect credit without taking part. ``groups`` are held out whole. At most 4,096 rows are used.

    Parameters
    ----------
    n_features_to_select : int, float or "auto", optional
        By default, or with "auto", the number of features that beat the dummies, and at least one.
    subset_size : int, optional
        About how many features a draw takes: by default the square root of their number. At most 1,024, and half.
    n_neighbors : int, default=3
    percentile : float, default=99
        The percentile of the dummies' credit that a feature must exceed.
    tol : float, default=0.05
        Stop once chance, measured as the variance of the dummies' credit, is at most this share of the features'.
    max_rounds : int, default=3
        A round draws every feature 100 times.
    include, exclude, keep, keep_together, task
        As for `RandomCCASelector`.
    random_state, scheduler, n_jobs, memory, checkpoint, storage_options, verbose
        As for `RandomCCASelector`.

    Attributes
    ----------
    ranking_ : ndarray of shape (n_features,)
        1 is best.
    scores_ : ndarray of shape (n_features,)
        The mean credit per draw.
    threshold_ : float
        The dummies' percentile, on the scale of ``scores_``.
    n_rounds_ : int
    """

    _finds_size = True

    def __init__(
        self,
        n_features_to_select: Size = None,
        *,
        subset_size: int | None = None,
        n_neighbors: int = 3,
        percentile: float = 99.0,
        tol: float = 0.05,
        max_rounds: int = 3,
        include: Columns = None,
        exclude: Columns = None,
        keep: Columns = None,
        keep_together: Together = None,
        task: str = "auto",
        random_state: RandomState = None,
        scheduler: Scheduler = None,
        n_jobs: int | None = None,
        memory: Memory = None,
        checkpoint: Folder = None,
        storage_options: dict[str, Any] | None = None,
        verbose: bool = False,
    ) -> None:
        self.n_features_to_select = n_features_to_select
        self.subset_size = subset_size
        self.n_neighbors = n_neighbors
        self.percentile = percentile
        self.tol = tol
        self.max_rounds = max_rounds
        self.include = include
        self.exclude = exclude
        self.keep = keep
        self.keep_together = keep_together
        self.task = task
        self.random_state = random_state
        self.scheduler = scheduler
        self.n_jobs = n_jobs
        self.memory = memory
        self.checkpoint = checkpoint
        self.storage_options = storage_options
        self.verbose = verbose

    def _plan(self) -> RSFSPlan:
        if self.subset_size is not None and check_count("subset_size", self.subset_size) > LARGEST_SUBSET:
            raise DfsError(f"subset_size is {self.subset_size:,}; choose at most {LARGEST_SUBSET:,}.")
        if check_number("percentile", self.percentile, positive=True) >= 100:
            raise DfsError(f"percentile is {self.percentile!r}; it must be below 100.")
        return RSFSPlan(
            self.subset_size,
            check_count("n_neighbors", self.n_neighbors),
            self.percentile,
            check_number("tol", self.tol),
            check_count("max_rounds", self.max_rounds),
        )

    def _stages(self, executor: Executor, data: Dataset) -> Sequence[Stage]:
        return self._plan().stages(data.source.shape, data.source.dtype.itemsize, workers_for(executor, data.source))

    def _rank(self, job: Job) -> Ranking:
        ranking, self.threshold_, self.n_rounds_ = select_by_random_subsets(job, self._plan())
        return ranking
