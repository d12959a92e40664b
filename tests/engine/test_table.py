"""The passes over a table, dense and sparse, against plain NumPy."""

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st

import dfs
from dfs.data import grid
from dfs.data.arrays import ArraySource
from dfs.data.coded import MissingCoded
from dfs.engine.blocks import copy_blocks
from dfs.engine.session import open_executor
from dfs.engine.table import cross_products, measure, project
from dfs.numerics.moments import find_copies
from dfs.numerics.trends import Contrasts


@pytest.fixture(autouse=True)
def small_slabs(monkeypatch):
    monkeypatch.setattr(grid, "_LEAST_VALUES", 2000)
    monkeypatch.setattr(grid, "_WIDEST_SPARSE", 512)
    monkeypatch.setattr(grid, "_ROW_NUMBERS", 1)
    monkeypatch.setattr(grid, "TALLEST_SLAB", 512)


def awkward():
    rng = np.random.default_rng(0)
    X = np.where(rng.random((700, 900)) < 0.03, rng.exponential(size=(700, 900)), 0)
    X[rng.random(X.shape) < 0.002] = np.nan
    X[:, 0], X[:, 1], X[:, 2], X[:, 3] = 0.1, np.nan, 0, 1e9 + rng.standard_normal(700)
    X[:, 4], X[:, 5] = 3 * X[:, 10], 1 - X[:, 11]
    return X


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array, sp.csc_array])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("on_cluster", [False, True])
def test_passes_agree_with_dense_arithmetic(form, weighted, on_cluster, client):
    X, rng = awkward(), np.random.default_rng(1)
    weights = rng.uniform(1, 3, 700) if weighted else None
    V, W, columns = rng.standard_normal((700, 3)), rng.standard_normal((900, 2)), np.arange(3, 900, 2)
    with open_executor(client if on_cluster else None) as executor:
        table = measure(executor, ArraySource(form(X)), weights, vectors=V)
        cross = cross_products(executor, table, columns, V)
        projected = project(executor, table.source, table.scaling(standardized=True), W)

    masked = np.ma.masked_invalid(X)
    mean = np.ma.average(masked, axis=0, weights=weights)
    centred = (masked - mean).filled(0)
    centred[:, 0] = 0
    spread = np.sqrt(np.average(centred**2, axis=0, weights=weights))
    Z = centred / np.where(spread > 0, spread, 1)
    np.testing.assert_allclose(table.mean, mean.filled(0), rtol=1e-12)
    np.testing.assert_allclose(table.spread, spread, rtol=1e-6)  # so a constant has exactly none
    np.testing.assert_array_equal(table.missing, np.isnan(X).sum(axis=0))
    np.testing.assert_allclose(table.products, Z.T @ V, atol=1e-3)
    np.testing.assert_allclose(cross, Z[:, columns].T @ V, atol=1e-3)
    np.testing.assert_allclose(projected, Z @ W, atol=1e-4)
    copy_of = 3 + find_copies(table.signature[:, 3:])
    assert {3 + j: first for j, first in enumerate(copy_of) if first >= 3} == {10: 4, 11: 5}


@pytest.mark.parametrize("form", [sp.csr_array, sp.csc_array])
def test_infinity_among_stored_values_is_named(form):
    X = awkward()
    X[[600, 650], 700] = np.inf
    with open_executor() as executor, pytest.raises(dfs.DfsError, match="infinity in row 600, column 700"):
        measure(executor, ArraySource(form(X)))


def test_values_stored_twice_add_up_and_are_left_as_they_were():
    X = sp.csr_array(([1.0, 2.0, 5.0], [0, 0, 1], [0, 2, 3, *[3] * 8]), shape=(10, 4))
    with open_executor() as executor:
        np.testing.assert_allclose(measure(executor, ArraySource(X)).spread, X.toarray().std(axis=0))
    assert X.nnz == 3


@pytest.mark.parametrize("gaps", [None, "nan", "coded"])
@pytest.mark.parametrize("weighted", [False, True])
def test_genotypes_are_tallied_to_the_same_statistics_and_evidence(gaps, weighted):
    rng = np.random.default_rng(0)
    X = rng.binomial(2, np.geomspace(0.004, 0.9, 300), (4500, 300)).astype(np.float32 if gaps else np.int8)
    if gaps:
        X[rng.random(X.shape) < 0.05] = X[:20, 9] = np.nan
    X[:, 299], X[:, 200], X[:, 9] = 2 - X[:, 3], X[:, 100], 0 * X[:, 9] + 1
    weights = rng.uniform(1, 2, 4500) if weighted else None
    contrasts = Contrasts(np.column_stack([np.full(4500, 4500**-0.5), rng.standard_normal((4500, 2))]), 1, 1, 0)
    source = ArraySource(X)
    if gaps == "coded":
        source = MissingCoded(ArraySource(np.nan_to_num(X, nan=-127).astype(np.int8)), -127)
    with open_executor() as executor:
        found, plain = (measure(executor, each, weights, contrasts=contrasts) for each in (source, ArraySource(X + 5)))
    np.testing.assert_allclose(found.mean + 5, plain.mean, rtol=1e-10)
    np.testing.assert_allclose(found.spread, plain.spread, rtol=1e-10)
    np.testing.assert_array_equal(found.missing, plain.missing)
    np.testing.assert_allclose(np.delete(found.evidence, 9, 1), np.delete(plain.evidence, 9, 1), atol=0.01)
    assert {j: first for j, first in enumerate(find_copies(found.signature)) if first >= 0} == {200: 100, 299: 3}


def test_slabs_follow_the_stored_values():
    share = 0.9 / np.arange(1, 401)  # as words have, most frequent first
    X = sp.csc_array(np.random.default_rng(0).random((500, 400)) < 4 * share)
    slabs = grid.slabs_of(ArraySource(X))
    counts = [X[:, run.start : run.stop].nnz for run in slabs.columns]
    assert sum(counts) == X.nnz
    assert max(counts) < 2000 + 500
    assert len(slabs.columns[0]) < len(slabs.columns[-1]) / 20


indices = st.one_of(
    st.lists(st.integers(0, 29), min_size=1, max_size=20).map(np.array),
    st.tuples(st.integers(0, 14), st.integers(15, 30)).map(lambda ends: range(*ends)),
)


@given(indices, indices)
def test_a_sparse_copy_gives_any_piece_and_stays_sparse(rows, columns):
    X, parts = sp.random_array((30, 30), density=0.2, format="csr", rng=0), [range(7), range(7, 9), range(9, 30)]
    with open_executor(n_jobs=1) as executor:
        piece = copy_blocks(executor, ArraySource(X), parts, parts).piece(rows, columns).as_stored()
    np.testing.assert_array_equal(piece.toarray(), X.toarray()[np.ix_(rows, columns)])


def test_empty_cells_are_never_filled_in(monkeypatch):
    monkeypatch.undo()
    X, filled = sp.random_array((100_000, 100_000), density=1e-5, format="csr", rng=0), []
    for kind in (sp.csr_array, sp.csc_array):
        monkeypatch.setattr(kind, "toarray", lambda X, real=kind.toarray: filled.append(np.prod(X.shape)) or real(X))
    dfs.FTestSelector().fit(X, np.arange(100_000) % 2)
    assert 0 < sum(filled) < X.nnz
