import datetime
import sys

import numpy as np
import pandas as pd
import pytest
import scipy.io
import scipy.sparse
import zarr
from numpy.testing import assert_array_equal

import dfs
from dfs.errors import DfsError

X = np.array([[0.1, 0, 3], [0, 5.5, 0], [7, 0, 0], [0, 1e-30, 2]])
Y = np.array([1, 0, 1, 0])
NAMES = ["a", "b", "c"]


def _hdf5(path, **options):
    return pytest.importorskip("h5py").File(path, "w", **options)


def write_hdf5(path):
    with _hdf5(path) as file:
        file.create_dataset("set/values", data=X, chunks=(1, 3), compression="gzip")
        file["y"], file["feature_names"] = Y, NAMES


def write_matlab_73(path):
    with _hdf5(path, userblock_size=512) as file:
        file["X"], file["Y"] = X.T, Y[None, :] * 1.0
        file["X"].attrs["MATLAB_class"] = file["Y"].attrs["MATLAB_class"] = np.bytes_("double")
    with open(path, "r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")


def write_zarr_group(path):
    group = zarr.open_group(path, mode="w")
    group["X"], group["y"] = X, Y


def write_parquet_folder(path):
    path.mkdir()
    frame = pd.DataFrame(X, columns=NAMES).assign(y=Y)
    frame[:2].to_parquet(path / "part.0.parquet", index=False)
    frame[2:].to_parquet(path / "part.1.parquet", index=False)


WRITERS = {
    "t.npz": lambda path: np.savez_compressed(path, X=X, y=Y, feature_names=NAMES),
    "fortran.npz": lambda path: np.savez(path, anything=np.asfortranarray(X), y=Y),
    "t.mat": lambda path: scipy.io.savemat(path, {"X": X, "Y": Y, "feature_names": np.array(NAMES, object)}),
    "sparse.mat": lambda path: scipy.io.savemat(path, {"fea": scipy.sparse.csc_matrix(X), "y": Y[:, None]}),
    "v73.mat": write_matlab_73,
    "t.h5": write_hdf5,
    "group.zarr": write_zarr_group,
    "t.parquet": lambda path: pd.DataFrame(X, columns=NAMES).assign(y=Y).to_parquet(path),
    "folder.parquet": write_parquet_folder,
    "dfs.zarr": lambda path: dfs.ingest(X, path, y=Y),
}


@pytest.mark.parametrize("name", WRITERS)
def test_binary_formats(ingest, tmp_path, name):
    WRITERS[name](tmp_path / name)
    store = ingest(tmp_path / name, "y" if "parquet" in name else None)
    assert_array_equal(store.X[:], X)
    assert_array_equal(store.y, Y)
    assert store.feature_names.tolist() == (NAMES if name.startswith(("t.", "folder")) else ["x0", "x1", "x2"])


@pytest.mark.parametrize("name", ["t.npz", "t.mat", "t.h5", "t.parquet"])
def test_a_truncated_file_is_a_clear_error(ingest, tmp_path, name):
    WRITERS[name](path := tmp_path / name)
    path.write_bytes(path.read_bytes()[:200])
    with pytest.raises(DfsError, match=rf"{name} cannot be read"):
        ingest(path, "y")


def test_matlab_73_with_a_sparse_matrix_and_a_cell_array_of_labels(ingest, tmp_path):
    write_matlab_73(path := tmp_path / "t.mat")
    h5py = pytest.importorskip("h5py")
    with h5py.File(path, "r+") as file:
        del file["X"], file["Y"]
        sparse = scipy.sparse.csc_array(X)
        file["X/data"], file["X/ir"], file["X/jc"] = sparse.data, np.uint64(sparse.indices), np.uint64(sparse.indptr)
        file["X"].attrs.update(MATLAB_class=np.bytes_("double"), MATLAB_sparse=np.uint64(len(X)))
        for label in ("up", "down"):
            file[f"#refs#/{label}"] = np.uint16([[ord(letter)] for letter in label])
            file[f"#refs#/{label}"].attrs["MATLAB_class"] = np.bytes_("char")
        cells = [[file[f"#refs#/{label}"].ref for label in ("up", "down", "up", "up")]]
        file.create_dataset("y", data=cells, dtype=h5py.ref_dtype)
        file["y"].attrs["MATLAB_class"] = np.bytes_("cell")
    store = ingest(path)
    assert_array_equal(store.X[:], X)
    assert store.y.tolist() == ["up", "down", "up", "up"]


def test_files_of_one_matrix(ingest, tmp_path):
    np.save(tmp_path / "X.npy", X.T)
    scipy.sparse.save_npz(tmp_path / "X.npz", scipy.sparse.csr_array(X))
    zarr.create_array(tmp_path / "X.zarr", data=X)
    for name in ("X.npy", "X.npz", "X.zarr"):
        assert_array_equal(ingest(tmp_path / name, y=Y, transpose=name == "X.npy").X[:], X)


def test_several_matrices_need_a_key(ingest, tmp_path):
    np.savez(path := tmp_path / "t.npz", raw=X, scaled=2 * X, y=Y, groups=[5, 5, 6, 6], age=X[:, 0])
    with pytest.raises(DfsError, match=r"'raw \(4, 3\)'.*--key"):
        ingest(path)
    store = ingest(path, "age", key="scaled")
    assert_array_equal(store.X[:], 2 * X)
    assert_array_equal(store.y, X[:, 0])
    assert store.groups.tolist() == [5, 5, 6, 6]


def test_pickles_are_never_loaded(ingest, tmp_path):
    np.save(tmp_path / "t.npy", X.astype(object))
    np.savez(tmp_path / "t.npz", X=X, y=Y.astype(object))
    pd.DataFrame(X).to_pickle(tmp_path / "t.pkl")
    for name in ("t.npy", "t.npz", "t.pkl"):
        with pytest.raises(DfsError, match="pickle"):
            ingest(tmp_path / name)


@pytest.mark.parametrize("layout", ["dense", "csr", "csc"])
def test_anndata(ingest, tmp_path, layout):
    with _hdf5(path := tmp_path / "t.h5ad") as file:
        if layout == "dense":
            file["X"] = X
        else:
            sparse = scipy.sparse.csr_array(X).asformat(layout)
            file["X/data"], file["X/indices"], file["X/indptr"] = sparse.data, sparse.indices, sparse.indptr
            file["X"].attrs.update({"encoding-type": f"{layout}_matrix", "shape": X.shape})
        file["var/_index"], file["obs/cell"] = NAMES, list("pqrs")
        file["obs/kind/categories"], file["obs/kind/codes"] = ["B", "T"], [1, 0, -1, 1]
        file["obs/batch/values"], file["obs/batch/mask"] = [1, 1, 2, 2], [False] * 4
        file["var"].attrs["_index"] = "_index"
        file["obs"].attrs.update({"_index": "cell", "column-order": ["kind", "batch"]})
    store = ingest(path, "kind", groups="batch")
    assert_array_equal(store.X[:], X)
    assert (store.y.tolist(), store.groups.tolist()) == (["T", "B", "", "T"], [1, 1, 2, 2])
    assert (store.feature_names.tolist(), store.sample_ids.tolist()) == (NAMES, list("pqrs"))


def test_excel(ingest, tmp_path):
    pytest.importorskip("python_calamine")
    workbook = pytest.importorskip("openpyxl").Workbook()
    workbook.active.append(["Read me first"])
    sheet = workbook.create_sheet("Data")
    for row in [[None, "Results"], [], [None, "id", *NAMES, "day", "y"]]:
        sheet.append(row)
    for number, (values, label) in enumerate(zip(X.tolist(), Y.tolist(), strict=True)):
        sheet.append([None, number, *values, datetime.date(2024, 1, 1 + number), label])
    workbook.save(path := tmp_path / "t.xlsx")
    store = ingest(path, "y")
    assert_array_equal(store.X[:], X)
    assert (store.y.tolist(), store.sample_ids.tolist()) == (Y.tolist(), list("0123"))

    workbook.copy_worksheet(sheet)["D5"] = "5,5 m"
    workbook.save(path)
    with pytest.raises(DfsError, match="--key"):
        ingest(path, "y")
    with pytest.raises(DfsError, match=r"line 5, column 3 \('b'\)"):
        ingest(path, "y", key="data copy")


def test_a_missing_reader_gives_the_install_command(ingest, saved, monkeypatch):
    monkeypatch.setitem(sys.modules, "python_calamine", None)
    with pytest.raises(DfsError, match="pip install python-calamine"):
        ingest(saved(b"", "t.xlsx"))


@pytest.mark.usefixtures("tiny_blocks")
def test_svmlight(ingest, saved):
    first = saved("# note\n-1\n+1 1:0.1 3:2 # clip\n-1 2:5\n", "first")
    store = ingest([first, saved("1 4:9\n", "second")])
    assert store.X[:].tolist() == [[0, 0, 0, 0], [0.1, 0, 2, 0], [0, 5, 0, 0], [0, 0, 0, 9]]
    assert (store.feature_names.tolist(), store.y.tolist()) == (["1", "2", "3", "4"], [-1, 1, -1, 1])
    store = ingest(saved("0.5 qid:3 0:1\n1.5 qid:4 1:2\n", "ranked"))
    assert (store.X[:].tolist(), store.groups.tolist()) == ([[1, 0], [0, 2]], [3, 4])
    assert "have a qid" in ingest(saved("0.5 qid:3 0:1\n1.5 1:2\n", "some")).notes[0]


@pytest.mark.parametrize(("row", "message"), [("1 1:x", "line 3"), ("1 2000000000:1", "the limit is")])
def test_svmlight_refusals(ingest, saved, row, message):
    with pytest.raises(DfsError, match=message):
        ingest(saved(f"1 1:1\n0 1:2\n{row}\n0 1:3\n", "t.svm"))


def test_paths_that_are_no_table(ingest, tmp_path):
    with pytest.raises(DfsError, match="does not exist"):
        ingest(tmp_path / "absent.csv")
    with pytest.raises(DfsError, match="is a folder"):
        ingest(tmp_path)
