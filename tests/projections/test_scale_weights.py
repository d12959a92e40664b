import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from dfs.projections.msklpda.kernel import best_weights


def problem(n_scales, seed, rank=30):
    rng = np.random.default_rng(seed)
    return [F.T @ F / rank for F in rng.standard_normal((2, rank, n_scales))]


def ratio(weights, intrinsic, penalty):
    return ((weights @ intrinsic) * weights).sum(axis=-1) / ((weights @ penalty) * weights).sum(axis=-1)


def relaxation(intrinsic, penalty, *, entrywise=False):
    """Minimise trace(intrinsic B) with trace(penalty B) = 1, b >= 0 and [[1, b'], [b, B]] positive semidefinite.

    That is the paper's relaxation. ``entrywise`` adds B >= 0, which makes it exact for up to four scales.
    """
    scs = pytest.importorskip("scs")
    order = len(penalty) + 1
    columns, rows = np.triu_indices(order)
    scale = np.where(rows == columns, 1, np.sqrt(2))
    cost, constraint = (np.pad(Q, (1, 0))[rows, columns] * scale for Q in (intrinsic, penalty))
    identity = np.eye(len(rows))
    signed = identity[entrywise | (columns == 0)]
    A = np.vstack([identity[0], constraint, -signed, -identity])
    data = {"A": sparse.csc_matrix(A), "b": np.r_[1.0, 1.0, np.zeros(len(A) - 2)], "c": cost}
    found = scs.solve(data, {"z": 2, "l": len(signed), "s": [order]}, eps_abs=1e-9, eps_rel=1e-9, verbose=False)
    assert found["info"]["status"] == "solved"
    B = np.zeros((order, order))
    B[rows, columns] = B[columns, rows] = found["x"] / scale
    return found["info"]["pobj"], np.linalg.eigh(B[1:, 1:])[1][:, -1]


@pytest.mark.parametrize("seed", range(4))
def test_lies_between_the_relaxation_and_its_rounded_solution(seed):
    intrinsic, penalty = problem(10, seed)
    bound, direction = relaxation(intrinsic, penalty)
    rounded = min(ratio(np.maximum(sign * direction, 0), intrinsic, penalty) for sign in (1, -1))
    assert bound - 1e-6 <= ratio(best_weights(intrinsic, penalty), intrinsic, penalty) <= rounded


@pytest.mark.parametrize("seed", range(3))
def test_equals_the_relaxation_where_that_is_tight(seed):
    # With no positive entry off the diagonal, the lowest eigenvector is positive (Perron and Frobenius).
    intrinsic, penalty = 10 * np.eye(10) - np.abs(problem(10, seed)[0]), np.eye(10)
    bound, direction = relaxation(intrinsic, penalty)
    weights = best_weights(intrinsic, penalty)
    assert ratio(weights, intrinsic, penalty) == pytest.approx(bound, rel=1e-6)
    np.testing.assert_allclose(weights, direction / direction.sum(), atol=1e-4)


@pytest.mark.parametrize("seed", range(6))
def test_equals_the_exact_relaxation_of_four_scales(seed):
    intrinsic, penalty = problem(4, seed, rank=6)
    bound, _ = relaxation(intrinsic, penalty, entrywise=True)
    assert ratio(best_weights(intrinsic, penalty), intrinsic, penalty) == pytest.approx(bound, rel=1e-5)


@given(st.integers(1, 6), st.integers(1, 8), st.integers(0, 999))
def test_no_feasible_point_is_better_even_for_singular_matrices(n_scales, rank, seed):
    intrinsic, penalty = problem(n_scales, seed, rank)
    intrinsic += 0.1 * penalty
    weights = best_weights(intrinsic, penalty)
    assert weights.min() >= 0
    assert weights.sum() == pytest.approx(1)
    others = np.random.default_rng(seed).dirichlet(np.full(n_scales, 0.3), 2000)
    assert ratio(weights, intrinsic, penalty) <= ratio(others, intrinsic, penalty).min() * (1 + 1e-6)
