"""The default ranking finds planted columns in awkward tables."""

import numpy as np
import pytest
import scipy.sparse as sp

import dfs
from tests.problems import planted

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def top(X, y, count, **parameters):
    return dfs.RandomCCASelector(count, random_state=0, **parameters).fit(X, y).get_support(indices=True).tolist()


@pytest.mark.parametrize("shape", [(300, 40), (300, 3000), (200, 20_000), (9000, 30), (4500, 2100)])
def test_linear_effects_at_every_shape(shape):
    X, y, relevant = planted(*shape)
    assert top(X, y, 3) == relevant.tolist()


def test_interactions_that_no_correlation_shows():
    X, _, (a, b, c) = planted(1500, 100)
    assert top(X, X[:, a] * X[:, b] + 0.7 * X[:, c] ** 2, 3) == [a, b, c]


def test_one_of_each_group_of_near_copies_comes_before_a_second():
    X, y, relevant = planted(400, 60)
    twins = X[:, relevant].repeat(5, axis=1) + 0.1 * np.random.default_rng(1).standard_normal((400, 15))
    assert [j // 5 for j in top(np.hstack([twins, np.delete(X, relevant, axis=1)]), y, 3)] == [0, 1, 2]


@pytest.mark.parametrize("shape", [(600, 2500), (20_000, 40)])
@pytest.mark.parametrize("classes", [2, 200])
def test_rows_sorted_by_class(shape, classes):
    X, y, relevant = planted(*shape, classes=classes, noise=0.01, n_relevant=1 if classes > 2 else 3)
    order = np.argsort(y, kind="stable")
    assert top(X[order], y[order], len(relevant), task="classification") == relevant.tolist()


@pytest.mark.parametrize("shape", [(1000, 300), (30_000, 40)])
def test_a_sorted_class_of_one_percent(shape):
    X, _, (a, b, _) = planted(*shape)
    y = np.where(np.arange(len(X)) < len(X) // 100, 2, X[:, a] > 0)
    X[y == 2, b] += 3
    assert top(X, y, 2) == [a, b]


@pytest.mark.parametrize("dtype", [np.uint8, np.int8, np.int64, np.float16, bool])
def test_integers_and_other_types_rank_as_their_values_do(dtype):
    X, y, relevant = planted(300, 50)
    X = X > 0 if dtype is bool else (25 * X + (128 if dtype is np.uint8 else 0)).astype(dtype)
    fits = [dfs.RandomCCASelector(3, random_state=0).fit(values, y) for values in (X, X.astype(float))]
    np.testing.assert_array_equal(fits[0].ranking_, fits[1].ranking_)
    assert fits[0].get_support(indices=True).tolist() == relevant.tolist()


@pytest.mark.parametrize("unit", [5e37, 1e-37])
@pytest.mark.parametrize("n_rows", [200, 5000])
def test_values_near_the_limits_of_float32(unit, n_rows):
    X, y, relevant = planted(n_rows, 50)
    assert top(X * np.float32(unit), y * unit, 3) == relevant.tolist()


@pytest.mark.parametrize("shape", [(400, 2500), (9000, 50)])
def test_heavy_outliers_and_missing_values(shape):
    X, y, relevant = planted(*shape)
    rng = np.random.default_rng(0)
    gaps = X.copy()
    gaps[rng.random(shape) < 0.1] = np.nan
    assert top(gaps, y, 3) == relevant.tolist()
    X[5, relevant[0]], X[-1, relevant[1]], y[9] = 1e12, -1e30, 1e9
    wild = rng.random(shape) < 0.02
    X[wild] += 100 * rng.standard_cauchy(wild.sum())
    assert top(X, y, 3) == relevant.tolist()


@pytest.mark.parametrize("shape", [(10, 30), (10, 2), (500, 2), (3, 2), (10, 1)])
def test_tiny_tables(shape):
    X, y, relevant = planted(*shape, n_relevant=1, noise=0.01)
    assert top(X, y, 1) == relevant.tolist()


def test_sparse_word_counts():
    rng = np.random.default_rng(0)
    y, words = np.arange(800) % 2, [40, 700, 2100, 2900]
    rates = np.tile(1 / np.arange(10, 3010) ** 0.8, (800, 1))
    rates[:, words] += 0.3 * (y[:, None] == [0, 1, 0, 1])
    assert top(sp.csr_array(rng.poisson(rates)), y, 4) == words


@pytest.mark.parametrize("n_rows", [100, 9000])
@pytest.mark.parametrize("classes", [0, 2, 5])
def test_a_column_equal_to_the_target_beats_its_near_copies(n_rows, classes):
    X, y, _ = planted(n_rows, 60, classes=classes)
    y = np.sort(y)
    X[:, :20] = y[:, None] + 0.1 * X[:, :20]
    X[:, 11] = y
    assert top(X, y, 1) == [11]


def test_screening_treats_irrelevant_columns_alike_whatever_slab_they_are_in():
    X, y, _ = planted(12_000, 4608, n_relevant=1)
    finalists = dfs.RandomCCASelector(random_state=0).fit(X, y).ranking_ <= 2048
    np.testing.assert_allclose(finalists.reshape(9, 512).mean(axis=1), 2048 / 4608, atol=0.08)


def test_repeated_rows_do_not_vouch_for_each_other():
    X, y, _ = planted(60, 200)
    once, thrice = (dfs.RandomCCASelector(random_state=0).fit(np.tile(X, (k, 1)), np.tile(y, k)) for k in (1, 3))
    np.testing.assert_array_equal(np.argsort(once.ranking_)[:30], np.argsort(thrice.ranking_)[:30])


@pytest.mark.filterwarnings("ignore:Sending large graph")
@pytest.mark.parametrize("shape", [(40, 140_000), (4200, 2300)])
def test_several_rounds_and_slabs_rank_alike_from_memory_and_from_a_store(shape, client, tmp_path):
    X, y, _ = planted(*shape)
    expected = dfs.RandomCCASelector(random_state=0).fit(X, y).ranking_
    for container in (X, dfs.ingest(X, tmp_path / "s.zarr", y=y)):
        ranking = dfs.RandomCCASelector(random_state=0, scheduler=client).fit(container, y).ranking_
        np.testing.assert_array_equal(ranking, expected)
