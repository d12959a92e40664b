import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.datasets import make_classification

from dfs.numerics import lfda as kernel
from dfs.numerics.lfda import AFFINITIES, lfda, lfda_memory
from tests.naive_lfda import naive_lfda, naive_scatters


def block(n, p, n_classes=3, seed=0):
    rng = np.random.default_rng(seed)
    codes = np.arange(n) % n_classes
    Z = rng.standard_normal((n, p)) + 0.5 * rng.standard_normal((n_classes, p))[codes]
    return (Z - Z.mean(axis=0)) / Z.std(axis=0), codes


@pytest.mark.parametrize("affinity", AFFINITIES)
@pytest.mark.parametrize(("n", "p", "ridge"), [(40, 6, 0.0), (40, 6, 3.0), (24, 24, 1.0), (20, 50, 2.0)])
def test_matches_the_pairwise_definition(n, p, ridge, affinity, monkeypatch):
    monkeypatch.setattr(kernel, "_RUN", 5)
    Z, codes = block(n, p)
    W, values = lfda(Z, codes, 3, affinity=affinity, n_neighbors=3, ridge=ridge)
    expected, expected_values = naive_lfda(Z, codes, 3, affinity=affinity, n_neighbors=3, ridge=ridge)
    np.testing.assert_allclose(values, expected_values, rtol=1e-5)
    np.testing.assert_allclose(W, expected * np.sign((W * expected).sum(axis=0)), atol=1e-5)


@given(st.integers(3, 14), st.integers(1, 20), st.sampled_from(AFFINITIES), st.integers(0, 99))
def test_duplicate_rows_and_tiny_classes(n, p, affinity, seed):
    rng = np.random.default_rng(seed)
    Z = rng.standard_normal((n, p))[np.r_[0, 1, rng.integers(n // 2, size=n - 2)]]
    Z -= Z.mean(axis=0)
    codes = np.r_[0, 1, rng.integers(1, 4, n - 2)]
    between, within = naive_scatters(Z, codes, affinity, 2)
    W, values = lfda(Z, codes, 1, affinity=affinity, n_neighbors=2, ridge=0.5)
    np.testing.assert_allclose(between @ W, (within + 0.5 * np.eye(p)) @ W * values, atol=1e-6)
    W, values = lfda(Z, codes, 4, affinity=affinity, n_neighbors=2, ridge=0.0)
    assert np.isfinite(W).all()
    assert (np.diff(values) <= 0).all()
    assert values[-1] >= 0


@pytest.mark.parametrize("affinity", AFFINITIES)
@pytest.mark.parametrize("ridge", [0.0, 1.0, 300.0])
@pytest.mark.parametrize(("n", "p", "n_classes"), [(90, 10, 2), (90, 10, 4), (60, 300, 2), (60, 300, 3)])
def test_a_column_equal_to_the_target_is_the_most_salient(n, p, n_classes, ridge, affinity):
    Z, codes = block(n, p, n_classes)
    Z[:, 4] = (codes - codes.mean()) / codes.std()
    W, values = lfda(Z, codes, n_classes - 1, affinity=affinity, ridge=ridge)
    assert (np.abs(W) @ np.sqrt(values)).argmax() == 4


def test_redundant_columns_give_the_same_signs_in_any_row_order():
    X, codes = make_classification(80, 12, n_informative=4, n_redundant=5, n_classes=3, random_state=0)
    Z, order = X - X.mean(axis=0), np.random.default_rng(0).permutation(80)
    W, _ = lfda(Z, codes, 2, ridge=0.0)
    np.testing.assert_allclose(lfda(Z[order], codes[order], 2, ridge=0.0)[0], W, atol=1e-5)


@pytest.mark.parametrize("shape", [(30, 8), (30, 80)])
def test_a_huge_column_does_not_drown_the_others(shape):
    Z, codes = block(*shape)
    Z[:, 0] *= 1e6
    expected = lfda(Z, codes, 2, ridge=1.0)[1]
    Z[:, 0] *= 1e6
    np.testing.assert_allclose(lfda(Z, codes, 2, ridge=1.0)[1], expected, rtol=1e-2)


@pytest.mark.parametrize(("n", "p"), [(2400, 20), (600, 400), (300, 3000)])
def test_memory_estimate_holds(n, p):
    Z, codes = block(n, p, 2)
    tracemalloc.start()
    lfda(Z, codes, 1, ridge=1.0)
    peak = tracemalloc.get_traced_memory()[1] + Z.nbytes
    tracemalloc.stop()
    assert peak <= lfda_memory(n, p, n // 2) <= 2.5 * peak
