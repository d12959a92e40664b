import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import Ridge

from dfs.numerics.clipping import apply_clipping, fit_clipping
from dfs.selectors.random_cca import kernel as kernel_cca
from dfs.selectors.random_cca import stepwise
from dfs.selectors.random_cca.kernel import Kernel, Rows


def tile(n=40, m=6, n_forced=0):
    rng = np.random.default_rng(0)
    Z, F, w = rng.standard_normal((n, m)), rng.standard_normal((n, n_forced)), rng.uniform(0.5, 1.5, n)
    Q = np.column_stack([Z[:, 0] * Z[:, 1], Z[:, 2]])
    return Z, Rows(Q - w @ Q / w.sum(), F, w)


@pytest.mark.parametrize("n_forced", [0, 2])
def test_saliency_is_the_derivative_of_the_fit_by_each_columns_width(n_forced):
    Z, rows = tile(n_forced=n_forced)
    kernel, both = Kernel(sharpness=2.0, ridge=0.3, share=1.0), np.hstack([Z, rows.F])
    mean_distance = 2 * np.average(np.square(both).sum(axis=1), weights=rows.w)

    def loss(widths):
        K = np.exp(-kernel.sharpness * cdist(both, both, "sqeuclidean", w=widths) / mean_distance)
        return np.log(np.vdot(rows.Q, np.linalg.solve(K + np.diag(kernel.ridge / rows.w), rows.Q)))

    steps = 1e-6 * np.eye(both.shape[1])[:6]
    slopes = np.array([loss(1 - step) - loss(1 + step) for step in steps]) / 2e-6
    saliency = kernel_cca.tile_saliency(Z, rows, [kernel]).pooled(1)
    np.testing.assert_allclose(saliency, slopes * 6 * (rows.w @ np.square(rows.Q).sum(axis=1)), rtol=1e-5)


def test_nonlinearity_is_the_gap_between_two_leave_one_out_errors():
    Z, rows = tile(n=90, m=3)
    mean_distance, errors = 2 * np.average(np.square(Z).sum(axis=1), weights=rows.w), []
    for K in (2 * Z @ Z.T / mean_distance, np.exp(-cdist(Z, Z, "sqeuclidean") / mean_distance)):
        misses = []
        for i, rest in enumerate(~np.eye(len(Z), dtype=bool)):
            model = KernelRidge(0.3, kernel="precomputed").fit(K[rest][:, rest], rows.Q[rest], rows.w[rest])
            misses.append(np.square(model.predict(K[[i]][:, rest]) - rows.Q[i]).sum())
        errors.append(misses * rows.w / rows.w.mean())
    gap = np.mean(errors[0] - errors[1]) - 1.5 * np.std(errors[0] - errors[1]) / np.sqrt(len(Z))
    explained = np.average(np.square(rows.Q).sum(axis=1), weights=rows.w) - np.mean(errors[0])
    assert gap > 0
    assert kernel_cca.nonlinearity(Z, rows) == pytest.approx(gap / explained, rel=1e-5)


def correlations(Z):
    """Z'Z / n, in a form that uses every part of the class."""
    scale, extra = np.linspace(1, 2, Z.shape[1]), np.random.default_rng(0).standard_normal((Z.shape[1], 2))
    products = (Z.T @ Z / len(Z) + extra @ extra.T) / np.outer(scale, scale)
    return stepwise.Correlations(np.tril(products), scale, extra, extra.T)


def test_smoothing_replaces_the_targets_by_a_ridge_fit():
    Z, rows = tile()
    fitted = Ridge(0.2 * len(Z), fit_intercept=False).fit(Z[:, [4, 1, 2]], rows.Q).predict(Z[:, [4, 1, 2]])
    smoothed = stepwise.smoothed_cross(correlations(Z), Z.T @ rows.Q / len(Z), np.array([4, 1, 2]), 0.2)
    np.testing.assert_allclose(smoothed, Z.T @ fitted / len(Z))


def test_stepwise_order_matches_refitting_every_subset(monkeypatch):
    monkeypatch.setattr(stepwise, "_STEPS", 6)
    rng = np.random.default_rng(1)
    Z = rng.standard_normal((50, 12)) + rng.standard_normal((50, 1))
    gram, cross = Z.T @ Z / 50, Z.T @ (Z @ rng.standard_normal((12, 2))) / 50
    weight, bonus = rng.uniform(0.3, 1, 12), rng.uniform(0, 0.2, 12)

    def explained(S):
        return np.vdot(cross[S], np.linalg.solve(gram[np.ix_(S, S)] + 0.2 * np.eye(len(S)), cross[S])) if S else 0

    def merit(j, S):
        others = [i for i in S if i != j]
        return weight[j] * (explained([*others, j]) - explained(others)) + bonus[j]

    chosen, removed = [], []
    for _ in range(6):
        chosen.append(max(set(range(12)) - set(chosen), key=lambda j: merit(j, chosen)))
    while chosen:
        removed.append(min(chosen, key=lambda j: merit(j, chosen)))
        chosen.remove(removed[-1])
    order = stepwise.stepwise_order(correlations(Z), cross, 0.2, weight, bonus)
    assert order[:6].tolist() == removed[::-1]
    assert sorted(order) == list(range(12))


@pytest.mark.parametrize("weighted", [False, True])
def test_clipping_matches_its_definition_and_its_own_rule(weighted):
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.standard_t(5, 300), rng.standard_normal(300), rng.random(300) < 0.02])
    X[0, 1] = 1e30
    counts = rng.integers(1, 4, 300) if weighted else np.ones(300, int)
    R = X.repeat(counts, axis=0)
    mean, spread, median = R.mean(axis=0), R.std(axis=0), np.median(R[:, 1])
    reach = 6 * np.median([d for d in np.abs(R[:, 1] - median) if d])
    low, high = [mean[0] - 3 * spread[0], median - reach, 0], [mean[0] + 3 * spread[0], median + reach, 1]
    expected = (X.clip(low, high) - R.clip(low, high).mean(axis=0)) / R.clip(low, high).std(axis=0)
    Z, rule = fit_clipping(X, mean, spread, False, counts * 1.0)
    np.testing.assert_allclose(Z, expected, atol=1e-4)
    np.testing.assert_allclose(apply_clipping(X, mean, rule), expected, atol=1e-4)
