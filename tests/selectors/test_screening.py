"""What reaches the finalists, and their sums."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from scipy import stats

import dfs
from dfs.data.arrays import ArraySource
from dfs.engine.session import open_executor
from dfs.engine.table import measure
from dfs.ingestion.opening import open_dataset
from dfs.selectors.random_cca import plan as planning
from dfs.selectors.random_cca.first_round import measure_for_screening
from dfs.selectors.random_cca.rounds import known_rows
from dfs.selectors.random_cca.sums import sum_finalists

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


@pytest.fixture
def few_places(monkeypatch):
    """Make screening as hard on a few thousand columns as it is on a hundred thousand."""
    monkeypatch.setattr(planning, "SURVIVORS", 1200)
    monkeypatch.setattr(planning, "FINALISTS", 128)


def ranks(X, y, scheduler=None, **row_data):
    return dfs.RandomCCASelector(random_state=0, scheduler=scheduler).fit(X, y, **row_data).ranking_


def noise(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def test_curved_effects_and_the_traces_of_pairs_pass_the_first_round(few_places):
    X = noise(1500, 6000)
    y = X[:, 10] ** 2 + 2 * np.abs(X[:, 2000]) + 2 * X[:, 3000] * X[:, 5000] + X[:, 40] * (1 + 1.5 * X[:, 4000])
    assert ranks(X, y)[[10, 2000, 3000, 5000, 40, 4000]].max() <= 128


def test_pure_pairs_of_sorted_classes_reach_the_finalists(few_places):
    X = noise(1200, 1000)
    y = X[:, 7] * X[:, 900] + 0.5 * noise(1200) > 0
    order = np.argsort(y)
    assert ranks(X[order], y[order])[[7, 900]].max() <= 128


def test_common_factors_do_not_hide_effects(few_places):
    X = noise(600, 8000) + noise(600, 5) @ noise(5, 8000)
    relevant = np.arange(0, 8000, 1000) + 3
    assert ranks(X, X[:, relevant].sum(axis=1) + noise(600))[relevant].max() <= 128


@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
def test_a_sample_of_sorted_rows_shows_the_common_factors(few_places, monkeypatch, container):
    monkeypatch.setattr(planning, "TALLEST_SLAB", 2048)
    X, batch = noise(5000, 2500) + noise(5000, 5) @ noise(5, 2500), np.arange(5000) < 700
    relevant = np.arange(0, 2500, 500) + 3
    X += batch[:, None] * 3 * noise(2500)
    y = X[:, relevant].sum(axis=1) + noise(5000)
    order = np.argsort(y)
    data = open_dataset(container(X[order]), y[order], covariates=1.0 * batch[order, None])
    with open_executor(None) as executor:
        evidence = measure_for_screening(executor, data, relevant[:0], relevant[:0]).evidence
    assert set(np.argsort(-evidence.adjusted)[:5]) == set(relevant) != set(np.argsort(-evidence.linear)[:5])


def test_a_huge_value_outside_the_sample_of_rows_is_named_without_a_warning(few_places, monkeypatch):
    monkeypatch.setattr(planning, "TALLEST_SLAB", 1024)
    X = 1e-3 * (noise(3000, 2500) + noise(3000, 1)).astype(float)
    X[np.setdiff1d(np.arange(3000), planning.pilot_rows(3000))[0]] = 1e308
    with pytest.raises(dfs.DfsError, match="column 0 too large to square"):
        ranks(X, noise(3000))


def test_the_dropped_columns_follow_by_their_evidence():
    X, y = noise(600, 9000), noise(600)
    ranking, size = ranks(X, y), np.abs(np.corrcoef(y, X.T[:3000])[0, 1:])
    assert sorted(ranking) == list(range(1, 9001))
    is_dropped = ranking[:3000] > 4096
    assert stats.spearmanr(ranking[:3000][is_dropped], size[is_dropped]).statistic < -0.9


@pytest.mark.parametrize("on_cluster", [False, True])
def test_a_tall_table_ranks_alike_without_a_copy(few_places, monkeypatch, on_cluster, client, tmp_path):
    X = noise(4700, 2500) + noise(4700, 5) @ noise(5, 2500)
    store = dfs.ingest(X, tmp_path / "tall.zarr", y=X[:, ::500].sum(axis=1) + noise(4700))
    selector = dfs.RandomCCASelector(random_state=0, scheduler=client if on_cluster else None)
    copied = selector.fit(store).ranking_
    assert "gather" in selector.dry_run(store)
    monkeypatch.setattr(planning, "_TALL", 1)
    assert "gather" not in selector.dry_run(store)
    np.testing.assert_array_equal(selector.fit(store).ranking_, copied)


def test_outliers_gaps_and_rare_values_do_not_hide_effects(few_places):
    X = noise(500, 4000)
    X[:, 3000] = np.arange(500) % 70 == 1
    y = X[:, 10] + X[:, 2000] + 8 * X[:, 3000] + noise(500)
    X[::5, 2000], X[3, 10], X[8, 2000] = np.nan, 1e30, -1e12
    assert ranks(X, y)[[10, 2000, 3000]].max() == 3


def counts(n_rows, n_columns):
    rng = np.random.default_rng(0)
    X = sp.random_array((n_rows, n_columns), density=0.02, format="csr", dtype=np.float32, rng=rng)
    return X, X[:, [5, 50, n_columns - 1]].sum(axis=1) + 0.05 * rng.standard_normal(n_rows)


@pytest.mark.parametrize("shape", [(700, 3000), (4700, 1500), (9000, 100)])
def test_dense_and_sparse_copies_rank_alike(shape, few_places, client):
    X, y = counts(*shape)
    expected = ranks(X.toarray(), y)
    assert expected[[5, 50, -1]].max() == 3
    for found in (ranks(X, y), ranks(X.tocsc(), y, client)):
        np.testing.assert_array_equal(np.argsort(found)[:50], np.argsort(expected)[:50])
        assert np.mean(found == expected) > 0.95  # rounding may swap near ties


def batches(n_rows, n_columns):
    rng = np.random.default_rng(0)
    covariates = pd.DataFrame({"batch": pd.Categorical(rng.integers(0, 30, n_rows)), "age": rng.random(n_rows)})
    C = pd.get_dummies(covariates).to_numpy(float)
    return rng.random((n_rows, n_columns)) + C @ rng.random((31, n_columns)), C, covariates


@pytest.mark.parametrize("shape", [(300, 40), (300, 600), (300, 3000), (5000, 600)])
def test_covariates_are_regressed_out_of_columns_and_target(shape, few_places):
    X, C, covariates = batches(*shape)
    y = X[:, 1] - X[:, 20] + 0.2 * noise(len(X))
    X[:, 30] = C @ noise(31)
    found = ranks(X, y + 100 * X[:, 30], covariates=covariates)
    assert found[[1, 20]].max() == 2
    assert found[30] > 20
    np.testing.assert_array_equal(np.argsort(found)[:10], np.argsort(ranks(X, y, covariates=covariates))[:10])


def test_covariates_that_determine_the_target_are_refused():
    X, C, covariates = batches(300, 40)
    with pytest.raises(dfs.DfsError, match="already determine the target"):
        ranks(X, C @ noise(31), covariates=covariates)


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_the_finalists_have_the_partial_correlations(form):
    rng, (_, C, covariates) = np.random.default_rng(1), batches(9000, 1)
    X = (rng.random((9000, 300)) < 0.005 + 0.02 * C[:, -1:] * C[:, :1]).astype(float)  # clipping leaves two values
    y, weights = C @ rng.random(31) + rng.random(9000) + X[:, 0] / 4, rng.uniform(1, 3, 9000)
    known = known_rows(open_dataset(X, y, covariates=covariates, sample_weight=weights), np.empty((9000, 0)))
    with open_executor() as executor:
        finalists = sum_finalists(executor, measure(executor, ArraySource(form(X)), weights), known, None, None, rng)

    root = np.sqrt(weights)[:, None]
    left = np.column_stack([X, y]) * root
    left -= (C * root) @ np.linalg.lstsq(C * root, left)[0]
    left /= np.linalg.norm(left, axis=0)
    np.testing.assert_allclose(finalists.gram.among(np.arange(300)), left[:, :-1].T @ left[:, :-1], atol=1e-4)
    np.testing.assert_allclose(finalists.cross[:, 0], left[:, :-1].T @ left[:, -1], atol=1e-4)
