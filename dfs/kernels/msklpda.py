"""MS-KLPDA's alternation between mappings A and kernel weights b (Xu et al. 2016, eq. 4, 6 and 7).

With K the sum of the M unit kernels weighted by b, which sums to 1, the objective is::

    trace(A' (Q_I + ridge K) A) / trace(A' Q_P A) * (1 + weight_ridge * M * |b - 1/M|^2)

Without the two ridges any kernel of full rank would reach 0, and the weights would drift to the narrowest.
"""

from typing import NamedTuple

import numpy as np

from dfs.kernels.mappings import mappings
from dfs.kernels.multiscale import Graphs, center, unit_gaussians
from dfs.kernels.scale_weights import best_weights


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
    variances: np.ndarray  # what each Gaussian was divided by
    objective: list[float]
    converged: bool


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
    weights = np.full(n_scales, 1 / n_scales)
    objective: list[float] = []
    best: Solution
    while True:
        K = np.tensordot(weights, stack, 1)
        column_means = K.mean(axis=0)
        A, eigenvalues = mappings(center(K, column_means), graphs, solver.ridge, solver.n_components)
        n_real = np.count_nonzero(eigenvalues)  # each adds 1 to the objective's numerator
        value = float(n_real / eigenvalues.sum() * (1 + weights @ unevenness @ weights)) if n_real else np.inf
        # The eigenproblem only approximates the ratio of traces, as in the paper, so a step can fail to gain.
        if objective and value >= objective[-1]:
            return best._replace(converged=True)  # noqa: F821
        converged = n_scales == 1 or not n_real or (bool(objective) and value > (1 - solver.tol) * objective[-1])
        objective.append(value)
        best = Solution(A, eigenvalues, K, column_means, weights, variances, objective, converged)
        if converged or len(objective) == solver.max_iter:
            return best
        intrinsic, penalty = weight_scatters(stack, A, graphs, solver.ridge)
        weights = best_weights(intrinsic + n_real * unevenness, penalty)
