"""What LFDA and MSKLPDA have in common."""

import pickle

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.utils.estimator_checks import parametrize_with_checks

import dfs
from dfs import LFDA, MSKLPDA, DfsError

each_projection = pytest.mark.parametrize("model", [LFDA(), MSKLPDA(), MSKLPDA(n_landmarks=40)], ids=repr)


def table(n=60, p=12):
    rng = np.random.default_rng(0)
    y = np.arange(n) % 3
    return rng.standard_normal((n, p)) + 2 * np.eye(3, p)[y], y


def projected(model, X, y=None):
    return clone(model).fit(X, y).transform(X)


@parametrize_with_checks([LFDA(), MSKLPDA(), MSKLPDA(n_landmarks=12, widths=[1, 8])])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@each_projection
def test_the_container_does_not_matter(model, tmp_path):
    X, y = table()
    expected = projected(model, X, y)
    for container in (pd.DataFrame(X), sparse.csr_array(X), da.from_array(X, chunks=(7, 5))):
        np.testing.assert_allclose(projected(model, container, y), expected, atol=1e-6)
    dfs.ingest(X, tmp_path / "X.zarr", y=y)
    np.testing.assert_allclose(projected(model, tmp_path / "X.zarr"), expected, atol=1e-6)


@each_projection
def test_a_wide_store_on_a_cluster(model, tmp_path, client):
    X, y = table(p=4500)
    store = dfs.ingest(X, tmp_path / "X.zarr", y=y)
    fitted = clone(model).set_params(scheduler=client).fit(store)
    np.testing.assert_allclose(pickle.loads(pickle.dumps(fitted)).transform(store), projected(model, X, y), atol=1e-6)


@each_projection
def test_units_offsets_class_names_and_constant_columns_do_not_matter(model):
    X, y = table()
    changed = np.c_[X * np.geomspace(1e-8, 1e13, 12) + np.r_[0, 0, 0, 0, 0, 1e6, np.zeros(6)], np.full(60, 0.1)]
    fitted = clone(model).fit(changed, np.array(["z", "a", "m"])[y])
    changed[:, -1] = 7
    np.testing.assert_allclose(fitted.transform(changed), projected(model, X, y), atol=1e-5)


@each_projection
def test_a_missing_value_counts_as_the_training_mean(model):
    X, y = table()
    X[3, 1] = np.nan
    fitted = clone(model).fit(X, y)
    np.testing.assert_allclose(
        fitted.transform(X[3:4]), fitted.transform(np.nan_to_num(X[3:4], nan=np.nanmean(X[:, 1])))
    )


@each_projection
def test_a_stores_unlabelled_rows_are_projected_but_not_fitted(model, tmp_path):
    X, y = table()
    store = dfs.ingest(X, tmp_path / "X.zarr", y=np.where(np.arange(60) < 6, np.nan, y))
    expected = clone(model).fit(X[6:], y[6:]).transform(X)
    np.testing.assert_allclose(clone(model).fit_transform(store), expected, atol=1e-6)


@each_projection
def test_few_distinct_rows_and_a_class_of_one(model):
    X = np.repeat([[0.0, 1.0], [1.0, 0.0], [1.0, 0.0]], [80, 80, 1], axis=0)
    y = np.repeat([0, 1, 2], [80, 80, 1])
    first = projected(model, X, y)[:, 0]
    assert np.isfinite(first).all()
    assert abs(first[0] - first[80]) > 1e3 * np.ptp(first[:80])


@each_projection
def test_bad_input_is_explained(model):
    X, y = table()
    with pytest.raises(DfsError, match="needs one column of classes"):
        clone(model).fit(X, X[:, 0])
    with pytest.raises(DfsError, match="no usable column"):
        clone(model).fit(np.ones_like(X), y)
    with pytest.raises(DfsError, match="n_components is 100"):
        clone(model).set_params(n_components=100).fit(X, y)
    fitted = clone(model).fit(X, y)
    X[4, 2] = np.inf
    with pytest.raises(DfsError, match="infinity in row 4, column 2"):
        fitted.transform(X)


@pytest.mark.parametrize("model", [LFDA(), MSKLPDA(n_landmarks=10**6)], ids=repr)
def test_too_large_a_fit_is_refused_before_reading(model):
    X = da.zeros((10**6, 10**6), chunks=10**5)
    with pytest.raises(DfsError, match=r"needs [\d.]+ TB of memory"):
        model.fit(X, np.arange(10**6) % 2)
