"""Order the leading columns by stepwise linear CCA on their correlations.

``gram`` is ``Z'Z / n`` and ``cross`` is ``Z'Q / n``. A column's merit is ``weight * gain + bonus``, where the gain is
what it adds to a ridge fit, and weight and bonus come from its place in the kernel ranking.
"""

from typing import NamedTuple

import numpy as np

from dfs.numerics import blas

_STEPS = 128


class Correlations(NamedTuple):
    """The columns' correlations given some others, formed only where the steps need them.

    They are ``scale[i] * products[i, j] * scale[j] - (left @ right)[i, j]``, from the lower triangle of ``products``.
    """

    products: np.ndarray
    scale: np.ndarray
    left: np.ndarray
    right: np.ndarray

    def row(self, j: int) -> np.ndarray:
        products = np.concatenate([self.products[j, :j], self.products[j:, j]])
        return products * self.scale[j] * self.scale - self.left[j] @ self.right

    def among(self, columns: np.ndarray) -> np.ndarray:
        lower, scale = self.products[columns].take(columns, axis=1), self.scale[columns]
        products = np.where(columns <= columns[:, None], lower, lower.T)
        return products * np.outer(scale, scale) - self.left[columns] @ self.right[:, columns]

    def times(self, V: np.ndarray) -> np.ndarray:
        scaled = self.scale[:, None] * V
        return self.scale[:, None] * blas.symmetric_times(self.products, scaled) - self.left @ (self.right @ V)

    def diagonal(self) -> np.ndarray:
        return self.products.diagonal() * self.scale**2 - np.einsum("ij,ji->i", self.left, self.right)


def smoothed_cross(gram: Correlations, cross: np.ndarray, columns: np.ndarray, ridge: float) -> np.ndarray:
    """Return ``cross`` for the targets as a ridge fit on ``columns`` predicts them, which holds less noise to chase."""
    weights = np.zeros_like(cross)
    weights[columns] = blas.cholesky_solve(blas.cholesky(gram.among(columns), ridge), cross[columns])
    return gram.times(weights)


def stepwise_order(
    gram: Correlations, cross: np.ndarray, ridge: float, weight: np.ndarray, bonus: np.ndarray
) -> np.ndarray:
    """Add columns greedily, then remove them one by one, which undoes early picks that later ones made needless."""
    chosen, others = _forward(gram, cross, ridge, weight, bonus)
    inner = gram.among(chosen)
    return np.concatenate([chosen[_backward(inner, cross[chosen], ridge, weight[chosen], bonus[chosen])], others])


def _forward(
    gram: Correlations, cross: np.ndarray, ridge: float, weight: np.ndarray, bonus: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the picks, through a Cholesky factor that grows by one row each, and the others by their last merit."""
    m, steps = len(cross), min(_STEPS, len(cross))
    left, variance = cross.T.astype(np.float64, order="C"), gram.diagonal() + ridge
    factor, chosen, free = np.zeros((steps, m)), np.empty(steps, np.int64), np.ones(m, bool)
    for t in range(steps):
        merit = weight * np.einsum("ij,ij->j", left, left) / np.maximum(variance, ridge) + bonus
        j = chosen[t] = int(np.where(free, merit, -1).argmax())
        pivot = max(variance[j], ridge) ** 0.5
        free[j] = False
        factor[t] = free * (gram.row(j) - factor[:t, j] @ factor[:t]) / pivot
        left -= np.outer(left[:, j] / pivot, factor[t])
        variance -= factor[t] ** 2
    others = np.flatnonzero(free)
    return chosen, others[np.argsort(-merit[others], kind="stable")]


def _backward(gram: np.ndarray, cross: np.ndarray, ridge: float, weight: np.ndarray, bonus: np.ndarray) -> np.ndarray:
    """Return the columns in reverse order of removal."""
    inverse = np.linalg.inv(gram + ridge * np.eye(len(gram)))
    weights, held, removed = inverse @ cross, np.ones(len(gram), bool), []
    for _ in range(len(gram)):
        loss = np.einsum("ij,ij->i", weights, weights) / np.where(held, inverse.diagonal(), 1)
        j = np.where(held, weight * loss + bonus, np.inf).argmin()
        removed.append(j)
        held[j] = False
        direction = inverse[j] / inverse[j, j]
        weights -= np.outer(direction, weights[j])
        inverse -= np.outer(direction, inverse[j])
    return np.array(removed[::-1])


def exact_first(order: np.ndarray, gram: Correlations, cross: np.ndarray, target_gram: np.ndarray) -> np.ndarray:
    """Move a column that the targets determine to the front: a ridge cannot tell it from its near copies."""
    inverse = np.linalg.pinv(target_gram.astype(np.float64), rtol=1e-5, hermitian=True)
    share = ((cross @ inverse) * cross).sum(axis=1) / np.maximum(gram.diagonal(), 1e-3)
    best = order[share[order].argmax()]
    return np.concatenate([[best], order[order != best]]) if share[best] > 1 - 1e-4 else order
