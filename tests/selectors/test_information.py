import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import entropy

from dfs.selectors.greedy.information import information, join, pack
from tests.naive_reference import mutual_information, symmetrical_uncertainty


def all_pairs(codes, normalized):
    bins = join([pack(codes[:2]), pack(codes[2:])])
    return information([bins.column(j) for j in range(len(codes))], bins, codes.shape[1], normalized)


@given(st.integers(0, 2**16), st.sampled_from([7, 64, 65, 300]), st.booleans())
def test_information_matches_the_entropies(seed, n, normalized):
    rng = np.random.default_rng(seed)
    codes = np.array([np.unique(rng.integers(k, size=n), return_inverse=True)[1] for k in (2, 1, 3, 9, 2)])
    naive = symmetrical_uncertainty if normalized else mutual_information
    np.testing.assert_allclose(all_pairs(codes, normalized), [[naive(a, b) for b in codes] for a in codes], atol=1e-11)


def test_missing_values_are_shared_out_in_proportion():
    a = [0, 0, 0, 1, 1, -1, 0, -1]
    b = [0, 0, 1, 1, 1, 0, -1, -1]
    known = np.array([[2, 1], [0, 2]])
    table = known + np.outer([4 / 6, 2 / 6], [1, 0]) + np.outer([1, 0], [3 / 6, 3 / 6]) + known / 5
    marginal = entropy(table.sum(axis=0)) + entropy(table.sum(axis=1))
    expected = 2 * (marginal - entropy(table.ravel())) / marginal
    assert all_pairs(np.array([a, b, b]), normalized=True)[0, 1] == pytest.approx(expected)
