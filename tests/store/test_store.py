import json
import os
import pickle
import subprocess
import sys

import numpy as np
import pytest
import scipy.sparse
import zarr
from numpy.testing import assert_array_equal

import dfs
from dfs.errors import DfsError
from dfs.store.chunks import checked
from dfs.store.source import source_of

X = np.random.default_rng(0).normal(size=(600, 520)).astype(np.float32)
Y = np.array(["u", "v"] * 300)


@pytest.fixture
def path(tmp_path):
    dfs.ingest(X, tmp_path / "s.zarr", y=Y, groups=np.arange(600) // 100, sample_ids=np.arange(600))
    return tmp_path / "s.zarr"


def flip_a_bit(file):
    content = bytearray(file.read_bytes())
    content[len(content) // 2] ^= 1
    file.write_bytes(content)


DAMAGE = {
    "flipped bit": (flip_a_bit, "damaged"),
    "truncated": (lambda file: file.write_bytes(file.read_bytes()[:-9]), "damaged"),
    "emptied": (lambda file: file.write_bytes(b""), "damaged"),
    "removed": (lambda file: file.unlink(), "missing"),
}


def test_plain_zarr_and_xarray_open_it(path):
    assert_array_equal(zarr.open_group(path, mode="r")["X"][:], X)
    dataset = pytest.importorskip("xarray").open_zarr(path, consolidated=False)
    assert dataset["X"].dims == ("sample", "feature")
    assert_array_equal(dataset["X"], X)
    assert dataset["y"].values.tolist() == Y.tolist()
    assert dataset["feature_names"].values[3] == "x3"


@pytest.mark.parametrize(("damage", "word"), DAMAGE.values(), ids=DAMAGE)
def test_a_bad_chunk_is_named_however_the_array_was_opened(path, damage, word):
    damage(path / "X/c/1/0")
    damage(path / "y/c/0")
    store = dfs.open_store(path)
    own = zarr.open_group(path, mode="r")["X"]
    for array in (store.X, pickle.loads(pickle.dumps(store.X)), checked(own)):
        assert_array_equal(array[:512], X[:512])
        with pytest.raises(DfsError, match=f"c/1/0 of .*s.zarr.* is {word}"):
            array.oindex[:, [3, 515]]
    with pytest.raises(DfsError, match=f"y/c/0 .* is {word}"):
        _ = store.y


@pytest.mark.parametrize("zarr_format", [2, 3])
def test_a_foreign_array_may_omit_chunks_but_not_hold_damaged_ones(tmp_path, zarr_format):
    array = zarr.create_array(tmp_path / "a", shape=(4, 4), chunks=(2, 4), dtype="f8", zarr_format=zarr_format)
    array[:2] = 1
    assert checked(array)[:, 0].tolist() == [1, 1, 0, 0]
    chunk = "0.0" if zarr_format == 2 else "c/0/0"
    (tmp_path / "a" / chunk).write_bytes(b"not a chunk at all")
    with pytest.raises(DfsError, match=f"Chunk {chunk} .* is damaged"):
        source_of(array).gather([0])


def test_relative_paths_survive_a_change_of_folder(path, monkeypatch):
    monkeypatch.chdir(path.parent)
    pickled = pickle.dumps([dfs.open_store("s.zarr").X, checked(zarr.open_array("s.zarr/X", mode="r"))])
    monkeypatch.chdir("/")
    for array in pickle.loads(pickled):
        assert_array_equal(array[0], X[0])


def test_a_newer_format_is_refused(path):
    metadata = json.loads((path / "zarr.json").read_text())
    metadata["attributes"]["dfs"] = {"format_version": 3}
    (path / "zarr.json").write_text(json.dumps(metadata))
    with pytest.raises(DfsError, match=r"format 3.*Upgrade dfs"):
        dfs.open_store(path)


@pytest.mark.parametrize("file", ["zarr.json", "X/zarr.json"])
@pytest.mark.parametrize(("old", "new"), [("600", "400"), ("{", "["), ('"attributes"', '"attributez"')])
def test_damaged_metadata_is_an_error(path, file, old, new):
    (path / file).write_text((path / file).read_text().replace(old, new))
    with pytest.raises(DfsError, match="damaged"):
        dfs.open_store(path)


def test_opening_a_wrong_path_creates_nothing(tmp_path):
    for opener in (dfs.open_store, dfs.FTestSelector().fit):
        with pytest.raises(DfsError, match=r"typo\.zarr"):
            opener(tmp_path / "typo.zarr")
    assert os.listdir(tmp_path) == []


def test_sparse_data_stays_small(tmp_path):
    sparse = scipy.sparse.random_array((1000, 2000), density=0.002, rng=0)
    store = dfs.ingest(sparse, tmp_path / "s.zarr")
    assert_array_equal(store.X[:], sparse.toarray())
    assert sum(file.stat().st_size for file in tmp_path.rglob("*") if file.is_file()) < store.X.nbytes / 100


def test_ingest_imports_neither_scikit_learn_nor_dask(tmp_path):
    (tmp_path / "t.csv").write_text("a,y\n1,u\n2,v\n")
    code = "import dfs, sys; dfs.ingest('t.csv', 's.zarr', 'y'); print({'sklearn', 'dask'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True) == "set()\n"
