"""The recommended selector."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from dfs.data.dataset import Dataset
from dfs.engine.cost import Stage
from dfs.engine.executor import Executor
from dfs.engine.limits import Memory
from dfs.engine.placement import workers_for
from dfs.engine.table import Table
from dfs.parameters import Columns, Folder, RandomState, Scheduler, Size, Together
from dfs.selectors.base import WeightedSelector
from dfs.selectors.features.run import with_crossings
from dfs.selectors.job import Job, Ranking, Wishes, scores_from_order
from dfs.selectors.random_cca.first_round import measure_for_screening
from dfs.selectors.random_cca.plan import Plan, make_plan
from dfs.selectors.random_cca.run import rank_columns


class RandomCCASelector(WeightedSelector):
    """Rank features by kernel CCA on random partitions, in elimination rounds.

    It finds linear effects and interactions, passes over redundant features, and resists outliers. Its cost is linear
    in rows and in columns, and it has nothing to tune. docs/method.md gives the formulas.

    Parameters
    ----------
    n_features_to_select : int, float, "auto" or None, default=None
        A count, a share, or "auto": the smallest size that predicts held-out rows as well as the best does.
        None is half of the features, at most 100. A count or share can change without a refit.
    fdr : float or None, default=None
        In place of a size: select the features that add something to the others, at this false discovery rate. They
        are ranked first, and may be none. docs/discoveries.md says what is promised.
    include : sequence of str or int, or a mask, default=None
        Features that are ranked first and always selected. The others are ranked by what they add to these.
    exclude : sequence of str or int, or a mask, default=None
        Features that are ranked last and never selected.
    keep : sequence of str or int, default=None
        Columns to rank although they look like identifiers or row numbers.
    keep_together : array-like of shape (n_features,), mapping, "descriptor", "functional" or path, default=None
        Groups of columns that are scored and selected as one feature: a label for each column, a mapping between
        names and groups, a part of openSMILE's names, or a file of names and groups. Sizes then count groups.
    task : {"auto", "classification", "regression"}, default="auto"
        "auto" goes by the target's values; see ``task_``.
    scheduler : str, Client or None, default=None
        A Dask scheduler. None is the active client if there is one, and otherwise all local cores.
    n_jobs : int or None, default=None
        The most cores of a local run.
    memory : int, str or None, default=None
        The most memory of a local run: bytes, or text such as "4GB".
    random_state : int, RandomState, Generator or None, default=None
        The same data and seed give the same ranking in any container and on any number of workers.
    checkpoint : str, path or None, default=None
        A folder or URL in which progress is saved. The same run started again resumes from it.
    storage_options : dict or None, default=None
        Passed to fsspec for a store or checkpoint at a URL.
    verbose : bool, default=False
        Show progress bars on a terminal.

    Attributes
    ----------
    ranking_ : ndarray of shape (n_features,)
        One distinct rank per feature; 1 is best.
    scores_ : ndarray of shape (n_features,)
        The ranking on a scale from 1 down towards 0. Saliencies of different rounds are not comparable.
    status_ : ndarray of shape (n_features,)
        "included", "ranked", "copy", "constant", "excluded" or "identifier", in the order of the ranking.
    copy_of_ : ndarray of shape (n_features,)
        The column of which a feature is an exact affine copy, or -1.
    task_ : {"classification", "regression", "survival"}
    n_missing_ : int
        Missing values. Each counts as its column's mean, and where they fall counts too.
    n_features_ : int
        The number of selected columns.
    own_size_ : int or None
        The size that "auto" or ``fdr`` chose.
    n_features_in_, feature_names_in_
        As in scikit-learn.

    Examples
    --------
    >>> from sklearn.datasets import make_friedman1
    >>> X, y = make_friedman1(1000, n_features=100, random_state=0)
    >>> RandomCCASelector(5, random_state=0).fit(X, y).get_support(indices=True)
    array([0, 1, 2, 3, 4])
    """

    def __init__(
        self,
        n_features_to_select: Size = None,
        *,
        fdr: float | None = None,
        include: Columns = None,
        exclude: Columns = None,
        keep: Columns = None,
        keep_together: Together = None,
        task: str = "auto",
        scheduler: Scheduler = None,
        n_jobs: int | None = None,
        memory: Memory = None,
        random_state: RandomState = None,
        checkpoint: Folder = None,
        storage_options: dict[str, Any] | None = None,
        verbose: bool = False,
    ) -> None:
        self.n_features_to_select = n_features_to_select
        self.fdr = fdr
        self.include = include
        self.exclude = exclude
        self.keep = keep
        self.keep_together = keep_together
        self.task = task
        self.scheduler = scheduler
        self.n_jobs = n_jobs
        self.memory = memory
        self.random_state = random_state
        self.checkpoint = checkpoint
        self.storage_options = storage_options
        self.verbose = verbose

    def _plan(self, executor: Executor, data: Dataset, n_columns: int) -> Plan:
        workers = workers_for(executor, data.source)
        return make_plan(data.source, n_columns, self._count_vectors(data), workers, data.target.n_columns)

    def _measure(self, executor: Executor, data: Dataset, wishes: Wishes) -> Table:
        if data.schema.levels or wishes.together:  # the columns to screen are yet to be made
            return super()._measure(executor, data, wishes)
        excluded = np.union1d(wishes.excluded, [*data.schema.passed_over]).astype(np.intp)
        return measure_for_screening(executor, data, wishes.included, excluded)

    def _stages(self, executor: Executor, data: Dataset) -> Sequence[Stage]:
        return self._plan(executor, data, data.source.shape[1]).stages

    def _rank(self, job: Job) -> Ranking:
        crossed = with_crossings(job)
        order = rank_columns(crossed, self._plan(job.executor, crossed.data, len(crossed.columns)))
        return Ranking(scores_from_order(order[order < len(job.columns)]))
