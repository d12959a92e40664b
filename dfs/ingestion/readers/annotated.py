"""AnnData: an object, an .h5ad file or a zarr folder. The matrix stays where it is.

The anndata package is not used, because it holds pandas back and loads every layer.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from dfs.data.compressed import Compressed, CompressedSource, Vector
from dfs.data.source import Source
from dfs.errors import DfsError, some_of
from dfs.ingestion.columns import Column, library_of
from dfs.ingestion.raw_table import RawTable
from dfs.ingestion.readers.arrays import as_source
from dfs.ingestion.request import Request
from dfs.store.files import Hdf5Array, Hdf5Source

Node = Any  # a group or an array, of h5py or of zarr, which behave alike


def is_anndata(root: Node) -> bool:
    return "obs" in root and "var" in root


def read_stored_anndata(root: Node, source: str, request: Request) -> RawTable:
    """Read the root group of an .h5ad file or of a zarr folder."""
    if "_index" not in root["obs"].attrs:
        raise DfsError(f"{source} is in the form of anndata before 0.7. Read it with anndata, and write it again.")
    paths = [path for path in ("X", "raw/X") if path in root]
    paths += [f"{group}/{name}" for group in ("layers", "obsm") if group in root for name in sorted(root[group])]
    path = request.matrix_among(paths, source)
    obs, var = root["obs"], root["raw/var" if path == "raw/X" else "var"]
    table = _table(_stored_matrix(root[path], source), _index(var), path, paths, source)
    table.sample_ids = _index(obs)
    table.vectors = {name: _annotation(obs, name) for name in obs.attrs["column-order"]}
    return checked_lengths(table)


def read_anndata(data: Any, source: str, request: Request) -> RawTable:
    """Read an AnnData object, be it in memory, backed by a file, or a view of either."""
    # Each is fetched only if it is chosen, since that loads a view's.
    matrices = {"X": lambda: data.X} if data.isbacked or data.X is not None else {}
    matrices |= {} if data.raw is None else {"raw/X": lambda: data.raw.X}
    for group in ("layers", "obsm"):
        members = getattr(data, group)
        matrices |= {f"{group}/{name}": partial(members.__getitem__, name) for name in members if name is not None}
    path = request.matrix_among(list(matrices), source)
    matrix = matrices[path]()
    matrix = getattr(matrix, "group", matrix)  # A backed sparse matrix.
    is_stored = library_of(matrix) in ("h5py", "zarr")
    values = _stored_matrix(matrix, source) if is_stored else as_source(_numbers(matrix))
    names = (data.raw if path == "raw/X" else data).var_names
    table = _table(values, Column.of(names).texts(), path, list(matrices), source)
    obs = data.obs.to_memory() if hasattr(type(data.obs), "to_memory") else data.obs
    table.sample_ids = Column.of(obs.index).texts()
    table.vectors = {str(name): _as_stored(Column.of(values)) for name, values in obs.items()}
    return table


def _numbers(matrix: Any) -> Any:
    return matrix.to_numpy() if library_of(matrix) == "pandas" else matrix


def _as_stored(column: Column) -> Column:
    """Categories are text, even if they look like numbers."""
    return Column.of_text(column.texts(), declared=True) if column.task == "classification" else column


def _table(values: Source, names: np.ndarray, path: str, paths: Sequence[str], source: str) -> RawTable:
    others = [each for each in paths if each != path]
    notes = [f"Took the matrix {path!r}" + (f" (--key chooses {some_of(others)})" if others else "")]
    if path.startswith("obsm/"):  # Its columns are not the variables.
        names = np.array([f"{path.removeprefix('obsm/')}_{column}" for column in range(values.shape[1])], object)
    return RawTable(source, made_unique(names.tolist(), notes), values, notes=notes, matrix=path, has_key=True)


def made_unique(names: list[str], notes: list[str]) -> list[str]:
    """Number the repeats of a name as anndata does, TBCE-1 after TBCE, so that a ranking can tell them apart."""
    taken = set(names)
    if len(taken) == len(names):
        return names
    repeats: Counter[str] = Counter()
    unique, renamed = [], []
    for name in names:
        new = name
        while repeats[name] and (new := f"{name}-{repeats[name]}") in taken:
            repeats[name] += 1
        repeats[name] += 1
        taken.add(new)
        unique.append(new)
        renamed += [new] * (new != name)
    notes.append(f"Numbered {len(renamed):,} repeated feature name(s): {some_of(renamed)}")
    return unique


def checked_lengths(table: RawTable) -> RawTable:
    """Refuse a table whose names or per-row columns, which were stored apart from its matrix, do not fit it."""
    n_rows, n_columns = table.values.shape
    lengths: Mapping[str, tuple[int, int]] = {
        "feature names": (len(table.names), n_columns),
        "sample names": (n_rows if table.sample_ids is None else len(table.sample_ids), n_rows),
        **{f"values of {name!r}": (len(column.values), n_rows) for name, column in table.vectors.items()},
    }
    for what, (found, expected) in lengths.items():
        if found != expected:
            raise DfsError(
                f"{table.source} has {found:,} {what} for a matrix of {n_rows:,} samples by {n_columns:,} features. "
                "Check that its parts belong together."
            )
    return table


def _stored_matrix(node: Node, source: str) -> Source:
    if hasattr(node, "dtype"):
        return Hdf5Source(Hdf5Array.of(node)) if library_of(node) == "h5py" else as_source(node)
    if (encoding := node.attrs.get("encoding-type")) not in ("csr_matrix", "csc_matrix"):
        raise DfsError(f"{node.name} in {source} is a {encoding}, not a matrix. Name a matrix with --key.")
    n_rows, n_columns = map(int, node.attrs["shape"])
    return CompressedSource(vectors_of(node), (n_rows, n_columns), by_rows=encoding == "csr_matrix")


def vectors_of(group: Node, names: Sequence[str] = Compressed._fields) -> Compressed:
    """Return the three arrays of a group that holds a sparse matrix."""
    return Compressed(*(_vector(group[name]) for name in names))


def _vector(array: Node) -> Vector:
    if library_of(array) == "h5py":
        return Hdf5Array.of(array)
    from dfs.store.blocks import ZarrVector

    return ZarrVector.of(array)


def load(array: Node) -> np.ndarray:
    """Return a whole array, with any text as objects."""
    if library_of(array) == "zarr":
        from dfs.store.chunks import checked

        array = checked(array)
    values = np.asarray(array[...])
    return values if values.dtype.kind in "biuf" else values.astype(object)


def _index(frame: Node) -> np.ndarray:
    return _annotation(frame, frame.attrs["_index"]).texts()


def _annotation(frame: Node, name: str) -> Column:
    node = frame[name]
    if hasattr(node, "dtype"):
        if "categories" in node.attrs:  # Before anndata 0.8.
            return _categorical(_annotation(frame["__categories"], name), node)
        return Column.of(load(node))
    if "categories" in node:
        return _categorical(_annotation(node, "categories"), node["codes"])
    is_missing = load(node["mask"])
    return Column.of(load(node["values"])).at(np.where(is_missing, -1, np.arange(len(is_missing))))


def _categorical(categories: Column, codes: Node) -> Column:
    return Column.of_text(np.append(categories.texts(), "")[load(codes)], declared=True)
