"""What the supervised projections share: input, limits and `transform`."""

from abc import ABCMeta, abstractmethod
from contextlib import AbstractContextManager
from typing import Any

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from dfs.data.dataset import Dataset
from dfs.data.source import Source
from dfs.engine.executor import Executor
from dfs.engine.limits import Memory
from dfs.engine.session import open_executor
from dfs.engine.table import measure
from dfs.errors import DfsError
from dfs.estimator import EngineEstimator
from dfs.ingestion.opening import open_dataset, open_features
from dfs.parameters import check_count


class Projection(ClassNamePrefixFeaturesOutMixin, TransformerMixin, EngineEstimator, metaclass=ABCMeta):
    """A transformer that learns a few coordinates from classes. A subclass implements `fit` and `_project`."""

    n_components: int | None
    task: str
    n_jobs: int | None
    memory: Memory
    verbose: bool
    eigenvalues_: np.ndarray

    @abstractmethod
    def _project(self, executor: Executor, source: Source) -> np.ndarray:
        """Return the coordinates of a placed source's rows."""

    def transform(self, X: Any) -> np.ndarray:
        """Return the coordinates of the rows of ``X``, which is read in blocks and may be of any kind that `fit` takes.

        Returns
        -------
        ndarray of shape (n_samples, n_components)
        """
        check_is_fitted(self, "eigenvalues_")
        source, names = open_features(X, self.storage_options)
        self._check_features(source.shape[1], names)
        with self._session() as executor:
            # The statistics are not needed, but their pass refuses infinite values by row and column.
            return self._project(executor, measure(executor, source, names=names).source)

    def _session(self) -> AbstractContextManager[Executor]:
        return open_executor(self.scheduler, self.verbose, self.n_jobs, self.memory)

    def _open(self, X: Any, y: Any) -> Dataset:
        data = open_dataset(X, y, task=self.task, storage_options=self.storage_options)
        if data.target.task != "classification":
            raise DfsError(
                f"{type(self).__name__} needs one column of classes, but the target is continuous or has several "
                "columns. If its values are classes, set task='classification'; otherwise cut it into classes."
            )
        return data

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
