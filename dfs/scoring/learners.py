"""Learners that fit a whole grid of settings in one call."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from itertools import groupby
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np
import pandas as pd

from dfs.data.dataset import RowData
from dfs.data.targets import Survival, Target
from dfs.numerics import blas
from dfs.numerics.clipping import LIMIT
from dfs.numerics.cox import RiskSets, fit_cox
from dfs.numerics.moments import Scaling
from dfs.scoring.encoding import Encoding, Levels, Standardised
from dfs.scoring.folds import subsample
from dfs.scoring.predictions import Predictions
from dfs.scoring.svm import hinge_path, ridge_path

Encoded: TypeAlias = np.ndarray | pd.DataFrame

C_GRID = (1e-5, 1e-4, 1e-3, 1e-2, 0.1, 1.0, 10.0, 100.0)  # the thesis's, section 4.2.2
COX_GRID = (1e4, 1e3, 100.0, 10.0, 1.0)


class Model(Protocol):
    """A fitted learner."""

    def predict(self, Z: Any) -> Predictions:
        """Predict encoded rows."""


class Part(NamedTuple):
    """Some of a learner's settings, as those of a plain learner on features that are held within a ``bound``."""

    learner: "Learner"
    settings: Sequence[int]
    bound: float | None = None


class Learner(ABC):
    """A kind of model with the settings to try, simplest first."""

    name: str
    settings: Sequence[dict[str, Any]]
    max_rows = 25_000  # by default; beyond this, more rows cost much and change little
    is_linear = False  # if so, its `parts` give the same predictions for any rotation of the features
    balances_classes = True
    gives_probabilities = False

    def encode(self, raw: np.ndarray, levels: Levels, target: Target) -> tuple[Encoding, Encoded]:
        """Return the encoding that these training rows decide, and the rows encoded."""
        return Standardised.fit(raw, levels, target)

    @abstractmethod
    def fit(self, Z: Any, rows: RowData, settings: Sequence[int]) -> list[Model]:
        """Learn from encoded rows, at some of the settings, given by their rising positions."""

    def parts(self, settings: Sequence[int]) -> list[Part]:
        """Return what `fit` does at these settings, in their order."""
        return [Part(self, settings)]

    def memory(self, n_rows: int, n_columns: int) -> int:
        """Return the peak bytes of loading, encoding and learning from so many training and held-out rows."""
        return 8 * (4 * n_rows * n_columns + 3 * min(n_rows, 2 * n_columns) ** 2)


class _Linear(NamedTuple):
    coefficients: np.ndarray
    intercept: np.ndarray
    learned: np.ndarray | None = None  # the classes that the outputs stand for
    n_classes: int = 0

    def predict(self, Z: np.ndarray) -> Predictions:
        outputs = Z @ self.coefficients + self.intercept
        if self.learned is None:
            return Predictions.of_quantities(outputs)
        best = outputs.argmax(axis=1) if len(self.learned) > 2 else (outputs[:, 0] > 0).astype(np.intp)
        return Predictions.of_classes(self.learned[best], outputs, self.learned, self.n_classes)


class _Response:
    """A target as columns to regress on, with row weights that make every class count alike, as it does in UAR."""

    def __init__(self, rows: RowData) -> None:
        target = rows.target
        self.weights = np.ones(len(target.values)) if rows.weights is None else rows.weights
        self.learned, self._n_classes = None, target.n_columns
        if target.classes is None:
            self._offset = np.average(target.values, axis=0, weights=self.weights)
            self.columns = target.values - self._offset
            return
        self.learned, codes = np.unique(target.values, return_inverse=True)
        totals = np.bincount(codes, self.weights)
        self.weights = self.weights * (totals.mean() / totals)[codes]
        self.columns = np.where(codes[:, None] == np.arange(len(totals) == 2, len(totals)), 1.0, -1.0)

    def model(self, coefficients: np.ndarray, intercept: np.ndarray) -> _Linear:
        if self.learned is None:
            return _Linear(coefficients, intercept + self._offset)
        return _Linear(coefficients, intercept, self.learned, self._n_classes)


class LinearSvm(Learner):
    """A linear SVM with squared loss and balanced classes, one against the rest, at each C of a rising grid."""

    name = "linear SVM"
    is_linear = True

    def __init__(self, grid: Sequence[float] = C_GRID) -> None:
        self.grid = sorted(grid)
        self.settings = [{"C": C} for C in self.grid]

    def fit(self, Z: np.ndarray, rows: RowData, settings: Sequence[int]) -> list[Model]:
        response = _Response(rows)
        roots = np.sqrt(response.weights)[:, None]
        # The intercept is penalised like any coefficient; about the weighted mean, that does not bias the boundary.
        centre = response.weights @ Z / response.weights.sum()
        A = np.ones((len(Z), Z.shape[1] + 1))
        np.subtract(Z, centre, out=A[:, 1:])
        A *= roots
        if response.learned is None:
            path = ridge_path(A, roots * response.columns, [self.grid[i] for i in settings])
        else:
            # A large C is reached fastest by way of the smaller ones.
            path = hinge_path(A, roots * response.columns, self.grid[: settings[-1] + 1])[list(settings)]
            # Under a small C, margins grow with the number of rows. At one scale, one calibration fits every fold.
            path /= np.array([np.sqrt(np.mean((A @ W) ** 2)) or 1.0 for W in path])[:, None, None]
        return [response.model(W[1:], W[0] - centre @ W[1:]) for W in path]


class _Clipped(NamedTuple):
    model: Model
    rule: Scaling

    def predict(self, Z: np.ndarray) -> Predictions:
        return self.model.predict(self.rule.apply(Z))


class ClippedRidge(Learner):
    """Ridge regression on features that are clipped at each of some ``bounds``, of which None leaves them as they are.

    A line follows a heavy tail to absurd predictions, but collinear features such as spectra need all of their range.
    """

    name = LinearSvm.name
    is_linear = True

    def __init__(self, grid: Sequence[float] = C_GRID, bounds: Sequence[float | None] = (None, LIMIT)) -> None:
        self._ridge, self._bounds = LinearSvm(grid), bounds
        self.settings = [each | {"clip": bound} for bound in bounds for each in self._ridge.settings]

    def parts(self, settings: Sequence[int]) -> list[Part]:
        count = len(self._ridge.settings)
        by_bound = groupby(settings, lambda i: i // count)
        return [Part(self._ridge, [i % count for i in some], self._bounds[place]) for place, some in by_bound]

    def fit(self, Z: np.ndarray, rows: RowData, settings: Sequence[int]) -> list[Model]:
        models = list[Model]()
        for ridge, some, bound in self.parts(settings):
            if bound is None:
                models += ridge.fit(Z, rows, some)
            else:
                rule = bounding(Z, bound)
                models += [_Clipped(model, rule) for model in ridge.fit(rule.apply(Z), rows, some)]
        return models

    def memory(self, n_rows: int, n_columns: int) -> int:
        return super().memory(n_rows, n_columns) + 16 * n_rows * n_columns


def bounding(Z: np.ndarray, bound: float) -> Scaling:
    """Return what clips encoded features at a `Part`'s bound, and gives each back its spread in these rows."""
    before, after = Z.std(axis=0), np.clip(Z, -bound, bound).std(axis=0)
    scale = np.divide(after, before, out=np.ones_like(after), where=after > 0)
    return Scaling(np.zeros_like(scale), scale, bound / scale, has_missing=False)


class Cox(Learner):
    """Cox's proportional hazards model with Breslow's rule for ties, at each ridge penalty of a falling grid."""

    name = "ridge Cox model"
    is_linear = True

    def __init__(self, grid: Sequence[float] = COX_GRID) -> None:
        self.grid = sorted(grid, reverse=True)
        self.settings = [{"alpha": alpha} for alpha in self.grid]

    def fit(self, Z: np.ndarray, rows: RowData, settings: Sequence[int]) -> list[Model]:
        assert isinstance(rows.target, Survival)
        sets, basis = RiskSets.of(rows.target.time, rows.target.event, rows.weights), None
        if Z.shape[1] > len(Z):  # the coefficients lie in the span of the rows
            basis, triangle = np.linalg.qr(Z.T)
            Z = triangle.T
        b, models = None, list[Model]()
        for i in settings:
            b = fit_cox(Z, sets, self.grid[i], start=b)
            models.append(_Linear((b if basis is None else basis @ b)[:, None], np.zeros(1)))
        return models

    def memory(self, n_rows: int, n_columns: int) -> int:
        return super().memory(n_rows, n_columns) + 16 * n_rows * n_columns


class _Gaussian(NamedTuple):
    centres: np.ndarray
    linear: _Linear

    def predict(self, Z: np.ndarray) -> Predictions:
        return self.linear.predict(_gaussian(Z, self.centres))


class LinearOrGaussian(Learner):
    """A linear SVM, then ridge regression with a Gaussian kernel, so that features which only interact count too."""

    name = "linear SVM or Gaussian kernel ridge"
    _RIDGES = (1.0, 0.1)
    _MOST_KERNEL_ROWS = 1000  # keeps the kernel's cost, cubic in rows, near the linear model's

    def __init__(self) -> None:
        self._linear = LinearSvm(C_GRID[1:6])
        self.settings = [*self._linear.settings, *({"ridge": ridge} for ridge in self._RIDGES)]

    def memory(self, n_rows: int, n_columns: int) -> int:
        return super().memory(n_rows, n_columns) + 16 * n_rows * min(n_rows, self._MOST_KERNEL_ROWS)

    def fit(self, Z: np.ndarray, rows: RowData, settings: Sequence[int]) -> list[Model]:
        models = self._linear.fit(Z, rows, range(len(self._linear.settings)))
        few = subsample(rows.target, np.arange(len(Z)), self._MOST_KERNEL_ROWS, seed=0)
        response, centres = _Response(examples(rows, few)), Z[few]
        K = _gaussian(centres, centres)
        for ridge in self._RIDGES:
            dual = blas.cholesky_solve(blas.cholesky(K.copy(), ridge / response.weights), response.columns)
            models.append(_Gaussian(centres, response.model(dual, np.zeros(1))))
        return [models[i] for i in settings]


def _gaussian(rows: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """Return the kernel whose width is half the mean squared distance between standardised rows."""
    K = 2 * rows @ centres.T
    K -= np.einsum("ij,ij->i", rows, rows)[:, None]
    K -= np.einsum("ij,ij->i", centres, centres)
    K /= rows.shape[1]
    return np.exp(np.minimum(K, 0, out=K), out=K)


def examples(data: RowData, rows: np.ndarray) -> RowData:
    """Return the targets and weights of some rows, with classes numbered as in the whole data."""
    target = type(data.target)(data.target.values[rows], data.target.classes)
    return RowData(target=target, weights=None if data.weights is None else data.weights[rows])
