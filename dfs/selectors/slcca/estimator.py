"""The thesis's linear family of selectors."""

import logging
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from dfs.data.dataset import Dataset
from dfs.engine.cost import Stage
from dfs.engine.executor import Executor
from dfs.engine.limits import Memory
from dfs.engine.placement import workers_for
from dfs.errors import DfsError
from dfs.opensmile import opensmile_groups
from dfs.parameters import (
    Columns,
    Folder,
    RandomState,
    Scheduler,
    Size,
    Together,
    check_choice,
    check_count,
    check_count_or_share,
    check_number,
)
from dfs.selectors.base import WeightedSelector
from dfs.selectors.bases import Bases, fitted_rows
from dfs.selectors.job import Job, Ranking
from dfs.selectors.slcca import kernel
from dfs.selectors.slcca.plan import Plan, Request, make_plan
from dfs.selectors.slcca.run import BlockSolver, Run, solve_lfda

logger = logging.getLogger(__name__)

_USUAL_PARTITIONS = 2


class SLCCASelector(WeightedSelector):
    """Rank features by their weights in linear CCA against the targets, over random partitions.

    Each iteration splits the columns at random into blocks. In its block, feature j has the saliency
    ``sum_i |W[j, i]| rho[i]``, and saliencies add up (Özkaptan 2014, eq. 3.2 and fig. 3.3).
    ``ridge=0, standardize=False`` is the method as published.

    Parameters
    ----------
    n_features_to_select : int, float, "auto" or None, default=None
        As for `RandomCCASelector`.
    n_partitions : int or "auto", default="auto"
        Blocks per iteration: 1 is SLCCA-Filter and 2 is SLCCA-Rand. "auto" is 2, or more if the table is so large
        both ways that a block would not fit a worker of 750 MB. It never depends on the machine.
    n_iterations : int, default=20
        Random partitions to sum over. A partition that cannot vary is solved once.
    ridge : float or "auto", default="auto"
        Added to the diagonal of a block's ``Z'Z``. "auto" is the block's total variance: the mean non-zero
        eigenvalue of a wide block, and ever less in proportion as rows are added.
    standardize : bool, default=True
        Give columns unit variance. Without it, the ranking depends on their units.
    projection : {"cca", "fda", "lfda"}, default="cca"
        FDA and LFDA need classes, and weight their directions by the roots of their eigenvalues.
    pca_components : int, float or None, default=None
        Reduce each block first to this many principal components, or to this share of its variance (eq. 4.3).
    subset_size : int or None, default=None
        Draw one subset of this size per iteration, in place of a partition (fig. 3.1).
    feature_groups : array-like of shape (n_features,), "opensmile" or None, default=None
        Each feature's block, in place of random partitions. "opensmile" is `opensmile_groups` of the feature names.
    affinity : {"local_scaling", "knn"}, default="local_scaling"
        LFDA's affinity.
    n_neighbors : int, default=7
        The neighbours that LFDA's affinity counts, or takes its scale from.
    include, exclude, keep, keep_together, task
        As for `RandomCCASelector`.
    scheduler, n_jobs, memory, random_state, checkpoint, storage_options, verbose
        As for `RandomCCASelector`.

    Attributes
    ----------
    ranking_, status_, copy_of_, task_, n_missing_, n_features_, n_features_in_, feature_names_in_
        As for `RandomCCASelector`.
    scores_ : ndarray of shape (n_features,)
        The summed saliency.
    correlations_ : ndarray of shape (n_blocks, n_directions)
        The canonical correlations of every block that was solved; for LFDA, the roots of its eigenvalues.
    n_draws_ : ndarray of shape (n_features,)
        The blocks that each feature was in. With ``subset_size``, 0 marks a feature that was never drawn.
    n_partitions_ : int
        The blocks per iteration that were used.
    """

    def __init__(
        self,
        n_features_to_select: Size = None,
        *,
        n_partitions: int | str = "auto",
        n_iterations: int = 20,
        ridge: float | str = "auto",
        standardize: bool = True,
        projection: str = "cca",
        pca_components: int | float | None = None,
        subset_size: int | None = None,
        feature_groups: Any = None,
        affinity: str = "local_scaling",
        n_neighbors: int = 7,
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
        self.n_partitions = n_partitions
        self.n_iterations = n_iterations
        self.ridge = ridge
        self.standardize = standardize
        self.projection = projection
        self.pca_components = pca_components
        self.subset_size = subset_size
        self.feature_groups = feature_groups
        self.affinity = affinity
        self.n_neighbors = n_neighbors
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

    @property
    def _is_published(self) -> bool:
        return self.ridge == 0 and not self.standardize and self.pca_components is None and self.projection != "lfda"

    def _model(self, data: Dataset) -> kernel.Model:
        check_choice("projection", self.projection, "cca", "fda", "lfda")
        check_choice("affinity", self.affinity, "local_scaling", "knn")
        check_choice("standardize", self.standardize, True, False)
        check_count("n_neighbors", self.n_neighbors)
        if self.projection != "cca" and data.target.classes is None:
            raise DfsError(f"projection={self.projection!r} needs classes, but the task is regression. Use 'cca'.")
        if self.projection == "lfda" and (self.pca_components is not None or data.weights is not None):
            raise DfsError("projection='lfda' takes neither pca_components nor sample_weight. Use 'cca' or 'fda'.")
        return kernel.Model(
            n_samples=data.source.shape[0] if data.weights is None else float(data.weights.sum()),
            ridge=None if self.ridge == "auto" else check_number("ridge, unless 'auto',", self.ridge),
            fda=self.projection == "fda",
            pca_components=None
            if self.pca_components is None
            else check_count_or_share("pca_components", self.pca_components),
        )

    def _blocks(self, data: Dataset) -> np.ndarray | None:
        """Return the label of each feature's block, if the user set them."""
        if self.feature_groups is None:
            return None
        groups, names = np.asarray(self.feature_groups, object), data.schema.names
        if isinstance(self.feature_groups, str) and self.feature_groups == "opensmile":
            if names is None:
                raise DfsError("feature_groups='opensmile' needs feature names. Pass a frame or a store.")
            groups = opensmile_groups(names)
        return groups

    def _plan(self, executor: Executor, data: Dataset, features: np.ndarray, seed: int = 0) -> Plan:
        n_rows, model, width = data.source.shape[0], self._model(data), len(features)
        labels = self._blocks(data)
        is_auto = isinstance(self.n_partitions, str) and self.n_partitions == "auto"
        request = Request(
            shape=(n_rows, width),
            itemsize=data.source.dtype.itemsize,
            n_vectors=self._count_vectors(data),
            n_partitions=_USUAL_PARTITIONS if is_auto else check_count("n_partitions", self.n_partitions),
            may_raise_partitions=is_auto,
            n_iterations=check_count("n_iterations", self.n_iterations),
            seed=seed,
            subset_size=None if self.subset_size is None else min(width, check_count("subset_size", self.subset_size)),
            groups=None if labels is None else np.unique(labels[features].astype(str), return_inverse=True)[1],
            pivoted=self._is_published,
            spectral=model.ridge == 0 or model.pca_components is not None,
            lfda_class=int(np.bincount(data.target.values).max()) if self.projection == "lfda" else 0,
        )
        plan = make_plan(request, executor.task_memory, executor.n_threads, workers_for(executor, data.source).streams)
        if request.lfda_class:
            remedy = "use fewer rows or projection='fda': LFDA compares all pairs of rows within a class"
        else:
            remedy = "use smaller blocks (a larger n_partitions, or 'auto'), or RandomCCASelector"
        executor.require(plan.memory, f"A block of {n_rows:,} rows by {plan.block_width:,} columns", remedy)
        return plan

    def _stages(self, executor: Executor, data: Dataset) -> Sequence[Stage]:
        n_features, labels = data.source.shape[1], self._blocks(data)
        if labels is not None and (labels.shape != (n_features,) or self.subset_size is not None):
            raise DfsError(
                f"feature_groups has shape {labels.shape}; it must hold one label for each of the {n_features:,} "
                "features, and cannot go with subset_size."
            )
        return self._plan(executor, data, np.arange(n_features)).stages

    def _solver(self, model: kernel.Model, data: Dataset, rows: Bases) -> BlockSolver:
        n_rows, n_given = rows.given.shape
        if self.projection == "lfda":
            options: dict[str, Any] = {"affinity": self.affinity, "n_neighbors": self.n_neighbors}
            return partial(solve_lfda, model=model, codes=data.target.values, **options)
        if self._is_published:
            return partial(kernel.solve_pivoted, model=model, n_rows=n_rows, freedom=n_rows - 1 - n_given)
        return partial(kernel.solve_block, model=model)

    def _rank(self, job: Job) -> Ranking:
        features, model, rows = job.features(job.columns), self._model(job.data), fitted_rows(job)
        plan = self._plan(job.executor, job.data, features, job.seed)
        if plan.request.is_random and plan.n_partitions > plan.request.n_partitions:
            logger.info(f"The table is large both ways, so each iteration has {plan.n_partitions:,} partitions.")
        table = (job.table if self.standardize else job.table.unscaled()).select(job.columns)
        run = Run(job.executor, table, rows, plan, model, self._solver(model, job.data, rows))
        scores, draws, self.correlations_ = run.saliency()
        self.n_partitions_, self.n_draws_ = plan.n_partitions, np.zeros(job.n_features, np.int64)
        np.maximum.at(self.n_draws_, features, draws)
        if never := int((draws == 0).sum()):
            logger.warning(f"{never:,} features were never drawn and score 0. Raise n_iterations or subset_size.")
        return Ranking(scores)
