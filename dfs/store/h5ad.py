"""Writing contents as an AnnData file, by that format's specification and without its package."""

from collections.abc import Mapping
from pathlib import Path

import h5py
import numpy as np
from scipy import sparse

from dfs.data.derived import float_type
from dfs.data.source import TILE_CELLS, Source
from dfs.numerics.geometry import batches
from dfs.store.contents import Contents, is_present

_INDEX = "_index"


def write_h5ad(contents: Contents, path: Path) -> None:
    """Write the features as X, sparse if they are, and every per-row column in obs.

    X holds numbers only, so a category stays as its codes, with its levels in ``uns["levels"]``.
    """
    names, sample_ids = contents.feature_names, contents.sample_ids
    if sample_ids is None:
        sample_ids = np.arange(contents.X.shape[0]).astype(str)
    with h5py.File(path, "w") as file:
        _mark(file, "anndata", "0.1.0")
        (_write_dense if contents.X.n_stored is None else _write_sparse)(file, contents.X)
        _write_frame(file.create_group("obs"), sample_ids, contents.columns)
        _write_frame(file.create_group("var"), names, {})
        if contents.schema.levels:
            for name in ("uns", "uns/levels"):
                _mark(file.create_group(name), "dict", "0.1.0")
            for column, levels in contents.schema.levels.items():
                _write_vector(file["uns/levels"], _key(names[column], file["uns/levels"]), levels)


def _mark(node: h5py.HLObject, encoding: str, version: str = "0.2.0") -> None:
    node.attrs.update({"encoding-type": encoding, "encoding-version": version})


def _write_dense(file: h5py.File, X: Source) -> None:
    n_rows, n_columns = X.shape
    _mark(dataset := file.create_dataset("X", X.shape, float_type(X.dtype)), "array")
    for rows in batches(range(n_rows), max(1, TILE_CELLS // n_columns)):
        dataset[rows.start : rows.stop] = X.piece(rows, range(n_columns)).load().astype(dataset.dtype, copy=False)


def _write_sparse(file: h5py.File, X: Source) -> None:
    n_rows, n_columns = X.shape
    _mark(group := file.create_group("X"), "csr_matrix", "0.1.0")
    group.attrs["shape"] = X.shape
    for name, dtype in (("data", float_type(X.dtype)), ("indices", np.int64), ("indptr", np.int64)):
        group.create_dataset(name, (int(name == "indptr"),), dtype, maxshape=(None,), chunks=(2**14,))
    for rows in batches(range(n_rows), max(1, n_rows * TILE_CELLS // (X.n_stored or 1))):
        block = sparse.csr_array(X.piece(rows, range(n_columns)).as_stored())
        _append(group["indptr"], block.indptr[1:].astype(np.int64) + len(group["data"]))
        _append(group["indices"], block.indices)
        _append(group["data"], block.data)


def _append(dataset: h5py.Dataset, values: np.ndarray) -> None:
    dataset.resize((len(dataset) + len(values),))
    dataset[len(dataset) - len(values) :] = values.astype(dataset.dtype, copy=False)


def _key(name: str, group: h5py.Group) -> str:
    """Return a free name that HDF5 does not take for a path."""
    key = name.replace("/", "_")
    return _key(f"{key}_", group) if key in ("", ".") or key in group else key


def _write_frame(group: h5py.Group, index: np.ndarray, columns: Mapping[str, np.ndarray]) -> None:
    _mark(group, "dataframe")
    _write_vector(group, _INDEX, index)
    keys = []
    for name, values in columns.items():
        keys.append(key := _key(name, group))
        if values.dtype.kind in "biuf":
            _write_vector(group, key, values)
        else:
            _write_categories(group.create_group(key), values)
    group.attrs.update({_INDEX: _INDEX, "column-order": np.array(keys, h5py.string_dtype())})


def _write_categories(group: h5py.Group, texts: np.ndarray) -> None:
    _mark(group, "categorical")
    group.attrs["ordered"] = False
    codes, present = np.full(len(texts), -1, np.int32), is_present(texts)
    categories, codes[present] = np.unique(texts[present], return_inverse=True)
    _write_vector(group, "categories", categories)
    _write_vector(group, "codes", codes)


def _write_vector(group: h5py.Group, name: str, values: np.ndarray) -> None:
    if values.dtype.kind in "biuf":
        _mark(group.create_dataset(name, data=values), "array")
    else:
        texts = np.array(list(map(str, values)), h5py.string_dtype())
        _mark(group.create_dataset(name, data=texts), "string-array")
