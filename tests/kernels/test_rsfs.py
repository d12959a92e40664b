import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import recall_score

from dfs.kernels.rsfs import credit_draws, deal, held_out, sample_rows


def naive_score(Z, y, is_test):
    train, labels, predicted = Z[~is_test], y[~is_test], []
    for row in Z[is_test]:
        votes = labels[np.argsort(np.linalg.norm(train - row, axis=1))[:3]]
        if y.ndim == 2:
            predicted.append(votes.mean(axis=0))
        else:
            predicted.append(max(votes, key=lambda c, votes=votes: np.sum(votes == c) / np.sum(labels == c)))
    if y.ndim == 2:
        return 1 - np.mean((predicted - y[is_test]) ** 2)
    return recall_score(y[is_test], predicted, average="macro")


@settings(max_examples=8)
@given(st.integers(0, 2**16), st.booleans())
def test_credits_match_one_draw_at_a_time(seed, regression):
    rng = np.random.default_rng(seed)
    classes = rng.permutation(np.repeat([0, 1, 2], [6, 10, 24]))
    Z = rng.standard_normal((40, 10)) + classes[:, None] / 2
    y, is_test = Z[:, :2] if regression else classes, held_out(classes, None, rng)
    draw_of = deal(10, 4, 3, 2, rng)
    expected, scores = np.zeros(14), []
    for sweep in draw_of:
        for draw in range(3):
            scores.append(naive_score(Z[:, sweep[:10] == draw], y, is_test))
            expected[sweep == draw] += scores[-1] - np.mean(scores)
    np.testing.assert_allclose(credit_draws(Z, y, is_test, draw_of, 3), expected, atol=1e-12)


@pytest.mark.parametrize(("n_columns", "sizes"), [(100, {10}), (104, {10, 11}), (6, {3}), (1, {1})])
def test_a_sweep_deals_the_columns_evenly(n_columns, sizes):
    draw_of = deal(n_columns, 7, 10, 5, np.random.default_rng(0))
    assert draw_of.shape == (5, n_columns + 7)
    assert all(set(np.bincount(sweep[:n_columns])) == sizes for sweep in draw_of)


def test_groups_are_held_out_whole():
    groups = np.arange(70) % 7
    mask = held_out(np.arange(70) % 2, groups, np.random.default_rng(0))
    assert 0 < mask.sum() < 70
    assert not set(groups[mask]) & set(groups[~mask])


def test_a_sample_of_sorted_rows_keeps_the_rare_class():
    classes = np.repeat([0, 1, 2], [5000, 5000, 4])
    rows = sample_rows(classes, 100, np.random.default_rng(0))
    assert np.bincount(classes[np.unique(rows)]).tolist() == [48, 48, 4]
