"""Learners that predict held-out rows for a whole grid of settings in one call."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np

from dfs.numerics import blas
from dfs.scoring.folds import subsample
from dfs.scoring.svm import hinge_path, ridge_path

C_GRID = (1e-5, 1e-4, 1e-3, 1e-2, 0.1, 1.0, 10.0, 100.0)  # the thesis's, section 4.2.2


class Learner(ABC):
    """A model with the settings to try, simplest first."""

    name: str
    settings: Sequence[dict[str, Any]]
    max_rows = 25_000  # by default; beyond this, more rows cost much and change little
    is_linear = False  # if so, it gives the same predictions for any rotation of the features

    @abstractmethod
    def predict(self, train: np.ndarray, y: np.ndarray, weights: np.ndarray | None, held: np.ndarray) -> np.ndarray:
        """Learn from standardised rows, and return predictions of shape (n_settings, n_held, ...).

        ``y`` holds class codes of shape (n_train,), or quantities of shape (n_train, n_targets).
        """

    def memory(self, n_rows: int, n_columns: int) -> int:
        """Return the peak bytes of loading, standardising and learning from so many training and held-out rows."""
        return 8 * (4 * n_rows * n_columns + 3 * min(n_rows, 2 * n_columns) ** 2)


class _Encoded:
    """A target as columns to regress on, with row weights that make every class count alike, as it does in UAR."""

    def __init__(self, y: np.ndarray, weights: np.ndarray | None) -> None:
        self.weights = np.ones(len(y)) if weights is None else weights
        self.classes: np.ndarray | None = None
        if y.ndim == 2:
            self.offset = np.average(y, axis=0, weights=self.weights)
            self.columns = y - self.offset
            return
        self.classes, codes = np.unique(y, return_inverse=True)
        totals = np.bincount(codes, self.weights)
        self.weights = self.weights * (totals.mean() / totals)[codes]
        self.columns = np.where(codes[:, None] == np.arange(len(totals) == 2, len(totals)), 1.0, -1.0)

    def decode(self, outputs: np.ndarray) -> np.ndarray:
        if self.classes is None:
            return outputs + self.offset
        return self.classes[outputs.argmax(axis=-1) if len(self.classes) > 2 else (outputs[..., 0] > 0).astype(int)]


class LinearSvm(Learner):
    """A linear SVM with squared loss and balanced classes, one against the rest, at each C of a rising grid."""

    name = "linear SVM"
    is_linear = True

    def __init__(self, grid: Sequence[float] = C_GRID) -> None:
        self.grid = sorted(grid)
        self.settings = [{"C": C} for C in self.grid]

    def predict(self, train: np.ndarray, y: np.ndarray, weights: np.ndarray | None, held: np.ndarray) -> np.ndarray:
        target = _Encoded(y, weights)
        roots = np.sqrt(target.weights)[:, None]
        # The intercept is penalised like any coefficient; about the weighted mean, that does not bias the boundary.
        centre = target.weights @ train / target.weights.sum()
        A = np.ones((len(train), train.shape[1] + 1))
        np.subtract(train, centre, out=A[:, 1:])
        A *= roots
        path = (ridge_path if target.classes is None else hinge_path)(A, roots * target.columns, self.grid)
        return np.stack([target.decode(held @ W[1:] + (W[0] - centre @ W[1:])) for W in path])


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

    def predict(self, train: np.ndarray, y: np.ndarray, weights: np.ndarray | None, held: np.ndarray) -> np.ndarray:
        few = subsample(y, np.arange(len(y)), self._MOST_KERNEL_ROWS, seed=0)
        target, centres = _Encoded(y[few], None if weights is None else weights[few]), train[few]
        K, K_held = _gaussian(centres, centres), _gaussian(held, centres)
        factors = (blas.cholesky(K.copy(), ridge / target.weights) for ridge in self._RIDGES)
        curved = [target.decode(K_held @ blas.cholesky_solve(L, target.columns)) for L in factors]
        return np.concatenate([self._linear.predict(train, y, weights, held), curved])


def _gaussian(rows: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """Return the kernel whose width is half the mean squared distance between standardised rows."""
    K = 2 * rows @ centres.T
    K -= np.einsum("ij,ij->i", rows, rows)[:, None]
    K -= np.einsum("ij,ij->i", centres, centres)
    K /= rows.shape[1]
    return np.exp(np.minimum(K, 0, out=K), out=K)
