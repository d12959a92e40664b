"""What selectors and projections share as scikit-learn estimators: a scheduler, secrets, and their features' record."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator

from dfs.engine.session import portable
from dfs.errors import DfsError, some_of
from dfs.parameters import Scheduler


class _Secrets(dict[str, Any]):
    """Storage options that stay out of an estimator's repr, and so out of logs and notebooks."""

    def __repr__(self) -> str:
        return "{...}"


class EngineEstimator(BaseEstimator):
    """An estimator with a ``scheduler``, which may be a client, and ``storage_options``, which may be secret."""

    scheduler: Scheduler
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
