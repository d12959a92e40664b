import numpy as np
import pytest
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

from dfs import LFDA, DfsError
from tests.naive_lfda import naive_lfda, naive_scatters


@pytest.mark.parametrize("affinity", ["local_scaling", "knn"])
@pytest.mark.parametrize("n_features", [5, 70])
def test_new_rows_follow_the_pairwise_definition(n_features, affinity):
    rng = np.random.default_rng(0)
    X, y = 3 * rng.standard_normal((50, n_features)) + 5, np.arange(36) % 3
    Z = (X - X[:36].mean(axis=0)) / X[:36].std(axis=0)
    ridge = 0.3 * naive_scatters(Z[:36], y, affinity)[1].trace() / 36
    W, values = naive_lfda(Z[:36], y, 4, affinity=affinity, ridge=ridge)
    expected = Z[36:] @ W * np.sqrt(values)
    model = LFDA(4, affinity=affinity, embedding="weighted").fit(X[:36], y)
    found = model.transform(X[36:])
    np.testing.assert_allclose(model.eigenvalues_, values)
    np.testing.assert_allclose(found * np.sign(found[0] * expected[0]), expected, atol=1e-8)
    np.testing.assert_allclose(found, (X[36:] - model.mean_) @ model.components_.T)


def test_parts_classes_that_share_their_mean():
    rng = np.random.default_rng(0)
    X, y = rng.standard_normal((400, 3)), np.arange(400) % 2
    X[:, 0] += 8 * y * rng.choice([-1, 1], 400)
    assert make_pipeline(LFDA(), KNeighborsClassifier()).fit(X[:300], y[:300]).score(X[300:], y[300:]) > 0.95


@pytest.mark.parametrize(
    ("name", "value"), [("affinity", "heat"), ("n_neighbors", 0), ("ridge", -1), ("ridge", "none"), ("embedding", 1)]
)
def test_a_bad_parameter_is_named(name, value):
    with pytest.raises(DfsError, match=name):
        LFDA(**{name: value}).fit(np.eye(4), [0, 0, 1, 1])
