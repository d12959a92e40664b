import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from dfs.numerics.geometry import best_first


@given(st.integers(0, 3000), st.integers(1, 10_000))
def test_the_order_is_that_of_a_stable_sort(count, n_levels):
    scores = np.random.default_rng(count).integers(n_levels, size=count) / 7
    scores[::97] = -np.inf
    assert best_first(scores).tolist() == sorted(range(count), key=lambda i: -scores[i])


@given(st.lists(st.floats(), max_size=30), st.integers(0, 100))
def test_any_floats_are_ordered_down_to_their_last_bit(values, seed):
    with np.errstate(over="ignore"):
        scores = np.random.default_rng(seed).permutation([*values, *np.nextafter(values, np.inf), 0.0, -0.0])
    np.testing.assert_array_equal(best_first(scores), np.argsort(-scores, kind="stable"))
