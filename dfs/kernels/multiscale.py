"""MS-KLPDA's kernels and graphs (Xu et al. 2016, eq. 1-5). D holds squared distances."""

from dataclasses import dataclass
from typing import Self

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


@dataclass(frozen=True, eq=False)
class Margin:
    """The penalty graph's second term, which joins a row to those neighbouring landmarks that are of another class."""

    codes: np.ndarray  # of the landmarks
    reach: np.ndarray  # of the landmarks, among themselves
    n_neighbors: int
    delta: float
    heat: float  # the paper's t; infinite for binary weights

    @classmethod
    def of(cls, D: np.ndarray, codes: np.ndarray, n_neighbors: int, delta: float, heat: float) -> Self:
        """Return the margin of the landmarks whose distances are D."""
        return cls(codes, reach(D, n_neighbors), n_neighbors, delta, heat)

    def weights(self, D: np.ndarray, codes: np.ndarray) -> sparse.csr_array:
        """Return the edges from rows of these ``codes``, at distances D from the landmarks."""
        joined = are_neighbors(D, reach(D, self.n_neighbors), self.reach) & (codes[:, None] != self.codes)
        edges = np.nonzero(joined)
        return sparse.csr_array((self.delta * np.exp(-D[edges] / self.heat), edges), shape=D.shape)


class Graphs:
    """Eq. 5 on the landmarks. Half a sum over pairs of ``W[i, j] (y_i - y_j)(y_i - y_j)'`` is ``Y' L Y``."""

    def __init__(self, D: np.ndarray, margin: Margin) -> None:
        self.edges = margin.weights(D, margin.codes)
        self.codes = margin.codes
        self.sizes = np.bincount(self.codes)
        # The intrinsic graph is basis @ basis.T.
        self.basis = class_indicators(self.codes, len(self.sizes)).T.toarray() / np.sqrt(self.sizes)
        self.margin_laplacian = sparse.diags_array(self.edges.sum(axis=1)).tocsr() - self.edges

    def intrinsic(self, Y: np.ndarray) -> np.ndarray:
        """Return the intrinsic graph's Laplacian times Y."""
        return Y - self.basis @ (self.basis.T @ Y)

    def penalty(self, Y: np.ndarray) -> np.ndarray:
        """Return the penalty graph's Laplacian times Y."""
        return Y - Y.mean(axis=0) + self.margin_laplacian @ Y
