"""MS-KLPDA's weight step (Xu et al. 2016, eq. 7), solved exactly."""

from itertools import combinations

import numpy as np

MOST_SCALES = 14  # at worst, the work doubles with each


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
