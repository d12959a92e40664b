"""MS-KLPDA's kernels and graphs (Xu et al. 2016, eq. 1-5). D holds squared distances."""

import numpy as np
from scipy import sparse

from dfs.kernels.pairs import are_neighbors, reach

_RUN = 32  # rows that stay in the processor's cache through all the scales


def gaussians(D: np.ndarray, sigmas: np.ndarray) -> np.ndarray:
    """Return ``exp(-D / sigma^2) - 1`` for each scale, stacked.

    Only differences between rows matter, and without the 1 a wide kernel keeps its precision.
    """
    stack = D * (-1 / sigmas**2)[:, None, None]
    return np.expm1(stack, out=stack)


def unit_gaussians(D: np.ndarray, sigmas: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the `gaussians` of a symmetric D, each divided by the rows' variance in its space, and those variances.

    Left as they are, the narrowest kernel would drown the rest.
    """
    stack = np.empty((len(sigmas), *D.shape))
    for start in range(0, len(D), _RUN):
        stop = start + _RUN
        stack[:, start:stop, :stop] = part = gaussians(D[start:stop, :stop], sigmas)
        stack[:, :stop, start:stop] = part.mT
    variances = -stack.mean(axis=(1, 2))
    stack /= variances[:, None, None]
    return stack, variances


def mixed_kernel(D: np.ndarray, sigmas: np.ndarray, beta: np.ndarray) -> np.ndarray:
    """Return eq. 1, the sum of the `gaussians` weighted by ``beta``."""
    K, used = np.empty_like(D), beta > 0
    for start in range(0, len(D), _RUN):
        K[start : start + _RUN] = np.tensordot(beta[used], gaussians(D[start : start + _RUN], sigmas[used]), 1)
    return K


def center(K: np.ndarray, column_means: np.ndarray) -> np.ndarray:
    """Centre a kernel in place, given the column means of the landmarks' own kernel."""
    K -= column_means
    K -= K.mean(axis=1, keepdims=True)
    return K


def class_indicators(codes: np.ndarray, n_classes: int) -> sparse.csr_array:
    """Return the paper's S, of shape (classes, rows)."""
    return sparse.csr_array((np.ones(len(codes)), (codes, np.arange(len(codes)))), shape=(n_classes, len(codes)))


class Graphs:
    """Eq. 5. Half a sum over pairs of ``W[i, j] (y_i - y_j)(y_i - y_j)'`` is ``Y' L Y``, with L the Laplacian of W.

    ``heat`` is the paper's t; infinity gives binary weights. The margin is the penalty graph's second term.
    """

    def __init__(self, D: np.ndarray, codes: np.ndarray, n_neighbors: int, delta: float, heat: float = np.inf) -> None:
        radius = reach(D, n_neighbors)
        pairs = np.nonzero(are_neighbors(D, radius, radius) & (codes[:, None] != codes))
        margin = sparse.csr_array((delta * np.exp(-D[pairs] / heat), pairs), shape=D.shape)
        self.margin_laplacian = sparse.diags_array(margin.sum(axis=1)).tocsr() - margin
        self.codes, self.sizes = codes, np.bincount(codes)
        # The intrinsic graph is basis @ basis.T.
        self.basis = class_indicators(codes, len(self.sizes)).T.toarray() / np.sqrt(self.sizes)

    def intrinsic(self, Y: np.ndarray) -> np.ndarray:
        """Return the intrinsic graph's Laplacian times Y."""
        return Y - self.basis @ (self.basis.T @ Y)

    def penalty(self, Y: np.ndarray) -> np.ndarray:
        """Return the penalty graph's Laplacian times Y."""
        return Y - Y.mean(axis=0) + self.margin_laplacian @ Y
