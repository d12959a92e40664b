"""What format 2 adds: sparse tables, small integers, the schema and further per-row columns."""

import pickle
import tracemalloc

import dask.array as da
import numpy as np
import pytest
import zarr
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy import sparse

import dfs
from dfs.data.arrays import ArraySource
from dfs.data.dataset import Schema
from dfs.store.contents import Contents
from dfs.store.locations import Location
from dfs.store.source import source_of
from dfs.store.writer import write_store

SPARSE = sparse.random_array((700, 90), density=0.1, rng=0, format="csr", dtype=np.float32)


def files(path):
    return [file for file in path.rglob("*") if file.is_file()]


def size(path):
    return sum(file.stat().st_size for file in files(path))


@pytest.fixture(scope="module", params=["csr", "csc"])
def banded(request, tmp_path_factory):
    """A store with many bands if its source has rows, and many chunks in any case."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("dfs.store.features.BAND_VALUES", 1000)
        patch.setattr("dfs.store.features.TILE_CELLS", 1000)
        patch.setattr("dfs.store.encoding.VECTOR_CHUNK", 128)
        location = Location.of(tmp_path_factory.mktemp("banded"))
        store = write_store(Contents(ArraySource(SPARSE.asformat(request.param))), location)
    assert len(store.source.bands) == (7 if request.param == "csr" else 1)
    return store


def indexes(length):
    ends = st.lists(st.integers(0, length), min_size=2, max_size=2).map(lambda pair: range(*sorted(pair)))
    return ends | st.lists(st.integers(0, length - 1), max_size=40).map(lambda picks: np.array(picks, int))


@given(rows=indexes(700), columns=indexes(90))
def test_any_piece_of_a_sparse_store_is_sparse_and_right(banded, rows, columns):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("dfs.data.compressed._MOST_VALUES", 300)
        block = pickle.loads(pickle.dumps(banded.source.piece(rows, columns))).as_stored()
    assert_array_equal(block.toarray(), SPARSE.toarray()[np.asarray(rows, int)][:, np.asarray(columns, int)])


def test_a_sparse_store_counts_its_values(banded):
    assert banded.source.n_stored == SPARSE.nnz
    assert_array_equal(banded.source.stored_counts(), np.diff(SPARSE.tocsc().indptr))


def test_a_sparse_stores_X_is_still_a_dense_zarr_array(banded):
    dense = SPARSE.toarray()
    assert isinstance(banded.X, zarr.Array)
    assert_array_equal(banded.X[:100, :10], dense[:100, :10])
    assert_array_equal(pickle.loads(pickle.dumps(banded.X)).oindex[[699, 2], :], dense[[699, 2]])
    assert_array_equal(da.from_zarr(banded.X).compute(), dense)
    assert source_of(banded.X).n_stored == SPARSE.nnz
    with pytest.raises(ValueError, match="read-only"):
        banded.X[0] = 1


def test_size_and_files_follow_the_values_and_not_the_cells(tmp_path):
    for name, side in (("small", 3_000), ("large", 30_000)):
        dfs.ingest(sparse.random_array((side, side), density=200_000 / side**2, rng=0, dtype="f4"), tmp_path / name)
    assert len(files(tmp_path / "large")) == len(files(tmp_path / "small"))
    assert size(tmp_path / "large") < 200_000 * 9


def test_scattered_columns_are_read_in_bounded_memory(tmp_path, monkeypatch):
    monkeypatch.setattr("dfs.data.compressed._MOST_VALUES", 2**16)
    X = sparse.random_array((2000, 5000), density=0.2, rng=0, format="csc")
    piece = dfs.ingest(X, tmp_path / "s").source.piece(range(2000), np.arange(0, 5000, 100))
    tracemalloc.start()
    block = piece.as_stored()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (block != X[:, ::100]).nnz == 0
    assert peak < X.data.nbytes / 2


def test_awkward_sparse_input_is_stored_as_it_reads_and_left_unchanged(tmp_path):
    unsorted = sparse.csc_array(([1.0, 2, np.nan, 4], [2, 0, 1, 2], [0, 2, 2, 4, 4]), (3, 4))
    repeated = sparse.csc_array(([1.0, 2, 5], [1, 1, 0], [0, 3, 3, 3, 3]), (3, 4))
    for X in (unsorted, repeated, sparse.csr_array((3, 4))):
        before = X.indices.copy()
        assert_array_equal(dfs.ingest(X, tmp_path / "s").X[:], X.toarray())
        assert_array_equal(X.indices, before)
    with pytest.raises(dfs.DfsError, match="'x2' is infinite in row 1"):
        dfs.ingest(sparse.csr_array(([np.inf], ([1], [2])), (4, 3)), tmp_path / "s")


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(
    ("last", "stored"),
    [(2, "i1"), (np.nan, "i1"), (255, "u1"), (-128, "i2"), (300, "i2"), (-32768, "f8"), (0.5, "f8"), (1e30, "f8")],
)
def test_whole_numbers_take_the_smallest_type_that_holds_the_last_of_them(tmp_path, container, last, stored):
    X = np.random.default_rng(0).integers(0, 3, (1600, 5)).astype(float)
    X[-1, -1] = last
    store = dfs.ingest(container(X), tmp_path / "s")
    assert zarr.open_array(tmp_path / "s" / ("X" if container is np.asarray else "X_data"), mode="r").dtype == stored
    assert (store.X.dtype, store.n_missing) == (np.float64, np.isnan(last))
    assert_array_equal(store.X[:], X)


def test_missing_small_integers_are_missing_however_they_are_opened(tmp_path):
    X = np.array([[0, 1], [np.nan, 2], [1, 1]], np.float32)
    dfs.ingest(X, tmp_path / "s")
    assert_array_equal(source_of(zarr.open_array(tmp_path / "s/X", mode="r")).gather([0, 1]), X)
    assert_array_equal(pytest.importorskip("xarray").open_zarr(tmp_path / "s", consolidated=False)["X"], X)


@pytest.mark.parametrize("selector", [dfs.FTestSelector, dfs.RandomCCASelector])
def test_every_layout_ranks_as_the_array_does(tmp_path, selector):
    rng = np.random.default_rng(0)
    X = rng.poisson(0.5, (200, 40)).astype(float) * 50  # whose squares overflow the stored type
    y = X[:, :4].sum(axis=1) + 20 * rng.normal(size=200)
    for values in (X, np.where(rng.random(X.shape) < 0.02, np.nan, X)):
        expected = selector(4).fit(values, y)
        for container in (np.asarray, sparse.csr_array):
            store = dfs.ingest(container(values), tmp_path / "s", y=y)
            assert_array_equal(selector(4).fit(store).get_support(), expected.get_support())
            selected = expected.transform(store)
            assert selected.dtype.kind == "f"
            dense = selected.toarray() if sparse.issparse(selected) else selected.compute()
            assert_array_equal(dense, values[:, expected.get_support()])


def test_the_schema_and_every_per_row_column_come_back(tmp_path):
    columns = {
        "time": np.array([1.5, np.nan, 3]),
        "died": np.array([True, False, True]),
        "site": np.array(["a", "", "ü"], object),
        "a/b": np.arange(3),
    }
    roles = {"y": ["time"], "event": ["died"], "groups": ["site"], "covariates": ["site", "a/b"]}
    schema = Schema(np.array(["id", "colour"], object), {1: np.array(["red", "1"], object)}, {0: "identifier"})
    X = ArraySource(np.array([[7, 0], [8, np.nan], [9, 1]]))
    write_store(Contents(X, schema, columns, roles, {"time": "survival"}, "survival"), Location.of(tmp_path / "s"))
    found = dfs.open_store(tmp_path / "s").contents()
    assert (found.roles, found.task, found.schema.passed_over) == (roles, "survival", {0: "identifier"})
    assert {column: levels.tolist() for column, levels in found.schema.levels.items()} == {1: ["red", "1"]}
    for name, values in columns.items():
        assert_array_equal(found.columns[name], values, strict=True)
