import numpy as np
import pytest
import scipy.sparse as sp
from scipy.spatial.distance import cdist
from sklearn.kernel_ridge import KernelRidge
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
    classifier = KernelELMClassifier(C=10, kernel=kernel, sigma=7).fit(container(train), names[y])
    np.testing.assert_allclose(classifier.decision_function(container(test)), expected, atol=1e-10)
    np.testing.assert_array_equal(classifier.predict(test), names[expected.argmax(axis=1)])
    regressor = KernelELMRegressor(C=10, kernel=kernel, sigma=7).fit(train, T)
    np.testing.assert_allclose(regressor.predict(container(test)), expected, atol=1e-10)


def test_several_tiles_and_a_large_offset_match_kernel_ridge():
    X, y, _ = planted(2100, 4)
    X = X.astype(np.float64)
    expected = KernelRidge(kernel="rbf", gamma=1 / cdist(X, X, "sqeuclidean").mean()).fit(X, y).predict(X)
    np.testing.assert_allclose(KernelELMRegressor().fit(X + 1e8, y).predict(X + 1e8), expected, atol=1e-5)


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
