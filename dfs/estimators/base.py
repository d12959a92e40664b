"""What all selectors share: input, column screening, checkpoints, the fitted attributes and `transform`."""

import logging
import os
import warnings
from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from sklearn import get_config
from sklearn.base import BaseEstimator
from sklearn.feature_selection import SelectorMixin
from sklearn.utils.validation import check_is_fitted

from dfs import __version__
from dfs.engine.containers import ZarrSource, as_dask_array
from dfs.engine.dataset import Dataset, is_lazy, open_dataset, open_features, unwrapped
from dfs.engine.executor import Executor
from dfs.engine.job import Job, Ranking, Status, full_ranking, screen
from dfs.engine.session import open_executor, portable
from dfs.engine.table import measure
from dfs.errors import DfsError, some_of
from dfs.estimators.parameters import check_count_or_share, count_of, draw_seed, find_columns
from dfs.planning.cost import Stage, after_copying, describe, slab_pass
from dfs.targets import Target

logger = logging.getLogger(__name__)

_DEFAULT_MOST = 100
_NOT_SETTINGS = ("n_features_to_select", "scheduler", "checkpoint", "storage_options", "verbose")


class _Secrets(dict[str, Any]):
    """Storage options that stay out of an estimator's repr, and so out of logs and notebooks."""

    def __repr__(self) -> str:
        return "{...}"


class EngineEstimator(BaseEstimator):
    """An estimator with a ``scheduler``, which may be a client, and ``storage_options``, which may be secret."""

    scheduler: Any
    storage_options: dict[str, Any] | None

    def __sklearn_clone__(self) -> Self:
        # A client cannot be copied, and the clone should use the same connection anyway.
        detached = object.__new__(type(self))
        detached.__dict__.update(self.__dict__, scheduler=None)
        twin = BaseEstimator.__sklearn_clone__(detached)
        twin.scheduler = self.scheduler
        return twin

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "scheduler": portable(self.scheduler)}

    def __setattr__(self, name: str, value: Any) -> None:
        is_exposed = name == "storage_options" and type(value) is dict
        super().__setattr__(name, _Secrets(value) if is_exposed else value)

    def _record_features(self, n_features: int, names: np.ndarray | None) -> None:
        self.n_features_in_ = n_features
        if names is None:
            self.__dict__.pop("feature_names_in_", None)
        else:
            self.feature_names_in_ = names

    def _check_features(self, n_features: int, names: np.ndarray | None) -> None:
        if n_features != self.n_features_in_:
            raise DfsError(
                f"X has {n_features} features, but {type(self).__name__} is expecting {self.n_features_in_} features "
                "as input."
            )
        fitted = getattr(self, "feature_names_in_", None)
        if names is not None and fitted is not None and (differ := names != fitted).any():
            raise DfsError(
                f"The feature names should match those that were passed during fit, in the same order, but X has "
                f"{some_of(names[differ])} in place of {some_of(fitted[differ])}."
            )


def _report(target: Target, n_missing: int, status: np.ndarray) -> None:
    kind = "classes" if target.task == "classification" else "target" + "s" * (target.n_columns > 1)
    logger.info(
        f"Ranking {len(status):,} features on {len(target.values):,} rows: {target.task}, {target.n_columns} {kind}."
    )
    if n_missing:
        logger.info(f"{n_missing:,} missing values count as their column's mean.")
    for kind, last in (("Copies of other columns", Status.COPY), ("Constant or empty columns", Status.CONSTANT)):
        if count := int((status == last).sum()):
            logger.info(f"{kind}, ranked last: {count:,}.")


class Selector(SelectorMixin, EngineEstimator):
    """A selector that ranks every column. A subclass sets its parameters and implements `_rank`."""

    n_features_to_select: Any
    task: str
    verbose: bool
    # Defaults for subclasses without these parameters.
    random_state: Any = 0
    checkpoint: Any = None
    include: Any = None
    exclude: Any = None
    _drops_copies: Any = True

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
        included = find_columns("include", self.include, data.source.shape[1], data.feature_names)
        excluded = find_columns("exclude", self.exclude, data.source.shape[1], data.feature_names)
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
        statistics = slab_pass("column statistics", source.shape, source.dtype.itemsize, source.workers(executor))
        copying = source.copying(executor)
        stages = after_copying(copying, [statistics, *self._stages(executor, data)])
        largest = max(stages, key=lambda stage: stage.memory)
        executor.require(largest.memory, f"The stage {largest.name!r}", "give X smaller chunks" * (largest is copying))
        return stages

    def _fit(self, data: Dataset) -> Self:
        for name in [name for name in vars(self) if name.endswith("_") and not name.startswith("_")]:
            delattr(self, name)  # an earlier fit's
        n_features, names = data.source.shape[1], data.feature_names
        included, excluded = self._forced_columns(data)
        with open_executor(self.scheduler, self.verbose) as executor:
            self._checked_stages(executor, data)
            table = measure(executor, data.source, data.weights, names)
            data = Dataset(table.source, data.target, names, data.groups, data.weights)
            status, copy_of = screen(table, included, excluded, self._drops_copies)
            n_missing = int(table.missing.sum())
            if executor is not self.scheduler:  # a fold of a larger run has nothing new to say
                _report(data.target, n_missing, status)
            job = Job(executor, data, table, np.flatnonzero(status == Status.RANKED), included, self._seed())
            with executor.saving_to(self._open_checkpoint(job)):
                ranking = self._rank(job) if job.columns.size else Ranking(np.empty(0))
            own_size = ranking.size
            if self._wants_auto and own_size is None:
                from dfs.estimators.auto_size import choose_size

                own_size = choose_size(self, executor, data)

        self._record_features(n_features, names)
        self.ranking_, self.scores_ = full_ranking(status, copy_of, ranking.scores)
        self.task_, self.n_missing_, self.copy_of_ = data.target.task, n_missing, copy_of
        self._status, self.own_size_ = status, own_size
        if isinstance(self.n_features_to_select, int) and self.n_features_to_select > n_features:
            warnings.warn(
                f"n_features_to_select={self.n_features_to_select} exceeds the {n_features} features; all are kept.",
                stacklevel=3,
            )
        return self

    def _seed(self) -> int:
        if self.random_state is None and self.checkpoint is not None:
            return 0  # a fresh seed could never resume
        return draw_seed(self.random_state)

    def _settings(self) -> dict[str, Any]:
        """Return the parameters that can change the ranking."""
        return {name: value for name, value in self.get_params(deep=False).items() if name not in _NOT_SETTINGS}

    def _open_checkpoint(self, job: Job) -> Any:
        if self.checkpoint is None:
            return None
        import joblib

        from dfs.storage.checkpoint import Checkpoint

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
            source, names, _ = open_features(X, self.storage_options)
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
