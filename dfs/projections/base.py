"""What the supervised projections share: input, limits and `transform`."""

import logging
from abc import ABCMeta, abstractmethod
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from dfs.data.arrays import ArraySource
from dfs.data.dataset import Dataset, Schema
from dfs.data.source import Source, View
from dfs.engine.executor import Executor
from dfs.engine.limits import Memory
from dfs.engine.session import open_executor
from dfs.engine.table import measure
from dfs.errors import DfsError
from dfs.estimator import EngineEstimator
from dfs.ingestion.later import with_indicators
from dfs.ingestion.opening import open_dataset, open_features, open_table
from dfs.parameters import Scheduler, check_count

logger = logging.getLogger(__name__)


def in_memory(source: Source) -> bool:
    """Return whether a source is rows of an array in this process."""
    if isinstance(source, View):
        return source.columns is None and source.rows is not None and in_memory(source.base)
    return isinstance(source, ArraySource) and not isinstance(source.array, np.memmap)


class Projection(ClassNamePrefixFeaturesOutMixin, TransformerMixin, EngineEstimator, metaclass=ABCMeta):
    """A transformer that learns a few coordinates from classes. A subclass implements `fit` and `_project`."""

    n_components: int | None
    task: str
    n_jobs: int | None = None  # also of a model that was saved without them
    memory: Memory = None
    verbose: bool
    eigenvalues_: np.ndarray
    _restored_scheduler: Scheduler = None
    _like: Schema | None = None  # the fitted table's, if it has categories or columns that were passed over
    _matrix: str | None = None  # which of an AnnData's matrices was fitted

    @abstractmethod
    def _project(self, executor: Executor, source: Source) -> np.ndarray:
        """Return the coordinates of a placed source's rows."""

    def transform(self, X: Any) -> np.ndarray:
        """Return the coordinates of the rows of ``X``, which is read in blocks and may be of any kind that `fit` takes.

        A table in memory is projected here. So is any table by a model that was pickled, until it is given a scheduler.

        Returns
        -------
        ndarray of shape (n_samples, n_components)
        """
        check_is_fitted(self, "eigenvalues_")
        scheduler = self.scheduler if self._has_cluster() else None
        if self._like is None:
            source, names = open_features(X, self.storage_options, scheduler, self._matrix)
            self._check_features(source.shape[1], names)
        else:
            options = {"storage_options": self.storage_options, "scheduler": scheduler, "need_target": False}
            source, names = open_table(X, {}, like=self._like, matrix=self._matrix, **options).X, None
            self._check_features(source.shape[1], None)
            source = with_indicators(source, self._like)
        scheduler = None if in_memory(source) else scheduler
        with open_executor(scheduler, self.verbose, self.n_jobs, self.memory) as executor:
            # The statistics are not needed, but their pass refuses infinite values by row and column.
            return self._project(executor, measure(executor, source, names=names).source)

    def _has_cluster(self) -> bool:
        """A fitted model outlives its cluster: a closed client is not asked, nor an address that came from a pickle."""
        status = getattr(self.scheduler, "status", "running")
        return self.scheduler is not self._restored_scheduler and getattr(status, "name", status) == "running"

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self._restored_scheduler = self.scheduler

    def _session(self) -> AbstractContextManager[Executor]:
        """Return the executor for a fit."""
        self._restored_scheduler = None
        return open_executor(self.scheduler, self.verbose, self.n_jobs, self.memory)

    def _open(self, X: Any, y: Any) -> Dataset:
        data = open_dataset(X, y, task=self.task, storage_options=self.storage_options, scheduler=self.scheduler)
        if data.target.task != "classification":
            raise DfsError(
                f"{type(self).__name__} needs one column of classes, but the target is continuous or has several "
                "columns. If its values are classes, set task='classification'; otherwise cut it into classes."
            )
        for note in data.notes:
            logger.info(note)
        self._like = data.schema if data.schema.levels or data.schema.passed_over else None
        self._matrix = data.matrix
        self._record_features(data.source.shape[1], data.schema.names)
        if not data.schema.levels:
            return data
        return replace(data, source=with_indicators(data.source, data.schema), schema=Schema())

    def _count_components(self, data: Dataset, most: int, why: str) -> int:
        if self.n_components is None:
            return min(data.target.n_columns - 1, most)
        if check_count("n_components", self.n_components) > most:
            raise DfsError(f"n_components is {self.n_components}, but {why} allow at most {most:,}. Lower it.")
        return int(self.n_components)

    @property
    def _n_features_out(self) -> int:
        return len(self.eigenvalues_)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        return tags
