"""The linear SVM with squared loss, solved for a whole grid of C at once.

It minimises ``|w|^2 / 2 + C sum_i loss_i^2``, the objective of scikit-learn's `LinearSVC` and, with
``loss="squared_epsilon_insensitive"``, of `LinearSVR`. Those start afresh for each C and slow down badly for large
ones. Here each step is a ridge regression on the rows inside the margin (Newton's method), each C starts from
the solution before, and all classes share one Gram matrix.

A holds the rows, scaled by the root of their weight, t their targets, scaled alike, and ``ridge = 1 / (2 C)``.
"""

from collections.abc import Sequence
from copy import copy
from functools import cache

import numpy as np

from dfs.numerics import blas

_MOST_STEPS = 100
_SHORTEST_STEP = 1e-8


class _Ridge:
    """Ridge regression on some rows of A, through whichever of ``A'A`` and ``AA'`` is the cheaper."""

    def __init__(self, A: np.ndarray) -> None:
        self.A, self.is_dual = A, 2 * A.shape[1] > len(A)
        self.gram = blas.products(A, of_rows=self.is_dual)
        self.rows = np.ones(len(A), bool)

    def solve(self, rows: np.ndarray, T: np.ndarray, ridge: float) -> np.ndarray:
        """Return the coefficients for the mask ``rows`` and the columns of ``T``."""
        if not rows.any():
            return np.zeros((self.A.shape[1], T.shape[1]))
        if self.is_dual:
            at, dual = np.flatnonzero(rows), np.zeros_like(T)
            dual[at] = blas.cholesky_solve(blas.cholesky(self.gram.take(at, 0).take(at, 1), ridge), T[at])
            return self.A.T @ dual
        if (changed := np.flatnonzero(rows != self.rows)).size:  # few rows cross the margin in one step
            B = self.A[changed]
            self.gram, self.rows = self.gram + B.T @ np.where(rows[changed, None], B, -B), rows
        return blas.cholesky_solve(blas.cholesky(self.gram.copy(), ridge), self.A.T @ (T * rows[:, None]))


def ridge_path(A: np.ndarray, T: np.ndarray, grid: Sequence[float]) -> np.ndarray:
    """Return regression coefficients of shape (len(grid), n_columns, n_targets)."""
    system = _Ridge(A)
    return np.stack([system.solve(system.rows, T, 0.5 / C) for C in grid])


def hinge_path(A: np.ndarray, T: np.ndarray, grid: Sequence[float]) -> np.ndarray:
    """Return coefficients shaped as `ridge_path` does, for two-class problems given by the signs of ``T``."""
    shared = _Ridge(A)
    path = np.empty((len(grid), A.shape[1], T.shape[1]))
    # Under a small C every row is inside the margin, so one regression serves all the problems.
    on_all_rows = cache(lambda ridge: shared.solve(shared.rows, T, ridge))
    for column, t in enumerate(np.ascontiguousarray(T.T)):
        system, w, inside = copy(shared), np.zeros(A.shape[1]), shared.rows
        for i, C in enumerate(grid):
            first_goal = on_all_rows(0.5 / C)[:, column] if inside.all() else None
            w, inside = _newton(system, t, w, inside, 0.5 / C, first_goal)
            path[i, :, column] = w
    return path


def _newton(
    system: _Ridge, t: np.ndarray, w: np.ndarray, inside: np.ndarray, ridge: float, goal: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """Return the minimiser and the rows inside its margin, starting from ``w`` and the rows inside its own."""
    signs, margins = np.sign(t), np.abs(t)
    gaps = margins - signs * (system.A @ w)
    for _ in range(_MOST_STEPS):
        if goal is None:
            goal = system.solve(inside, t[:, None], ridge)[:, 0]
        goal_gaps = margins - signs * (system.A @ goal)
        if np.array_equal(goal_gaps > 0, inside):
            return goal, inside
        step = _best_step(w, goal - w, gaps, goal_gaps - gaps, ridge)
        if step < _SHORTEST_STEP:  # only rounding is left
            break
        w, gaps = w + step * (goal - w), gaps + step * (goal_gaps - gaps)
        inside, goal = gaps > 0, None
    return w, inside


def _best_step(w: np.ndarray, dw: np.ndarray, gaps: np.ndarray, dgaps: np.ndarray, ridge: float) -> float:
    """Return the step along ``dw`` that minimises the objective, whose slope is piecewise linear in the step."""
    inside = gaps > 0
    slope = ridge * (w @ dw) + gaps[inside] @ dgaps[inside]
    curvature = ridge * (dw @ dw) + dgaps[inside] @ dgaps[inside]
    crossing = np.flatnonzero(np.where(inside, dgaps < 0, dgaps > 0))
    knots = -gaps[crossing] / dgaps[crossing]
    order = np.argsort(knots)
    crossing, knots = crossing[order], knots[order]
    speeds = np.abs(dgaps[crossing])  # a row that leaves the margin takes its terms away; one that enters adds them
    slopes = np.concatenate([[slope], speeds * gaps[crossing]]).cumsum()
    curvatures = np.concatenate([[curvature], speeds * dgaps[crossing]]).cumsum()
    piece = np.count_nonzero(slopes[:-1] + curvatures[:-1] * knots < 0)
    return float(-slopes[piece] / curvatures[piece]) if curvatures[piece] > 0 else 0.0
