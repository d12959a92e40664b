"""Local Fisher discriminant analysis (Sugiyama 2007; the thesis's eq. 2.12-2.18).

Z is a centred block of n rows and p columns, and A the affinity between the rows of one class. With L(A) its graph
Laplacian, half the sum over pairs of ``A[i, j] (z_i - z_j)(z_i - z_j)'`` is ``Z' L(A) Z``, so no pair is visited.
"""

import numpy as np
from scipy import linalg

from dfs.numerics.distances import are_neighbors, reach, signs, squared_distances, squared_norms

AFFINITIES = ("local_scaling", "knn")
_RUN = 512  # rows of a class whose affinities are held at once
_AUTO_RIDGE = 0.3  # on wide data, as a share of the mean non-zero eigenvalue
_LEAST_RIDGE = 1e-9  # as a share of a column's sum of squares


def lfda(
    Z: np.ndarray,
    codes: np.ndarray,
    n_components: int,
    *,
    affinity: str = "local_scaling",
    n_neighbors: int = 7,
    ridge: float,
    auto_ridge: bool = False,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the leading solutions of ``S_b w = lambda (S_w + ridge I) w``: W of shape (p, m), and the eigenvalues.

    The scatters are on the scale of ``Z'Z``, and ``w' (S_w + ridge I) w = 1``. Neighbours are sought within a row's
    class. A ridge too small to make ``S_w`` invertible is raised until it does. Components beyond ``min(n, p)`` are 0.
    ``auto_ridge`` adds ``0.3 trace(S_w) / n`` to the ridge; local affinities can make ``S_w`` far less than ``Z'Z``.
    """
    n, p = Z.shape
    if is_wide := p >= n:
        # Every solution with a non-zero eigenvalue lies in the row space, where Z has n coordinates.
        (reflectors, factors), R = linalg.qr(Z.copy().T, mode="raw", overwrite_a=True, check_finite=False)
        Z = R.T
    squares = squared_norms(Z.T)
    # These coordinates are arbitrary on wide data, so there the least ridge is the same in all that can bear it.
    size = np.maximum(1e-3 * squares, np.median(squares)) if is_wide else squares
    between, within = _scatters(Z, codes, affinity, n_neighbors)
    if auto_ridge:
        ridge += _AUTO_RIDGE * within.trace() / n
    np.einsum("ii->i", within)[...] += np.maximum(ridge, _LEAST_RIDGE * np.where(size > 0, size, 1))

    order = len(within)
    m = min(n_components, order)
    values, vectors = linalg.eigh(
        between.T, within.T, subset_by_index=(order - m, order - 1), overwrite_a=True, overwrite_b=True
    )
    W, eigenvalues = np.zeros((p, n_components)), np.zeros(n_components)
    W[:order, :m], eigenvalues[:m] = vectors[:, ::-1], np.maximum(values[::-1], 0)
    if is_wide:
        W = linalg.lapack.dormqr("L", "N", reflectors, factors, W, 64 * (n_components + 65))[0]
    return W * signs(W), eigenvalues


def lfda_memory(n_rows: int, n_columns: int, largest_class: int) -> int:
    """Return the peak bytes of `lfda`, counting Z itself."""
    order = min(n_rows, n_columns)
    copies = 2 * n_rows * n_columns + order**2 if n_columns >= n_rows else n_rows * n_columns
    affinities = 4 * min(_RUN, largest_class) * largest_class
    return 8 * (copies + 4 * order**2 + 3 * largest_class * order + affinities) + 2**20


def _scatters(Z: np.ndarray, codes: np.ndarray, affinity: str, n_neighbors: int) -> tuple[np.ndarray, np.ndarray]:
    """Return ``S_b`` and ``S_w``.

    ``S_b`` is Fisher's between-class scatter plus, for each class, ``(1/n_c - 1/n) Z' L(1 - A) Z``.
    """
    n, p = Z.shape
    between, within = np.zeros((p, p)), np.zeros((p, p))
    sums = []
    for code in np.unique(codes):
        members = Z[codes == code]
        size, mean = len(members), members.mean(axis=0)
        members -= mean
        sums.append(np.sqrt(size) * mean)
        local = _lower_laplacian_times(members, affinity, n_neighbors) / size
        within += members.T @ local
        local -= members
        local *= size / n - 1
        between += members.T @ local
    means = np.array(sums)
    between += means.T @ means
    for scatter in (between, within):
        scatter += scatter.T
        scatter /= 2
    return between, within


def _lower_laplacian_times(Z: np.ndarray, affinity: str, n_neighbors: int) -> np.ndarray:
    """Return ``T Z`` for the rows of one class, where T is block triangular and its symmetric part is ``L(A)``.

    A run of rows is paired only with the rows so far, whose radii are known, so each distance is computed in one pass.
    """
    norms = squared_norms(Z)
    radius, degree, product = np.empty(len(Z)), np.zeros(len(Z)), np.empty_like(Z)
    for start in range(0, len(Z), _RUN):
        run, so_far = slice(start, start + _RUN), slice(start + _RUN)
        D = squared_distances(Z[run] @ Z.T, norms[run], norms)
        radius[run], A = reach(D, n_neighbors), D[:, so_far]
        if affinity == "knn":
            A[...] = are_neighbors(A, radius[run], radius[so_far])
        else:
            # A row with k duplicates has a radius of 0, and so no affinity to any other row.
            scale = np.sqrt(np.maximum(radius[so_far], 1e-30 * norms.max() or 1.0))
            A /= scale[run, None]
            A /= -scale
            np.exp(np.maximum(A, -100, out=A), out=A)  # subnormal numbers are slow
        A[:, run] /= 2  # pairs within the run appear twice
        degree[run] += A.sum(axis=1)
        degree[so_far] += A.sum(axis=0)
        product[run] = -2 * (A @ Z[so_far])
    product += degree[:, None] * Z
    return product
