"""The model that an evaluation recommends, as a scikit-learn estimator."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.validation import check_is_fitted

from dfs.data.dataset import Dataset, RowData
from dfs.data.targets import Target, Task, numbered
from dfs.engine.executor import Executor
from dfs.errors import DfsError, some_of
from dfs.evaluation.new_rows import Inputs, NewRows
from dfs.evaluation.study import Study
from dfs.ingestion.opening import dataset_of
from dfs.scoring.curves import fit_model
from dfs.scoring.encoding import Encoding
from dfs.scoring.learners import Learner, Model
from dfs.scoring.metrics import BY_NAME
from dfs.scoring.predictions import Decision, Predictions, decided
from dfs.scoring.scorer import Scorer, pooled


@dataclass(frozen=True, eq=False, repr=False)
class Recipe:
    """All that an evaluation chose."""

    inputs: Inputs
    learner: Learner
    setting: int
    decision: Decision | None
    task: Task
    classes: np.ndarray | None

    @classmethod
    def of(cls, study: Study, columns: np.ndarray, learner: Learner, setting: int, decision: Decision | None) -> Self:
        inputs, target = Inputs.of(study.data, columns), study.data.target
        return cls(inputs, learner, setting, decision, target.task, target.classes)

    def __repr__(self) -> str:
        return f"<{self.learner.name} on {len(self.inputs.columns):,} features>"


class SelectedModel(BaseEstimator):
    """The recommended features, and the learner at its chosen setting. It predicts in this process, with no cluster.

    ``X`` is a frame, store or file that has the selected columns by name, with or without others, or else an array as
    wide as the training table. ``covariates`` are needed if the evaluation had them, unless ``X`` has their columns.

    Attributes
    ----------
    columns_ : ndarray
        The selected columns of the training table, best first.
    feature_names_in_ : ndarray
        Their names, which for an array are x0, x1 and so on.
    """

    def __init__(self, recipe: Recipe) -> None:
        self.recipe = recipe

    def fit(self, X: Any, y: Any, covariates: Any = None, sample_weight: Any = None) -> Self:
        """Learn again from other rows. The features, the setting and the calibration of scores stay as they are."""
        recipe = self.recipe
        new = NewRows.of(recipe.inputs, X, y=y, covariates=covariates, sample_weight=sample_weight, task=recipe.task)
        taught, raw = self._taught(new), np.vstack(list(new.blocks()))
        encoding, Z = recipe.learner.encode(raw, recipe.inputs.levels, taught.target)
        return self._keep(encoding, *recipe.learner.fit(Z, taught, [recipe.setting]))

    def _taught(self, new: NewRows) -> RowData:
        if "y" not in new.table.roles or not new.table.complete("y").all():
            raise DfsError("y is missing for some rows. Leave them out of X and y.")
        data, classes = dataset_of(new.table, np.arange(new.table.X.shape[0])), self.recipe.classes
        target: Target = data.target
        if classes is not None and target.classes is not None:
            if (unknown := ~np.isin(target.classes, classes)).any():
                raise DfsError(
                    f"The evaluation had no class {some_of(target.classes[unknown])}. Evaluate again with it."
                )
            target = type(target)(pd.Index(classes).get_indexer(pd.Index(target.classes))[target.values], classes)
        return RowData(target=target, weights=data.weights)

    def _keep(self, encoding: Encoding, model: Model) -> Self:
        self._encoding, self._model = encoding, model
        self.columns_, self.feature_names_in_ = self.recipe.inputs.columns, self.recipe.inputs.schema.names
        return self

    def _predicted(self, new: NewRows) -> Predictions:
        check_is_fitted(self)
        raw = Predictions.joined([self._model.predict(self._encoding.apply(block)) for block in new.blocks()])
        return decided(self.recipe.decision, raw)

    def predict(self, X: Any, covariates: Any = None) -> np.ndarray:
        """Return each row's class, quantities, or risk, which is higher where the event is expected sooner."""
        values = self._predicted(NewRows.of(self.recipe.inputs, X, covariates=covariates)).values
        if self.recipe.classes is not None:
            return self.recipe.classes[values]
        return values if values.shape[1] > 1 else values[:, 0]

    def predictions(self, X: Any, covariates: Any = None, recordings: Any = None) -> pd.DataFrame:
        """Return ``predicted``, and each class's ``score_CLASS``: by sample name or row, or pooled by recording."""
        new = NewRows.of(self.recipe.inputs, X, covariates=covariates, recordings=recordings)
        predicted, names = self._predicted(new), new.table.sample_ids
        index = pd.RangeIndex(len(predicted.values), name="row") if names is None else pd.Index(names, name="id")
        if (labels := new.table.values_of("recordings")) is not None:
            if not new.table.complete("recordings").all():
                raise DfsError("Some rows have no recording. To pool predictions, name one for every row.")
            predicted, index = pooled(predicted, numbered(labels)), pd.Index(pd.unique(labels), name="recording")
        return pd.DataFrame(prediction_columns(predicted, self.recipe.classes), index)


class SelectedClassifier(ClassifierMixin, SelectedModel):
    """A `SelectedModel` of classes. It decides as it did in the evaluation, so a rare class may win below one half."""

    @property
    def classes_(self) -> np.ndarray:
        check_is_fitted(self)
        return np.sort(self._classes)

    @property
    def _classes(self) -> np.ndarray:
        assert self.recipe.classes is not None
        return self.recipe.classes

    def predict_proba(self, X: Any, covariates: Any = None) -> np.ndarray:
        """Return each row's probability of each of ``classes_``."""
        scores = self._predicted(NewRows.of(self.recipe.inputs, X, covariates=covariates)).scores
        return scores[:, np.argsort(self._classes)]


class SelectedRegressor(RegressorMixin, SelectedModel):
    """A `SelectedModel` of quantities."""


class SelectedSurvivalModel(SelectedModel):
    """A `SelectedModel` of survival."""

    def score(self, X: Any, y: Any, covariates: Any = None) -> float:
        """Return the concordance index."""
        new = NewRows.of(self.recipe.inputs, X, y=y, covariates=covariates, task="survival")
        predicted = self._predicted(new)
        return Scorer(self._taught(new), np.arange(len(predicted.values))).value(BY_NAME["c_index"], predicted)


_KINDS = {"classification": SelectedClassifier, "regression": SelectedRegressor, "survival": SelectedSurvivalModel}


def fitted_model(executor: Executor, recipe: Recipe, data: Dataset, rows: np.ndarray) -> SelectedModel:
    """Return the model, fitted by a task to some rows of placed data."""
    fitted = fit_model(executor, data, recipe.learner, rows, recipe.inputs.columns, recipe.setting)
    return _KINDS[recipe.task](recipe)._keep(*fitted)


def named_columns(name: str, values: np.ndarray) -> dict[str, np.ndarray]:
    """Return the columns of ``values`` by name, numbered if there are several."""
    return {name: values[:, 0]} if values.shape[1] == 1 else {f"{name}_{i}": each for i, each in enumerate(values.T)}


def prediction_columns(predicted: Predictions, classes: np.ndarray | None) -> dict[str, np.ndarray]:
    """Return predictions as the columns of a frame."""
    if classes is None:
        return named_columns("predicted", predicted.values)
    scores = {f"score_{classes[code]}": predicted.scores[:, code] for code in np.argsort(classes)}
    return {"predicted": classes[predicted.values], **scores}
