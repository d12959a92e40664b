"""Arrays in memory, and files of named arrays: .npy, .npz, .mat and zarr."""

import os
import shutil
import zipfile
from collections.abc import Mapping
from typing import Any

import numpy as np

from dfs.errors import DfsError, some_of
from dfs.ingestion import limits
from dfs.ingestion.columns import Column, as_text, columns_of
from dfs.ingestion.matrices import ArrayMatrix, Transposed
from dfs.ingestion.names import matching, numbered
from dfs.ingestion.raw_table import RawTable
from dfs.ingestion.request import Request
from dfs.ingestion.spool import RawFile
from dfs.store.chunks import checked, is_zarr_array, open_arrays
from dfs.store.contents import Matrix
from dfs.store.locations import Location
from dfs.store.reader import Store

_MATRIX_NAMES = ("X", "data", "features", "fea")
_TARGET_NAMES = ("y", "label", "labels", "target", "gnd")
_PICKLED = "holds Python objects, and dfs never unpickles. Save it with a numeric or string dtype."


def as_matrix(array: Any, source: str) -> Matrix:
    if isinstance(array, Matrix):
        return array
    if is_zarr_array(array):
        array = checked(array)
    elif isinstance(array, np.memmap | np.matrix):
        array = np.asarray(array)
    elif hasattr(array, "tocsr"):
        array = array.tocsr()
    elif hasattr(array, "compute_chunk_sizes") and np.isnan(array.shape).any():
        array = array.copy().compute_chunk_sizes()
    return ArrayMatrix(array, source)


def read_array(array: Any, source: str, request: Request) -> RawTable:
    matrix = as_matrix(array, source)
    matrix = Transposed(matrix) if request.transpose else matrix
    limits.check_shape(source, matrix.shape[1], matrix.shape[0])
    return RawTable(source, numbered(matrix.shape[1]), matrix)


def read_named_arrays(arrays: Mapping[str, Any], source: str, request: Request) -> RawTable:
    """Find the features among named arrays. Those with one entry per row can be targets or groups."""
    key = _matrix_key(arrays, source, request)
    table = read_array(arrays[key], source, request)
    n_rows, width = table.values.shape
    others = {name: array for name, array in arrays.items() if name != key}
    target = _first_match(_TARGET_NAMES, list(others))
    for name, array in others.items():
        short, shape = os.path.basename(name).lower(), tuple(length for length in array.shape if length != 1)
        if short == "feature_names" and shape in ((width,), ()):
            table.names = [as_text(each) for each in _load(array).ravel()]
        elif short == "sample_ids" and shape == (n_rows,):
            table.sample_ids = Column.of(_load(array).ravel()).texts()
        elif shape == (n_rows,):
            table.vectors[name] = Column.of(_load(array).ravel())
            table.default_targets += [name] * (name == target)
            table.default_groups = name if short == "groups" else table.default_groups
        elif (
            len(shape) == 2 and shape[0] == n_rows and (name == target or matching(request.targets, [name, f"{name}0"]))
        ):
            several = columns_of(_load(array), n_rows, name)
            table.vectors |= several
            table.default_targets += list(several) * (name == target)
        elif name == target:
            table.notes.append(f"{name!r} has shape {array.shape}, but {key!r} has {n_rows:,} rows; try --transpose")
    return table


def _load(array: Any) -> np.ndarray:
    if isinstance(array, Matrix):
        return array.gather(np.arange(array.shape[1]))
    return array.toarray() if hasattr(array, "toarray") else np.asarray(array[...])


def _first_match(patterns: tuple[str, ...], names: list[str]) -> str | None:
    return next((names[index] for index in matching(patterns, names)), None)


def _matrix_key(arrays: Mapping[str, Any], source: str, request: Request) -> str:
    matrices = [name for name, array in arrays.items() if len(array.shape) == 2]
    key = _first_match((request.key.lstrip("/"),) if request.key else _MATRIX_NAMES, matrices)
    tables = [name for name in matrices if min(arrays[name].shape) > 1]
    if key is None and (request.key or len(tables) != 1):
        found = some_of((f"{name} {array.shape}" for name, array in arrays.items()), 10) or "no readable array"
        raise DfsError(f"{source} holds {found}. Name the two-dimensional array of features with --key.")
    return key or tables[0]


def _open_npy(path: str) -> Any:
    """Return the array without loading it, or None if it is pickled."""
    try:
        array = np.lib.format.open_memmap(path, mode="r")
    except ValueError as error:
        if "Python objects" in str(error):
            return None
        raise
    if array.ndim != 2 or array.dtype.kind not in "biuf" or min(array.shape) < 2:
        return array
    if array.flags.fnc:
        return Transposed(RawFile(path, array.dtype, array.shape[::-1], array.offset))
    return RawFile(path, array.dtype, array.shape, array.offset)


def read_npy(path: str, source: str, request: Request) -> RawTable:
    array = _open_npy(path)
    if array is None:
        raise DfsError(f"{source} {_PICKLED}")
    if request.is_labels:
        vectors = columns_of(_load(array), array.shape[0], "y")
        return RawTable(
            source,
            [],
            ArrayMatrix(np.empty((array.shape[0], 0)), source),
            vectors=vectors,
            default_targets=list(vectors),
        )
    if isinstance(array, np.ndarray) and array.dtype.names:
        import pandas as pd

        from dfs.ingestion.readers.frames import read_frame

        return read_frame(pd.DataFrame(array), source, request)
    return read_array(array, source, request)


def read_npz(path: str, source: str, request: Request) -> RawTable:
    limits.check_archive(source, path)
    arrays = {}
    with zipfile.ZipFile(path) as archive:
        if {"format.npy", "shape.npy", "data.npy"} <= set(archive.namelist()):
            from scipy.sparse import load_npz

            return read_array(load_npz(path), source, request)
        for member in archive.namelist():
            copy = request.scratch_file()
            with archive.open(member) as packed, open(copy, "wb") as unpacked:
                shutil.copyfileobj(packed, unpacked)
            arrays[member.removesuffix(".npy")] = _open_npy(copy)
    pickled = [name for name, array in arrays.items() if array is None]
    if needed := _first_match((*_MATRIX_NAMES, *(request.targets or _TARGET_NAMES), *request.groups), pickled):
        raise DfsError(f"{needed!r} in {source} {_PICKLED}")
    table = read_named_arrays({name: arrays[name] for name in arrays if name not in pickled}, source, request)
    table.notes += [f"Not read, because they are pickled: {some_of(pickled)}"] if pickled else []
    return table


def read_mat(path: str, source: str, request: Request) -> RawTable:
    from scipy.io import loadmat, whosmat
    from scipy.io.matlab import matfile_version

    if matfile_version(path)[0] == 2:
        from dfs.ingestion.readers.hdf5 import read_hdf5

        return read_hdf5(path, source, request)
    n_values = sum(int(np.prod(shape)) for _, shape, kind in whosmat(path) if kind != "sparse")
    limits.check_expansion(source, os.path.getsize(path), n_values)
    arrays = {}
    for name, array in loadmat(path, spmatrix=False).items():
        if name.startswith("__") or array.dtype.names:
            continue
        if array.dtype == object:  # A cell array.
            array = np.array([cell.item() if np.size(cell) == 1 else None for cell in array.ravel()], dtype=object)
        arrays[name] = np.char.rstrip(array) if array.dtype.kind == "U" else array
    return read_named_arrays(arrays, source, request)


def read_zarr(location: Location, request: Request) -> RawTable:
    with location.explaining("read"):
        found = open_arrays(location)
        return (read_named_arrays if isinstance(found, dict) else read_array)(found, str(location), request)


def read_store(store: Store, request: Request) -> RawTable:
    if request.transpose:
        raise DfsError(f"{store.location} is a store, whose rows are always samples. Leave out --transpose.")
    table = read_array(store.X, str(store.location), request)
    table.names, table.sample_ids = store.feature_names.tolist(), store.sample_ids
    table.vectors = {name: Column.of(store.column(name)) for name in store.target_names}
    table.default_targets, table.default_task = store.target_names, store.task
    if store.groups is not None:
        table.vectors[store.groups_name], table.default_groups = Column.of(store.groups), store.groups_name
    return table
