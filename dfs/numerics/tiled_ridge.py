"""Solve ``(K + ridge I) A = T`` for a positive semi-definite K that is computed tile by tile.

Only the lower triangle is ever held. No BLAS call has a result larger than a tile, which also avoids the crashes
of threaded OpenBLAS in very large symmetric products and factorisations.
"""

from collections.abc import Callable

import numpy as np
from scipy.linalg import solve_triangular

TILE = 2048


def tiles(length: int, size: int = TILE) -> list[slice]:
    """Cut ``range(length)`` into runs of ``size``."""
    return [slice(start, min(start + size, length)) for start in range(0, length, size)]


def ridge_memory(order: int) -> int:
    """Return the peak bytes of `solve_ridge`."""
    side = min(order, TILE)
    return 8 * (order * (order + side) // 2 + 4 * side * side)


def solve_ridge(
    kernel: Callable[[slice, slice], np.ndarray], targets: np.ndarray, ridge: float, size: int = TILE
) -> np.ndarray:
    """Return A for 2-D ``targets`` T, where ``kernel(rows, columns)`` gives a tile of K."""
    runs = tiles(len(targets), size)
    panels: list[np.ndarray] = []  # each run's rows of the Cholesky factor, up to the diagonal
    for rows in runs:
        panels.append(panel := np.empty((rows.stop - rows.start, rows.stop)))
        for columns, earlier in zip(runs, panels, strict=False):
            rest = kernel(rows, columns) - panel[:, : columns.start] @ earlier[:, : columns.start].T
            if columns == rows:
                np.einsum("ii->i", rest)[...] += ridge
                panel[:, rows] = np.linalg.cholesky(rest)
            else:
                panel[:, columns] = solve_triangular(earlier[:, columns], rest.T, lower=True, check_finite=False).T

    A = np.array(targets, np.float64)
    for rows, panel in zip(runs, panels, strict=True):
        A[rows] = solve_triangular(panel[:, rows], A[rows] - panel[:, : rows.start] @ A[: rows.start], lower=True)
    for rows, panel in zip(runs[::-1], panels[::-1], strict=True):
        A[rows] = solve_triangular(panel[:, rows], A[rows], lower=True, trans="T")
        A[: rows.start] -= panel[:, : rows.start].T @ A[rows]
    return A
