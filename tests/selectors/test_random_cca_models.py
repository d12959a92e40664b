"""The default ranking learns from each table how noisy it is, and which fits to rely on."""

import numpy as np
import pytest
from scipy.signal import lfilter
from scipy.stats import multivariate_t
from sklearn.linear_model import Ridge
from sklearn.preprocessing import scale

import dfs
from dfs.selectors.random_cca import models
from dfs.selectors.random_cca.kernel import Rows
from dfs.selectors.random_cca.models import Counts
from dfs.selectors.random_cca.stepwise import Correlations
from dfs.selectors.random_cca.sums import Finalists

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def finalists_of(X, y):
    (n, m), Z, Q = X.shape, scale(X).astype(np.float32), scale(y)[:, None].astype(np.float32)
    gram = Correlations(np.tril(Z.T @ Z), np.full(m, n**-0.5), np.zeros((m, 1)), np.zeros((1, m)))
    rows = Rows(Q, np.empty((n, 0), np.float32), np.ones(n, np.float32))
    return Finalists(Z, rows, gram, (Z.T @ Q / n).astype(float), np.eye(1), None), Counts(n, n, m)


def problem(n, m, n_relevant, noise, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, m))
    signal = scale(X[:, :n_relevant] @ rng.choice([-1.0, 1.0], n_relevant))
    return X, signal + noise**0.5 * rng.standard_normal(n)


def order_of(X, y):
    return np.argsort(dfs.RandomCCASelector(random_state=0).fit(X, y).ranking_)


@pytest.mark.parametrize("shape", [(40, 90), (90, 40)])
def test_dense_evidence_is_the_marginal_likelihood_over_that_of_noise(shape):
    finalists, counts = finalists_of(*problem(*shape, n_relevant=40, noise=1))
    contrasts = np.linalg.svd(np.ones((shape[0], 1)))[0][:, 1:].T  # all that the mean leaves
    Z, y, eye = contrasts @ finalists.Z, contrasts @ finalists.rows.Q[:, 0], np.eye(shape[0] - 1)
    noises = 4.0 ** np.arange(-3, 4)
    # A t distribution with next to no degrees of freedom is a normal one of unknown scale.
    logs = [multivariate_t(shape=eye + Z @ Z.T / shape[1] / r, df=1e-6).logpdf(y) for r in [*noises, np.inf]]
    prior = noises / (1 + noises) ** 2
    odds = np.exp(np.array(logs[:-1]) - logs[-1]) * prior / prior.sum()
    assert models.dense_evidence(finalists, counts) == pytest.approx(np.log(odds.sum()), rel=0.01)


@pytest.mark.parametrize("shape", [(40, 90), (90, 40)])
def test_smoothing_replaces_the_targets_by_a_ridge_fit(shape):
    finalists, counts = finalists_of(*problem(*shape, n_relevant=5, noise=1))
    Z, expected = finalists.Z.astype(float), np.geomspace(1, 1e-4, shape[1])
    W = Z * np.sqrt(expected / expected.sum())
    hat = Ridge(models._CAUTION * 0.5, fit_intercept=False).fit(W, np.eye(len(Z))).predict(W)
    smoothing = models.smoothing_for(models.Verdict(0.5, 0.7, 1), counts, expected)
    smooth = hat @ finalists.rows.Q * smoothing.share + finalists.rows.Q * (1 - smoothing.share)
    assert 0.69 < smoothing.share < 0.7
    np.testing.assert_allclose(models.smoothed(finalists, counts, smoothing), Z.T @ smooth / len(Z), atol=1e-5)


@pytest.mark.parametrize("noise", [0.25, 1, 4])
@pytest.mark.parametrize(("n_columns", "n_relevant"), [(1000, 3), (200, 200)])
def test_the_verdict_tells_the_noise_and_whether_the_signal_is_spread(n_columns, n_relevant, noise):
    finalists, counts = finalists_of(*problem(600, n_columns, n_relevant, noise))
    sparse = models.fit_sparse(finalists, np.ones(n_columns), counts)
    verdict = models.weigh(finalists, sparse, models.dense_evidence(finalists, counts), counts)
    assert verdict.certainty > 0.9
    if n_relevant == 3:
        assert noise / 1.6 < verdict.noise < noise * 1.6
        assert sorted(sparse.leaders[: sparse.size]) == [0, 1, 2]
        assert verdict.reliance < 0.4
    else:
        assert (
            0.2 < (1 + noise) / (1 + verdict.noise) < 1
        )  # of what could be explained: the rest goes to errors of weights
        assert verdict.reliance == 1


def test_a_wide_table_that_a_dense_fit_could_pass_through_is_still_noisy():
    rng = np.random.default_rng(0)
    factors = rng.standard_normal((150, 40))
    X = factors @ rng.standard_normal((40, 2000)) / 10 + rng.standard_normal((150, 2000))
    finalists, counts = finalists_of(X, X @ rng.standard_normal(2000))
    sparse = models.fit_sparse(finalists, np.ones(2000), counts)
    assert models.weigh(finalists, sparse, models.dense_evidence(finalists, counts), counts).noise > 2


@pytest.mark.parametrize("n_columns", [6000, 30_000])
def test_screening_does_not_make_noise_look_like_signal(n_columns, monkeypatch):
    verdicts, weigh = [], models.weigh
    monkeypatch.setattr(models, "weigh", lambda *fits: verdicts.append(weigh(*fits)) or verdicts[-1])
    order_of(*problem(200, n_columns, n_relevant=1, noise=1e6))
    assert verdicts[0].noise > 1
    assert verdicts[0].reliance < 0.3
    assert verdicts[0].certainty < 0.3


def test_faint_effects_rank_about_as_their_correlations_do():
    X, y = problem(500, 1000, n_relevant=10, noise=12)
    by_correlation = np.argsort(-np.abs(scale(X).T @ scale(y)))
    assert len(set(order_of(X, y)[:20]) & set(by_correlation[:20])) >= 15


def test_rare_columns_with_large_effects_are_found():
    rng = np.random.default_rng(0)
    X = rng.binomial(2, np.r_[np.full(3, 0.015), rng.uniform(0.01, 0.5, 4997)], (400, 5000))
    y = scale(X[:, :6]).sum(axis=1) + 2 * rng.standard_normal(400)
    assert sorted(order_of(X, y)[:6]) == list(range(6))


@pytest.mark.parametrize("n_rows", [300, 9000])
@pytest.mark.parametrize("is_class", [False, True])
def test_indicators_of_a_single_row_come_after_all_other_columns(n_rows, is_class):
    X, y = problem(n_rows, 30, n_relevant=3, noise=1)
    singles = np.arange(n_rows)[:, None] == np.argsort(-y)[:40]
    order = order_of(np.hstack([X, singles]), y > np.quantile(y, 0.95) if is_class else y)
    assert order[:20].max() < 30


def test_levels_that_fill_many_identical_rows_are_not_single_rows():
    levels = np.arange(1000) % 20
    assert sorted(order_of(np.eye(20)[levels], np.isin(levels, [4, 11]))[:2]) == [4, 11]


def test_curves_among_many_columns_reach_the_top():
    X, y = problem(1000, 3000, n_relevant=2, noise=0.5)
    assert sorted(order_of(X, y + 0.5 * X[:, 2] ** 2 + 1.2 * np.abs(X[:, 3]))[:4]) == [0, 1, 2, 3]


@pytest.mark.parametrize("seed", range(3))
def test_nonlinear_effects_rank_above_their_neighbours(seed):
    rng = np.random.default_rng(seed)
    X = lfilter([0.44], [1, -0.9], rng.standard_normal((1000, 60)))
    y = X[:, 10] * X[:, 30] + np.abs(X[:, 50]) + 0.2 * rng.standard_normal(1000)
    assert sorted(order_of(X, y)[:3]) == [10, 30, 50]


def test_a_stray_label_does_not_let_near_copies_crowd_the_top():
    rng = np.random.default_rng(0)
    hidden, X = rng.standard_normal((600, 4)), rng.standard_normal((600, 100))
    X[:, :20] = hidden.repeat(5, axis=1) + 0.3 * X[:, :20]
    y = 1 * (hidden @ [1, 1, 0.7, 0.5] + 0.3 * rng.standard_normal(600) > 0)
    y[0] = 2
    assert sorted(order_of(X, y)[:4] // 5) == [0, 1, 2, 3]


def test_a_difference_that_marks_a_rare_class_is_found():
    X, y = np.random.default_rng(0).standard_normal((2000, 100)), np.arange(2000) < 20
    X[:, 0] = X[:, 1] + 0.1 * X[:, 0] + 0.6 * y
    assert sorted(order_of(X, y)[:2]) == [0, 1]


def test_faint_effects_are_told_from_their_neighbours_given_enough_rows():
    rng = np.random.default_rng(0)
    X = lfilter([0.7], [1, -0.7], rng.standard_normal((8000, 400)))
    y = scale(X[:, 10::20] @ rng.choice([-1, 1], 20)) + 3 * rng.standard_normal(8000)
    assert np.count_nonzero(order_of(X, y)[:20] % 20 == 10) >= 19
