"""What all selectors share: input, column screening, checkpoints, the fitted attributes and `transform`."""

import logging
import os
import warnings
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from sklearn import get_config
from sklearn.base import clone
from sklearn.feature_selection import SelectorMixin
from sklearn.utils.validation import check_is_fitted

from dfs import __version__
from dfs.data.dataset import Dataset
from dfs.data.targets import Target
from dfs.engine.cost import Stage, after_copying, describe, slab_pass
from dfs.engine.executor import Executor
from dfs.engine.placement import copying, workers_for
from dfs.engine.session import open_executor
from dfs.engine.table import measure
from dfs.errors import DfsError, some_of
from dfs.estimator import EngineEstimator
from dfs.ingestion.formats import is_lazy, unwrapped
from dfs.ingestion.opening import open_dataset, open_features
from dfs.parameters import Columns, Folder, RandomState, Size, check_count_or_share, count_of, draw_seed, find_columns
from dfs.scoring.rankings import Selection
from dfs.selectors.job import Job, Ranking, Status, full_ranking, set_aside

if TYPE_CHECKING:
    from dfs.store.checkpoint import Checkpoint

logger = logging.getLogger(__name__)

_DEFAULT_MOST = 100
_NOT_SETTINGS = ("n_features_to_select", "scheduler", "checkpoint", "storage_options", "verbose")


def _report(target: Target, n_missing: int, status: np.ndarray) -> None:
    logger.info(f"Ranking {len(status):,} features on {len(target.values):,} rows: {target}.")
    if n_missing:
        logger.info(f"{n_missing:,} missing values count as their column's mean.")
    for kind, last in (("Copies of other columns", Status.COPY), ("Constant or empty columns", Status.CONSTANT)):
        if count := int((status == last).sum()):
            logger.info(f"{kind}, ranked last: {count:,}.")


class Selector(SelectorMixin, EngineEstimator):
    """A selector that ranks every column. A subclass sets its parameters and implements `_rank`."""

    n_features_to_select: Size
    include: Columns
    exclude: Columns
    task: str
    checkpoint: Folder
    verbose: bool
    random_state: RandomState = 0  # of a method that draws nothing

    @property
    def _drops_copies(self) -> bool:
        return True

    @abstractmethod
    def _rank(self, job: Job) -> Ranking:
        """Score the job's columns."""

    def _stages(self, executor: Executor, data: Dataset) -> Sequence[Stage]:
        """Check the parameters, and return the stages after the statistics, assuming that all columns are usable."""
        return ()

    def fit(self, X: Any, y: Any = None, groups: Any = None) -> Self:
        """Rank the features.

        Parameters
        ----------
        X : array, frame, sparse matrix, Dask collection, zarr array or store, of shape (n_samples, n_features)
            A store may be given by its path or URL.
        y : array-like of shape (n_samples,) or (n_samples, n_targets), optional
            Classes or quantities. Defaults to a store's target.
        groups : array-like of shape (n_samples,), optional
            Speakers, subjects or batches, which are kept whole wherever rows are held out. Defaults to a store's.
        """
        return self._fit(self._open(X, y, groups))

    def _open(self, X: Any, y: Any, groups: Any = None, sample_weight: Any = None) -> Dataset:
        return open_dataset(
            X, y, groups=groups, sample_weight=sample_weight, task=self.task, storage_options=self.storage_options
        )

    def dry_run(self, X: Any, y: Any = None) -> str:
        """Return the tasks, passes, bytes read and peak memory that `fit` would need, without reading the features."""
        data = self._open(X, y)
        with open_executor(self.scheduler) as executor:
            stages = self._checked_stages(executor, data)
        return describe(stages, data.source.shape[0] * data.source.shape[1] * data.source.dtype.itemsize)

    @property
    def _wants_auto(self) -> bool:
        return isinstance(self.n_features_to_select, str) and self.n_features_to_select == "auto"

    def _forced_columns(self, data: Dataset) -> tuple[np.ndarray, np.ndarray]:
        """Return the included and the excluded columns."""
        included = find_columns("include", self.include, data.source.shape[1], data.schema.names)
        excluded = find_columns("exclude", self.exclude, data.source.shape[1], data.schema.names)
        if (both := np.intersect1d(included, excluded)).size:
            raise DfsError(f"Columns {some_of(both)} are in both include and exclude. Keep each in one.")
        return included, excluded

    def _count_vectors(self, data: Dataset) -> int:
        """Return how many values go with each row: its targets, and its included columns."""
        return data.target.n_columns + len(self._forced_columns(data)[0])

    def _checked_stages(self, executor: Executor, data: Dataset) -> list[Stage]:
        if self.n_features_to_select is not None and not self._wants_auto:
            check_count_or_share("n_features_to_select", self.n_features_to_select)
        if not isinstance(self.checkpoint, str | os.PathLike | None):
            raise DfsError(f"checkpoint is {self.checkpoint!r}; it must be a folder's path or URL.")
        source = data.source
        statistics = slab_pass("column statistics", source.shape, source.dtype.itemsize, workers_for(executor, source))
        copy = copying(executor, source)
        stages = after_copying(copy, [statistics, *self._stages(executor, data)])
        largest = max(stages, key=lambda stage: stage.memory)
        executor.require(largest.memory, f"The stage {largest.name!r}", "give X smaller chunks" * (largest is copy))
        return stages

    def _fit(self, data: Dataset) -> Self:
        with open_executor(self.scheduler, self.verbose) as executor:
            self.fit_on(executor, data)
        for note in data.notes:
            logger.info(note)
        _report(data.target, self.n_missing_, self._status)
        if isinstance(self.n_features_to_select, int) and self.n_features_to_select > self.n_features_in_:
            message = f"n_features_to_select={self.n_features_to_select} exceeds the {self.n_features_in_} features"
            warnings.warn(f"{message}; all are kept.", stacklevel=3)
        return self

    def fit_on(self, executor: Executor, data: Dataset) -> Self:
        """Fit to data that is already open, as part of a larger run."""
        for name in [name for name in vars(self) if name.endswith("_") and not name.startswith("_")]:
            delattr(self, name)  # an earlier fit's
        included, excluded = self._forced_columns(data)
        self._checked_stages(executor, data)
        table = measure(executor, data.source, data.weights, data.schema.names)
        data = replace(data, source=table.source)
        status, copy_of = set_aside(table, included, excluded, self._drops_copies)
        job = Job(executor, data, table, np.flatnonzero(status == Status.RANKED), included, self._seed())
        with executor.saving_to(self._open_checkpoint(job)):
            ranking = self._rank(job) if job.columns.size else Ranking(np.empty(0))
        own_size = None if ranking.size is None else max(1, ranking.size + len(included))
        if self._wants_auto and own_size is None:
            from dfs.selectors.auto_size import choose_size

            own_size = choose_size(self, executor, data, self._seed())
        self._record_features(len(status), data.schema.names)
        self.ranking_, self.scores_ = full_ranking(status, copy_of, ranking.scores)
        self.task_, self.n_missing_, self.copy_of_ = data.target.task, int(table.missing.sum()), copy_of
        self._status, self.own_size_ = status, own_size
        return self

    @property
    def needs_client(self) -> bool:
        """Whether a fit must run in the user's process: only that saves checkpoints."""
        return self.checkpoint is not None

    def rank_fold(self, executor: Executor, data: Dataset, depth: int) -> Selection:
        """Fit a copy as part of a larger run, and return at least its ``depth`` best columns."""
        # A greedy search goes only as deep as it is asked to.
        fitted = clone(self).set_params(n_features_to_select=depth).fit_on(executor, data)
        depth = fitted.n_features_
        own_size = None if fitted.own_size_ is None else fitted.set_params(n_features_to_select=None).n_features_
        best = np.flatnonzero(fitted.ranking_ <= max(depth, own_size or 0))
        n_included = int((fitted._status == Status.INCLUDED).sum())
        return Selection(best[np.argsort(fitted.ranking_[best])], own_size, n_included)

    def _seed(self) -> int:
        if self.random_state is None and self.checkpoint is not None:
            return 0  # a fresh seed could never resume
        return draw_seed(self.random_state)

    def _settings(self) -> dict[str, Any]:
        """Return the parameters that can change the ranking."""
        return {name: value for name, value in self.get_params(deep=False).items() if name not in _NOT_SETTINGS}

    def _open_checkpoint(self, job: Job) -> "Checkpoint | None":
        if self.checkpoint is None:
            return None
        import joblib

        from dfs.store.checkpoint import Checkpoint

        settings, data = self._settings() | {"random_state": job.seed}, job.data
        rows = (data.target.task, data.target.values, data.weights, data.groups)
        run = (__version__, type(self).__name__, settings, job.columns, job.table.digest(), rows)
        return Checkpoint(self.checkpoint, joblib.hash(run, "sha1"), self.storage_options)

    @property
    def n_features_(self) -> int:
        """The number of selected features. It follows ``n_features_to_select`` without a refit."""
        check_is_fitted(self, "ranking_")
        wanted, total = self.n_features_to_select, len(self.ranking_)
        if wanted is None or self._wants_auto:
            if wanted is not None and self.own_size_ is None:
                raise DfsError("n_features_to_select='auto' is chosen during fit. Fit again.")
            size = max(1, min(total // 2, _DEFAULT_MOST)) if self.own_size_ is None else self.own_size_
        else:
            size = count_of("n_features_to_select", wanted, total)
        counts = np.bincount(self._status, minlength=len(Status))
        return int(np.clip(size, counts[Status.INCLUDED], total - counts[Status.EXCLUDED]))

    @property
    def status_(self) -> np.ndarray:
        """Why each feature stands where it does: included, ranked, copy, constant or excluded."""
        check_is_fitted(self, "ranking_")
        return np.array([status.name.lower() for status in Status], dtype=object)[self._status]

    def _get_support_mask(self) -> np.ndarray:
        return self.n_features_ >= self.ranking_

    def transform(self, X: Any) -> Any:
        """Return the selected columns. A store or zarr array gives a Dask array, and a Dask collection its own kind."""
        columns, X = self.get_support(indices=True), unwrapped(X)
        if not is_lazy(X):
            with warnings.catch_warnings():
                # A store always has names, but the arrays that go with it do not.
                warnings.filterwarnings("ignore", "X does not have valid feature names")
                return super().transform(X)
        selected = self._select_lazily(X, columns)
        output = getattr(self, "_sklearn_output_config", {}).get("transform", get_config()["transform_output"])
        return selected if output == "default" else selected.compute()  # `set_output` asks for a frame in memory

    def _select_lazily(self, X: Any, columns: np.ndarray) -> Any:
        if hasattr(X, "columns"):
            self._check_features(len(X.columns), np.array(X.columns, dtype=object))
            return X.iloc[:, columns]
        if not hasattr(X, "dask"):
            from dfs.store.source import ZarrSource, as_dask_array

            source, names = open_features(X, self.storage_options)
            assert isinstance(source, ZarrSource)
            self._check_features(source.shape[1], names)
            X = as_dask_array(source.array)
        self._check_features(X.shape[1], None)
        return X[:, columns]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


class WeightedSelector(Selector):
    """A selector whose method honours the data's weights."""

    def fit(self, X: Any, y: Any = None, groups: Any = None, sample_weight: Any = None) -> Self:
        """Rank the features.

        Parameters
        ----------
        X, y, groups
            As for any selector: features in any container or a store, targets, and optional groups of rows.
        sample_weight : array-like of shape (n_samples,), optional
            A row of weight 2 counts as two rows, and a row of weight 0 is left out.
        """
        return self._fit(self._open(X, y, groups, sample_weight))
