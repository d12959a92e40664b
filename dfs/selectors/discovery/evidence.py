"""The test of one term against one fit, for any kind of target."""

import numpy as np

from dfs.selectors.discovery import tails
from dfs.selectors.discovery.comparisons import FEWEST_UNITS, Comparison, Response
from dfs.selectors.discovery.search import Model

_KNOTS = (0.1, 0.5, 0.8, 0.95)
_FREEDOM_PER_KNOT = 25


def log_p_value(term: int, model: Model, vectors: np.ndarray, comparison: Comparison, response: Response) -> float:
    """Return the log p-value of what a term adds to a model. ``vectors`` has a row for each term."""
    fitted, root = vectors[model.terms], comparison.units.root
    shared, prediction = np.array([model.loadings[:, term], model.slopes], np.float32) @ fitted
    column, residual = (vectors[term] - shared).astype(np.float64), response.values - prediction
    link = _link_basis((response.explained + prediction) / root, root, model.n_free)
    residual -= link @ (link.T @ residual)
    n_free = model.n_free - max(0, link.shape[1] - 2)
    if n_free < FEWEST_UNITS - 1 or residual @ residual < 1e-10 or column.std() < 1e-12:
        return 0.0
    groups = comparison.units.groups
    by_groups = -np.inf if groups is None else tails.grouped_log_p(column, residual, groups)

    # Weights go with the residuals: they may depend on the target, but never on a column.
    column, residual = column / root, residual * root
    # A column that varies most where the residuals do would pass for telling. So fit their variances.
    excess = residual**2 / np.mean(residual**2) - 1
    variances = _expected(excess, [link, comparison.given, _size_basis(comparison.units.sizes)])
    slopes = model.inverse @ (fitted @ (excess - variances).astype(np.float32))
    variances += 1 + slopes.astype(np.float32) @ fitted
    spread = np.sqrt(max(column @ column, column**2 @ variances) * (residual @ residual) / n_free)
    scales = np.sqrt(np.maximum(variances, 1))
    return max(by_groups, tails.resampled_log_p(column * scales, residual / scales, column @ residual / spread))


def _link_basis(index: np.ndarray, root: np.ndarray, n_free: int) -> np.ndarray:
    """Return an orthonormal basis of broken lines in a model's prediction.

    Classes, counts and events bend with the prediction. What a straight fit leaves of that is noise to every test,
    and would pass for the curved effect of any column that goes with the prediction.
    """
    if np.ptp(index) < 1e-9:
        return np.empty((len(index), 0))
    knots = np.quantile(index, _KNOTS if n_free >= _FREEDOM_PER_KNOT * len(_KNOTS) else _KNOTS[1:2])
    index, knots = (index - index.mean()) / index.std(), (knots - index.mean()) / index.std()
    lines = np.column_stack([np.ones(len(index)), index, np.maximum(index[:, None] - knots, 0)]) * root[:, None]
    variances, directions = np.linalg.eigh(lines.T @ lines)
    kept = variances > 1e-9 * len(index)
    return lines @ (directions[:, kept] / np.sqrt(variances[kept]))


def _size_basis(sizes: np.ndarray) -> np.ndarray:
    """Return the direction in which units' variances differ because their groups' sizes do, if they do."""
    direction = 1 / sizes - np.mean(1 / sizes)
    return direction[:, None] / max(float(np.linalg.norm(direction)), 1e-9)


def _expected(values: np.ndarray, bases: list[np.ndarray]) -> np.ndarray:
    """Return a fit of ``values`` by each orthonormal basis in turn."""
    fit = np.zeros(len(values))
    for basis in bases:
        fit += basis @ (basis.T @ (values - fit))
    return fit
