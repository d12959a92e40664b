"""MS-KLPDA's kernels and graphs, and its mapping step (Xu et al. 2016, eq. 1-6).

D holds squared distances, and K is the landmarks' centred kernel. With F the centred kernel between all rows and the
landmarks, and L a graph's Laplacian, ``Q = F' L F``: half the paper's sum over pairs. The mappings are the leading
solutions of ``Q_P a = lambda (Q_I + ridge K) a``. They have ``a' (Q_I + ridge K) a = 1`` and sum to 0.
"""

from contextlib import suppress
from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.linalg import ArpackError, LinearOperator, eigsh

from dfs.numerics import blas
from dfs.numerics.distances import are_neighbors, reach

_RUN = 32  # rows that stay in the processor's cache through all the scales
_LEAST_EIGENVALUE = 1e-9  # below it, a mapping sends every row to the same place
_TOLERANCE = 1e-11
_ROWS_PER_COMPONENT = 25  # with fewer, Lanczos is no faster than a dense solver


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


class RowSums(NamedTuple):
    """What the two Q need from some rows. It adds up over blocks of rows."""

    products: np.ndarray  # the packed triangle of F'F
    class_sums: np.ndarray
    sizes: np.ndarray  # of the classes


def row_sums(F: np.ndarray, codes: np.ndarray, n_classes: int) -> RowSums:
    """Return the sums of the rows F."""
    products = np.empty(F.shape[1] * (F.shape[1] + 1) // 2)
    blas.pack(blas.products(F, of_rows=False), products)
    return RowSums(products, class_indicators(codes, n_classes) @ F, np.bincount(codes, minlength=n_classes))


def scatters(sums: RowSums, K: np.ndarray, graphs: Graphs) -> tuple[np.ndarray, np.ndarray]:
    """Return the lower triangles of ``Q_I`` and ``Q_P``: Fisher's terms over all rows, the margin over the landmarks.

    The margin counts by the landmarks' share of the rows. At full weight, mappings that merely single out a landmark
    would displace a faint difference between the classes.
    """
    intrinsic, penalty = blas.unpack(sums.products), blas.unpack(sums.products)
    blas.add_products(intrinsic, sums.class_sums / np.sqrt(sums.sizes)[:, None], of_rows=False, scale=-1)
    blas.add_products(penalty, sums.class_sums.sum(axis=0, keepdims=True), of_rows=False, scale=-1 / sums.sizes.sum())
    penalty += K @ (len(K) / sums.sizes.sum() * graphs.margin_laplacian @ K)
    return intrinsic, penalty


def mappings_from_sums(
    sums: RowSums, K: np.ndarray, graphs: Graphs, ridge: float, n_components: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the mappings and their eigenvalues."""
    intrinsic, penalty = scatters(sums, K, graphs)
    intrinsic += ridge * K
    # Both matrices are singular, on constants at least; this much outweighs their rounding.
    np.einsum("ii->i", intrinsic)[...] += 1e-13 * (intrinsic.trace() + penalty.trace())
    if _suits_lanczos(len(K), n_components):
        with suppress(ArpackError):  # crowded eigenvalues
            return _in_order(*_leading_pairs(penalty, blas.cholesky(intrinsic.copy()), n_components))
    wanted = (len(K) - n_components, len(K) - 1)
    values, A = linalg.eigh(
        penalty.T, intrinsic.T, lower=False, subset_by_index=wanted, overwrite_a=True, overwrite_b=True
    )
    return _in_order(A, values)


def mappings(K: np.ndarray, graphs: Graphs, ridge: float, n_components: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the mappings and their eigenvalues where the rows are the landmarks themselves."""
    if _suits_lanczos(len(K), n_components):
        with suppress(ArpackError, np.linalg.LinAlgError):  # a kernel of very low rank, or a ridge lost in rounding
            return _by_lanczos(K, graphs, ridge, n_components)
    return mappings_from_sums(row_sums(K, graphs.codes, len(graphs.sizes)), K, graphs, ridge, n_components)


def _suits_lanczos(order: int, n_components: int) -> bool:
    return order > _ROWS_PER_COMPONENT * max(4, n_components)


def _leading_pairs(penalty: np.ndarray, L: np.ndarray, n_components: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the leading vectors and values of ``penalty a = lambda L L' a``, given lower triangles."""

    def whitened(y: np.ndarray) -> np.ndarray:
        return linalg.blas.dtrsv(L.T, linalg.blas.dsymv(1.0, penalty.T, linalg.blas.dtrsv(L.T, y)), trans=1)

    operator, start = LinearOperator(L.shape, whitened, dtype=np.float64), _start(len(L))
    values, Y = eigsh(operator, n_components, which="LA", v0=start, tol=_TOLERANCE, maxiter=10)
    return linalg.solve_triangular(L.T, Y, check_finite=False), values


def _start(order: int) -> np.ndarray:
    return np.random.default_rng(0).standard_normal(order)


def _by_lanczos(K: np.ndarray, graphs: Graphs, ridge: float, n_components: int) -> tuple[np.ndarray, np.ndarray]:
    """Solve for ``y = K a``, which needs one Cholesky factor and no product of two large matrices.

    The problem is ``L_P y = lambda (L_I + ridge K^-1) y``. As ``L_I = I - B B'`` for the classes' basis B, Woodbury's
    identity gives the inverse of the right-hand matrix from ``(K + ridge I)^-1``.
    """
    n, B = len(K), graphs.basis
    factor = blas.cholesky(K.copy(), ridge).T

    def solve(b: np.ndarray) -> np.ndarray:
        if b.ndim == 2:
            return linalg.cho_solve((factor, False), b, check_finite=False)
        return linalg.blas.dtrsv(factor, linalg.blas.dtrsv(factor, b, trans=1))  # faster for one vector

    centered = B - B.mean(axis=0)
    solved = solve(centered)
    smoothed = centered - ridge * solved
    correction = np.linalg.solve(np.eye(B.shape[1]) - B.T @ smoothed, smoothed.T)

    def inverse(b: np.ndarray) -> np.ndarray:
        b = b - b.mean()
        return b - ridge * solve(b) + smoothed @ (correction @ b)

    # Every y is centred, so I may stand for the centring matrix, which keeps L_P sparse and positive definite.
    penalty = sparse.eye_array(n) + graphs.margin_laplacian
    operator = LinearOperator((n, n), inverse, dtype=np.float64)
    # In shift-invert mode ARPACK uses only OPinv and M, and returns the reciprocals.
    reciprocals, Y = eigsh(
        operator, n_components, M=penalty, sigma=0, OPinv=operator, v0=_start(n), tol=_TOLERANCE, maxiter=100
    )
    values = 1 / reciprocals
    right = graphs.penalty(Y)
    A = (solve(right) + solved @ (correction @ right)) / np.sqrt(np.maximum(values, _LEAST_EIGENVALUE))
    return _in_order(A, values)


def _in_order(A: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    order = np.argsort(-values, kind="stable")
    is_real = values[order] > _LEAST_EIGENVALUE
    return (A - A.mean(axis=0))[:, order] * is_real, values[order] * is_real
