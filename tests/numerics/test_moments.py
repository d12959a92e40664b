import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dfs.engine.executor import fold
from dfs.numerics import moments


def measured(X, cuts=(), weights=None):
    edges = [0, *cuts, len(X)]
    blocks = [
        moments.block_moments(X[a:b], a, None if weights is None else weights[a:b])
        for a, b in zip(edges, edges[1:], strict=False)  # noqa: RUF007
    ]
    return fold(blocks, moments.merge_moments)


def copies(X, cuts=()):
    return moments.find_copies(moments.signatures(measured(X, cuts))).tolist()


@given(st.integers(0, 999), st.sets(st.integers(1, 59), max_size=5), st.booleans())
def test_merged_blocks_give_the_statistics_of_the_whole(seed, cuts, weighted):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((60, 4)) + np.array([0, 1e9, -5, 0])
    X[rng.random(X.shape) < 0.3] = np.nan
    X[:30, 3] = np.nan
    weights = rng.uniform(0.1, 3, 60) if weighted else None
    found, masked = measured(X, sorted(cuts), weights), np.ma.masked_invalid(X)
    mean = np.ma.average(masked, axis=0, weights=weights)
    np.testing.assert_allclose(found.mean, mean, rtol=1e-12)
    np.testing.assert_allclose(found.squares / found.weight, np.ma.average((masked - mean) ** 2, 0, weights), rtol=1e-6)
    np.testing.assert_array_equal(found.missing, np.isnan(X).sum(axis=0))


@pytest.mark.parametrize("value", [0.1, 1e30, -1 / 3, np.nan])
def test_a_constant_has_exactly_no_spread(value):
    X = np.full((1000, 1), value)
    X[:400] = np.nan
    assert measured(X, (7, 300, 777)).squares[0] == 0


def test_affine_copies_are_found_and_near_copies_are_not():
    a, b, noise = np.random.default_rng(0).standard_normal((3, 500)).astype(np.float32)
    X = np.column_stack([a, b, 3 * a + 1, -b / 7, a + 1e-3 * noise, a + b, -a])
    assert copies(X, (100, 350)) == [-1, -1, 0, 1, -1, -1, 0]


def test_a_shared_outlier_does_not_make_columns_copies():
    X = np.random.default_rng(0).standard_normal((200, 5))
    X[150] = 1e12
    assert copies(X) == [-1] * 5


def test_many_sparse_columns_match_an_exact_comparison():
    X = (np.random.default_rng(0).random((60, 20_000)) < 0.02).astype(float)
    X = X[:, X.any(axis=0)]
    _, first, inverse = np.unique(X, axis=1, return_index=True, return_inverse=True)
    assert copies(X) == np.where(first[inverse] == np.arange(X.shape[1]), -1, first[inverse]).tolist()
