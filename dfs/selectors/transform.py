"""A selector's columns of later data, in a container like the one that they came in."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import narwhals as nw
import numpy as np
from scipy import sparse
from sklearn.utils import check_array

from dfs.data.dataset import Schema
from dfs.data.derived import float_type
from dfs.data.source import Source
from dfs.estimator import check_names, check_width
from dfs.ingestion.formats import is_lazy, library_of, one_thread_at_a_time, unwrapped
from dfs.ingestion.opening import open_table
from dfs.store.locations import StorageOptions


class FittedColumns(NamedTuple):
    """The columns that a selector was fitted on."""

    owner: str  # its name, for errors
    width: int
    labels: np.ndarray | None  # their names, or a frame's labels that are not text
    optional: list[int]  # those that were passed over, such as the target, which later data need not have
    levels: Mapping[int, np.ndarray] = {}  # of those that were categories

    def locate(self, columns: np.ndarray, count: int, labels: np.ndarray | None) -> np.ndarray:
        """Return the places of some columns in a table of ``count`` columns, or refuse one that differs."""
        if labels is None or self.labels is None or _are_names(labels) != _are_names(self.labels):
            check_width(self.owner, count, self.width)
            return columns
        places = np.flatnonzero(~np.isin(labels, self.labels[self.optional])) if self.optional else np.arange(count)
        needed = np.delete(np.arange(self.width), self.optional)
        check_width(self.owner, len(places), len(needed))
        check_names(labels[places], self.labels[needed])
        return places[np.searchsorted(needed, columns)]


def _are_names(labels: np.ndarray) -> bool:
    return isinstance(labels[0], str)


def labels_of(X: object) -> np.ndarray | None:
    """Return a frame's column labels, of whatever type."""
    if library_of(X) == "pyarrow":
        X = nw.from_native(X, pass_through=True)  # its `columns` are the values
    return np.fromiter(X.columns, object) if hasattr(X, "columns") and hasattr(X, "shape") else None


def selected_columns(
    X: Any, columns: np.ndarray, fitted: FittedColumns, storage_options: StorageOptions, keeps_frames: bool
) -> Any:
    """Return some of the fitted columns of ``X``. Lazy input stays lazy, where its columns are dense numbers."""
    X = unwrapped(X)
    if (labels := labels_of(X)) is not None:
        places = fitted.locate(columns, len(labels), labels)
        if is_lazy(X):
            return X.iloc[:, places]
        with one_thread_at_a_time(X):
            return _of_frame(nw.from_native(X, eager_only=True), places, keeps_frames)
    if library_of(X) == "anndata":
        return X[:, fitted.locate(columns, X.n_vars, None if fitted.labels is None else _names_of(X))]
    if is_lazy(X) and library_of(X) != "dask":
        options = {"storage_options": storage_options, "need_target": False, "guess": False}
        table = open_table(X, None, **options)
        places = fitted.locate(columns, table.X.shape[1], table.schema.names)
        lost = places[np.isin(columns, list(fitted.levels)) & ~np.isin(places, list(table.schema.levels))]
        if len(lost) and table.schema.names is not None:  # Here these categories all look like numbers, as 02 does.
            table = open_table(X, None, categorical=table.schema.names[lost].tolist(), **options)
        return _of_source(table.X, table.schema, places)
    if sparse.issparse(X) and X.ndim == 2:
        X = X if X.format == "csc" else X.tocsr()
    elif not is_lazy(X) and not (type(X) is np.ndarray and X.ndim == 2 and X.dtype.kind != "c"):
        # Only where needed: it changes the warning filters for a moment, which threads can make lasting.
        X = check_array(X, dtype=None, ensure_all_finite=False, input_name="X")
    return X[:, fitted.locate(columns, X.shape[1], None)]


def _names_of(X: object) -> np.ndarray | None:
    return open_table(X, need_target=False, guess=False).schema.names


def _of_frame(frame: nw.DataFrame[Any], places: np.ndarray, keeps_frames: bool) -> Any:
    """Return numbers as an array, as scikit-learn does, and the columns of any other frame as they came."""
    selected = frame[:, places.tolist()]
    if frame.implementation.is_pandas():  # narwhals would look at each column, which is slow in a wide frame
        is_numbers = all(dtype.kind in "iuf" for dtype in set(frame.to_native().dtypes))
    else:
        is_numbers = all(dtype.is_numeric() for dtype in frame.schema.values())
    return selected.to_numpy() if is_numbers and not keeps_frames else selected.to_native()


def _of_source(source: Source, schema: Schema, places: np.ndarray) -> Any:
    """Return a Dask array; or, in memory, a sparse array of sparse columns, or a frame if some are categories."""
    import pandas as pd

    from dfs.store.source import as_dask_array

    n_rows, floats = source.shape[0], float_type(source.dtype)
    if schema.names is not None and schema.levels.keys() & set(places.tolist()):
        frame = pd.DataFrame(source.piece(range(n_rows), places).load(), columns=schema.names[places])
        for name, column in zip(frame, places.tolist(), strict=True):
            if column in schema.levels:
                frame[name] = pd.Categorical.from_codes(frame[name].fillna(-1).astype(int), schema.levels[column])
        return frame
    if source.n_stored is not None:
        return source.piece(range(n_rows), places).as_stored().astype(floats)
    return as_dask_array(source.view(columns=places), floats)
