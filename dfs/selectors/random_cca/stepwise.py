"""Order the leading columns by stepwise linear CCA on their correlations.

``gram`` is ``Z'Z / n`` and ``cross`` is ``Z'Q / n``. A column's gain is what it adds to a ridge fit.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag

STEPS = 128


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

    def lower(self, factors: np.ndarray) -> np.ndarray:
        """Return all of them in float32, times both columns' ``factors``. Only the lower triangle is right."""
        scale = (self.scale * factors).astype(np.float32)
        lower = self.products * scale
        lower *= scale[:, None]
        lower -= (self.left * factors[:, None]).astype(np.float32) @ (self.right * factors).astype(np.float32)
        return lower

    def diagonal(self) -> np.ndarray:
        return self.products.diagonal() * self.scale**2 - np.einsum("ij,ji->i", self.left, self.right)


class Moments(NamedTuple):
    """A few columns' whole ``gram``, and their ``cross``."""

    gram: np.ndarray
    cross: np.ndarray


class GrowingFit:
    """A ridge fit that takes one column at a time, through a Cholesky factor that grows by one row each."""

    def __init__(self, gram: Correlations, cross: np.ndarray, ridges: np.ndarray) -> None:
        self.picks: list[int] = []
        self.most_picks = min(len(ridges), len(cross))
        self.is_free = np.ones(len(cross), bool)
        self.variance = np.maximum(gram.diagonal(), 0)  # what the picks leave of each column
        self._gram, self._ridges = gram, ridges
        self._cross = cross.T.astype(np.float64, order="C")
        self._factor = np.zeros((self.most_picks, len(cross)))

    @property
    def ridge(self) -> float:
        """The ridge of the next pick."""
        return float(self._ridges[len(self.picks)])

    def gains(self) -> np.ndarray:
        """Return the variance of the targets that each column would explain beyond the picks."""
        return np.einsum("ij,ij->j", self._cross, self._cross) / (self.variance + self.ridge)

    def best(self, merit: np.ndarray) -> int:
        """Return the free column of the highest merit."""
        return int(np.where(self.is_free, merit, -1).argmax())

    def add(self, j: int) -> None:
        earlier, pivot = self._factor[: len(self.picks)], (self.variance[j] + self.ridge) ** 0.5
        self.is_free[j] = False
        row = self.is_free * (self._gram.row(j) - earlier[:, j] @ earlier) / pivot
        self._factor[len(self.picks)] = row
        self._cross -= np.outer(self._cross[:, j] / pivot, row)
        self.variance = np.maximum(self.variance - row**2, 0)
        self.picks.append(j)


class Merits(NamedTuple):
    """What turns the columns' gains into merits: ``weight * gain + bonus``, summed over each feature's columns."""

    weight: np.ndarray
    bonus: np.ndarray
    features: np.ndarray  # numbered from 0

    def of(self, gains: np.ndarray, counted: np.ndarray) -> np.ndarray:
        """Return for each column the merit of its feature's ``counted`` columns."""
        return np.bincount(self.features, counted * (self.weight * gains + self.bonus))[self.features]

    def times(self, factors: np.ndarray) -> "Merits":
        return Merits(factors * self.weight, factors * self.bonus, self.features)

    def take(self, columns: np.ndarray) -> "Merits":
        return Merits(*(values[columns] for values in self))

    def whole(self, j: int) -> list[int]:
        """Return all the columns of one column's feature."""
        return np.flatnonzero(self.features == self.features[j]).tolist()


class Steps(NamedTuple):
    """How to take the steps."""

    ridges: np.ndarray  # one for each step
    merits: Merits
    n_revised: int  # the first picks, which are then removed one by one to demote those that later ones made needless


def stepwise_order(gram: Correlations, cross: np.ndarray, steps: Steps) -> np.ndarray:
    """Add features greedily, and put the others after them by their last merit."""
    ridges, merits, n_revised = steps
    fit, ends = GrowingFit(gram, cross, ridges), [0]
    while len(fit.picks) < fit.most_picks:
        merit = merits.of(fit.gains(), fit.is_free)
        for j in merits.whole(fit.best(merit))[: fit.most_picks - len(fit.picks)]:
            fit.add(j)
        ends.append(len(fit.picks))
    picks, others = np.array(fit.picks), np.flatnonzero(fit.is_free)
    if (first := picks[: next((end for end in ends if end >= n_revised), None)]).size:
        own = merits.take(first)
        picks[: len(first)] = first[_backward(gram.among(first), cross[first], ridges[: len(first)].mean(), own)]
    return np.concatenate([picks, others[np.argsort(-merit[others], kind="stable")]])


def joint_order(fits: Sequence[Moments], shares: Sequence[float], steps: Steps) -> np.ndarray:
    """Return the `stepwise_order` in which a column's gain is the mean of its gains in several fits, by ``shares``."""
    # Side by side and uncorrelated, the fits make one, in which a column's copies belong to one feature.
    (weight, bonus, features), n_fits = steps.merits, len(fits)
    products, cross = block_diag(*(fit.gram for fit in fits)), np.vstack([fit.cross for fit in fits])
    nothing = np.empty((len(cross), 0))
    gram = Correlations(products, np.ones(len(cross)), nothing, nothing.T)
    merits = Merits(np.kron(shares, weight), np.kron(shares, bonus), np.tile(features, n_fits))
    order = stepwise_order(gram, cross, Steps(steps.ridges.repeat(n_fits), merits, n_fits * steps.n_revised))
    return order[order < len(features)]


def _backward(gram: np.ndarray, cross: np.ndarray, ridge: float, merits: Merits) -> np.ndarray:
    """Return the columns in reverse order of removal."""
    inverse = np.linalg.inv(gram + ridge * np.eye(len(gram)))
    weights, held, removed = inverse @ cross, np.ones(len(gram), bool), []
    while held.any():
        loss = np.einsum("ij,ij->i", weights, weights) / np.where(held, inverse.diagonal(), 1)
        for j in merits.whole(int(np.where(held, merits.of(loss, held), np.inf).argmin()))[::-1]:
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
