"""What a feature does to the target: how much it adds to those before it, and its direction in words."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import special

from dfs.data.targets import Task
from dfs.numerics.relevance import target_basis
from dfs.selectors.discovery.kernel import CURVED, column_runs, terms_of
from dfs.selectors.discovery.sample import Sample
from dfs.selectors.job import Job

_CURVE_LEVEL = 1e-3  # the p-value below which a square counts in what a feature adds
_ROUNDING = 1e-6  # a smaller correlation, or normal score, has no sign


def target_axes(basis: np.ndarray, targets: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
    """Return each class or target in the coordinates of a `target_basis`, with a length of 1 unless it has none."""
    axes = basis.T @ (targets if weights is None else targets * np.sqrt(weights)[:, None])
    lengths = np.linalg.norm(axes, axis=0)
    return axes / np.where((lengths > 1e-7 * targets.std(axis=0)) & (np.ptp(targets, axis=0) > 0), lengths, np.inf)


class Gain(NamedTuple):
    """What a feature adds to those before it."""

    share: float  # of the targets' variance
    curve: np.ndarray | None  # its square's correlations with the targets, if alone that says more than its values


class _Unexplained(NamedTuple):
    """What a fit leaves of some terms, and of an orthonormal basis of the targets, as their Gram matrix."""

    gram: np.ndarray
    n_terms: int  # the targets follow them
    n_free: int

    def with_targets(self, term: int) -> np.ndarray:
        return self.gram[term, self.n_terms :]

    def gain(self, term: int) -> float:
        """Return the share of the targets' variance that a term would add."""
        left = self.gram[term, term]
        return np.square(self.with_targets(term)).mean() / left if left > 1e-9 else 0.0

    def is_clear(self, term: int) -> bool:
        left = self.gram.diagonal()[self.n_terms :]
        statistic = self.gain(term) / max(left.mean(), 1e-9) * self.n_free * len(left)
        return special.chdtrc(len(left), statistic) < _CURVE_LEVEL

    def after(self, term: int) -> "_Unexplained":
        products = self.gram[term]
        return self._replace(gram=self.gram - np.outer(products, products / products[term]))


def gains(job: Job, sample: Sample, Z: np.ndarray, features: list[np.ndarray]) -> list[Gain]:
    """Fit the targets by the covariates, and then by each feature in turn, given as its places in ``Z``."""
    weights, targets = sample.weights, job.data.target.matrix()[sample.rows]
    covariates = target_basis(replace(job, included=job.included[:0]).given()[sample.rows], weights)
    basis = target_basis(targets, weights)
    axes = target_axes(basis, targets, weights)
    alone = fit = _left_by_covariates(Z, weights, basis, covariates)
    found = []
    for places in features:
        total, squares = 0.0, Z.shape[1] + places
        for term in (*places, *squares):
            if (added := fit.gain(term)) and (term in places or fit.is_clear(term)):
                total, fit = total + added, fit.after(term)
        is_bent = len(places) == 1 and alone.is_clear(squares[0]) and alone.gain(squares[0]) > alone.gain(places[0])
        found.append(Gain(total, alone.with_targets(squares[0]) @ axes if is_bent else None))
    return found


def _left_by_covariates(
    Z: np.ndarray, weights: np.ndarray, targets: np.ndarray, covariates: np.ndarray
) -> _Unexplained:
    """The terms are the columns of ``Z``, and then their squares. The others are each a `target_basis`."""
    n_rows, n_columns = Z.shape
    both = np.hstack([Z, Z, targets])
    terms = both[:, : 2 * n_columns]
    for places in column_runs(Z):
        terms[:, n_columns + places] = terms_of(Z[:, places])[CURVED]
    terms -= weights @ terms / weights.sum()
    terms *= np.sqrt(weights)[:, None]
    terms /= np.maximum(np.sqrt(np.einsum("ij,ij->j", terms, terms)), 1e-300)
    shared = covariates.T @ both
    return _Unexplained(both.T @ both - shared.T @ shared, 2 * n_columns, n_rows - covariates.shape[1] - 1)


class Words(NamedTuple):
    """How to say a direction, for each class or target: the first row for a rise, and the second for a fall."""

    straight: np.ndarray
    bent: np.ndarray

    @classmethod
    def of(cls, job: Job, task: Task) -> "Words":
        target = job.data.target
        if target.classes is not None:
            starts, ends = ("high", "low", "spread out", "concentrated"), [f" in {name}" for name in target.classes]
        elif task == "survival":
            starts, ends = ("higher risk", "lower risk", "U-shaped risk", "inverted U of risk"), [""]
        else:
            starts = ("positive", "negative", "U-shaped", "inverted U")
            ends = [f" for target {i}" for i in range(target.n_columns)] if target.n_columns > 1 else [""]
        words = np.array([[start + end for end in ends] for start in starts], object)
        if target.classes is not None and target.n_columns == 2:  # low in one class is high in the other
            words[1::2] = words[::2, ::-1]
        return cls(words[:2], words[2:])

    def linear(self, correlations: np.ndarray) -> np.ndarray:
        """Return a direction for each row of correlations with the targets, or of their multiples."""
        target = np.abs(correlations).argmax(axis=1)
        strongest = correlations[np.arange(len(target)), target]
        return np.where(np.abs(strongest) > _ROUNDING, self.straight[1 * (strongest < 0), target], "")

    def curved(self, correlations: np.ndarray) -> str:
        """Return the direction of a square that has these correlations with the targets."""
        strongest = np.abs(correlations).argmax()
        return self.bent[int(correlations[strongest] < 0), strongest]
