import pickle
import shutil

import numpy as np
import pytest
import zarr
from scipy.spatial.distance import cdist
from sklearn.datasets import load_iris, make_circles, make_classification
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import Ridge, RidgeClassifier
from sklearn.metrics import balanced_accuracy_score
from sklearn.model_selection import GroupKFold, cross_val_predict
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

import dfs
from dfs import MSKLPDA, DfsError
from tests import naive_msklpda as naive

AS_PUBLISHED = {"standardize": False, "clip": None, "weight_features": False}


def table(n=60, p=8, seed=0):
    return make_classification(n, p, n_informative=4, n_classes=3, n_clusters_per_class=1, random_state=seed)


@pytest.mark.parametrize("options", [{}, {"affinity": "heat"}, {"delta": 0}, {"widths": 2.0}, {"widths": "paper"}])
def test_the_fit_satisfies_the_papers_equations(options):
    X, y = table(40)
    train, codes = X[:30], y[:30]
    model = MSKLPDA(4, n_neighbors=5, **AS_PUBLISHED, **options).fit(train, codes)
    heat = cdist(train, train, "sqeuclidean").mean() if model.affinity == "heat" else np.inf
    omega, A = naive.omegas(X, train, model.sigmas_), model.mappings_
    graphs = naive.graphs(train, codes, model.delta, 5, heat)
    intrinsic, penalty = (A.T @ naive.q_of_beta(omega[:30], model.beta_, W) @ A / 60 for W in graphs)
    Y = omega @ model.beta_ @ A
    np.testing.assert_allclose(intrinsic + model.ridge * A.T @ Y[:30] / 30, np.eye(4), atol=1e-6)
    np.testing.assert_allclose(penalty, np.diag(model.eigenvalues_), atol=1e-6)
    np.testing.assert_allclose(model.transform(X), Y - Y[:30].mean(axis=0), atol=1e-6)
    assert model.kernel_weights_.sum() == pytest.approx(1)
    assert (np.diff(model.objective_) < 0).all()


def test_default_widths_follow_the_scale_and_the_papers_the_dimension():
    X, y = table()
    small, large = (MSKLPDA(**AS_PUBLISHED).fit(factor * X, y) for factor in (1, 1000))
    np.testing.assert_allclose(large.sigmas_, 1000 * small.sigmas_)
    np.testing.assert_allclose(MSKLPDA(widths="paper").fit(X, y).sigmas_[[0, 5, 9]], [0.008, 0.8, 8])


def test_clipping_and_feature_weights_are_as_described():
    X, y = table()
    X[0, 0] = 100
    Z = (X - X.mean(axis=0)) / X.std(axis=0)
    explained = sum(np.mean(y == c) * Z[y == c].mean(axis=0) ** 2 for c in range(3))
    by_hand = Z.clip(-3, 3) * np.sqrt(explained + 2 / 59)
    expected = MSKLPDA(**AS_PUBLISHED).fit_transform(by_hand, y)
    np.testing.assert_allclose(MSKLPDA().fit_transform(X, y), expected, atol=1e-6)


@pytest.mark.parametrize("n_landmarks", [2500, 100])
def test_parts_rings(n_landmarks):
    X, y = make_circles(600, noise=0.08, factor=0.5, random_state=0)
    pipeline = make_pipeline(MSKLPDA(n_landmarks=n_landmarks), KNeighborsClassifier())
    assert pipeline.fit(X[:400], y[:400]).score(X[400:], y[400:]) > 0.97


def test_landmarks_approach_the_exact_fit():
    X, y = table(300)
    exact, approximate = (MSKLPDA(n_landmarks=m, delta=0, max_iter=1).fit_transform(X, y) for m in (300, 200))
    assert np.abs(np.corrcoef(exact.T, approximate.T).diagonal(2)).min() > 0.995
    np.testing.assert_allclose(approximate.mean(axis=0), 0, atol=1e-8)


def test_landmarks_keep_a_faint_difference_between_classes():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=7000)
    X = rng.standard_normal((7000, 100)) + 0.1 * y[:, None]
    found = MSKLPDA(n_landmarks=300, delta=0.05).fit(X[:6000], y[:6000]).transform(X[6000:])
    assert abs(np.corrcoef(found[:, 0], X[6000:].sum(axis=1))[0, 1]) > 0.7


def test_weights_are_learnt_even_where_the_eigenvalues_are_far_apart():
    model = MSKLPDA().fit(*load_iris(return_X_y=True))
    assert model.eigenvalues_[0] > 10 * model.eigenvalues_[1]
    assert model.objective_[-1] < 0.99 * model.objective_[0]


def test_a_tall_store_gives_the_same_on_a_cluster(tmp_path, client):
    X, y = table(9000)
    store = dfs.ingest(X, tmp_path / "X.zarr", y=y)
    expected = MSKLPDA(n_landmarks=80).fit_transform(X, y)
    for copy in (True, False):
        found = MSKLPDA(n_landmarks=80, copy_landmarks=copy, scheduler=client).fit_transform(store)
        np.testing.assert_allclose(found, expected, atol=1e-6)


def test_ridge_classifier_is_the_papers_generalised_ridge_regression():
    X, y = table(200)
    Y = MSKLPDA().fit(X[:100], y[:100]).transform(X)
    angles = 2 * np.pi * np.arange(3) / 3
    simplex = np.c_[np.cos(angles), np.sin(angles)]
    nearest = cdist(Ridge().fit(Y[:100], simplex[y[:100]]).predict(Y[100:]), simplex).argmin(axis=1)
    np.testing.assert_array_equal(RidgeClassifier().fit(Y[:100], y[:100]).predict(Y[100:]), nearest)


def test_the_model_is_independent_of_its_training_data(tmp_path):
    X, y = table()
    new, path = table(seed=1)[0], tmp_path / "X.zarr"
    dfs.ingest(X, path, y=y)
    models = [MSKLPDA().fit(path), MSKLPDA(copy_landmarks=False).fit(X, y)]
    expected = models[0].transform(new)
    shutil.rmtree(path)
    X[:] = 0
    for model in models:
        np.testing.assert_allclose(pickle.loads(pickle.dumps(model)).transform(new), expected, atol=1e-6)


@pytest.mark.parametrize("n_landmarks", [60, 30])
def test_a_model_that_refers_to_its_store_notices_a_change(n_landmarks, tmp_path):
    X, y = table()
    path = tmp_path / "X.zarr"
    dfs.ingest(X, path, y=y)
    model = pickle.loads(pickle.dumps(MSKLPDA(n_landmarks=n_landmarks, copy_landmarks=False).fit(path)))
    expected = MSKLPDA(n_landmarks=n_landmarks).fit_transform(X, y)
    np.testing.assert_allclose(model.transform(X), expected, atol=1e-6)

    for replacement in (X + 1e-6, X[:10], X.astype(np.float32)):
        dfs.ingest(replacement, path, y=y[: len(replacement)])
        with pytest.raises(DfsError, match="needs its training data"):
            model.transform(X)
    shutil.rmtree(path)
    with pytest.raises(DfsError, match="cannot read it"):
        model.transform(X)
    dfs.ingest(X, path, y=y)
    np.testing.assert_allclose(model.transform(X), expected, atol=1e-6)


def test_landmarks_too_large_to_copy_are_refused_before_reading():
    X = zarr.full((2000, 10**9), np.inf, chunks=(512, 512))  # reading it is another error
    with pytest.raises(DfsError, match=r"needs 16 TB.*copy_landmarks=False"):
        MSKLPDA().fit(X, np.arange(2000) % 2)


def test_stopping_early_warns():
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        assert MSKLPDA(max_iter=2, tol=0).fit(*table()).n_iter_ == 2


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *[("widths", value) for value in ("wide", [], [1, 0], [1] * 15, None)],
        *[(name, -1) for name in ("delta", "weight_ridge", "tol", "affinity", "random_state")],
        *[(name, 0) for name in ("ridge", "clip", "n_neighbors", "max_iter", "n_components")],
        *[(name, "no") for name in ("standardize", "weight_features", "copy_landmarks")],
        ("n_landmarks", 2),
    ],
)
def test_a_bad_parameter_is_named(name, value):
    with pytest.raises(DfsError, match=name):
        MSKLPDA(n_landmarks=30).set_params(**{name: value}).fit(*table())


def test_beats_a_linear_svm_on_emodb_with_speakers_held_out(data_folder):
    corpus = np.load(data_folder / "sets" / "emodb_compare.npz")
    pipeline = make_pipeline(MSKLPDA(), KNeighborsClassifier())
    predicted = cross_val_predict(pipeline, corpus["X"], corpus["y"], groups=corpus["groups"], cv=GroupKFold(5))
    assert balanced_accuracy_score(corpus["y"], predicted) > 0.785
