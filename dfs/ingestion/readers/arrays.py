"""Arrays in memory, and files of named arrays: .npy, .npz, .mat and zarr."""

import base64
import os
import shutil
import zipfile
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from dfs.data.arrays import ArraySource, DaskSource, SlicedSource, file_of, plain_array
from dfs.data.derived import Packing, Transposed, Unpacked
from dfs.data.source import Container, Source
from dfs.errors import DfsError, some_of
from dfs.ingestion import limits
from dfs.ingestion.columns import Column, Levels, as_text, columns_of, library_of
from dfs.ingestion.plink_codes import with_missing_genotypes
from dfs.ingestion.raw_table import RawTable
from dfs.ingestion.request import Numbered, Request, matching
from dfs.numerics.geometry import SLAB
from dfs.store.contents import Contents
from dfs.store.locations import Location

_MATRIX_NAMES = ("X", "data", "features", "fea")
_TARGET_NAMES = ("y", "label", "labels", "target", "gnd")
_PACKING: dict[str, list[float]] = {"_FillValue": [], "missing_value": [], "scale_factor": [1], "add_offset": [0]}
_PICKLED = "holds Python objects, and dfs never unpickles. Save it with a numeric or string dtype."


def as_source(array: Any) -> Source:
    """Wrap a NumPy, SciPy, Dask, zarr or HDF5 array, without copying what is already a plain or compressed table."""
    if isinstance(array, Source):
        return array
    if sparse.issparse(array) and array.ndim == 2:
        # A slice across the stored lines scans them whole. Where that costs more than a dense slab, a copy pays.
        stays = array.format in ("csr", "csc") and array.nnz <= SLAB * len(array.indptr)
        by_columns = array.format == "csc" if stays else array.shape[1] > array.shape[0]
        return ArraySource(sparse.csc_array(array) if by_columns else sparse.csr_array(array))
    if isinstance(array, np.ndarray):
        return ArraySource(array if isinstance(array, np.memmap) else plain_array(array))
    if library_of(array) == "dask" and array.name.startswith("from-zarr-"):
        # Nothing was done to it, and dfs reads the zarr array itself in half the time.
        array = array.dask.get(f"original-{array.name}", array)
    if library_of(array) == "dask":
        if type(array._meta) is not np.ndarray:  # masked or sparse chunks
            array = array.map_blocks(plain_array, meta=plain_array(array._meta))
        return DaskSource(array.copy().compute_chunk_sizes() if np.isnan(array.shape).any() else array)
    if library_of(array) == "zarr":
        from dfs.store.source import source_of

        return source_of(array)
    return SlicedSource(array)


def read_array(array: Any, source: str, request: Request) -> RawTable:
    values, notes = as_source(array), []
    if isinstance(values, Container) and (packing := _packing(values.array)):
        values, notes = Unpacked(values, packing), [f"Decoded the values: {packing}"]
    values = with_missing_genotypes(values, notes)
    values = Transposed(values) if request.transpose else values
    return RawTable(source, Numbered(values.shape[1]), values, notes=notes)


def _packing(array: Any) -> Packing | None:
    """Return the attributes by which netCDF and xarray mark missing values and pack floats into integers."""
    attributes = dict(getattr(array, "attrs", {}))
    if "_ARRAY_DIMENSIONS" in attributes and getattr(array, "fill_value", None) is not None:  # zarr's format 2
        attributes.setdefault("_FillValue", array.fill_value)
    if isinstance(fill := attributes.get("_FillValue"), str):  # JSON has no NaN, so xarray encodes any float.
        attributes["_FillValue"] = np.frombuffer(base64.b64decode(fill), "<f8") if fill.endswith("=") else float(fill)
    numbers = {name: np.ravel(attributes[name]).tolist() for name in _PACKING if attributes.get(name) is not None}
    fills, others, [scale], [offset] = (numbers.get(name, default) for name, default in _PACKING.items())
    packing = Packing(tuple(each for each in fills + others if each == each), scale, offset)
    return None if packing == Packing() else packing


def read_named_arrays(arrays: Mapping[str, Any], source: str, request: Request) -> RawTable:
    """Find the features among named arrays. Those with one entry per row can be targets or groups."""
    key = _matrix_key(arrays, source, request)
    table = replace(read_array(arrays[key], source, request), has_key=True)
    n_rows, width = table.values.shape
    others = {name: array for name, array in arrays.items() if name != key}
    if _first_match(_MATRIX_NAMES, list(arrays)) not in (None, key):  # Later data must not fall back on that one.
        table.matrix = key
    if not request.key and any(len(array.shape) == 2 and min(array.shape) > 1 for array in others.values()):
        table.notes.append(f"Took the array {key!r} of {source} for the features (--key says otherwise)")
    target = _first_match(_TARGET_NAMES, list(others))
    for name, array in others.items():
        short, shape = os.path.basename(name).lower(), tuple(length for length in array.shape if length != 1)
        if short == "feature_names" and shape in ((width,), ()):
            table.names = [as_text(each) for each in _load(array).ravel()]
        elif short == "sample_ids" and shape == (n_rows,):
            table.sample_ids = Column.of(_load(array).ravel()).texts()
        elif shape == (n_rows,):
            table.vectors[name] = Column.of(_load(array).ravel())
            if name == target or short == "groups":
                table.defaults["y" if name == target else "groups"] = [name]
        elif (
            len(shape) == 2 and shape[0] == n_rows and (name == target or matching(request.targets, [name, f"{name}0"]))
        ):
            several = columns_of(_load(array), n_rows, name)
            table.vectors |= several
            table.defaults |= {"y": list(several)} if name == target else {}
        elif name == target:
            table.notes.append(f"{name!r} has shape {array.shape}, but {key!r} has {n_rows:,} rows; try --transpose")
    return table


def _load(array: Any) -> np.ndarray:
    if isinstance(array, Source):
        return array.gather(np.arange(array.shape[1]))
    values = array.toarray() if sparse.issparse(array) else np.array(array[...])  # A copy leaves no file mapped.
    packing = _packing(array) if values.dtype.kind in "iuf" else None
    return packing.apply(values) if packing else values


def _first_match(patterns: tuple[str, ...], names: list[str]) -> str | None:
    return next((names[index] for index in matching(patterns, names)), None)


def _matrix_key(arrays: Mapping[str, Any], source: str, request: Request) -> str:
    matrices = [name for name, array in arrays.items() if len(array.shape) == 2]
    if not request.key and request.matrix in matrices:
        return request.matrix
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
    if array.ndim == 2 and array.dtype.kind in "biuf" and min(array.shape) > 1:
        return file_of(array)
    # No map may outlast the file. Of more dimensions, only the shape is ever used.
    return np.array(array) if array.squeeze().ndim < 3 else np.broadcast_to(np.zeros((), array.dtype), array.shape)


def read_npy(path: str, source: str, request: Request) -> RawTable:
    array = _open_npy(path)
    if array is None:
        raise DfsError(f"{source} {_PICKLED}")
    if request.is_labels:
        vectors = columns_of(_load(array), None, "y")
        nothing = ArraySource(np.empty((array.shape[0], 0)))
        return RawTable(source, [], nothing, vectors=vectors, defaults={"y": [*vectors]})
    if isinstance(array, np.ndarray) and array.dtype.names:
        from dfs.ingestion.readers.frames import read_records

        return read_records(array, source, request)
    return read_array(array, source, request)


def read_npz(path: str, source: str, request: Request) -> RawTable:
    limits.check_archive(source, path)
    arrays = {}
    with zipfile.ZipFile(path) as archive:
        if {"format.npy", "shape.npy", "data.npy"} <= set(archive.namelist()):
            return read_array(sparse.load_npz(path), source, request)
        for member in archive.namelist():
            copy = request.scratch_file()
            _unpack(archive, member, copy)
            arrays[member.removesuffix(".npy")] = _open_npy(copy)
    pickled = [name for name, array in arrays.items() if array is None]
    if needed := _first_match((*_MATRIX_NAMES, *(request.targets or _TARGET_NAMES), *request.groups), pickled):
        raise DfsError(f"{needed!r} in {source} {_PICKLED}")
    table = read_named_arrays({name: arrays[name] for name in arrays if name not in pickled}, source, request)
    table.notes += [f"Not read, because they are pickled: {some_of(pickled)}"] if pickled else []
    return table


def _unpack(archive: zipfile.ZipFile, member: str, path: str) -> None:
    with (
        archive.open(member) as packed,
        Location(path).explaining("write the temporary file"),
        open(path, "wb") as file,
    ):
        shutil.copyfileobj(packed, file)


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
    from dfs.store.chunks import open_arrays

    with location.explaining("read"):
        found = open_arrays(location)
        return (read_named_arrays if isinstance(found, dict) else read_array)(found, str(location), request)


def read_contents(contents: Contents, source: str, request: Request) -> RawTable:
    """Read a store's contents, or a table that is already open."""
    request.refuse_transpose(source, "a store")
    if contents.matrix and (request.key or request.matrix):
        request.matrix_among([contents.matrix], source)  # which refuses if another is wanted
    schema, width = contents.schema, contents.X.shape[1]
    ends = None if schema.names is None else (schema.names[0], schema.names[-1])
    is_svmlight = contents.X.n_stored is not None and ends in (("0", str(width - 1)), ("1", str(width)))
    return RawTable(
        source,
        Numbered(contents.X.shape[1]) if schema.names is None else schema.names.tolist(),
        contents.X,
        {column: Levels(levels, declared=True) for column, levels in schema.levels.items()},
        integers=set(schema.integers),
        left_out=dict(schema.passed_over),
        vectors={name: Column(each, contents.target_tasks.get(name)) for name, each in contents.columns.items()},
        sample_ids=contents.sample_ids,
        defaults=dict(contents.roles),
        absent_is_zero=is_svmlight,
        notes=list(contents.notes),
        matrix=contents.matrix,
        has_key=contents.matrix is not None,
    )
