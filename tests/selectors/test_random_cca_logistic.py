"""With two classes and rare columns, the default ranking follows a logistic fit."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import scale

import dfs
from dfs.selectors.random_cca import logistic
from dfs.selectors.random_cca.kernel import Rows, Sample
from dfs.selectors.random_cca.models import Smoothing

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def words(n_rows, seed=0):
    """The first five columns matter. The others are the first one's jargon, and tell nothing beside it."""
    rng = np.random.default_rng(seed)
    topic, common = rng.random((n_rows, 1)) < 0.04, rng.random((n_rows, 4)) < 0.4
    jargon = rng.random((n_rows, 300)) < np.where(topic, 0.2, 0.001)
    y = 4.5 * topic[:, 0] + 0.8 * common.sum(axis=1) + rng.logistic(size=n_rows) > 6
    return np.hstack([topic, common, jargon]), y


def order_of(X, y, **options):
    return np.argsort(dfs.RandomCCASelector(random_state=0, **options).fit(X, y).ranking_)


def sample_of(X, y, w):
    return Sample(scale(X).astype("f4"), Rows(scale(y)[:, None].astype("f4"), np.empty((len(y), 0)), w.astype("f4")))


@pytest.mark.parametrize("share", [0, 0.6])
def test_moments_are_those_around_a_balanced_logistic_ridge_fit(monkeypatch, share):
    monkeypatch.setattr(logistic, "_NEWTON_STEPS", 60)
    X, y = words(1500)
    X, w, ridges = X[:, :12], np.random.default_rng(1).uniform(0.5, 1.5, 1500), np.geomspace(5, 500, 12)
    Z, shares = scale(X), w / np.bincount(y, w)[1 * y] / 2
    W = Z * np.sqrt(4 * len(y) / ridges)  # on which the ridge is scikit-learn's
    model = LogisticRegression(tol=1e-10, max_iter=1000).fit(W, y, sample_weight=shares)
    chance = model.predict_proba(W)[:, 1]
    weights = shares * (0.25 + 0.75 * 4 * chance * (1 - chance))
    centred = Z - np.average(Z, axis=0, weights=weights)
    cross = centred.T @ (weights * model.decision_function(W) / 2 + (1 - share) * shares * 2 * (y - chance))
    moments = logistic.moments(sample_of(X, y, w), Smoothing(ridges, share))
    np.testing.assert_allclose(moments.gram, (centred.T * weights) @ centred, atol=1e-4)
    np.testing.assert_allclose(moments.cross[:, 0], cross * 2 * y.std(), atol=1e-4)


def test_without_a_fit_the_target_has_the_covariances_of_least_squares():
    X, y = words(1500)
    moments = logistic.moments(sample_of(X[:, :9], y, np.ones(1500)), Smoothing(np.full(9, 1e12), 0))
    np.testing.assert_allclose(moments.cross[:, 0], scale(X[:, :9]).T @ scale(y) / 1500, atol=1e-5)


@pytest.mark.parametrize("n_rows", [8000, 12_000])
def test_rare_columns_among_the_doubtful_rows_do_not_pass_for_real(n_rows):
    found = [np.count_nonzero(order_of(*words(n_rows, seed))[:5] < 5) for seed in range(4)]
    assert np.mean(found) > 4  # least squares alone has 2.5 and 3.5


def test_the_form_of_the_table_and_of_the_two_values_does_not_matter():
    X, y = words(3000)
    first = order_of(X, y)[:10].tolist()
    assert order_of(sparse.csr_array(X), ~y)[:10].tolist() == first
    assert order_of(X, 7.5 * y - 1, task="regression")[:10].tolist() == first


def test_the_topic_may_be_a_category():
    X, y = words(8000, seed=2)
    frame = pd.DataFrame(X[:, 3:]).add_prefix("word")
    frame.insert(0, "kind", pd.Categorical([f"kind{code}" for code in X[:, :3] @ [4, 2, 1]]))
    order = order_of(frame, y)
    assert order[0] == 0
    assert {1, 2} < set(order[:9])


@pytest.mark.parametrize(("n_rows", "n_cases", "n_marked"), [(2000, 20, 6), (2000, 100, 5), (6000, 200, 5)])
def test_flags_that_mark_a_few_cases_come_first(n_rows, n_cases, n_marked):
    rows = np.arange(n_rows)
    for rng in map(np.random.default_rng, range(4)):
        X = rng.random((n_rows, 500)) < rng.uniform(0.003, 0.06, 500)
        X[:, :3] = rows[:, None] // n_marked == np.arange(3)
        assert sorted(order_of(X, rows < n_cases)[:3]) == [0, 1, 2]


@pytest.mark.parametrize(
    ("class_sizes", "kurtoses", "n_rows", "share"),
    [
        ([580, 20], [3, 20, 20], 600, 0.8),
        ([580, 20], [3, 20, 20], 2400, 0.2),
        ([580, 20], [3, 20, 20], 9000, 0),
        ([580, 20], [3, 3, 900], 600, 0),
        ([590, 10], [3, 20, 20], 600, 0),
        ([200, 200, 200], [3, 20, 20], 600, 0),
    ],
)
def test_it_takes_two_values_and_rare_columns_and_counts_as_its_rows_do(class_sizes, kurtoses, n_rows, share):
    Q = np.arange(len(class_sizes)).repeat(class_sizes)[:, None]
    assert logistic.share_of_gains(Q, kurtoses, n_rows) == pytest.approx(share)
