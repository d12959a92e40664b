import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import scipy.sparse
import zarr
from numpy.testing import assert_array_equal

from dfs.errors import DfsError

RNG = np.random.default_rng(0)
X = RNG.normal(size=(530, 520)) * (RNG.random((530, 520)) < 0.5)
Y = np.arange(530) % 3


def _memmap(folder):
    np.save(folder / "X.npy", X)
    return np.load(folder / "X.npy", mmap_mode="r")


def _unknown_chunks(_):
    array = da.from_array(X, (100, 520))
    return array[array[:, 0] < 99]


ARRAYS = {
    "NumPy": lambda _: X,
    "Fortran order": lambda _: np.asfortranarray(X),
    "memmap": _memmap,
    "CSC": lambda _: scipy.sparse.csc_matrix(X),
    "COO": lambda _: scipy.sparse.coo_array(X),
    "misaligned Dask": lambda _: da.from_array(X, (77, 301)),
    "Dask of unknown chunks": _unknown_chunks,
    "zarr v2": lambda folder: zarr.create_array(folder / "v2.zarr", data=X, chunks=(50, 520), zarr_format=2),
    "two parts": lambda _: [X[:100], X[100:]],
}


@pytest.mark.parametrize("make", ARRAYS.values(), ids=ARRAYS)
def test_arrays(ingest, tmp_path, make):
    store = ingest(make(tmp_path), Y)
    assert_array_equal(store.X[:], X)
    assert_array_equal(store.y, Y)
    assert (store.X.chunks, store.task, store.feature_names[519]) == ((512, 512), "classification", "x519")
    assert store.sample_ids is None


def test_many_tiles_lose_nothing(ingest, monkeypatch):
    monkeypatch.setattr("dfs.store.features.STRIP", 64)
    monkeypatch.setattr("dfs.store.features.TILE_CELLS", 64 * 128)
    assert_array_equal(ingest(X, transpose=True, drop="x7").X[:], np.delete(X.T, 7, axis=1))


@pytest.mark.parametrize(
    ("given", "stored"),
    [("f4", "f4"), ("f8", "f8"), ("f2", "f4"), ("?", "f4"), ("i2", "f4"), ("i4", "f8"), ("u8", "f8"), (">f8", "f8")],
)
def test_no_precision_is_lost(ingest, given, stored):
    values = (np.abs(X[:5, :5]) * 1000).astype(given)
    store = ingest(values)
    assert store.X.dtype == stored
    assert_array_equal(store.X[:], values)


@pytest.mark.parametrize("wrap", [np.array, pd.DataFrame, lambda rows: pd.DataFrame(rows, dtype="Int64")])
def test_integers_that_float64_would_round_are_refused(ingest, wrap):
    assert ingest(wrap([[1, 2**60]])).X[0, 1] == 2**60
    with pytest.raises(DfsError, match="9007199254740993, which float64 would round"):
        ingest(wrap([[1, 2**53 + 1]]))


@pytest.mark.parametrize(
    ("y", "expected", "task"),
    [
        (["a", "b", "a"], ["a", "b", "a"], "classification"),
        (np.array([b"a", b"b", b"a"]), ["a", "b", "a"], "classification"),
        (pd.Series(["a", None, "b"]), ["a", "", "b"], "classification"),
        ([0.5, None, 2], [0.5, np.nan, 2], "regression"),
        (np.array([[1.0], [0.0], [1.0]]), [1, 0, 1], "classification"),
        (da.from_array(np.eye(3)), np.eye(3), "regression"),
    ],
)
@pytest.mark.parametrize("argument", ["target", "y"])
def test_targets_as_users_write_them(ingest, argument, y, expected, task):
    store = ingest([[1, 2], [3, 4], [5, 7]], **{argument: y})
    assert_array_equal(store.y, expected)
    assert store.task == task


def test_names_ids_and_groups_as_arrays(ingest):
    masked = np.ma.masked_equal([[1, 2], [3, 4]], 4)
    store = ingest(masked, y=[0, 1], feature_names=["a", "b"], sample_ids=[7, 8], groups=["g", "h"])
    assert_array_equal(store.X[:], [[1, 2], [3, np.nan]])
    assert store.feature_names.tolist() == ["a", "b"]
    assert (store.sample_ids.tolist(), store.groups.tolist()) == (["7", "8"], ["g", "h"])


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        (np.eye(3), {"y": [1, 2]}, "X has 3 rows but y has 2"),
        (np.eye(3), {"feature_names": ["a"]}, "1 names for 3 columns"),
        (np.eye(2), {"feature_names": ["a", "a"]}, "duplicate column names: 'a'"),
        (np.eye(2), {"y": [1, np.inf]}, "infinite in row 1"),
        (np.eye(2), {"task": "ranking"}, "choose one of"),
        (np.array([[1, 2], [3, np.inf]]), {}, "'x1' is infinite in row 1"),
        (np.ones(3), {}, "two dimensions"),
        (np.ones((0, 3)), {}, "no rows"),
        (np.eye(2) * 1j, {}, "real numbers"),
        (pd.DataFrame({"a": ["1.5", "2.5", "2.S"], "b": 1}), {}, "'a' .* as text, such as '2.S'"),
        (42, {}, "Cannot read"),
    ],
)
def test_refusals(ingest, source, options, message):
    with pytest.raises(DfsError, match=message):
        ingest(source, **options)


FRAME = pd.DataFrame(
    {
        "id": [2**62 + n for n in range(4)],
        "f": [0.1, np.nan, 3, 4],
        "count": pd.array([1, None, 3, 4], "Int64"),
        "flag": [True, False, True, True],
        "site": ["north", "south", None, "north"],
        "when": pd.date_range("2024-01-01", periods=4),
        "y": pd.Categorical(["u", "v", "u", "v"]),
    }
)


def _polars(frame):
    return pytest.importorskip("polars").from_pandas(frame)


@pytest.mark.parametrize(
    "convert",
    [pd.DataFrame, pa.table, _polars, lambda frame: _polars(frame).lazy(), lambda frame: dd.from_pandas(frame, 2)],
    ids=["pandas", "Arrow", "polars", "lazy polars", "Dask"],
)
def test_frames(ingest, convert):
    store = ingest(convert(FRAME), "y")
    assert store.feature_names.tolist() == ["f", "count", "flag", "site"]
    assert store.schema.levels[3].tolist() == ["north", "south"]
    assert_array_equal(store.X[:], [[0.1, 1, 1, 0], [np.nan, np.nan, 0, 1], [3, 3, 1, np.nan], [4, 4, 1, 0]])
    assert store.y.tolist() == list("uvuv")
    assert store.sample_ids[3] == str(2**62 + 3)
    assert "Left out (dates or times): 'when'" in store.notes


def test_a_frame_from_opensmiles_python_package(ingest):
    times = pd.to_timedelta([0, 1], "s")
    index = pd.MultiIndex.from_arrays([["a.wav", "b.wav"], times, times], names=["file", "start", "end"])
    store = ingest(pd.DataFrame({"f": np.float32([0.1, 0.2])}, index), y=[0, 1], groups="file")
    assert store.X.dtype == np.float32
    assert_array_equal(store.X[:, 0], np.float32([0.1, 0.2]))
    assert store.sample_ids.tolist() == store.groups.tolist() == ["a.wav", "b.wav"]


@pytest.mark.parametrize(("extra", "stored"), [(Y, "f4"), (Y * 1.0, "f4"), (X[:, 0], "f8")])
def test_a_frame_of_floats_with_other_columns_among_them(ingest, extra, stored):
    frame = pd.DataFrame(X.astype(np.float32)).add_prefix("f")
    frame.insert(300, "extra", extra)
    frame.insert(5, "y", np.array(["u", "v", "w"])[Y])
    store = ingest(frame, "y", drop="f9")
    assert store.X.dtype == stored
    assert_array_equal(store.X[:], frame.drop(columns=["y", "f9"]))
    assert_array_equal(store.y, frame["y"])
