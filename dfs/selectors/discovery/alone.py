"""The test of each feature alone, given the covariates and included features: the F test, if rows are independent."""

import numpy as np

from dfs.numerics.relevance import f_statistics
from dfs.selectors.bases import Bases
from dfs.selectors.discovery.kernel import LINEAR, Candidates, new_trials
from dfs.selectors.discovery.sample import Columns, Sample, comparisons_in, hypotheses_of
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


def grouped_p_values(job: Job, sample: Sample, columns: Columns) -> np.ndarray:
    """Return the p-values of some columns, each alone, where rows share groups or follow each other in time."""
    hypotheses, p_values = hypotheses_of(job, rate=1), np.ones(len(columns.indices))
    for comparison in comparisons_in(job, sample) if p_values.size else ():
        candidates = Candidates.of(*columns, comparison)
        candidates = candidates.take(candidates.kinds == LINEAR)
        for trial in new_trials(candidates, comparison, hypotheses):
            found = [trial.p_value(term) for term in range(len(candidates.columns))]
            np.minimum.at(p_values, np.searchsorted(columns.indices, candidates.columns), found)
    return p_values


def _total_weight(bases: Bases) -> float:
    return len(bases.targets) if bases.root is None else float(bases.root @ bases.root)
