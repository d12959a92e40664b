"""Saliency of one block of columns under linear CCA (Özkaptan 2014, eq. 3.2).

Z is the centred block, and Q an orthonormal basis of the centred targets. With ``B = (Z'Z + ridge I)^-1 Z'Q``, the
eigenvectors V of ``Q'ZB`` have the squared canonical correlations as eigenvalues, and ``BV sqrt(n - 1)`` holds the
weights of unit-variance variates, each times its correlation.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy.linalg

from dfs.numerics import blas
from dfs.numerics.moments import row_runs

_TIE = 1e-9  # squared correlations closer than this count as equal


@dataclass(frozen=True)
class Model:
    """How each block is fitted."""

    n_samples: float  # the sum of the rows' weights
    ridge: float | None  # None: the block's total variance
    fda: bool = False
    pca_components: int | float | None = None

    def ridge_for(self, sum_of_squares: float) -> float:
        return sum_of_squares / (self.n_samples - 1) if self.ridge is None else self.ridge


class Solution(NamedTuple):
    """A block's directions: weights of its columns or, from `solve_dual`, of its rows."""

    weights: np.ndarray  # (n_columns or n_rows, c)
    ties: np.ndarray  # (c, c), 1 where direction i belongs to the j-th distinct correlation
    correlations: np.ndarray  # (c,), descending


def saliency(weights: np.ndarray, ties: np.ndarray) -> np.ndarray:
    """Sum each column's absolute weights. Directions that tie are arbitrary, so only their joint length counts."""
    return np.sqrt(np.square(weights) @ ties).sum(axis=-1)


def _rotate(B: np.ndarray, explained: np.ndarray, model: Model) -> Solution:
    squared, V = np.linalg.eigh((explained + explained.T) / 2)
    squared, V = np.clip(squared[::-1], 0, 1), V[:, ::-1]
    distinct = np.concatenate([[0], np.cumsum(-np.diff(squared) > _TIE)])
    # FDA has the same directions, with eigenvalues rho^2 / (1 - rho^2) and unit variance within classes.
    gain = np.sqrt(model.n_samples - 1) / (np.maximum(1 - squared, _TIE) if model.fda else 1)
    return Solution(B @ V * gain, (distinct[:, None] == np.arange(len(V))) * 1.0, np.sqrt(squared))


def _apply_inverse(S: np.ndarray, right: np.ndarray, model: Model) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return ``(S + ridge I)^-1 right``, ``S`` times that, and that as weighted for saliency. Overwrites S."""
    ridge = model.ridge_for(np.trace(S))
    if model.pca_components is None and ridge > 1e-10 * np.trace(S) > 0:
        solution = blas.cholesky_solve(blas.cholesky(S, ridge), right)
        return solution, right - ridge * solution, solution
    variances, axes = np.linalg.eigh(S)
    kept = _n_components(variances[::-1], model.pca_components)
    variances, axes = variances[len(S) - kept :, None], axes[:, len(S) - kept :]
    rotated = axes.T @ right / (variances + ridge)
    solution, fitted = axes @ rotated, axes @ (variances * rotated)
    # Eq. 4.3 weights each principal axis by its variance.
    return solution, fitted, solution if model.pca_components is None else fitted / (model.n_samples - 1)


def _n_components(variances: np.ndarray, wanted: int | float | None) -> int:
    rank = int((variances > max(variances[0], 0) * len(variances) * 1e-15).sum())
    if isinstance(wanted, float):
        wanted = int(np.searchsorted(np.cumsum(variances[:rank]), wanted * variances[:rank].sum())) + 1
    return rank if wanted is None else min(rank, wanted)


def solve_gram(gram: np.ndarray, cross: np.ndarray, model: Model) -> Solution:
    """Solve from the lower triangle of ``Z'Z``, which is overwritten, and ``cross = Z'Q``."""
    B, _, weighted = _apply_inverse(gram, cross, model)
    return _rotate(weighted, cross.T @ B, model)


def solve_dual(kernel: np.ndarray, Q: np.ndarray, model: Model) -> Solution:
    """Solve from the lower triangle of ``ZZ'``, which is overwritten. The columns' weights are ``Z' weights``."""
    _, fitted, weighted = _apply_inverse(kernel, Q, model)
    return _rotate(weighted, Q.T @ fitted, model)


def solve_block(Z: np.ndarray, Q: np.ndarray, model: Model) -> Solution:
    """Solve from the block itself, through the smaller of its two products."""
    if Z.shape[1] <= len(Z):
        return solve_gram(blas.products(Z, of_rows=False), Z.T @ Q, model)
    solution = solve_dual(blas.products(Z, of_rows=True), Q, model)
    return solution._replace(weights=Z.T @ solution.weights)


def solve_pivoted(Z: np.ndarray, Q: np.ndarray, model: Model, n_rows: int, freedom: int) -> Solution:
    """Solve as published, which is as MATLAB's `canoncorr` does: columns beyond the numerical rank get no weight.

    ``Z`` and ``Q`` may both have been multiplied by an orthogonal matrix, as in `triangle`. ``n_rows`` counts the
    original rows, and ``freedom`` bounds their rank.
    """
    cross, R, pivots = scipy.linalg.qr_multiply(Z, Q.T, pivoting=True)
    diagonal = np.abs(np.diag(R))
    rank = min(freedom, int((diagonal > np.spacing(diagonal[0]) * max(n_rows, Z.shape[1])).sum()))
    cross = cross.T[:rank]
    B = np.zeros((Z.shape[1], Q.shape[1]))
    B[pivots[:rank]] = scipy.linalg.solve_triangular(R[:rank, :rank], cross)
    return _rotate(B, cross.T @ cross, model)


def triangle(*parts: np.ndarray) -> np.ndarray:
    """Return the R factor of the stacked ``parts``. Unlike a Gram matrix, it keeps the precision that ranks need."""
    stacked = np.empty((sum(map(len, parts)), parts[0].shape[1]), order="F")
    np.concatenate(parts, out=stacked)
    return scipy.linalg.qr(stacked, mode="raw", overwrite_a=True, check_finite=False)[1]


def project_out(kernel: np.ndarray, basis: np.ndarray) -> np.ndarray:
    """Return ``ZZ'`` as it would be after removing the orthonormal ``basis`` from Z, given its lower triangle."""
    if not basis.shape[1]:
        return kernel
    kernel = blas.symmetric(kernel)
    kernel -= basis @ (basis.T @ kernel)
    kernel -= (kernel @ basis) @ basis.T
    return np.ascontiguousarray(kernel)


def add_partition_kernels(sums: np.ndarray, Z: np.ndarray, labels: np.ndarray, n_blocks: int) -> None:
    """Add to ``sums`` the packed ``ZZ'`` of every block of several partitions, for the price of one product.

    ``labels[i, j]`` is column j's block in partition i. Row 0 of ``sums`` gets the total, and row
    ``1 + i (n_blocks - 1) + b`` gets block b of partition i; the last block is what the others leave of the total.
    ``Z`` is overwritten.

    Columns with the same labels form a cell. Cells are added to a running total in Gray-code order, so that each
    step ends a run of just one partition, whose block gains the total at the run's end less the total at its start.
    """
    reflected = (np.cumsum(labels, axis=0) - labels) % 2 == 1
    order = np.lexsort(np.where(reflected, n_blocks - 1 - labels, labels)[::-1])
    labels = labels[:, order]
    for run in row_runs(Z):
        Z[run] = Z[run].take(order, axis=1)
    starts = np.flatnonzero(np.diff(labels.astype(int), prepend=-1).any(axis=0))
    blocks = sums[1:].reshape(len(labels), n_blocks - 1, sums.shape[1])
    running, packed = np.zeros((len(Z), len(Z))), np.empty(sums.shape[1])
    outside = np.full(len(labels), n_blocks - 1)
    for start, stop, following in zip(starts, [*starts[1:], None], [*labels.T[starts[1:]], outside], strict=True):
        blas.pack(blas.add_products(running, Z[:, start:stop], of_rows=True), packed)
        for partition, ending, starting in zip(blocks, labels[:, start], following, strict=True):
            if ending != starting and ending < n_blocks - 1:
                partition[ending] += packed
            if ending != starting and starting < n_blocks - 1:
                partition[starting] -= packed
    sums[0] += packed


def partition_kernel(sums: np.ndarray, partition: int, block: int, n_blocks: int) -> np.ndarray:
    """Return the lower triangle of one block's ``ZZ'`` from the sums of `add_partition_kernels`."""
    stored = sums[1 + partition * (n_blocks - 1) :][: n_blocks - 1]
    return blas.unpack(np.ascontiguousarray(stored[block] if block < n_blocks - 1 else sums[0] - stored.sum(axis=0)))
