from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from sklearn.metrics import recall_score

from dfs.selectors.rsfs.kernel import credit_draws, deal, nearest


def naive_score(Z, y, is_test, k):
    train, labels, predicted = Z[~is_test], y[~is_test], []
    for row in Z[is_test]:
        votes = labels[np.argsort(np.linalg.norm(train - row, axis=1))[:k]]
        if y.ndim == 2:
            predicted.append(votes.mean(axis=0))
        else:
            predicted.append(max(votes, key=lambda c, votes=votes: np.sum(votes == c) / np.sum(labels == c)))
    if y.ndim == 2:
        return 1 - np.mean((predicted - y[is_test]) ** 2)
    return recall_score(y[is_test], predicted, average="macro")


@settings(max_examples=12)
@given(st.integers(0, 2**16), st.booleans(), st.sampled_from([1, 3, 4]))
def test_credits_match_one_draw_at_a_time(seed, regression, k):
    rng = np.random.default_rng(seed)
    classes = np.repeat([0, 1, 2], [6, 10, 24])
    Z = rng.standard_normal((40, 10)) + classes[:, None] / 2
    y, is_test = Z[:, :2] if regression else classes, np.arange(40) % 2 == 1
    draws = deal(10, 3, 2, rng)
    expected, dummies = np.zeros(10), []
    for sweep in draws:
        subsets = [draw[draw < 10] for draw in sweep]
        scores = [naive_score(Z[:, subset], y, is_test, k) for subset in subsets]
        dummies.append(scores - np.mean(scores))
        for subset, credit in zip(subsets, dummies[-1], strict=True):
            expected[subset] += credit
    credits, variance = credit_draws(Z, y, np.flatnonzero(~is_test), np.flatnonzero(is_test), draws, k)
    np.testing.assert_allclose(credits, expected, atol=1e-12)
    assert variance == pytest.approx(np.var([sum(path) for path in product(*dummies)]))


@pytest.mark.parametrize("n_rows", [150, 400])
def test_neighbours_are_the_same_in_stacks_of_any_height(n_rows):
    rng = np.random.default_rng(0)
    train, test = rng.standard_normal((2, n_rows, 21))
    (draws,) = deal(21, 3, 1, rng)
    expected = [cdist(test[:, draw], train[:, draw]).argsort(axis=1)[:, :3] for draw in draws]
    np.testing.assert_array_equal(nearest(train, test, draws, 3).transpose(1, 2, 0), expected)


@pytest.mark.parametrize(("n_columns", "sizes"), [(100, {10}), (104, {10, 11}), (6, {3}), (1, {1})])
def test_a_sweep_deals_every_column_once_and_evenly(n_columns, sizes):
    for sweep in deal(n_columns, 10, 5, np.random.default_rng(0)):
        assert sorted(sweep[sweep < n_columns]) == list(range(n_columns))
        assert set((sweep < n_columns).sum(axis=1)) == sizes
