"""The learners by name, and any scikit-learn estimator as one."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.lib.recfunctions import unstructured_to_structured
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.linear_model import RidgeClassifier
from sklearn.model_selection import ParameterGrid
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import get_tags
from sklearn.utils.validation import has_fit_parameter

import dfs
from dfs.data.dataset import Dataset, RowData
from dfs.data.targets import Survival, Target
from dfs.errors import DfsError, some_of
from dfs.numerics.tiled_ridge import ridge_memory
from dfs.parameters import check_choice, check_number
from dfs.projections.msklpda.plan import client_memory
from dfs.scoring.encoding import AsGiven, Encoding, Levels
from dfs.scoring.folds import subsample
from dfs.scoring.learners import C_GRID, ClippedRidge, Cox, Encoded, Learner, LinearSvm, Model
from dfs.scoring.names import LEARNERS
from dfs.scoring.predictions import Predictions

Grid = Mapping[str, Sequence[Any]]

_TRIAL_ROWS = 200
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


class _Fitted(NamedTuple):
    estimator: Any
    classes: np.ndarray | None

    def predict(self, Z: Encoded) -> Predictions:
        with _explained(Z):
            predicted = np.asarray(self.estimator.predict(Z))
            if self.classes is None:
                return Predictions.of_quantities(predicted.astype(np.float64))
            codes, n_classes = self._codes(predicted), len(self.classes)
            if hasattr(self.estimator, "predict_proba"):
                learned = self._codes(self.estimator.classes_)
                return Predictions.of_probabilities(codes, self.estimator.predict_proba(Z), learned, n_classes)
            if hasattr(self.estimator, "decision_function"):
                margins, learned = self.estimator.decision_function(Z), self._codes(self.estimator.classes_)
                if (margins := margins.reshape(len(codes), -1)).shape[1] in (1, len(learned)):  # not one per pair
                    return Predictions.of_classes(codes, margins, learned, n_classes)
            return Predictions(codes, np.eye(n_classes, dtype=np.float32)[codes])

    def _codes(self, labels: np.ndarray) -> np.ndarray:
        codes = pd.Index(self.classes).get_indexer(pd.Index(np.ravel(labels)))
        if (codes < 0).any():
            raise DfsError("The learner predicts values that are not classes of the target. Give a classifier.")
        return codes


@contextmanager
def _explained(Z: Encoded) -> Iterator[None]:
    try:
        yield
    except DfsError:
        raise
    except (ValueError, TypeError, ArithmeticError) as error:
        raise DfsError(
            f"The learner failed on {len(Z):,} rows of {Z.shape[1]:,} features: {error} Change the learner, its grid "
            "or the sizes."
        ) from error


@dataclass(eq=False)
class _Estimator(Learner):
    name: str
    estimator: Any
    settings: Sequence[dict[str, Any]]
    kernel_memory: Callable[[int], int] = _no_kernel  # the bytes of its matrices of rows by rows
    max_rows: int = Learner.max_rows
    is_linear: bool = False
    takes_missing: bool = False
    takes_categories: bool = False
    balances_classes = False

    def __post_init__(self) -> None:
        self.gives_probabilities = all(hasattr(self._at(each), "predict_proba") for each in self.settings)

    def _at(self, setting: dict[str, Any]) -> Any:
        return clone(self.estimator).set_params(**setting)

    def memory(self, n_rows: int, n_columns: int) -> int:
        return super().memory(n_rows, n_columns) + self.kernel_memory(n_rows)

    def encode(self, raw: np.ndarray, levels: Levels, target: Target) -> tuple[Encoding, Encoded]:
        if self.takes_missing and (self.takes_categories or not levels):
            return AsGiven.fit(raw, levels)
        return super().encode(raw, levels, target)

    def fit(self, Z: Encoded, rows: RowData, settings: Sequence[int]) -> list[Model]:
        y = labels_of(rows.target)
        weights = {} if rows.weights is None else {_weights_parameter(self.estimator): rows.weights}
        with _explained(Z):
            return [_Fitted(self._at(self.settings[i]).fit(Z, y, **weights), rows.target.classes) for i in settings]


def labels_of(target: Target) -> np.ndarray:
    """Return a target as estimators take it. Classes have the user's labels, which a parameter may name."""
    if isinstance(target, Survival):
        return unstructured_to_structured(target.values[:, ::-1], np.dtype([("event", bool), ("time", float)]))
    if target.classes is not None:
        return target.classes[target.values]
    return target.values if target.n_columns > 1 else target.values[:, 0]


def _weights_parameter(estimator: Any) -> str:
    """Return the name under which ``fit`` takes sample weights."""
    if isinstance(estimator, Pipeline):
        name, last = estimator.steps[-1]
        return f"{name}__{_weights_parameter(last)}"
    if not has_fit_parameter(estimator, "sample_weight"):
        raise DfsError(f"{type(estimator).__name__} takes no sample_weight. Give another learner, or no weights.")
    return "sample_weight"


def takes_missing(estimator: Any) -> bool:
    if isinstance(estimator, Pipeline):  # whose own tags do not say
        return len(estimator) == 1 and takes_missing(estimator[0])
    return hasattr(estimator, "__sklearn_tags__") and get_tags(estimator).input_tags.allow_nan


def _takes_categories(estimator: Any, target: Target) -> bool:
    """Try the estimator on a small frame with a category. No tag says whether it takes one."""
    rows = subsample(target, np.arange(len(target.values)), _TRIAL_ROWS, seed=0)
    turns = np.arange(len(rows))
    frame = pd.DataFrame({"x0": pd.Categorical.from_codes(turns % 3 - 1, pd.Index(["a", "b"])), "x1": 1.0 * turns})
    try:
        clone(estimator).fit(frame, labels_of(target)[rows]).predict(frame)
    except (ValueError, TypeError):
        return False
    return True


def make_learner(learner: Any, grid: Grid | None, data: Dataset, seed: int) -> Learner:
    """Return the learner that a name or an estimator stands for. ``grid`` replaces its own."""
    target = data.target
    learner = ("cox" if isinstance(target, Survival) else "svm") if learner is None else learner
    if isinstance(learner, str):
        if (check_choice("learner", learner, *LEARNERS) == "cox") != isinstance(target, Survival):
            raise DfsError(f"The task is {target.task}, which the learner {learner!r} does not do. Leave learner out.")
        if learner == "cox":
            return Cox() if grid is None else Cox(_values_of("alpha", grid, Cox.name))
        if learner == "svm":
            return _svm(grid, target)
        name, estimator, own_grid = _named(learner, target)
        traits = _TRAITS.get(learner, {})
    else:
        name, estimator, own_grid = " ".join(repr(learner).split()), _checked(learner, target), {}
        traits = {"takes_missing": takes_missing(estimator)}
        if traits["takes_missing"] and (data.schema.levels or (data.covariates and data.covariates.schema.levels)):
            traits["takes_categories"] = _takes_categories(estimator, target)
    try:
        settings = list(ParameterGrid(own_grid if grid is None else grid))
    except (TypeError, ValueError) as error:
        raise DfsError(f"learner_grid is not valid: {error} Write it as {{'C': [0.1, 1]}}.") from None
    parameters = estimator.get_params()
    if unknown := {key for setting in settings for key in setting} - set(parameters):
        raise DfsError(f"The learner has no parameter {some_of(unknown)}. It has {', '.join(parameters)}.")
    if data.weights is not None:
        _weights_parameter(estimator)  # refuses before any ranking
    return _Estimator(name, seeded(estimator, seed), settings or [{}], **traits)


def seeded(estimator: Any, seed: int) -> Any:
    """Return a copy of an estimator, in which every part that has no seed gets this one."""
    unseeded = [key for key, value in estimator.get_params().items() if key.endswith("random_state") and value is None]
    return clone(estimator).set_params(**dict.fromkeys(unseeded, seed))


def _checked(learner: Any, target: Target) -> Any:
    if isinstance(learner, type) or not all(hasattr(learner, method) for method in ("get_params", "predict")):
        raise DfsError(f"learner is {learner!r}; give a scikit-learn estimator, or one of {', '.join(LEARNERS)}.")
    does = "classification" if is_classifier(learner) else "regression" if is_regressor(learner) else target.task
    if does != target.task:
        raise DfsError(f"The task is {target.task}, which {type(learner).__name__} does not do. Set task.")
    return learner


def _svm(grid: Grid | None, target: Target) -> Learner:
    may_clip = target.classes is None
    if grid is None:
        return ClippedRidge() if may_clip else LinearSvm()
    if not (may_clip and isinstance(grid, Mapping) and "clip" in grid):
        return LinearSvm(_values_of("C", grid, LinearSvm.name))
    given = np.ravel(grid["clip"]).tolist() or [None]
    bounds = [None if bound is None else check_number("clip", bound, positive=True) for bound in given]
    others = {name: values for name, values in grid.items() if name != "clip"}
    return ClippedRidge(_values_of("C", others, ClippedRidge.name) if others else C_GRID, bounds)


def _values_of(parameter: str, grid: Grid, learner: str) -> list[float]:
    if not isinstance(grid, Mapping) or set(grid) != {parameter} or not np.size(grid[parameter]):
        raise DfsError(
            f"learner_grid is {grid!r}, but the {learner} has only {parameter}. "
            f"Write it as {{'{parameter}': [0.1, 1]}}."
        )
    return [check_number(parameter, value, positive=True) for value in np.ravel(grid[parameter]).tolist()]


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
