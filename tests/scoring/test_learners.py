import numpy as np
import pytest
from sklearn.linear_model import Ridge
from sklearn.svm import LinearSVC
from sklearn.utils.class_weight import compute_sample_weight
from sksurv.linear_model import CoxPHSurvivalAnalysis
from sksurv.util import Surv

from dfs.data.dataset import RowData
from dfs.data.targets import Classes, Quantities, Survival
from dfs.scoring.learners import C_GRID, COX_GRID, ClippedRidge, Cox, LinearOrGaussian, LinearSvm
from dfs.scoring.svm import hinge_path
from tests.problems import planted

SHAPES = [(90, 1), (90, 12), (40, 30), (30, 200)]


def predictions(learner, X, y, weights, held):
    target = Classes(y, np.arange(y.max() + 1)) if y.ndim == 1 else Quantities(y)
    models = learner.fit(X, RowData(target=target, weights=weights), range(len(learner.settings)))
    return np.stack([model.predict(held).values for model in models])


@pytest.mark.parametrize("shape", SHAPES)
def test_the_path_is_liblinears_solution_at_every_c(shape):
    X, y, _ = planted(*shape, classes=2, noise=1)
    X, weights = X.astype(float), np.random.default_rng(0).uniform(0.5, 2, len(y))
    roots = np.sqrt(weights)[:, None]
    path = hinge_path(roots * X, roots * (2.0 * y[:, None] - 1), C_GRID)
    for C, found in zip(C_GRID, path, strict=True):
        oracle = LinearSVC(C=C, fit_intercept=False, dual=False, tol=1e-12, max_iter=10**5).fit(X, y, weights)
        np.testing.assert_allclose(found[:, 0], oracle.coef_[0], atol=1e-4 * np.abs(oracle.coef_).max())


@pytest.mark.parametrize("shape", SHAPES[1:])
@pytest.mark.parametrize("classes", [[4, 4, 4, 1], [0, 0, 2, 5]])
def test_unbalanced_classes_are_predicted_as_by_linear_svc(shape, classes):
    X, y, _ = planted(shape[0] + 50, shape[1], classes=4)
    X, held, y = X[50:].astype(float), X[:50], np.array(classes)[y[50:]]
    weights = compute_sample_weight("balanced", y)
    centre = np.average(X, axis=0, weights=weights)
    for C, found in zip(C_GRID, predictions(LinearSvm(), X, y, None, held), strict=True):
        oracle = LinearSVC(C=C, dual=False, tol=1e-12, max_iter=10**5).fit(X - centre, y, weights)
        np.testing.assert_array_equal(found, oracle.predict(held - centre))


@pytest.mark.parametrize("shape", SHAPES)
def test_regression_is_weighted_ridge(shape):
    X, y, _ = planted(*shape)
    X, Y, weights = X.astype(float), np.column_stack([y + 100, -y]), 1.0 + np.arange(len(y)) % 3
    for C, found in zip(C_GRID, predictions(LinearSvm(), X, Y, weights, X[:5] + 1), strict=True):
        np.testing.assert_allclose(found, Ridge(alpha=0.5 / C).fit(X, Y, weights).predict(X[:5] + 1), atol=1e-7)


def test_the_later_ridges_are_on_clipped_features_of_the_same_spread():
    rng = np.random.default_rng(0)
    X, held = np.split(rng.standard_t(2, (140, 6)) * [1, 1, 1, 0.1, 0.1, 0], [100])
    Y, spread = rng.standard_normal((100, 2)), X.std(axis=0) / np.maximum(X.clip(-3, 3).std(axis=0), 1e-9)
    found = predictions(ClippedRidge(), X, Y, None, held)
    np.testing.assert_array_equal(found[:8], predictions(LinearSvm(), X, Y, None, held))
    for C, clipped in zip(C_GRID, found[8:], strict=True):
        oracle = Ridge(alpha=0.5 / C).fit(X.clip(-3, 3) * spread, Y)
        np.testing.assert_allclose(clipped, oracle.predict(held.clip(-3, 3) * spread), atol=1e-7)


def test_the_gaussian_settings_see_an_interaction():
    X = np.random.default_rng(0).standard_normal((400, 2))
    y = (X[:, 0] * X[:, 1] > 0).astype(int)
    accuracy = (predictions(LinearOrGaussian(), X[:300], y[:300], None, X[300:]) == y[300:]).mean(axis=1)
    assert accuracy[:-2].max() < 0.7
    assert accuracy[-2:].min() > 0.9


def test_the_gaussian_settings_keep_a_rare_class():
    y = (np.arange(8000) == 7) * 1
    X = np.random.default_rng(0).standard_normal((8000, 2)) + 20 * y[:, None]
    assert (predictions(LinearOrGaussian(), X, y, None, X[:10])[-2:] == y[:10]).all()


@pytest.mark.parametrize("shape", [(80, 5), (30, 60)])
def test_cox_is_scikit_survivals_with_tied_times_and_times_of_0(shape):
    X, risk, _ = planted(*shape)
    rng, X = np.random.default_rng(0), X.astype(float)
    time, event = np.floor(4 * rng.exponential(np.exp(-risk / 2))), rng.random(len(X)) < 0.7
    assert (time == 0).sum() > 2
    models = Cox().fit(X, RowData(target=Survival.of(time, event)), range(len(COX_GRID)))
    for alpha, model in zip(COX_GRID, models, strict=True):
        oracle = CoxPHSurvivalAnalysis(alpha=alpha, ties="breslow", tol=1e-14).fit(X, Surv.from_arrays(event, time))
        np.testing.assert_allclose(model.predict(X + 1).values[:, 0], oracle.predict(X + 1), atol=1e-5)
