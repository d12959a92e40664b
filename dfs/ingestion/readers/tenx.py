"""Counts as 10x Genomics writes them, in .h5 or .mtx, with genes in rows; and any other Matrix Market file."""

import io
import os
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import IO

import numpy as np
from scipy import sparse
from scipy.io import mmread

from dfs.data.arrays import ArraySource
from dfs.data.compressed import CompressedSource
from dfs.data.grid import by_block
from dfs.data.source import TILE_CELLS, Source
from dfs.errors import DfsError, some_of
from dfs.ingestion import limits
from dfs.ingestion.columns import Column
from dfs.ingestion.raw_table import RawTable, Spool
from dfs.ingestion.readers.annotated import Node, checked_lengths, load, made_unique, vectors_of
from dfs.ingestion.readers.arrays import read_array
from dfs.ingestion.readers.genotypes import Companion
from dfs.ingestion.request import Request
from dfs.ingestion.text_file import TextFile
from dfs.numerics.geometry import Shape, batches
from dfs.store.locations import Location, through_codec

_TEXT_AT_ONCE = 2**24  # bytes
_ENTRY = np.dtype([("row", np.int32), ("column", np.int32), ("value", np.float64)])


def tenx_matrices(file: Node) -> list[str]:
    """Return the groups of an HDF5 file that hold counts: `matrix`, or before Cell Ranger 3 one for each genome."""
    return [name for name in file if hasattr(file[name], "keys") and {"barcodes", "indptr"} <= set(file[name])]


def read_tenx_h5(file: Node, source: str, request: Request) -> RawTable:
    keys = tenx_matrices(file)
    if (key := request.key or (None if keys[1:] else keys[0])) not in keys:
        raise DfsError(f"{source} holds the matrices {some_of(keys)}. Name one with --key.")
    group = file[key]

    def texts(name: str) -> np.ndarray:
        return Column.of(load(group[name])).texts()

    n_features, n_cells = map(int, load(group["shape"]))
    counts = CompressedSource(vectors_of(group), (n_cells, n_features), by_rows=True)
    is_old = "features" not in group
    names = texts("gene_names" if is_old else "features/name")
    kinds = [] if is_old else texts("features/feature_type").tolist()
    return replace(_counts(counts, names, kinds, texts("barcodes"), source), has_key=True)


def _counts(values: Source, names: np.ndarray, kinds: list[str], barcodes: np.ndarray, source: str) -> RawTable:
    notes = ["Read as 10x counts: each barcode is a sample"]
    if len(sizes := Counter(kinds)) > 1:
        notes.append(f"Features of several types: {some_of(f'{kind} ({size:,})' for kind, size in sizes.items())}")
    names_apart = made_unique(names.tolist(), notes)
    return checked_lengths(RawTable(source, names_apart, values, sample_ids=barcodes, notes=notes))


def read_mtx(path: str, source: str, request: Request, companion: Companion) -> RawTable:
    """Read a Matrix Market file. With lists of features and barcodes beside it, it is 10x's."""
    prefix = re.sub(r"(matrix)?\.mtx(\.\w+)?$", "", os.path.basename(source), flags=re.IGNORECASE)
    features = _listed(companion, f"{prefix}features") or _listed(companion, f"{prefix}genes")
    barcodes = _listed(companion, f"{prefix}barcodes")
    if not features and not barcodes:
        table = read_array(_matrix(path, source, request, request.transpose), source, replace(request, transpose=False))
        table.notes.append(
            f"No {prefix}barcodes.tsv is beside it, so each {'column' if request.transpose else 'row'} is a sample"
        )
        return table
    if not features or not barcodes:
        raise DfsError(f"{source} needs both {prefix}features.tsv and {prefix}barcodes.tsv beside it. Put them there.")
    names = np.array([fields[:2][-1] for fields in features], object)  # the symbol, after the identifier
    kinds = [fields[2] for fields in features if fields[2:]]
    cells = np.array([fields[0] for fields in barcodes], object)
    return _counts(_matrix(path, source, request, transpose=True), names, kinds, cells, source)


def _listed(companion: Companion, stem: str) -> list[list[str]]:
    for name in (f"{stem}.tsv", f"{stem}.tsv.gz"):
        if (path := companion(name)) is not None:
            return [line.split("\t") for _, line in TextFile(path, name).lines()]
    return []


def _matrix(path: str, source: str, request: Request, transpose: bool) -> Source:
    with open(path, "rb") as raw, through_codec(raw, source, "rb") as file:
        banner = file.readline()
        if not (sizes := next((line for line in file if line.strip() and not line.startswith(b"%")), None)):
            raise DfsError(f"{source} has no line with the matrix's size. Check that it is a whole Matrix Market file.")
        if b"complex" in banner.lower():
            raise DfsError(f"{source} holds complex numbers; features must be real numbers.")
        if b"coordinate" not in banner.lower():
            dense = mmread(io.BytesIO(banner + sizes + file.read()))
            return ArraySource(dense.T if transpose else dense)
        n_rows, n_columns, n_entries = map(int, sizes.split())
        shape = (n_columns, n_rows) if transpose else (n_rows, n_columns)
        limits.check_shape(source, shape[1], shape[0], is_sparse=True)
        parts = _entries(file, banner, (n_rows, n_columns), n_entries, source)
        return _by_rows((part.T if transpose else part for part in parts), shape, n_entries, request)


def _entries(file: IO[bytes], banner: bytes, shape: Shape, n_entries: int, source: str) -> Iterator[sparse.coo_array]:
    """Yield the entries a part at a time, each parsed as a file of its own."""
    n_found = 0
    while text := file.read(_TEXT_AT_ONCE) + file.readline():
        if lines := text.strip():
            n_lines = lines.count(b"\n") + 1
            n_found += n_lines
            header = b"%s%d %d %d\n" % (banner, *shape, n_lines)
            yield mmread(io.BytesIO(header + lines + b"\n"), spmatrix=False)
    if n_found != n_entries:
        raise DfsError(f"{source} announces {n_entries:,} entries, but has {n_found:,}. Check that it is complete.")


def _by_rows(parts: Iterator[sparse.coo_array], shape: Shape, n_entries: int, request: Request) -> Source:
    """Sort entries that come in any order into runs of rows, on disk."""
    height = max(1, min(shape[0], shape[0] * TILE_CELLS // max(n_entries, 1)))
    stem = request.scratch_file()
    for part in parts:
        entries = np.empty(part.nnz, _ENTRY)
        entries["row"] = part.row % height
        entries["column"], entries["value"] = part.col, part.data
        for share in by_block(part.row, height):
            with Location(stem).explaining("write the temporary file"), open(f"{stem}.{share.number}", "ab") as file:
                file.write(entries[share.places].tobytes())
    spool = Spool(request)
    for number, rows in enumerate(batches(range(shape[0]), height)):
        entries = np.empty(0, _ENTRY)
        if os.path.exists(path := f"{stem}.{number}"):
            entries = np.fromfile(path, _ENTRY)
            os.remove(path)
        spool.append(sparse.csr_array((entries["value"], (entries["row"], entries["column"])), (len(rows), shape[1])))
    return spool.finish(shape[1])
