"""What selectors and projections share as scikit-learn estimators: a scheduler, secrets, and their features' record."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator

from dfs.credentials import PrivateOptions, PrivateUrl
from dfs.errors import DfsError, some_of, without_credentials
from dfs.parameters import Scheduler


def _address_of(scheduler: Any) -> Scheduler:
    """Return ``scheduler`` in a form that can be pickled: the address of a client or cluster."""
    if hasattr(scheduler, "scheduler_address"):
        return PrivateUrl(scheduler.scheduler_address, getattr(scheduler, "security", None))
    if hasattr(scheduler, "scheduler_info"):
        return PrivateUrl(scheduler.scheduler.address, scheduler.security) if scheduler.scheduler else None
    return scheduler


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
        return {**super().__getstate__(), "scheduler": _address_of(self.scheduler)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        for name in {"storage_options", "checkpoint", "scheduler"} & state.keys():
            setattr(self, name, state[name])

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "storage_options" and isinstance(value, Mapping) and not isinstance(value, PrivateOptions):
            value = PrivateOptions(value)
        elif name in ("checkpoint", "scheduler") and type(value) is str and without_credentials(value) != value:
            value = PrivateUrl(value)
        super().__setattr__(name, value)

    def _record_features(self, n_features: int, names: np.ndarray | None) -> None:
        self.n_features_in_ = n_features
        if names is None:
            self.__dict__.pop("feature_names_in_", None)
        else:
            self.feature_names_in_ = names

    def _check_features(self, n_features: int, names: np.ndarray | None) -> None:
        check_width(type(self).__name__, n_features, self.n_features_in_)
        if names is not None and (fitted := getattr(self, "feature_names_in_", None)) is not None:
            check_names(names, fitted)


def check_width(owner: str, width: int, expected: int) -> None:
    """Refuse later data with another number of columns than the fit of ``owner`` had."""
    if width != expected:
        raise DfsError(f"X has {width} features, but {owner} is expecting {expected} features as input.")


def check_names(names: np.ndarray, expected: np.ndarray) -> None:
    """Refuse later data whose columns, of which it has the right number, are not those of the fit."""
    if (differ := names != expected).any():
        raise DfsError(
            "The feature names should match those that were passed during fit, in the same order, but X has "
            f"{some_of(names[differ])} in place of {some_of(expected[differ])}."
        )
