"""HDF5 files: plain ones, MATLAB's version 7.3, and AnnData's .h5ad.

The anndata package is not used, because it holds pandas back and loads every layer.
"""

from typing import Any

import h5py
import numpy as np
from scipy.sparse import csr_array

from dfs.data.derived import Transposed
from dfs.data.source import Piece, Source, take
from dfs.errors import DfsError, some_of
from dfs.ingestion.columns import Column
from dfs.ingestion.raw_table import RawTable
from dfs.ingestion.readers.arrays import as_source, read_array, read_named_arrays
from dfs.ingestion.request import Request
from dfs.numerics.geometry import Index


class _CompressedRows(Source):
    """A CSR matrix that stays in its file."""

    def __init__(self, data: h5py.Dataset, indices: h5py.Dataset, starts: h5py.Dataset, width: int) -> None:
        self.data, self.indices, self.starts = data, indices, starts[...].astype(np.int64)
        self.shape, self.dtype = (len(self.starts) - 1, int(width)), data.dtype
        self.grain, self.n_stored = (1, self.shape[1]), len(data)

    def piece(self, rows: Index, columns: Index) -> Piece:
        return Piece(self._read, (np.asarray(rows), columns))

    def _read(self, rows: np.ndarray, columns: Index) -> csr_array:
        starts = self.starts[rows.min() : rows.max() + 2]
        stored = slice(starts[0], starts[-1])
        try:
            parts = (self.data[stored], self.indices[stored].astype(np.int64), starts - starts[0])
            block = csr_array(parts, shape=(len(starts) - 1, self.shape[1]))
            block.check_format()
        except (ValueError, OSError) as error:
            raise DfsError(
                f"The sparse matrix in {self.data.file.filename} is damaged: {error}. Save it again."
            ) from None
        return take(block, rows - rows.min(), columns)


def read_hdf5(path: str, source: str, request: Request) -> RawTable:
    file = request.open_files.enter_context(h5py.File(path, "r"))
    if "obs" in file and "var" in file:
        return _read_anndata(file, source, request)
    arrays: dict[str, Any] = {}

    def collect(name: str, node: Any) -> None:
        if "pandas_type" in node.attrs:
            raise DfsError(f"{source} was written by pandas, which pickles part of it. Save it with to_parquet.")
        if "MATLAB_class" in node.attrs:
            if not name.startswith("#") and (array := _matlab_array(node, source)) is not None:
                arrays[name] = array
        elif isinstance(node, h5py.Dataset) and node.shape and "MATLAB_sparse" not in node.parent.attrs:
            arrays[name] = node

    file.visititems(collect)
    return read_named_arrays(arrays, source, request)


def _matlab_array(node: Any, source: str) -> Any:
    """MATLAB stores arrays by columns, text as character codes, and cells as references."""
    if "MATLAB_sparse" in node.attrs:
        return Transposed(_CompressedRows(node["data"], node["ir"], node["jc"], node.attrs["MATLAB_sparse"]))
    if not isinstance(node, h5py.Dataset) or node.ndim != 2:
        return None
    if node.attrs["MATLAB_class"] == b"char":
        return np.array(["".join(map(chr, codes)).rstrip() for codes in node[...].T], dtype=object)
    if node.attrs["MATLAB_class"] == b"cell":
        cells = [_matlab_array(node.file[reference], source) for reference in node[...].ravel()]
        return np.array([cell.item() if getattr(cell, "size", 0) == 1 else None for cell in cells], dtype=object)
    if node.dtype.kind not in "biuf":
        return None
    return node[...].T if 1 in node.shape else Transposed(as_source(node))


def _read_anndata(file: h5py.File, source: str, request: Request) -> RawTable:
    layers = ["X"] * ("X" in file) + list(file.get("layers", ()))
    key = request.key or "X"
    if key not in layers:
        raise DfsError(f"{source} has no matrix {key!r}; it has {some_of(layers)}. Name one with --key.")
    if request.transpose:
        raise DfsError(f"{source} is AnnData, whose rows are always samples. Leave out --transpose.")
    node = file["X" if key == "X" else f"layers/{key}"]
    if isinstance(node, h5py.Group):
        by_rows = node.attrs["encoding-type"] == "csr_matrix"
        sparse = _CompressedRows(node["data"], node["indices"], node["indptr"], node.attrs["shape"][int(by_rows)])
        node = sparse if by_rows else Transposed(sparse)
    table = read_array(node, source, request)
    obs, var = file["obs"], file["var"]
    table.names = _annotation(var, var.attrs["_index"]).texts().tolist()
    table.sample_ids = _annotation(obs, obs.attrs["_index"]).texts()
    table.vectors = {name: _annotation(obs, name) for name in obs.attrs["column-order"]}
    return table


def _annotation(frame: h5py.Group, name: str) -> Column:
    node = frame[name]
    if isinstance(node, h5py.Dataset):
        if "categories" not in node.attrs:
            return Column.of(node[...])
        return _categorical(Column.of(frame.file[node.attrs["categories"]][...]), node)  # Before anndata 0.8.
    if "categories" in node:
        return _categorical(_annotation(node, "categories"), node["codes"])
    return Column.of(node["values"][...]).at(np.where(node["mask"][...], -1, np.arange(len(node["mask"]))))


def _categorical(categories: Column, codes: h5py.Dataset) -> Column:
    return Column.of_text(np.append(categories.texts(), "")[codes[...]], declared=True)
