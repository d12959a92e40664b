"""HDF5 files: plain ones, MATLAB's version 7.3, AnnData's and those of 10x Genomics."""

from typing import Any

import h5py
import numpy as np

from dfs.data.compressed import CompressedSource
from dfs.data.derived import Transposed
from dfs.errors import DfsError
from dfs.ingestion.raw_table import RawTable
from dfs.ingestion.readers.annotated import is_anndata, read_stored_anndata, vectors_of
from dfs.ingestion.readers.arrays import as_source, read_named_arrays
from dfs.ingestion.readers.tenx import read_tenx_h5, tenx_matrices
from dfs.ingestion.request import Request


def read_hdf5(path: str, source: str, request: Request) -> RawTable:
    with h5py.File(path, "r") as file:  # Tasks open these for themselves.
        if is_anndata(file):
            return read_stored_anndata(file, source, request)
        if tenx_matrices(file):
            return read_tenx_h5(file, source, request)
    file = request.open_files.enter_context(h5py.File(path, "r"))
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
        shape = (int(node.attrs["MATLAB_sparse"]), len(node["jc"]) - 1)
        return CompressedSource(vectors_of(node, ("data", "ir", "jc")), shape)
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
