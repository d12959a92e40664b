import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.kernel_ridge import KernelRidge
from sklearn.preprocessing import scale

from dfs.numerics.clipping import apply_clipping, fit_clipping
from dfs.selectors.random_cca import kernel as kernel_cca
from dfs.selectors.random_cca import stepwise
from dfs.selectors.random_cca.kernel import Kernel, Rows, Sample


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


@pytest.mark.parametrize("rivals", [[2], [0, 3]])
def test_nonlinear_gain_is_the_gap_to_the_rivals_best_leave_one_out_error(rivals):
    Z, rows = tile(n=90, m=4)

    def errors(columns, is_linear):
        X = Z[:, columns]
        mean_distance = 2 * np.average(np.square(X).sum(axis=1), weights=rows.w)
        K = 2 * X @ X.T / mean_distance if is_linear else np.exp(-cdist(X, X, "sqeuclidean") / mean_distance)
        misses = []
        for i, rest in enumerate(~np.eye(len(X), dtype=bool)):
            model = KernelRidge(0.3, kernel="precomputed").fit(K[rest][:, rest], rows.Q[rest], rows.w[rest])
            misses.append(np.square(model.predict(K[[i]][:, rest]) - rows.Q[i]).sum())
        return misses * rows.w / rows.w.mean()

    gaps = min(errors(rivals, True), errors(rivals, False), key=sum) - errors([0, 1, 2], False)
    sure = gaps.mean() - 1.5 * gaps.std() / np.sqrt(len(Z))
    assert sure > 0
    bands = [np.arange(len(Z))]
    assert kernel_cca.nonlinear_gain(Sample(Z, rows), bands, np.arange(3), np.array(rivals)) == pytest.approx(
        sure, rel=1e-5
    )
    assert kernel_cca.nonlinear_gain(Sample(Z, rows), bands, np.array(rivals), np.arange(3)) == 0


def test_curved_columns_are_neither_straight_nor_merely_skewed():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.standard_normal((2000, 4)), rng.exponential(size=2000), rng.random((2000, 200)) < 0.01])
    y = np.abs(X[:, 1]) + X[:, 3] ** 2 + X[:, [0, 4, 5]] @ [1, 1, 5] + rng.standard_normal(2000)
    rows = Rows(scale(y)[:, None], np.empty((2000, 0)), np.ones(2000))
    assert kernel_cca.curved_columns(scale(X), rows, 205).tolist() == [3, 1]


def test_only_rows_that_agree_in_every_column_and_target_are_merged():
    Z = np.eye(400, dtype=np.float32)[np.r_[:400, 200, 200, 7]]
    Z[400, 0] = -0.0
    rows = Rows(np.r_[np.zeros(402), 1][:, None], np.empty((403, 0)), np.ones(403))
    merged = kernel_cca.merge_repeated_rows(Z, rows)
    np.testing.assert_array_equal(merged.Z, Z[np.r_[:400, 7]])
    np.testing.assert_allclose(merged.rows.w / merged.rows.w[0], np.where(np.arange(401) == 200, 3, 1), rtol=1e-6)


def correlations(Z):
    """Z'Z / n, in a form that uses every part of the class."""
    units, extra = np.linspace(1, 2, Z.shape[1]), np.random.default_rng(0).standard_normal((Z.shape[1], 2))
    products = (Z.T @ Z / len(Z) + extra @ extra.T) / np.outer(units, units)
    return stepwise.Correlations(np.tril(products), units, extra, extra.T)


@pytest.mark.parametrize("n_revised", [0, 4, 99])
@pytest.mark.parametrize("width", [1, 2])
def test_stepwise_order_matches_refitting_every_subset(n_revised, width):
    rng = np.random.default_rng(1)
    Z = rng.standard_normal((50, 12)) + rng.standard_normal((50, 1))
    gram, cross = Z.T @ Z / 50, Z.T @ (Z @ rng.standard_normal((12, 2))) / 50
    weight, bonus, ridges = rng.uniform(0.3, 1, 12), rng.uniform(0, 0.2, 12), np.linspace(0.1, 0.6, 6)

    def explained(S, ridges):
        return np.vdot(cross[S], np.linalg.solve(gram[np.ix_(S, S)] + np.diag(ridges[: len(S)]), cross[S])) if S else 0

    def gain(feature):
        held = np.ravel(chosen).tolist()
        gains = [explained([*held, j], ridges) - explained(held, ridges) for j in feature]
        return weight[feature] @ gains + bonus[feature].sum()

    def loss(feature):
        held = np.ravel(chosen).tolist()
        losses = [explained(held, even) - explained([i for i in held if i != j], even) for j in feature]
        return weight[feature] @ losses + bonus[feature].sum()

    features, chosen, removed = np.arange(12).reshape(width, -1).T.tolist(), [], []
    for _ in range(6 // width):
        chosen.append(max((each for each in features if each not in chosen), key=gain))
    chosen, later = chosen[: n_revised // width], chosen[n_revised // width :]
    even = np.full(6, ridges[: n_revised or 1].mean())
    while chosen:
        removed.append(min(chosen, key=loss))
        chosen.remove(removed[-1])
    merits = stepwise.Merits(weight, bonus, np.arange(12) % (12 // width))
    order = stepwise.stepwise_order(correlations(Z), cross, stepwise.Steps(ridges, merits, n_revised))
    assert order[:6].reshape(-1, width).tolist() == removed[::-1] + later
    assert sorted(order) == list(range(12))


@pytest.mark.parametrize("n_revised", [0, 6])
def test_joint_order_goes_by_the_mean_of_the_gains_of_separate_fits(n_revised):
    rng, shares = np.random.default_rng(2), [0.7, 0.3]
    tables = rng.standard_normal((2, 50, 12)) + rng.standard_normal((2, 50, 1))
    fits = [stepwise.Moments(Z.T @ Z / 50, Z.T @ (Z @ rng.standard_normal((12, 1))) / 50) for Z in tables]
    weight, bonus, ridges = rng.uniform(0.3, 1, 12), rng.uniform(0, 0.2, 12), np.linspace(0.1, 0.6, 6)

    def explained(S, ridges):
        solved = [np.linalg.solve(gram[np.ix_(S, S)] + np.diag(ridges[: len(S)]), cross[S]) for gram, cross in fits]
        return np.dot(shares, [np.vdot(fit.cross[S], slopes) for fit, slopes in zip(fits, solved, strict=True)])

    def merit(j, ridges):
        others = [i for i in chosen if i != j]
        return weight[j] * (explained([*others, j], ridges) - explained(others, ridges)) + bonus[j]

    chosen, removed = [], []
    for _ in range(6):
        chosen.append(max(set(range(12)) - set(chosen), key=lambda j: merit(j, ridges)))
    for _ in range(n_revised):
        removed.append(min(chosen, key=lambda j: merit(j, np.full(6, ridges.mean()))))
        chosen.remove(removed[-1])
    steps = stepwise.Steps(ridges, stepwise.Merits(weight, bonus, np.arange(12)), n_revised)
    order = stepwise.joint_order(fits, shares, steps)
    assert order[:6].tolist() == chosen + removed[::-1]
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
