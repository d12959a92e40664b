"""How much each column alone says about the target."""

import numpy as np


def target_basis(targets: np.ndarray, weights: np.ndarray | None = None, given: np.ndarray | None = None) -> np.ndarray:
    """Return an orthonormal basis of the centred ``targets``, with rows scaled by the root of their weight.

    ``given`` is an orthonormal basis to project out first. Directions that rounding alone creates are dropped.
    """
    if not targets.size:
        return targets
    T = targets - np.average(targets, axis=0, weights=weights)
    if weights is not None:
        T *= np.sqrt(weights)[:, None]
    T = T[:, np.ptp(targets, axis=0) > 0]
    T /= np.linalg.norm(T, axis=0)
    if given is not None:
        T -= given @ (given.T @ T)
    basis, singular, _ = np.linalg.svd(T, full_matrices=False)
    return basis[:, singular > 1e-7]


def f_statistics(cross: np.ndarray, n_rows: float, n_given: int = 0) -> np.ndarray:
    """Return each column's F statistic from ``cross = Z'[G, Q]``, for standardised columns Z and a `target_basis` Q.

    G is an orthonormal basis of the ``n_given`` vectors that were projected out of Q.
    """
    left = n_rows - np.square(cross[:, :n_given]).sum(axis=1)
    explained = np.square(cross[:, n_given:]).sum(axis=1) / np.where(left > 1e-9 * n_rows, left, np.inf)
    explained, freedom = np.minimum(explained, 1 - 1e-15), cross.shape[1] - n_given
    return explained / (1 - explained) * max(1, n_rows - cross.shape[1] - 1) / freedom
