"""Saliency of columns under kernel CCA, on one tile at a time. docs/method.md derives it.

Z holds standardised columns, Q the targets, F the columns that are forced in, and w the rows' weights, of mean 1.
A kernel's matrix is its lower triangle, with next to 0 above the diagonal.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from dfs.numerics import blas
from dfs.numerics.distances import squared_norms
from dfs.numerics.geometry import best_first

RIDGE = 0.3  # of the finalists' kernels
_MARGIN = 1.5  # standard errors


class Kernel(NamedTuple):
    """``exp(-sharpness * D2 / mean(D2))`` for squared distances D2, with its ridge and its share of the saliency."""

    sharpness: float
    ridge: float
    share: float


class Rows(NamedTuple):
    """What goes with the rows of Z."""

    Q: np.ndarray
    F: np.ndarray
    w: np.ndarray

    def take(self, rows: np.ndarray | slice) -> "Rows":
        return Rows(self.Q[rows], self.F[rows], self.w[rows])


class Sample(NamedTuple):
    """Standardised columns, in some rows."""

    Z: np.ndarray
    rows: Rows


class Saliency(NamedTuple):
    """What each column's widening would gain the fit, in two parts that add up over tiles of rows."""

    linear: np.ndarray  # signed loadings
    rest: np.ndarray  # what is left beside their squares

    def pooled(self, n_row_tiles: float) -> np.ndarray:
        """Return one value for each column. Loadings add before they are squared, so faint effects add up."""
        return np.square(self.linear).sum(axis=1) / n_row_tiles + self.rest


def class_targets(codes: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return centred class indicators, scaled so that a rare class counts as much as a common one."""
    share = np.bincount(codes, weights) / weights.sum()
    table = (np.eye(len(share)) - share) / np.sqrt(share)
    return table[:, : 1 if len(share) == 2 else None].astype(np.float32)[codes]


def partial_out(Z: np.ndarray, F: np.ndarray, w: np.ndarray) -> np.ndarray:
    """Remove from ``Z``, in place, what ``F`` explains linearly."""
    if F.shape[1]:
        weighted = F.T * (w / w.sum(dtype=np.float64))
        Z -= F @ (np.linalg.solve(weighted @ F + 1e-4 * np.eye(F.shape[1]), weighted).astype(np.float32) @ Z)
    return Z


def _centred(Q: np.ndarray, w: np.ndarray) -> np.ndarray:
    return Q - w @ Q / w.sum()


@lru_cache(4)
def _hidden_above(n: int, dtype: np.dtype) -> np.ndarray:
    return np.where(np.tri(n, dtype=bool), 0, -np.inf).astype(dtype)


def _distance_scale(lengths: np.ndarray, w: np.ndarray) -> float:
    """Return ``2 / mean(D2)``, given the rows' squared lengths."""
    return 1 / max(float(w @ lengths / w.sum()), 1e-12)


def _exponents(Z: np.ndarray, w: np.ndarray) -> tuple[np.ndarray, float]:
    """Return ``-D2 / mean(D2)``, and ``2 / mean(D2)``."""
    lengths = squared_norms(Z)
    scale = _distance_scale(lengths, w)
    half = lengths * (scale / 2)
    S = _hidden_above(len(Z), Z.dtype) - half
    S -= half[:, None]
    return blas.add_products(S, Z, of_rows=True, scale=scale), scale


def _gaussian(S: np.ndarray, sharpness: float, out: np.ndarray) -> np.ndarray:
    K = np.multiply(S, sharpness, out=out)
    return np.exp(np.clip(K, -20, 0, out=K), out=K)  # the floor keeps slow denormal numbers out


def _ridges(ridge: float, w: np.ndarray) -> np.ndarray:
    return np.clip(ridge / w, 0.01, 1e6)


def tile_saliency(Z: np.ndarray, rows: Rows, kernels: Sequence[Kernel]) -> Saliency:
    """Return the saliency of one tile's columns."""
    (n, m), w = Z.shape, rows.w
    Q, ones = _centred(rows.Q, w), np.ones(n, Z.dtype)
    energy = float(w @ np.square(Q).sum(axis=1))
    S, scale = _exponents(np.hstack([Z, rows.F]) if rows.F.shape[1] else Z, w)
    (L, K, work), duals = np.empty((3, n, n), S.dtype), []  # fresh arrays would cost more than the arithmetic
    L[...] = 0
    for sharpness, ridge, share in kernels:
        work[...] = _gaussian(S, sharpness, out=K)
        A = blas.cholesky_solve(blas.cholesky(work, _ridges(ridge, w)), Q)
        # The factor m makes tiles of different widths comparable.
        A *= (share * sharpness * scale * m * energy / max(float(np.vdot(A, Q)), 1e-30)) ** 0.5
        np.fill_diagonal(K, 0)  # a row's distance from itself never changes
        duals.append(A * (2 * float((K @ ones).sum()) / max(1, n * n - n)) ** 0.5)
        K *= np.dot(A, A.T.copy(), out=work)
        L += K
    np.fill_diagonal(L, -(L @ ones + ones @ L) / 2)  # z'Lz = 2 z' tril(L) z, with half the diagonal
    linear = Z.T @ np.hstack(duals)
    return Saliency(linear, 2 * np.einsum("ij,ij->j", Z, blas.triangle_times(L, Z)) - np.square(linear).sum(axis=1))


def band_saliency(Z: np.ndarray, rows: Rows, kernels: Sequence[Kernel], tiles: Sequence[np.ndarray]) -> Saliency:
    """Return `tile_saliency` for one tile's height of rows, whose columns are partitioned into ``tiles``."""
    linear, rest = np.empty((Z.shape[1], len(kernels) * rows.Q.shape[1]), Z.dtype), np.empty(Z.shape[1])
    for columns in tiles:
        linear[columns], rest[columns] = tile_saliency(Z.take(columns, axis=1) if len(tiles) > 1 else Z, rows, kernels)
    return Saliency(linear, rest)


def curved_columns(Z: np.ndarray, rows: Rows, n_tests: int) -> np.ndarray:
    """Return the columns whose square tells more of a target than they do, and more than chance would, best first."""
    share = rows.w / rows.w.sum()
    Q, U = _centred(rows.Q, rows.w) * share[:, None], np.square(Z)
    U -= share @ U
    U -= Z * (share @ (U * Z))  # what the column itself does not say of its square
    curved, linear = np.square(U.T @ Q), np.square(Z.T @ Q)
    np.square(U, out=U)
    is_mainly_curved = curved.sum(axis=1) > np.maximum(share @ U, 1e-3) * linear.sum(axis=1) + 1e-9
    # Each product's variance is taken from its own terms, since those of a skewed column are far from normal.
    scores = is_mainly_curved * (curved / np.maximum(U.T @ np.square(Q), 1e-30)).max(axis=1)
    return best_first(scores)[: np.count_nonzero(scores > 2 * np.log(n_tests * Q.shape[1]))]


def nonlinear_gain(sample: Sample, bands: list[np.ndarray], leaders: np.ndarray, rivals: np.ndarray) -> float:
    """Return the variance that a Gaussian kernel on ``leaders`` surely explains beyond any fit on ``rivals``."""
    gains = np.empty(0)
    for band in bands:
        rows = sample.rows.take(band)
        ours, theirs = (np.hstack([sample.Z[np.ix_(band, columns)], rows.F]) for columns in (leaders, rivals))
        errors, to_beat = _left_out_of_kernel(ours, rows), _left_out_of_line(theirs, rows)
        if gains.sum() + to_beat.sum() > errors.sum():  # or else the rivals have won already
            to_beat = min(to_beat, _left_out_of_kernel(theirs, rows), key=np.sum)
        gains = np.append(gains, to_beat - errors)
        if gains.mean() <= 0:
            break
    return float(max(gains.mean() - _MARGIN * gains.std() / len(gains) ** 0.5, 0))


def _left_out_of_kernel(Z: np.ndarray, rows: Rows) -> np.ndarray:
    """Return each row's weighted squared error under a Gaussian kernel that is fitted to the other rows."""
    S, _ = _exponents(Z, rows.w)
    root = blas.invert_triangle(blas.cholesky(_gaussian(S, 1, out=S), _ridges(RIDGE, rows.w)))
    duals = root.T @ (root @ _centred(rows.Q, rows.w))
    return _squared(duals / np.einsum("ij,ij->j", root, root)[:, None], rows.w)


def _left_out_of_line(Z: np.ndarray, rows: Rows) -> np.ndarray:
    """Return the same under a linear kernel."""
    Z, Q = Z.astype(np.float64), _centred(rows.Q, rows.w)
    weighted = Z.T * (_distance_scale(squared_norms(Z), rows.w) / _ridges(RIDGE, rows.w))
    solver = np.linalg.solve(weighted @ Z + np.eye(Z.shape[1]), weighted)
    return _squared((Q - Z @ (solver @ Q)) / (1 - np.einsum("ij,ji->i", Z, solver))[:, None], rows.w)


def _squared(residuals: np.ndarray, w: np.ndarray) -> np.ndarray:
    return w / w.mean() * np.square(residuals).sum(axis=1)


def merge_repeated_rows(Z: np.ndarray, rows: Rows) -> Sample:
    """Make one row, of their joint weight, of identical rows: a row's twin would give its target away."""
    # Only rows that tie on one sum are compared in full. Unlike BLAS, einsum rounds every row alike.
    sums = np.einsum("ij,j->i", Z, np.cos(np.arange(Z.shape[1], dtype=Z.dtype)))
    _, tie, n_tied = np.unique(sums, return_inverse=True, return_counts=True)
    first, seen = np.arange(len(Z)), dict[bytes, int]()
    for i in np.flatnonzero(n_tied[tie] > 1).tolist():
        whole = np.concatenate([Z[i], rows.Q[i], rows.F[i]]) + 0  # which gives -0.0 the bytes of 0.0
        first[i] = seen.setdefault(whole.tobytes(), i)
    kept = np.unique(first)
    weights = np.bincount(first, rows.w)[kept]
    return Sample(Z[kept], rows.take(kept)._replace(w=(weights / weights.mean()).astype(np.float32)))
