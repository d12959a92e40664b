import numpy as np
import pytest
import scipy.sparse as sp
from scipy.spatial.distance import cdist
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import Ridge
from sklearn.utils.estimator_checks import parametrize_with_checks

from dfs import DfsError, KernelELMClassifier, KernelELMRegressor
from tests.problems import planted

KERNELS = {"linear": lambda A, B: A @ B.T, "rbf": lambda A, B: np.exp(-cdist(A, B, "sqeuclidean") / 7.0**2)}


@parametrize_with_checks([elm(kernel=k) for elm in (KernelELMClassifier, KernelELMRegressor) for k in KERNELS])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("n_features", [5, 60])
@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
def test_outputs_match_the_equations(kernel, n_features, container):
    X, y, _ = planted(50, n_features, classes=3)
    train, test, y = X[:40].astype(float), X[40:].astype(float), y[:40]
    T = np.where(y[:, None] == np.arange(3), 1, -1)
    expected = KERNELS[kernel](test, train) @ np.linalg.inv(np.eye(40) / 10 + KERNELS[kernel](train, train)) @ T
    names = np.array([b"a", b"b", b"c"])
    classifier = KernelELMClassifier(C=10, kernel=kernel, sigma=7, center=False).fit(container(train), names[y])
    np.testing.assert_allclose(classifier.decision_function(container(test)), expected, atol=1e-10)
    np.testing.assert_array_equal(classifier.predict(test), names[expected.argmax(axis=1)])
    regressor = KernelELMRegressor(C=10, kernel=kernel, sigma=7, center=False).fit(train, T)
    np.testing.assert_allclose(regressor.predict(container(test)), expected, atol=1e-10)


@pytest.mark.parametrize("n_features", [5, 60])
@pytest.mark.parametrize("container", [np.asarray, sp.csr_array, sp.csr_matrix])
def test_the_linear_regressor_is_ridge_regression_with_an_intercept(n_features, container):
    X, y, _ = planted(50, n_features)
    X, y = X.astype(float) + 9, y + 1000
    found = KernelELMRegressor(C=10, kernel="linear").fit(container(X[:40]), y[:40]).predict(container(X))
    np.testing.assert_allclose(found, Ridge(0.1).fit(X[:40], y[:40]).predict(X), atol=1e-8)


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("n_features", [5, 60])
@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
def test_the_classifier_is_the_published_one_on_centred_features(kernel, n_features, container):
    X, y, _ = planted(50, n_features, classes=3)
    X = X - X.mean(axis=0, dtype=float)
    expected = KernelELMClassifier(kernel=kernel, center=False).fit(X, y).decision_function(X)
    found = KernelELMClassifier(kernel=kernel).fit(container(X + 9), y).decision_function(container(X + 9))
    np.testing.assert_allclose(found, expected, atol=1e-8)


def test_several_tiles_and_a_large_offset_match_kernel_ridge():
    X, y, _ = planted(2100, 4)
    X = X.astype(np.float64)
    oracle = KernelRidge(kernel="rbf", gamma=1 / cdist(X, X, "sqeuclidean").mean()).fit(X, y - y.mean())
    np.testing.assert_allclose(
        KernelELMRegressor().fit(X + 1e8, y).predict(X + 1e8), oracle.predict(X) + y.mean(), atol=1e-5
    )


def test_too_many_rows_are_refused_unless_the_kernel_is_linear():
    X, y, _ = planted(2_000_000, 1)
    with pytest.raises(DfsError, match=r"order 2,000,000 needs 16 TB"):
        KernelELMRegressor().fit(X, y)
    assert KernelELMRegressor(kernel="linear").fit(X, y).coef_ == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize(
    ("parameters", "message"),
    [({"C": 0}, "C is 0"), ({"sigma": -1}, "sigma is -1"), ({"kernel": "poly"}, "choose"), ({"C": 1e300}, "lower C")],
)
def test_bad_parameters_are_named(parameters, message):
    with pytest.raises(DfsError, match=message):
        KernelELMRegressor(**parameters).fit(np.zeros((9, 2)), np.arange(9.0))


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("n_features", [20, 200])
def test_a_mostly_empty_matrix_predicts_as_its_dense_copy(kernel, n_features):
    X = sp.random_array((80, n_features), density=0.1, rng=0, format="csr")
    y = X @ np.arange(n_features)
    found, expected = (KernelELMRegressor(kernel=kernel).fit(A[:60], y[:60]).predict(A) for A in (X, X.toarray()))
    np.testing.assert_allclose(found, expected, atol=1e-8)
