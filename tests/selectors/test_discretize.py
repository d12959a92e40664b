from functools import partial

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import rankdata

from dfs.selectors.greedy.information import MISSING, discretize, equal_frequency_cuts, mdl_cuts
from tests.naive_reference import mdl_thresholds

seeds = st.integers(0, 2**16)


@given(seeds, st.integers(2, 70), st.integers(2, 5), st.sampled_from([0, 0.3]))
def test_mdl_bins_match_the_recursive_definition(seed, n, n_classes, missing):
    rng = np.random.default_rng(seed)
    y = rng.integers(n_classes, size=n)
    columns = (y + rng.standard_normal((6, n)) * rng.uniform(0.1, 1, (6, 1))).round(1)
    columns[rng.random(columns.shape) < missing] = np.nan
    for x, codes in zip(columns, discretize(columns, partial(mdl_cuts, y)), strict=True):
        known = ~np.isnan(x)
        assert (codes[~known] == MISSING).all()
        thresholds, tied = mdl_thresholds(x[known], y[known])
        if not tied:
            np.testing.assert_array_equal(codes[known], np.digitize(x[known], thresholds))


def test_class_boundaries_are_found_at_any_scale():
    y = np.repeat([0, 1, 2], 20)
    columns = (1 + y) * np.array([[1e-9], [1], [1e13]])
    np.testing.assert_array_equal(discretize(columns, partial(mdl_cuts, y)), [y, y, y])


def test_a_thousand_classes_do_not_overflow_the_penalty():
    y = np.repeat(np.arange(1000), 4)
    with np.errstate(over="raise"):
        codes = discretize(y[None] * 1.0, partial(mdl_cuts, y))
    np.testing.assert_array_equal(codes[0], y)


@given(seeds, st.integers(2, 80), st.integers(2, 8))
def test_equal_frequency_bins_follow_mid_ranks_and_keep_discrete_columns(seed, n, n_bins):
    columns = np.random.default_rng(seed).geometric([[0.9], [0.5], [0.1], [0.001]], (4, n))
    for x, codes in zip(columns, discretize(columns, partial(equal_frequency_cuts, n_bins, n_bins)), strict=True):
        bins = x if len(set(x)) <= n_bins else (rankdata(x) - 0.5) * n_bins // n
        np.testing.assert_array_equal(codes, np.unique(bins, return_inverse=True)[1])
