import numpy as np
import pytest
from scipy.linalg import eigh, null_space
from scipy.spatial.distance import cdist

from dfs.engine.executor import add
from dfs.numerics import blas
from dfs.projections.msklpda.kernel import Solver, alternate, weight_scatters
from dfs.projections.msklpda.mappings import (
    Graphs,
    RowSums,
    _by_lanczos,
    center,
    mappings,
    mappings_from_sums,
    mixed_kernel,
    row_sums,
    scatters,
    unit_gaussians,
)
from tests import naive_msklpda as naive

SIGMAS, BETA = np.array([1.5, 3.0, 8.0]), np.array([0.2, 0.5, 0.3])


def sample(n=24, seed=0):
    rng = np.random.default_rng(seed)
    codes = np.r_[0, 1, 2, rng.choice(3, n - 3, p=[0.5, 0.3, 0.2])]
    X = rng.standard_normal((n, 5)) + np.eye(5)[codes]
    return X, codes, cdist(X, X, "sqeuclidean")


def centered_kernel(D, sigmas=SIGMAS, beta=BETA):
    K = mixed_kernel(D, sigmas, beta)
    return center(K, K.mean(axis=0))


@pytest.mark.parametrize(("delta", "heat"), [(0.0, np.inf), (0.3, np.inf), (0.3, 4.0)])
def test_matrices_equal_the_sums_over_pairs(delta, heat):
    X, codes, D = sample()
    graphs, K = Graphs(D, codes, 4, delta, heat), centered_kernel(D)
    omega, literal = naive.omegas(X, X, SIGMAS), naive.graphs(X, codes, delta, 4, heat)
    H = np.eye(len(X)) - 1 / len(X)  # mappings sum to 0
    for Q, W in zip(scatters(row_sums(K, codes, 3), K, graphs), literal, strict=True):
        np.testing.assert_allclose(2 * blas.symmetric(Q), H @ naive.q_of_beta(omega, BETA, W) @ H, atol=1e-12)

    A = np.random.default_rng(1).standard_normal((len(X), 4))
    stack, variances = unit_gaussians(D, SIGMAS)
    for Q, W in zip(weight_scatters(stack, A, graphs, 0.0), literal, strict=True):
        np.testing.assert_allclose(2 * Q, naive.q_of_a(omega / variances, A, W))


def test_sums_over_blocks_of_rows_equal_the_sums_over_pairs_with_landmarks():
    X, codes, D = sample(30)
    m, n = 12, 30
    D = D[:, :m]
    graphs, F = Graphs(D[:m], codes[:m], 3, 0.3), mixed_kernel(D, SIGMAS, BETA)
    center(F, F[:m].mean(axis=0))
    parts = [row_sums(F[rows], codes[rows], 3) for rows in (slice(17), slice(17, n))]
    intrinsic, penalty = naive.graphs(X, codes, 0, 3)
    penalty[:m, :m] += naive.graphs(X[:m], codes[:m], 0.3 * m / n, 3)[1] - 1 / m
    omega, H = naive.omegas(X, X[:m], SIGMAS), np.eye(m) - 1 / m
    for Q, W in zip(scatters(RowSums(*add(*parts)), F[:m], graphs), (intrinsic, penalty), strict=True):
        np.testing.assert_allclose(2 * blas.symmetric(Q), H @ naive.q_of_beta(omega, BETA, W) @ H, atol=1e-12)


@pytest.mark.parametrize("solve", [mappings, _by_lanczos])
@pytest.mark.parametrize("delta", [0.0, 0.2])
def test_both_solvers_solve_the_literal_eigenproblem(solve, delta):
    X, codes, D = sample(40)
    K, omega = centered_kernel(D), naive.omegas(X, X, SIGMAS)
    intrinsic, penalty = (naive.q_of_beta(omega, BETA, W) / 2 for W in naive.graphs(X, codes, delta, 5))
    N = null_space(np.ones((1, 40)))
    values, vectors = eigh(N.T @ penalty @ N, N.T @ (intrinsic + 0.1 * omega @ BETA) @ N)
    expected = N @ vectors[:, :-6:-1]
    A, eigenvalues = solve(K, Graphs(D, codes, 5, delta, np.inf), 0.1, 5)
    np.testing.assert_allclose(eigenvalues, values[:-6:-1], rtol=1e-7)
    np.testing.assert_allclose(A * np.sign((A * expected).sum(axis=0)), expected, atol=1e-5)


@pytest.mark.parametrize(("delta", "n_components"), [(0.0, 2), (0.2, 2), (0.0, 5), (0.2, 5)])
def test_mappings_from_many_rows_sums_solve_the_dense_problem(delta, n_components):
    _, codes, D = sample(300)
    m = 150
    graphs, F = Graphs(D[:m, :m], codes[:m], 5, delta), mixed_kernel(D[:, :m], SIGMAS, BETA)
    sums = row_sums(center(F, F[:m].mean(axis=0)), codes, 3)
    intrinsic, penalty = map(blas.symmetric, scatters(sums, F[:m], graphs))
    intrinsic += 0.1 * F[:m]
    N = null_space(np.ones((1, m)))
    expected = eigh(N.T @ penalty @ N, N.T @ intrinsic @ N, eigvals_only=True)[::-1][:n_components]
    A, eigenvalues = mappings_from_sums(sums, F[:m], graphs, 0.1, n_components)
    np.testing.assert_allclose(eigenvalues, expected, rtol=1e-6)
    np.testing.assert_allclose(A.T @ intrinsic @ A, np.eye(n_components), atol=1e-6)
    np.testing.assert_allclose(A.T @ penalty @ A, np.diag(expected), atol=1e-6)


def test_tied_eigenvalues_are_all_found():
    codes = np.arange(300) % 8
    D = 1 - np.eye(300)
    _, eigenvalues = mappings(np.eye(300) - 1 / 300, Graphs(D, codes, 5, 0.0, np.inf), 0.1, 7)
    np.testing.assert_allclose(eigenvalues, 10)


def test_the_ridge_term_of_the_weight_step_is_the_mappings_norm():
    _, codes, D = sample()
    graphs, (stack, _) = Graphs(D, codes, 4, 0.1, np.inf), unit_gaussians(D, SIGMAS)
    K = np.tensordot(BETA, stack, 1)
    A, eigenvalues = mappings(center(K, K.mean(axis=0)), graphs, 0.5, 2)
    intrinsic, penalty = weight_scatters(stack, A, graphs, 0.5)
    assert (BETA @ intrinsic @ BETA, BETA @ penalty @ BETA) == pytest.approx((2, eigenvalues.sum()))


def test_alternation_lowers_the_objective_and_the_weight_ridge_holds_the_weights():
    _, codes, D = sample(60)
    graphs = Graphs(D, codes, 5, 0.05, np.inf)
    free, held = (alternate(D, SIGMAS, graphs, Solver(2, 0.1, ridge, 200, 1e-4)) for ridge in (0.0, 5.0))
    assert free.converged
    assert held.converged
    assert (np.diff(free.objective) < 0).all()
    assert free.objective[-1] < held.objective[-1] < held.objective[0]
    assert 0 < held.weights.std() < free.weights.std() / 3
