import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from dfs.numerics.geometry import best_first


@given(st.integers(0, 3000), st.integers(1, 10_000))
def test_the_order_is_that_of_a_stable_sort(count, n_levels):
    scores = np.random.default_rng(count).integers(n_levels, size=count) / 7
    scores[::97] = -np.inf
    assert best_first(scores).tolist() == sorted(range(count), key=lambda i: -scores[i])
