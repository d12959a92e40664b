"""Kernel extreme learning machines, the thesis's learners."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from scipy.sparse import issparse
from sklearn.base import BaseEstimator, ClassifierMixin, MultiOutputMixin, RegressorMixin
from sklearn.metrics.pairwise import linear_kernel, rbf_kernel
from sklearn.preprocessing import StandardScaler
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from dfs.engine.machine import require_local_memory
from dfs.errors import DfsError
from dfs.numerics.sparse import cheapest_form
from dfs.numerics.tiled_ridge import ridge_memory, solve_ridge, tiles
from dfs.parameters import check_choice, check_number

_FEATURES = {"accept_sparse": "csr", "dtype": np.float64}


class _KernelELM(BaseEstimator):
    """Kernel ridge regression. scikit-learn's own holds several whole kernel matrices."""

    def __init__(self, *, C: float = 1.0, kernel: str = "rbf", sigma: float | None = None, center: bool = True) -> None:
        self.C = C
        self.kernel = kernel
        self.sigma = sigma
        self.center = center

    def _fit_targets(self, X: Any, targets: np.ndarray, level: np.ndarray) -> Self:
        """Fit to ``targets`` less their ``level``, which the outputs regain."""
        check_number("C", self.C, positive=True)
        self.intercept_ = level if check_choice("center", self.center, True, False) else np.zeros_like(level)
        is_rbf = check_choice("kernel", self.kernel, "linear", "rbf") == "rbf"
        (self._fit_rbf if is_rbf else self._fit_linear)(cheapest_form(X), targets - self.intercept_)
        return self

    def _fit_linear(self, X: Any, targets: np.ndarray) -> None:
        mean = shift = np.asarray(X.mean(axis=0)).ravel() if self.center else np.zeros(X.shape[1])
        if self.center and not issparse(X):  # a sparse X would fill up, so there the products are corrected instead
            X, shift = X - mean, np.zeros_like(mean)

        def times(A: np.ndarray) -> np.ndarray:
            return X.T @ A - np.outer(shift, A.sum(axis=0))

        if X.shape[1] < X.shape[0]:  # the same weights as eq. 2.23, from the smaller system
            n, Z = X.shape[0], X.T
            W = self._solve(lambda i, j: linear_kernel(Z[i], Z[j]) - n * np.outer(shift[i], shift[j]), times(targets))
        else:
            u = X @ shift - shift @ shift / 2
            W = times(self._solve(lambda i, j: linear_kernel(X[i], X[j]) - u[i, None] - u[j], targets))
        self.coef_, self.intercept_ = W.T, self.intercept_ - mean @ W

    def _fit_rbf(self, X: Any, targets: np.ndarray) -> None:
        moments = StandardScaler(with_mean=False).fit(X)
        typical = float(np.sqrt(2 * moments.var_.sum())) or 1.0
        self.sigma_ = typical if self.sigma is None else check_number("sigma", self.sigma, positive=True)
        # Distances come from inner products, which a large offset would drown.
        self._origin = None if issparse(X) else moments.mean_
        self._rows = rows = X.copy() if self._origin is None else X - self._origin
        self.dual_coef_ = self._solve(lambda i, j: self._rbf(rows[i], rows[j]), targets)

    def _rbf(self, A: Any, B: Any) -> np.ndarray:
        return rbf_kernel(A, B, gamma=self.sigma_**-2)

    def _solve(self, kernel: Callable[[slice, slice], np.ndarray], targets: np.ndarray) -> np.ndarray:
        remedy = "Train on fewer rows, or use kernel='linear' on fewer features."
        require_local_memory(ridge_memory(len(targets)), f"A kernel matrix of order {len(targets):,}", remedy)
        try:
            return solve_ridge(kernel, targets, 1 / self.C)
        except np.linalg.LinAlgError:
            raise DfsError(
                f"The kernel matrix is singular to working precision at C={self.C:g}. Standardise the features, or "
                "lower C."
            ) from None

    def _outputs(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        X = cheapest_form(validate_data(self, X, reset=False, **_FEATURES))
        if self.kernel == "linear":
            return X @ self.coef_.T + self.intercept_
        outputs = np.tile(self.intercept_, (X.shape[0], 1))
        for rows in tiles(len(outputs)):
            points = X[rows] if self._origin is None else np.asarray(X[rows] - self._origin)
            for known in tiles(len(self.dual_coef_)):
                outputs[rows] += self._rbf(points, self._rows[known]) @ self.dual_coef_[known]
        return outputs

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


class KernelELMRegressor(MultiOutputMixin, RegressorMixin, _KernelELM):
    """Predict ``k(x)' (I / C + K)^-1 T`` for training targets T (Huang et al. 2012; thesis eq. 2.23).

    Features count in their own units, so standardise those of unlike scale first.

    Parameters
    ----------
    C : float, default=1.0
        Larger values fit the training rows more closely.
    kernel : {"rbf", "linear"}, default="rbf"
        "rbf" is ``exp(-|a - b|^2 / sigma^2)``, and takes about ``4 n_samples^2`` bytes to fit.
    sigma : float, optional
        By default, the root mean square distance between training rows.
    center : bool, default=True
        Whether to subtract the training means from the features and the targets. False is the published form, which
        has no intercept and so needs centred data.

    Attributes
    ----------
    coef_ : ndarray of shape (n_targets, n_features)
        With the linear kernel.
    dual_coef_ : ndarray of shape (n_samples, n_targets)
        With the RBF kernel.
    intercept_ : ndarray of shape (n_targets,)
    sigma_ : float
        With the RBF kernel.
    """

    def fit(self, X: Any, y: Any) -> Self:
        """Fit to ``X`` of shape (n_samples, n_features) and one or several targets."""
        X, y = validate_data(self, X, y, multi_output=True, y_numeric=True, **_FEATURES)
        self._target_shape = y.shape[1:]
        targets = y.reshape(len(y), -1)
        return self._fit_targets(X, targets, targets.mean(axis=0, dtype=np.float64))

    def predict(self, X: Any) -> np.ndarray:
        """Return the predicted targets."""
        return self._outputs(X).reshape(-1, *self._target_shape)


class KernelELMClassifier(ClassifierMixin, _KernelELM):
    """Regress on one column of +1 and -1 per class, and predict the class of the largest output (thesis eq. 2.21).

    Parameters
    ----------
    C, kernel, sigma, center
        As for `KernelELMRegressor`, but only the features are centred.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    coef_, dual_coef_, intercept_, sigma_
        As for `KernelELMRegressor`, with one target per class.
    """

    def fit(self, X: Any, y: Any) -> Self:
        """Fit to ``X`` of shape (n_samples, n_features) and the classes ``y``."""
        X, y = validate_data(self, X, y, **_FEATURES)
        check_classification_targets(y.astype(str) if y.dtype.kind == "S" else y)  # it refuses bytes
        self.classes_ = np.unique(y)
        if len(self.classes_) < 2:
            raise DfsError(f"The target has only one class, {str(y[0])!r}; at least two classes are needed.")
        return self._fit_targets(X, np.where(y[:, None] == self.classes_, 1.0, -1.0), np.zeros(len(self.classes_)))

    def decision_function(self, X: Any) -> np.ndarray:
        """Return one output per class or, for two classes, that of the second."""
        outputs = self._outputs(X)
        return outputs[:, 1] if len(self.classes_) == 2 else outputs

    def predict(self, X: Any) -> np.ndarray:
        """Return the predicted classes."""
        best = self._outputs(X).argmax(axis=1)
        return self.classes_[best]
