"""A selector's columns of later data, in a container like the one that they came in."""

from typing import Any, NamedTuple

import narwhals as nw
import numpy as np
from scipy import sparse
from sklearn.utils import check_array

from dfs.data.dataset import Schema
from dfs.data.derived import float_type
from dfs.estimator import check_names, check_width
from dfs.ingestion.formats import is_lazy, library_of, one_thread_at_a_time, unwrapped
from dfs.ingestion.opening import open_table
from dfs.store.contents import Contents
from dfs.store.locations import StorageOptions


class FittedColumns(NamedTuple):
    """The columns that a selector was fitted on."""

    owner: str  # its name, for errors
    width: int
    schema: Schema
    labels: np.ndarray | None  # their names, or a frame's labels that are not text
    matrix: str | None  # this and the rest as in `Dataset`
    key: str | None
    row_columns: tuple[str, ...]

    def locate(self, columns: np.ndarray, count: int, labels: np.ndarray | None) -> np.ndarray:
        """Return the places of some columns in a table of ``count`` columns, or refuse one that differs."""
        if labels is None or self.labels is None or _are_names(labels) != _are_names(self.labels):
            check_width(self.owner, count, self.width)
            return columns
        optional = list(self.schema.passed_over)  # such as the target, which later data need not have
        needed, places = np.delete(np.arange(self.width), optional), np.arange(count)
        if count > len(needed):
            spare = {*self.labels[optional], *self.row_columns}.difference(self.labels[needed])
            places = np.flatnonzero([label not in spare for label in labels])
        check_width(self.owner, len(places), len(needed))
        check_names(labels[places], self.labels[needed])
        return places[np.searchsorted(needed, columns)]

    def open(self, X: Any, storage_options: StorageOptions) -> Contents:
        """Open later data with these columns, in their places."""
        which = {"matrix": self.matrix, "key": self.key}
        options = {"storage_options": storage_options, "need_target": False, "guess": False, **which}
        table = open_table(X, None, like=self.schema, keeps_new_levels=True, **options)
        check_width(self.owner, table.X.shape[1], self.width)
        return table


def _are_names(labels: np.ndarray) -> bool:
    return isinstance(labels[0], str)


def labels_of(X: object) -> np.ndarray | None:
    """Return a frame's column labels, of whatever type."""
    if library_of(X) == "pyarrow":
        X = nw.from_native(X, pass_through=True)  # its `columns` are the values
    return np.fromiter(X.columns, object) if hasattr(X, "columns") and hasattr(X, "shape") else None


def selected_columns(
    X: Any, columns: np.ndarray, fitted: FittedColumns, storage_options: StorageOptions, output: str
) -> Any:
    """Return some of the fitted columns of ``X``. Lazy input stays lazy, where its columns are dense numbers.

    ``output`` is the choice of `set_output`.
    """
    X = unwrapped(X)
    if (labels := labels_of(X)) is not None:
        places = fitted.locate(columns, len(labels), labels)
        if is_lazy(X):
            return X.iloc[:, places]
        with one_thread_at_a_time(X):
            return _of_frame(nw.from_native(X, eager_only=True), places, output)
    if library_of(X) == "anndata":
        return _of_anndata(X, columns, fitted)
    if is_lazy(X) and library_of(X) != "dask":
        return _of_table(fitted.open(X, storage_options), columns)
    if sparse.issparse(X) and X.ndim == 2:
        X = X if X.format == "csc" else X.tocsr()
    elif not is_lazy(X) and not (type(X) is np.ndarray and X.ndim == 2 and X.dtype.kind != "c"):
        # Only where needed: it changes the warning filters for a moment, which threads can make lasting.
        X = check_array(X, dtype=None, ensure_all_finite=False, input_name="X")
    return X[:, fitted.locate(columns, X.shape[1], None)]


def _of_anndata(X: Any, columns: np.ndarray, fitted: FittedColumns) -> Any:
    """Return a view; or, if another matrix than X was fitted, an AnnData with that one's columns as its X."""
    import pandas as pd

    table = open_table(X, need_target=False, guess=False, matrix=fitted.matrix)
    places = fitted.locate(columns, table.X.shape[1], table.schema.names)
    if table.matrix == "X":
        return X[:, places]
    if str(table.matrix).startswith("obsm/"):
        var = pd.DataFrame(index=table.feature_names[places])
    else:
        var = (X.raw if table.matrix == "raw/X" else X).var.iloc[places].copy()
    return type(X)(table.X.piece(range(X.n_obs), places).as_stored().copy(), X.obs.copy(), var)


def _of_frame(frame: nw.DataFrame[Any], places: np.ndarray, output: str) -> Any:
    """Return numbers as an array, as scikit-learn does, and the columns of any other frame as they came."""
    selected = frame[:, places.tolist()]
    if output != "default":
        return selected.to_pandas() if output == "pandas" else selected.to_polars()
    if frame.implementation.is_pandas():  # narwhals would look at each column, which is slow in a wide frame
        is_numbers = all(dtype.kind in "iuf" for dtype in set(frame.to_native().dtypes))
    else:
        is_numbers = all(dtype.is_numeric() for dtype in frame.schema.values())
    return selected.to_numpy() if is_numbers else selected.to_native()


def _of_table(table: Contents, places: np.ndarray) -> Any:
    """Return a Dask array; or, in memory, a sparse array of sparse columns, or a frame if some are categories."""
    import pandas as pd

    from dfs.store.source import as_dask_array

    source, schema = table.X, table.schema
    n_rows, floats = source.shape[0], float_type(source.dtype)
    if schema.levels.keys() & set(places.tolist()):
        frame = pd.DataFrame(source.piece(range(n_rows), places).load(), columns=table.feature_names[places])
        for name, column in zip(frame, places.tolist(), strict=True):
            if column in schema.levels:
                frame[name] = pd.Categorical.from_codes(frame[name].fillna(-1).astype(int), schema.levels[column])
        return frame
    if source.n_stored is not None:
        return source.piece(range(n_rows), places).as_stored().astype(floats)
    return as_dask_array(source.view(columns=places), floats)
