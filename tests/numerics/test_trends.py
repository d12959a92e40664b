import numpy as np
import pytest
import scipy.sparse as sp
from scipy import stats

from dfs.engine.executor import add
from dfs.numerics import trends
from dfs.numerics.trends import Contrasts


def awkward(n_rows=400, n_columns=600):
    """Return columns of every density, with offsets, gaps and outliers."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n_rows, n_columns)) + rng.choice([0, 50], n_columns)
    X[rng.random(X.shape) < 0.003] *= 1e9
    X[rng.random(X.shape) > np.geomspace(0.01, 1.2, n_columns)] = 0
    X[rng.random(X.shape) < 0.005] = np.nan
    return X.astype(np.float32)


def distances(X):
    """Return d, column by column."""
    columns = []
    for x in X.T.astype(np.float64):
        reference = x[trends.reference_rows(range(len(x)))]
        reference = np.sort(reference[~np.isnan(reference)])
        median = reference[len(reference) // 2]
        deviations = np.sort(np.abs(reference[reference != median] - median))
        reach = 6 * deviations[len(deviations) // 2] if deviations.size else 0
        columns.append(np.nan_to_num(np.clip(x - median, -reach, reach) if reach else np.sign(x - median)))
    return np.column_stack(columns)


def sums(X, V):
    return trends.block_trends(X, X[trends.reference_rows(range(X.shape[0]))], V)


def contrasts(n_rows, rng):
    """Return a constant, two covariates, a target and its size."""
    basis = np.linalg.qr(np.column_stack([np.ones(n_rows), rng.standard_normal((n_rows, 4))]))[0]
    basis[:, 0] = np.abs(basis[:, 0])
    return Contrasts(basis * np.array([1, 1, 1, n_rows**0.5, n_rows**0.5]), 3, 1, 0)


def partial_score(x, target, given):
    x = x - given @ np.linalg.lstsq(given, x)[0]
    return (np.cbrt((x @ target) ** 2 / (x @ x)) - 7 / 9) / (2 / 9) ** 0.5


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array, sp.csc_array])
def test_scores_are_those_of_partial_correlations(form):
    X = awkward()
    given = contrasts(len(X), np.random.default_rng(1))
    found, covariates, target = trends.evidence(sums(form(X), given.vectors), given), *np.split(given.vectors, [3], 1)
    for j, d in enumerate(distances(X).T):
        if d.any():
            assert found.linear[j] == pytest.approx(partial_score(d, target[:, 0], covariates), abs=0.01)
        if len(np.unique(d)) > 10:
            expected = partial_score(d**2, target[:, 0], np.column_stack([covariates, d]))
            assert found.curved[j] == pytest.approx(expected, abs=0.02)


def test_sums_add_up_over_rows():
    X, V = awkward(), np.random.default_rng(1).standard_normal((400, 3))
    reference = X[trends.reference_rows(range(400))]
    parts = add(trends.block_trends(X[:90], reference, V[:90]), trends.block_trends(X[90:], reference, V[90:]))
    for part, whole in zip(parts, sums(X, V), strict=True):
        np.testing.assert_allclose(part, whole, atol=0.05, rtol=1e-4)


def test_the_type_and_layout_of_the_values_change_no_bit():
    rng = np.random.default_rng(0)
    V, genotypes = rng.standard_normal((400, 3)), rng.binomial(2, np.geomspace(0.005, 0.5, 600), (400, 600))
    for X in (awkward(), genotypes.astype(np.int8)):
        for other in (X.astype(np.float64), np.asfortranarray(X, np.float32)):
            np.testing.assert_equal(sums(other, V), sums(X, V))


def test_irrelevant_columns_score_as_normals():
    rng = np.random.default_rng(0)
    given = contrasts(500, rng)
    for scores in trends.evidence(sums(rng.standard_normal((500, 4000)), given.vectors), given):
        np.testing.assert_allclose(np.quantile(scores, [0.5, 0.9, 0.99]), stats.norm.ppf([0.5, 0.9, 0.99]), atol=0.2)
