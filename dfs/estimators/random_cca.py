"""The recommended selector."""

from collections.abc import Sequence
from typing import Any

from dfs.engine.dataset import Dataset
from dfs.engine.executor import Executor
from dfs.engine.job import Job, Ranking, scores_from_order
from dfs.estimators.base import WeightedSelector
from dfs.methods.random_cca import rank_columns
from dfs.planning.cost import Stage
from dfs.planning.random_cca_cost import stages


class RandomCCASelector(WeightedSelector):
    """Rank features by kernel CCA on random partitions, in elimination rounds.

    It finds linear effects and interactions, passes over redundant features, and resists outliers. Its cost is linear
    in rows and in columns, and it has nothing to tune. docs/method.md gives the formulas.

    Parameters
    ----------
    n_features_to_select : int, float, "auto" or None, default=None
        A count, a share, or "auto": the smallest size whose cross-validated score is within one standard error of
        the best. None is half of the features, at most 100. A count or share can change without a refit.
    include : sequence of str or int, or a mask, default=None
        Features that are ranked first and always selected. The others are ranked by what they add to these.
    exclude : sequence of str or int, or a mask, default=None
        Features that are ranked last and never selected.
    task : {"auto", "classification", "regression"}, default="auto"
        "auto" goes by the target's values; see ``task_``.
    scheduler : str, Client or None, default=None
        A Dask scheduler. None is the active client if there is one, and otherwise all local cores.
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
        "included", "ranked", "copy", "constant" or "excluded", which is also the order of the ranking.
    copy_of_ : ndarray of shape (n_features,)
        The column of which a feature is an exact affine copy, or -1.
    task_ : {"classification", "regression"}
    n_missing_ : int
        Missing values, each counted as its column's mean.
    n_features_ : int
        The number selected.
    own_size_ : int or None
        The size that "auto" chose.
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
        n_features_to_select: int | float | str | None = None,
        *,
        include: Any = None,
        exclude: Any = None,
        task: str = "auto",
        scheduler: Any = None,
        random_state: Any = None,
        checkpoint: Any = None,
        storage_options: dict[str, Any] | None = None,
        verbose: bool = False,
    ) -> None:
        self.n_features_to_select = n_features_to_select
        self.include = include
        self.exclude = exclude
        self.task = task
        self.scheduler = scheduler
        self.random_state = random_state
        self.checkpoint = checkpoint
        self.storage_options = storage_options
        self.verbose = verbose

    def _stages(self, executor: Executor, data: Dataset) -> Sequence[Stage]:
        source = data.source
        return list(stages(source.shape, source.dtype.itemsize, self._count_vectors(data), source.workers(executor)))

    def _rank(self, job: Job) -> Ranking:
        return Ranking(scores_from_order(rank_columns(job)))
