"""From a fitted ranking to a selection: its size, which can change without a refit, and its columns."""

from typing import Any

import numpy as np
from sklearn import get_config
from sklearn.feature_selection import SelectorMixin
from sklearn.utils.validation import check_is_fitted

from dfs.errors import DfsError
from dfs.estimator import EngineEstimator
from dfs.ingestion.formats import is_lazy
from dfs.parameters import Size, count_of
from dfs.selectors.discovery import run as discovery
from dfs.selectors.job import FullRanking, Status
from dfs.selectors.transform import FittedColumns, selected_columns

_DEFAULT_MOST = 100


class RankedColumns(SelectorMixin, EngineEstimator):
    """The half of a selector that needs no data: `dfs.selectors.base.Selector` adds the fit."""

    n_features_to_select: Size
    fdr: float | None = None  # of a method that does not offer it
    ranking_: np.ndarray
    own_size_: int | None
    _columns: FittedColumns
    _full: FullRanking
    _status: np.ndarray

    @property
    def _wants_auto(self) -> bool:
        return isinstance(self.n_features_to_select, str) and self.n_features_to_select == "auto"

    @property
    def n_features_(self) -> int:
        """The number of selected columns. It follows ``n_features_to_select`` without a refit."""
        check_is_fitted(self, "ranking_")
        return self._full.count_columns(self._size)

    @property
    def _n_candidates(self) -> int:
        """The number of features, without the target or other columns that a store of the table would not hold."""
        return self._full.count_features(len(self.ranking_)) - len(self._columns.schema.passed_over)

    @property
    def _size(self) -> int:
        """The number of selected features, of which a group of columns is one."""
        wanted, count = self.n_features_to_select, self._full.count_features
        total = self._n_candidates
        if wanted is None or self._wants_auto:
            if wanted is not None and self.own_size_ is None:
                raise DfsError("n_features_to_select='auto' is chosen during fit. Fit again.")
            size = max(1, min(total // 2, _DEFAULT_MOST)) if self.own_size_ is None else self.own_size_
        else:
            size = count_of("n_features_to_select", wanted, total)
        counts = np.bincount(self._status, minlength=len(Status))
        return int(np.clip(size, count(counts[Status.INCLUDED]), count(counts[: Status.EXCLUDED].sum())))

    @property
    def status_(self) -> np.ndarray:
        """Why each feature stands where it does: included, ranked, copy, constant, excluded or identifier."""
        check_is_fitted(self, "ranking_")
        return np.array([status.name.lower() for status in Status], dtype=object)[self._status]

    def _get_support_mask(self) -> np.ndarray:
        return self.n_features_ >= self.ranking_

    def transform(self, X: Any) -> Any:
        """Return the selected columns.

        A frame with text, categories or booleans gives a frame, a store or zarr array a Dask array, and a Dask
        collection its own kind. An AnnData gives one whose ``X`` is of the matrix that was fitted.
        """
        if not self.n_features_:
            raise DfsError(f"{discovery.nothing_found(self.fdr, None)} So there are no columns to return.")
        output = getattr(self, "_sklearn_output_config", {}).get("transform", get_config()["transform_output"])
        selected = selected_columns(X, self.get_support(indices=True), self._columns, self.storage_options, output)
        return selected.compute() if output != "default" and is_lazy(selected) else selected

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
