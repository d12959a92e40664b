"""The learners by name, and any scikit-learn estimator as one."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.linear_model import RidgeClassifier
from sklearn.model_selection import ParameterGrid
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import dfs
from dfs.data.targets import Target
from dfs.errors import DfsError, some_of
from dfs.numerics.tiled_ridge import ridge_memory
from dfs.parameters import check_choice, check_number
from dfs.projections.msklpda.plan import client_memory
from dfs.scoring.learners import C_GRID, Learner, LinearSvm
from dfs.scoring.names import LEARNERS

Grid = Mapping[str, Sequence[Any]]

_N_TREES = 50
_N_MSKLPDA_WIDTHS = 10
_KERNEL_C_GRID = (0.1, 1.0, 10.0, 100.0)


def _no_kernel(n_rows: int) -> int:
    return 0


def _msklpda_memory(n_rows: int) -> int:
    return client_memory(min(n_rows, dfs.MSKLPDA().n_landmarks), _N_MSKLPDA_WIDTHS)


# A kernel's cost is cubic in rows, so these learners sample fewer by default.
_MSKLPDA_TRAITS = {"kernel_memory": _msklpda_memory, "max_rows": 2000}
_TRAITS: dict[str, dict[str, Any]] = {
    "elm": {"kernel_memory": ridge_memory, "max_rows": 5000},
    "elm-linear": {"is_linear": True},
    "msklpda-knn": _MSKLPDA_TRAITS,
    "msklpda-ridge": _MSKLPDA_TRAITS,
}


@dataclass(eq=False)
class _Estimator(Learner):
    name: str
    estimator: Any
    settings: Sequence[dict[str, Any]]
    classes: np.ndarray | None
    kernel_memory: Callable[[int], int] = _no_kernel  # the bytes of its matrices of rows by rows
    max_rows: int = Learner.max_rows
    is_linear: bool = False

    def memory(self, n_rows: int, n_columns: int) -> int:
        return super().memory(n_rows, n_columns) + self.kernel_memory(n_rows)

    def predict(self, train: np.ndarray, y: np.ndarray, weights: np.ndarray | None, held: np.ndarray) -> np.ndarray:
        # The user's own labels, since a parameter such as class_weight may name them.
        labels = self.classes[y] if self.classes is not None else y if y.shape[1] > 1 else y[:, 0]
        predictions = []
        for setting in self.settings:
            try:
                predicted = np.asarray(clone(self.estimator).set_params(**setting).fit(train, labels).predict(held))
            except (ValueError, TypeError) as error:
                raise DfsError(
                    f"The learner failed on {len(train):,} rows of {train.shape[1]:,} features: {error} Change the "
                    "learner, its grid or the sizes."
                ) from error
            predictions.append(self._encoded(predicted, len(held)))
        return np.stack(predictions)

    def _encoded(self, predicted: np.ndarray, n_rows: int) -> np.ndarray:
        if self.classes is None:
            return predicted.reshape(n_rows, -1).astype(np.float64)
        codes = pd.Index(self.classes).get_indexer(pd.Index(predicted.ravel()))
        if (codes < 0).any():
            raise DfsError("The learner predicts values that are not classes of the target. Give a classifier.")
        return codes


def make_learner(learner: Any, grid: Grid | None, target: Target, seed: int) -> Learner:
    """Return the learner that a name or an estimator stands for. ``grid`` replaces its own."""
    if isinstance(learner, str):
        if check_choice("learner", learner, *LEARNERS) == "svm":
            return _svm(grid)
        name, estimator, own_grid = _named(learner, target)
        traits = _TRAITS.get(learner, {})
    else:
        if isinstance(learner, type) or not all(hasattr(learner, method) for method in ("get_params", "predict")):
            raise DfsError(f"learner is {learner!r}; give a scikit-learn estimator, or one of {', '.join(LEARNERS)}.")
        if (is_classifier if target.classes is None else is_regressor)(learner):
            raise DfsError(f"The task is {target.task}, which {type(learner).__name__} does not do. Set task.")
        name, estimator, own_grid, traits = " ".join(repr(learner).split()), clone(learner), {}, {}
    parameters = estimator.get_params()
    estimator.set_params(
        **{key: seed for key in parameters if key.endswith("random_state") and parameters[key] is None}
    )
    try:
        settings = list(ParameterGrid(own_grid if grid is None else grid))
    except (TypeError, ValueError) as error:
        raise DfsError(f"learner_grid is not valid: {error} Write it as {{'C': [0.1, 1]}}.") from None
    if unknown := {key for setting in settings for key in setting} - set(parameters):
        raise DfsError(f"The learner has no parameter {some_of(unknown)}. It has {', '.join(parameters)}.")
    return _Estimator(name, estimator, settings or [{}], target.classes, **traits)


def _svm(grid: Grid | None) -> Learner:
    if grid is None:
        return LinearSvm()
    if not isinstance(grid, Mapping) or set(grid) != {"C"} or not np.size(grid["C"]):
        raise DfsError(f"learner_grid is {grid!r}, but the SVM has only C. Write it as {{'C': [0.1, 1]}}.")
    return LinearSvm([check_number("C", C, positive=True) for C in np.ravel(grid["C"]).tolist()])


def _named(learner: str, target: Target) -> tuple[str, Any, Grid]:
    has_classes = target.classes is not None
    if learner == "trees":
        if has_classes:
            return "bagged trees", RandomForestClassifier(_N_TREES, class_weight="balanced"), {}
        return "bagged trees", RandomForestRegressor(_N_TREES, max_features="sqrt", min_samples_leaf=5), {}
    if learner.startswith("elm"):
        kernel, grid = ("rbf", _KERNEL_C_GRID) if learner == "elm" else ("linear", C_GRID)
        name = "kernel ELM" if learner == "elm" else "linear ELM"
        return name, (dfs.KernelELMClassifier if has_classes else dfs.KernelELMRegressor)(kernel=kernel), {"C": grid}
    if not has_classes:
        raise DfsError(f"The learner {learner!r} needs classes, but the task is regression. Use svm, elm or trees.")
    if learner == "msklpda-knn":
        return "MS-KLPDA with the nearest neighbour", make_pipeline(dfs.MSKLPDA(), KNeighborsClassifier(1)), {}
    ridge = RidgeClassifier(class_weight="balanced")
    return "MS-KLPDA with ridge regression", make_pipeline(dfs.MSKLPDA(), StandardScaler(), ridge), {}
