import numpy as np
import pytest
from scipy import sparse, stats

from dfs.data.arrays import ArraySource
from dfs.engine.session import open_executor
from dfs.engine.table import measure
from dfs.selectors.discovery import tails
from dfs.selectors.discovery.comparisons import comparisons, units_of
from dfs.selectors.discovery.kernel import terms_of
from dfs.selectors.discovery.scan import scan
from dfs.selectors.discovery.search import Model, Rules, search


def unit(A):
    A = A - A.mean(axis=0)
    return A / np.linalg.norm(A, axis=0)


def resampled_p(column, residual):
    z = unit(column) @ unit(residual) * np.sqrt(len(column))
    return np.exp(tails.resampled_log_p(column, residual, z)), z


def test_normal_data_get_the_normal_tail():
    column, residual = np.random.default_rng(0).standard_normal((2, 20_000))
    for z in (-5, 0.5, 3):
        assert np.exp(tails.resampled_log_p(column, residual, z)) == pytest.approx(2 * stats.norm.sf(abs(z)), rel=0.1)


@pytest.mark.parametrize(("n_carriers", "n_shared"), [(1, 1), (5, 2), (5, 5), (20, 4), (100, 10)])
def test_a_rare_value_in_rare_cases_gets_fishers_tail(n_carriers, n_shared):
    carriers, cases = np.zeros((2, 2000))
    carriers[:n_carriers], cases[n_carriers - n_shared :][:40] = 1, 1
    exact = stats.hypergeom.sf(n_shared - 1, 2000, 40, n_carriers)
    p_value, z = resampled_p(carriers, cases)
    assert exact / 2 < p_value < 4 * exact
    assert 2 * stats.norm.sf(z) < exact / 100  # what the correction is for


@pytest.mark.parametrize("limit", [2.6, 2.8, 3, 3.2, np.inf])
def test_one_row_proves_no_more_than_its_rank(limit):
    residual = np.random.default_rng(0).standard_normal(3000).clip(-limit, limit)
    p_value, _ = resampled_p(1.0 * (np.arange(3000) == residual.argmax()), residual)
    assert p_value > 0.5 * np.mean(residual == residual.max())


def test_skewed_data_get_the_tail_of_actual_draws():
    rng = np.random.default_rng(1)
    column, residual = (unit(values) for values in rng.lognormal(size=(2, 60)))
    sums = np.sqrt(60) * rng.choice(residual, (100_000, 60)) @ column
    for level in (0.01, 0.001):
        p_value = np.exp(tails.resampled_log_p(column, residual, np.quantile(sums, 1 - level)))
        assert level < p_value < 4 * level  # two-sided, so ideally twice the level


def test_groups_of_equal_spread_give_the_t_test_of_their_correlations():
    column, residual = stats.zscore(np.random.default_rng(0).standard_normal((2, 12, 5)) + np.arange(5), axis=2)
    expected = stats.ttest_1samp(stats.pearsonr(column, residual, axis=1).statistic, 0).pvalue
    assert np.exp(tails.grouped_log_p(column.ravel(), residual.ravel(), np.arange(60) // 5)) == pytest.approx(expected)


def test_q_values_are_scipys():
    p_values = np.random.default_rng(0).random(30) ** 6
    expected = stats.false_discovery_control(np.append(p_values, np.ones(70)))[:30]
    np.testing.assert_allclose(tails.q_values(p_values, 100), expected)


def test_a_models_scores_are_those_of_fresh_fits():
    rng = np.random.default_rng(0)
    X = unit(rng.standard_normal((40, 8)) @ rng.standard_normal((8, 8)) + rng.standard_normal((40, 8)))
    y = unit(X[:, 1] + 0.2 * rng.standard_normal(40))

    def score(term, others):
        before, after = (np.linalg.lstsq(X[:, terms], y)[1][0] for terms in (others, [*others, term]))
        return (1 - after / before) * (39 - len(others))

    model = Model.empty(X.T @ X, X.T @ y, 39).plus(2).plus(5).plus(0).minus(5).plus(7)
    outside = [1, 3, 4, 5, 6]
    np.testing.assert_allclose(model.entering()[outside], [score(term, [2, 0, 7]) for term in outside])
    np.testing.assert_allclose(model.staying(), [score(2, [0, 7]), score(0, [2, 7]), score(7, [2, 0])])
    np.testing.assert_allclose(model.replacing()[1, outside], [score(term, [2, 7]) for term in outside])


def test_the_search_drops_a_proxy_and_heeds_calibration():
    a, b, c, noise, more = np.random.default_rng(0).standard_normal((5, 500))
    X, y = unit(np.column_stack([a + b + 0.7 * noise, a, b, c])), unit(a + b + c + 0.5 * more)
    rules, start = Rules(np.full(4, 12.0), np.ones(4), np.zeros(4)), Model.empty(X.T @ X, X.T @ y, 499)
    assert start.entering().argmax() == 0
    assert set(search(start, rules, lambda model, term: 1.0, thorough=True).terms) == {1, 2, 3}
    assert set(search(start, rules, lambda model, term: float(term != 3), thorough=True).terms) == {1, 2}


def test_terms_are_orthonormal_and_an_indicator_has_one():
    rng = np.random.default_rng(0)
    terms = terms_of(stats.zscore(np.column_stack([rng.lognormal(size=500), rng.random(500) < 0.02])))
    np.testing.assert_allclose(terms[:, :, 0] @ terms[:, :, 0].T, np.eye(3), atol=1e-9)
    assert terms[:, :, 1].any(axis=1).tolist() == [True, False, False]


def test_a_target_is_compared_where_it_varies():
    groups, weights, nothing = np.arange(60) // 3, np.ones(60), np.empty((60, 0))
    rng = np.random.default_rng(0)
    targets = {"between": groups % 2, "within": np.arange(60) % 3, "both": rng.standard_normal(60)}
    found = {
        name: comparisons(stats.zscore(y)[:, None], nothing, units_of(weights, groups)) for name, y in targets.items()
    }
    assert {name: [each.n_free for each in found[name]] for name in found} == {
        "between": [19],
        "within": [40],
        "both": [19, 40],
    }
    assert sum(each.responses[0].share for each in found["both"]) == pytest.approx(1)


def test_a_scan_scores_lines_and_curves_alike_dense_or_sparse():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((2000, 30)) * (rng.random((2000, 30)) < 0.2)
    X[0, 5] = np.nan
    residual = stats.zscore(X[:, 3] + np.abs(X[:, 7]) + 2 * rng.standard_normal(2000))[:, None]
    with open_executor(None, False) as executor:
        tables = (measure(executor, ArraySource(each)) for each in (X, sparse.csr_array(X)))
        dense, stored = (scan(executor, table, np.arange(30), residual, residual[:, :0]) for table in tables)
    np.testing.assert_allclose(dense, stored, rtol=1e-3, atol=1e-3)
    assert set(np.flatnonzero(dense > 20)) == {3, 7}
    assert dense[3] == pytest.approx(2000 * np.corrcoef(stats.zscore(X[:, 3]).clip(-3, 3), residual.T)[0, 1] ** 2, 0.01)
