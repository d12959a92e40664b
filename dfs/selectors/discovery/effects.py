"""What a feature does to the target: how much it adds to those before it, and its direction in words."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import special

from dfs.data.targets import Task
from dfs.numerics.geometry import batches
from dfs.numerics.relevance import target_basis
from dfs.selectors.discovery.kernel import CURVED, terms_of
from dfs.selectors.discovery.run import Sample
from dfs.selectors.job import Job

_CURVE_LEVEL = 1e-3  # the p-value below which a square counts in what a feature adds


def target_axes(basis: np.ndarray, targets: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
    """Return each class or target in the coordinates of a `target_basis`, with a length of 1 unless it has none."""
    axes = basis.T @ (targets if weights is None else targets * np.sqrt(weights)[:, None])
    lengths = np.linalg.norm(axes, axis=0)
    return axes / np.where((lengths > 1e-7 * targets.std(axis=0)) & (np.ptp(targets, axis=0) > 0), lengths, np.inf)


class Gain(NamedTuple):
    """What a feature adds to those before it."""

    share: float  # of the targets' variance
    curve: np.ndarray | None  # its square's correlations with the targets, if alone that says more than its values


def gains(job: Job, sample: Sample, Z: np.ndarray, features: list[np.ndarray]) -> list[Gain]:
    """Fit the targets by the covariates, and then by each feature in turn, given as its places in ``Z``."""
    weights, targets = sample.weights, job.data.target.matrix()[sample.rows]
    given = target_basis(replace(job, included=job.included[:0]).given()[sample.rows], weights)
    squares = [terms_of(Z[:, places])[CURVED] for places in batches(np.arange(Z.shape[1]), 16)]
    terms = np.hstack([Z, *squares])
    terms -= np.average(terms, axis=0, weights=weights)
    terms *= np.sqrt(weights)[:, None]
    terms /= np.maximum(np.linalg.norm(terms, axis=0), 1e-300)
    terms -= given @ (given.T @ terms)
    basis = target_basis(targets, weights)
    axes = target_axes(basis, targets, weights)
    residuals = basis - given @ (given.T @ basis)
    both = np.hstack([terms, residuals])
    alone = gram = both.T @ both
    at_targets, n_free = slice(terms.shape[1], None), len(Z) - given.shape[1] - 1

    def gain(gram: np.ndarray, term: int) -> float:
        return np.square(gram[term, at_targets]).mean() / gram[term, term] if gram[term, term] > 1e-9 else 0.0

    def is_clear(gram: np.ndarray, term: int) -> bool:
        share = gain(gram, term) / max(gram.diagonal()[at_targets].mean(), 1e-9)
        return special.chdtrc(len(axes), share * n_free * len(axes)) < _CURVE_LEVEL

    found = []
    for places in features:
        total, squares = 0.0, Z.shape[1] + places
        for term in (*places, *squares):
            if (added := gain(gram, term)) and (term in places or is_clear(gram, term)):
                total, gram = total + added, gram - np.outer(gram[term], gram[term] / gram[term, term])
        is_bent = len(places) == 1 and is_clear(alone, squares[0]) and gain(alone, squares[0]) > gain(alone, places[0])
        found.append(Gain(total, alone[squares[0], at_targets] @ axes if is_bent else None))
    return found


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
        strongest = np.abs(correlations).argmax(axis=1)
        return self.straight[1 * (correlations[np.arange(len(strongest)), strongest] < 0), strongest]

    def curved(self, correlations: np.ndarray) -> str:
        strongest = np.abs(correlations).argmax()
        return self.bent[int(correlations[strongest] < 0), strongest]
