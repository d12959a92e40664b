"""Saliency of columns under kernel CCA, on one tile at a time. docs/method.md derives it.

Z holds standardised columns, Q the targets, F the columns that are forced in, and w the rows' weights, of mean 1.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dfs.numerics import blas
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


def _exponents(Z: np.ndarray, w: np.ndarray) -> tuple[np.ndarray, float]:
    """Return ``-D2 / mean(D2)``, and ``2 / mean(D2)``."""
    S = Z @ Z.T
    scale = 1 / max(float(w @ S.diagonal() / w.sum()), 1e-12)
    S *= scale
    half = S.diagonal() / 2
    S -= half
    S -= half[:, None]
    return S, scale


def _gaussian(S: np.ndarray, sharpness: float) -> np.ndarray:
    K = S * np.float32(sharpness)
    return np.exp(np.clip(K, -20, 0, out=K), out=K)  # the floor keeps slow denormal numbers out


def _factor(K: np.ndarray, ridge: float, w: np.ndarray) -> np.ndarray:
    return blas.cholesky(K.copy(), np.clip(ridge / w, 0.01, 1e6))


def tile_saliency(Z: np.ndarray, rows: Rows, kernels: Sequence[Kernel]) -> Saliency:
    """Return the saliency of one tile's columns."""
    (n, m), w = Z.shape, rows.w
    Q = _centred(rows.Q, w)
    energy = float(w @ np.square(Q).sum(axis=1))
    S, scale = _exponents(np.hstack([Z, rows.F]) if rows.F.shape[1] else Z, w)
    L, duals = np.zeros_like(S), []
    for sharpness, ridge, share in kernels:
        K = _gaussian(S, sharpness)
        A = blas.cholesky_solve(_factor(K, ridge, w), Q)
        # The factor m makes tiles of different widths comparable.
        A *= (share * sharpness * scale * m * energy / max(float(np.vdot(A, Q)), 1e-30)) ** 0.5
        duals.append(A * max(float(K.sum() - n) / max(1, n * n - n), 0) ** 0.5)
        K *= A @ A.T if A.shape[1] > 1 else A * A.T
        L += K
    np.fill_diagonal(L, (L.diagonal() - L.sum(axis=1)) / 2)  # z'Lz = 2 z' tril(L) z, with half the diagonal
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
        rows, ours, theirs = sample.rows.take(band), sample.Z[np.ix_(band, leaders)], sample.Z[np.ix_(band, rivals)]
        to_beat = min((_leave_one_out(theirs, rows, is_linear=kind) for kind in (True, False)), key=np.sum)
        gains = np.append(gains, to_beat - _leave_one_out(ours, rows, is_linear=False))
        if gains.mean() <= 0:
            break
    return float(max(gains.mean() - _MARGIN * gains.std() / len(gains) ** 0.5, 0))


def _leave_one_out(Z: np.ndarray, rows: Rows, *, is_linear: bool) -> np.ndarray:
    """Return each row's weighted squared error under a kernel ridge fit on the other rows."""
    Z, w = np.hstack([Z, rows.F]), rows.w
    S, scale = _exponents(Z, w)
    K = scale * (Z @ Z.T) if is_linear else _gaussian(S, 1)
    root = np.tril(blas.invert_triangle(_factor(K, RIDGE, w)))
    residuals = root.T @ (root @ _centred(rows.Q, w)) / np.square(root).sum(axis=0)[:, None]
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
