"""MS-KLPDA's alternation between mappings A and kernel weights b (Xu et al. 2016, eq. 4, 6 and 7).

With K the sum of the M unit kernels weighted by b, which sums to 1, the objective is::

    trace(A' (Q_I + ridge K) A) / trace(A' Q_P A) * (1 + weight_ridge * M * |b - 1/M|^2)

Without the two ridges any kernel of full rank would reach 0, and the weights would drift to the narrowest.
"""

from collections.abc import Iterator
from itertools import combinations
from typing import NamedTuple

import numpy as np

from dfs.projections.msklpda.mappings import Graphs, center, mappings, unit_gaussians

MOST_SCALES = 14  # at worst, the work doubles with each


class Solver(NamedTuple):
    """The settings of the alternation."""

    n_components: int
    ridge: float
    weight_ridge: float
    max_iter: int
    tol: float


class Solution(NamedTuple):
    """The outcome of the alternation."""

    A: np.ndarray
    eigenvalues: np.ndarray
    K: np.ndarray  # centred
    column_means: np.ndarray  # of K before centring
    weights: np.ndarray  # of the unit kernels
    beta: np.ndarray  # the same, for the Gaussians as they are
    objective: list[float]
    converged: bool = True


def weight_scatters(stack: np.ndarray, A: np.ndarray, graphs: Graphs, ridge: float) -> tuple[np.ndarray, np.ndarray]:
    """Return half of eq. 7's two matrices, the ridge included: entry (m, n) is ``trace(A' K_m L K_n A)``."""
    embeddings = stack @ A
    flat = embeddings.reshape(len(stack), -1)
    intrinsic, penalty = (
        flat @ np.array([laplacian(Y).ravel() for Y in embeddings]).T
        for laplacian in (graphs.intrinsic, graphs.penalty)
    )
    # trace(A' K A) is linear in b; times the sum of b, which is 1, it is quadratic like the rest.
    norms = flat @ A.ravel()
    return intrinsic + ridge * (norms[:, None] + norms) / 2, penalty


def alternate(D: np.ndarray, sigmas: np.ndarray, graphs: Graphs, solver: Solver) -> Solution:
    """Start from equal weights, and alternate until the objective falls by less than the share ``tol``."""
    stack, variances = unit_gaussians(D, sigmas)
    n_scales = len(sigmas)
    unevenness = solver.weight_ridge * (n_scales * np.eye(n_scales) - 1)

    def mapping_step(weights: np.ndarray, earlier: list[float]) -> Solution:
        K = np.tensordot(weights, stack, 1)
        column_means = K.mean(axis=0)
        A, values = mappings(center(K, column_means), graphs, solver.ridge, solver.n_components)
        # Each component that exists adds 1 to the intrinsic trace, and its eigenvalue to the penalty's.
        ratio = np.count_nonzero(values) / values.sum() if values.any() else np.inf
        objective = [*earlier, float(ratio * (1 + weights @ unevenness @ weights))]
        return Solution(A, values, K, column_means, weights, weights / variances, objective)

    def weight_steps(A: np.ndarray, values: np.ndarray) -> Iterator[np.ndarray]:
        intrinsic, penalty = weight_scatters(stack, A, graphs, solver.ridge)
        prior = np.count_nonzero(values) * unevenness
        yield best_weights(intrinsic + prior, penalty)
        # As in the paper, the eigenproblem only approximates the ratio of traces, so with very unequal eigenvalues
        # eq. 7 can lead uphill. Counting each component by its eigenvalue gives it the objective's true slope.
        shares = values * np.count_nonzero(values) / values.sum()
        yield best_weights(weight_scatters(stack, A * np.sqrt(shares), graphs, solver.ridge)[0] + prior, penalty)

    best = mapping_step(np.full(n_scales, 1 / n_scales), [])
    if n_scales == 1 or not best.eigenvalues.any():
        return best
    while len(best.objective) < solver.max_iter:
        last = best.objective[-1]
        trials = (mapping_step(weights, best.objective) for weights in weight_steps(best.A, best.eigenvalues))
        best = next((trial for trial in trials if trial.objective[-1] < last), best)
        if best.objective[-1] >= (1 - solver.tol) * last:
            return best
    return best._replace(converged=False)


def best_weights(intrinsic: np.ndarray, penalty: np.ndarray) -> np.ndarray:
    """Return the ``b >= 0``, summing to 1, that minimises ``b' intrinsic b / b' penalty b``.

    Where it is not zero, the minimiser is the lowest generalised eigenvector of the two sub-matrices. So trying
    the supports finds it, where the paper's semidefinite relaxation only bounds its value.
    """
    tried = []
    for size in range(len(penalty), 0, -1):
        vectors, lowest = _lowest_eigenvectors(intrinsic, penalty, size)
        # An eigenvector of mixed signs becomes a feasible point that cannot beat the minimiser.
        tried.append(np.abs(vectors) / np.abs(vectors).sum(axis=1, keepdims=True))
        if (lowest >= 0).all() or (lowest <= 0).all():
            break  # each smaller support lies within one of these, and so does no better
    candidates = np.vstack(tried[::-1])
    above, below = (((candidates @ Q) * candidates).sum(axis=1) for Q in (intrinsic, penalty))
    is_sound = below > 1e-10 * penalty.trace()  # otherwise the ratio is one of rounding errors
    return candidates[np.divide(above, below, out=np.full_like(above, np.inf), where=is_sound).argmin()]


def _lowest_eigenvectors(intrinsic: np.ndarray, penalty: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Return one row for each support of this size, and the row whose eigenvalue is the lowest of all."""
    supports = np.array(list(combinations(range(len(penalty)), size)))
    blocks = supports[:, :, None], supports[:, None, :]
    # Wide kernels are all but collinear, so `penalty` is too near singular to invert. Its highest eigenvector against
    # the sum of both is the same vector. A support on which the sum is singular does no better than a smaller one.
    both = intrinsic / (abs(intrinsic.trace()) or 1.0) + penalty / (penalty.trace() or 1.0)
    values, vectors = np.linalg.eigh(both[blocks])
    whiten = vectors / np.sqrt(np.maximum(values, 1e-14))[:, None, :]
    values, vectors = np.linalg.eigh(whiten.mT @ penalty[blocks] @ whiten)
    rows = np.zeros((len(supports), len(penalty)))
    np.put_along_axis(rows, supports, (whiten @ vectors[:, :, -1:])[:, :, 0], axis=1)
    return rows, rows[values[:, -1].argmax()]
