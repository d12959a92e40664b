import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from dfs.numerics.tiled_ridge import solve_ridge


@given(st.integers(1, 40), st.integers(1, 45))
def test_any_tile_size_solves_the_whole_system(n, size):
    rng = np.random.default_rng(n)
    X, T = rng.standard_normal((n, 7)), rng.standard_normal((n, 2))
    found = solve_ridge(lambda rows, columns: X[rows] @ X[columns].T, T, 0.5, size)
    np.testing.assert_allclose(found, np.linalg.solve(X @ X.T + 0.5 * np.eye(n), T), atol=1e-10)
