"""Choosing the reader for a file or a container."""

import json
import os
import re
import shutil
import threading
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import replace
from functools import partial
from importlib import import_module
from itertools import islice
from os.path import commonpath
from typing import Any
from urllib.parse import unquote

import narwhals as nw
import numpy as np

from dfs.data.arrays import plain_array
from dfs.errors import DfsError
from dfs.ingestion.columns import is_frame, library_of
from dfs.ingestion.raw_table import RawTable
from dfs.ingestion.readers.arrays import read_array, read_contents, read_zarr
from dfs.ingestion.request import Request, natural_order
from dfs.ingestion.reshaping import appended, transposed
from dfs.ingestion.text_file import TextFile
from dfs.store.contents import Contents
from dfs.store.locations import ZARR_FILES, Location, PathLike, suffixes

# Readers are imported on use, because their libraries are slow to load or optional.
_BINARY_READERS = {
    ".npy": "arrays.read_npy",
    ".npz": "arrays.read_npz",
    ".mat": "arrays.read_mat",
    **dict.fromkeys((".parquet", ".pq"), "frames.read_parquet"),
    **dict.fromkeys((".h5", ".hdf5", ".hdf", ".h5ad"), "hdf5.read_hdf5"),
    **dict.fromkeys((".xlsx", ".xlsm"), "delimited.read_excel"),
}
_READERS_OF_SETS = {".bed": "genotypes.read_bed", ".mtx": "tenx.read_mtx"}  # They look for files beside theirs.
_REFUSED = {
    **dict.fromkeys((".pkl", ".pickle", ".joblib"), "is a pickle, which dfs never loads. Save it as Parquet or .npz"),
    ".xls": "is in Excel's old format. Save it as .xlsx",
    ".zip": "is an archive. Unpack it",
}
_LAZY = ("zarr", "h5py", "dask", "dask_expr", "dfs")
_HIDDEN = re.compile(r"(^|/)[._][^=/]*(/|$)")  # Such as _SUCCESS and _metadata.
_PARTITION = re.compile(r"([^/=]+)=([^/]*)/")
_PARTITION_NULL = "__HIVE_DEFAULT_PARTITION__"
_PARTITION_NUMBER = re.compile(rf"0|-?[1-9]\d*|{_PARTITION_NULL}")
_PACKAGES = {"h5py": "h5py", "python_calamine": "python-calamine", "bed_reader": "bed-reader"}
_SVMLIGHT_ROW = re.compile(r"\s*[-+.,\deE]+\s+(qid:\d+\s+)?\d+:[-+.\deE]+(\s|$)")
_ARFF_DECLARATION = re.compile(r"@(relation|attribute)(\s|$)", re.IGNORECASE)
_MOST_TITLES = 3
_PANDAS_LOCK = threading.RLock()


def read_source(source: Any, request: Request) -> RawTable:
    """Read a path, a URL or a container in memory."""
    name = "the labels" if request.is_labels else "the data"
    if isinstance(source, Contents):
        return read_contents(source, name, request)
    if library_of(source) == "dfs" and hasattr(source, "contents"):  # A store. Its module is slow to import.
        return read_contents(source.contents(), str(source.location), request)
    if isinstance(source, str | os.PathLike):
        return _read_path(source, request)
    if library_of(source) == "anndata" and hasattr(source, "var"):
        if not hasattr(source, "obs"):
            raise DfsError("adata.raw has no per-row columns. Give adata itself, with key='raw'.")
        return _reader("annotated.read_anndata")(source, name, request)
    if request.is_labels and nw.dependencies.is_pandas_series(source):
        source = source.to_frame()  # Its index may name the samples.
    source = unwrapped(source)
    if is_frame(source):
        return _reader("frames.read_frame")(source, name, request)
    if isinstance(source, list | tuple) or (hasattr(source, "__array__") and library_of(source) not in _LAZY):
        source = _as_numpy(source, request)
    is_records = isinstance(source, np.ndarray) and source.dtype.kind in "OV"
    if is_records or (isinstance(source, dict) and library_of(source) != "scipy"):
        return _reader("frames.read_records")(source, name, request)
    if not (hasattr(source, "shape") and hasattr(source, "dtype")):
        raise DfsError(f"Cannot read a {type(source).__name__}. Give a path, an array, a sparse matrix or a frame.")
    return read_array(source, name, request)


def unwrapped(X: Any) -> Any:
    """Return an xarray's Dask array if it has one, a masked array with NaN for its mask, and anything else as it is."""
    if library_of(X) == "xarray" and X.chunks and hasattr(X, "data"):
        return X.data
    return plain_array(X) if isinstance(X, np.ma.MaskedArray) else X


def is_lazy(X: Any) -> bool:
    """Return whether ``X`` is a store, or another container that must not be loaded whole."""
    return isinstance(X, str | os.PathLike) or library_of(X) in _LAZY


def one_thread_at_a_time(X: Any) -> AbstractContextManager[object]:
    """pandas swaps the warning filters for a moment in many calls, and threads that overlap there leave them so."""
    return _PANDAS_LOCK if library_of(X) == "pandas" else nullcontext()


def _as_numpy(source: Any, request: Request) -> np.ndarray:
    array = np.array(source, object) if isinstance(source, list | tuple) else np.asanyarray(source)
    if array.dtype.kind in "OU" and not request.read_once:
        with suppress(ValueError):  # It holds text, and is read as a frame.
            return array.astype(np.float64)
    return array.astype(object) if array.dtype.kind == "U" else array


def _reader(name: str) -> Any:
    module, function = name.split(".")
    return getattr(import_module(f"dfs.ingestion.readers.{module}"), function)


def _read_path(path: PathLike, request: Request) -> RawTable:
    location = Location.of(path, request.storage_options)
    source = os.fspath(path) if location.is_local else str(location)
    suffix = os.path.splitext(source.rstrip("/"))[1].lower()
    if suffix in _REFUSED:
        raise DfsError(f"{source} {_REFUSED[suffix]}.")
    with location.explaining("read"):
        if _is_folder(location):
            return _read_folder(location, request)
        if location.is_local and not location.fs.exists(location.path):
            raise DfsError(f"{source} does not exist. Check the path.")
        local = _local_file(location, request, suffix)
        with open(local, "rb") as start:
            suffix = ".parquet" if start.read(4) == b"PAR1" and suffix not in (".csv", ".tsv", ".txt") else suffix
    try:
        if reader := _READERS_OF_SETS.get(suffixes(source)[0]):
            return _reader(reader)(local, source, request, partial(_companion, location, request))
        if suffix in _BINARY_READERS:
            return _reader(_BINARY_READERS[suffix])(local, source, request)
        file = TextFile(local, source, request.encoding)
        return _reader(_text_reader(file))(file, request)
    except ModuleNotFoundError as error:
        package = _PACKAGES.get(error.name or "", error.name)
        raise DfsError(f"Reading {source} needs {package}. Install it with `pip install {package}`.") from None
    except (DfsError, MemoryError):
        raise
    except Exception as error:  # Each library has exception classes of its own for a broken file.
        raise DfsError(
            f"{source} cannot be read ({type(error).__name__}: {error}). Check that it is complete and readable, and "
            "that its suffix names its format."
        ) from error


def _is_folder(location: Location) -> bool:
    if not location.path.startswith(("http://", "https://")):
        return location.fs.isdir(location.path)
    # A web server lists nothing, and may answer 403 for what it lacks, or the same page for any path.
    for name in () if "?" in location.path else ZARR_FILES:
        with suppress(Exception):
            if "zarr_format" in json.loads(location.fs.cat_file((location / name).path, end=2**24)):
                return True
    return False


def read_files(sources: Sequence[Any], request: Request, root: str | None = None) -> list[RawTable]:
    """Read several sources. Folders called name=value, below ``root`` or those that all share, are columns."""
    paths = [os.fspath(each) if isinstance(each, str | os.PathLike) else "" for each in sources]
    start = len(root or commonpath(paths).rpartition("/")[0])
    partitions = [dict(_PARTITION.findall(path[start:])) for path in paths]
    texts = {name for each in partitions for name, value in each.items() if not _PARTITION_NUMBER.fullmatch(value)}

    def typed(name: str, value: str) -> str | int | None:
        return None if value == _PARTITION_NULL else unquote(value) if name in texts else int(value)

    request = replace(request, is_one_of_several=request.is_one_of_several or len(sources) > 1)
    return [
        read_source(source, replace(request, partition={name: typed(name, value) for name, value in each.items()}))
        for source, each in zip(sources, partitions, strict=True)
    ]


def _read_parquet_folder(location: Location, request: Request) -> RawTable:
    names = sorted((name for name in location.files() if not _HIDDEN.search(name)), key=natural_order)
    paths = [(location / name).path for name in names]
    if not paths or location.fs.cat_file(paths[0], end=4) != b"PAR1":
        raise DfsError(f"{location} is a folder, but not a store. Name the files in it, as in {location}/*.csv.")
    tables = read_files(paths, replace(request, transpose=False), location.path)
    table = replace(
        appended([table for table in tables if table.n_rows] or tables[:1]), source=str(location), files=None
    )
    return transposed(table, request) if request.transpose else table


def _read_folder(location: Location, request: Request) -> RawTable:
    from dfs.store.description import UNFINISHED, has_description
    from dfs.store.reader import open_store

    if has_description(location) or location.fs.exists((location / UNFINISHED).path):
        return read_contents(open_store(location.path, location.options).contents(), str(location), request)
    if not any(location.fs.exists((location / name).path) for name in ZARR_FILES):
        for matrix in (location / "matrix.mtx.gz", location / "matrix.mtx"):  # as Cell Ranger leaves it
            if matrix.fs.exists(matrix.path):
                return _read_path(matrix.path, request)
        return _read_parquet_folder(location, request)
    try:
        return _read_zarr(location, request)
    except DfsError:
        raise
    except (ValueError, KeyError, TypeError, IndexError, RuntimeError):
        raise DfsError(f"The zarr metadata or an array of {location} is damaged. Restore it from a copy.") from None


def _read_zarr(location: Location, request: Request) -> RawTable:
    from dfs.ingestion.readers import annotated, genotypes
    from dfs.store.chunks import is_zarr_array, open_node

    if not is_zarr_array(root := open_node(location)):
        if annotated.is_anndata(root):
            return annotated.read_stored_anndata(root, str(location), request)
        if genotypes.is_vcf_zarr(root) and request.key in (None, "call_genotype"):
            return genotypes.read_vcf_zarr(root, str(location), request)
    return read_zarr(location, request)


def _companion(location: Location, request: Request, name: str) -> str | None:
    """Return a local path to the file called ``name`` beside another, or None if there is none."""
    beside = location.beside(name)
    with beside.explaining("read"):
        return _local_file(beside, request, "") if beside.fs.exists(beside.path) else None


def _local_file(location: Location, request: Request, suffix: str) -> str:
    """Return a file that can be read twice, which a download or a pipe cannot."""
    if location.is_local and os.path.isfile(location.path):
        return location.path
    copy = request.scratch_file() + suffix
    if location.is_local:
        with open(location.path, "rb") as pipe, open(copy, "wb") as file:
            shutil.copyfileobj(pipe, file, 2**24)
        return copy
    try:
        location.fs.get_file(location.path, copy)  # In one request, since not every server has ranges.
    except FileNotFoundError:
        raise DfsError(f"{location} does not exist. Check the path.") from None
    return copy


def _text_reader(file: TextFile) -> str:
    """Go by content, not suffix: openSMILE writes ARFF to files named .csv, and svmlight has no suffix."""
    texts = (text.lstrip()[:200] for _, text in file.lines())
    # A row of svmlight that is all zeros has only its label, which tells nothing.
    first = next((text for text in texts if text[0] not in "%#" and not re.fullmatch(r"[-+.\d]+\s*", text)), "")
    # Below a stray title, ARFF's declarations would pass for more titles of a CSV file.
    if any(map(_ARFF_DECLARATION.match, (first, *islice(texts, _MOST_TITLES)))):
        return "arff.read_arff"
    return "svmlight.read_svmlight" if _SVMLIGHT_ROW.match(first) else "delimited.read_delimited"
