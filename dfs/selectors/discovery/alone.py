"""The F test of each feature alone, given the covariates and the included features."""

import numpy as np

from dfs.numerics.relevance import f_statistics
from dfs.selectors.bases import Bases
from dfs.selectors.features.kernel import beta_evidence
from dfs.selectors.job import Job


def f_vectors(bases: Bases) -> np.ndarray:
    """Return the vectors whose products with the columns the test needs."""
    return np.hstack([bases.given, bases.targets]) * (1 if bases.root is None else bases.root[:, None])


def f_freedom(bases: Bases) -> tuple[int, float]:
    """Return the test's degrees of freedom."""
    n_targets = bases.targets.shape[1]
    return n_targets, max(1, _total_weight(bases) - bases.given.shape[1] - n_targets - 1)


def f_values(job: Job, bases: Bases, columns: np.ndarray, cross: np.ndarray) -> np.ndarray:
    """Return the F statistics of some of the job's columns, from their products with `f_vectors`."""
    scores = f_statistics(cross, _total_weight(bases), bases.given.shape[1])
    if job.evidence is None:
        return scores
    # A category or a group scores the F that a single column with the same p-value would have.
    grid, (n_targets, n_free) = np.geomspace(1e-6, 1e15, 5000), f_freedom(bases)
    levels = beta_evidence(grid / (grid + n_free / n_targets), n_targets / 2, n_free / 2)
    evidence = job.evidence[columns]
    return np.where(np.isnan(evidence), scores, np.interp(evidence, levels, grid))


def _total_weight(bases: Bases) -> float:
    return len(bases.targets) if bases.root is None else float(bases.root @ bases.root)
