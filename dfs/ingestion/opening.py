"""Features with their target, groups and weights, whichever container they came in."""

import logging
import os
from collections import Counter
from typing import Any

import numpy as np

from dfs.data.arrays import ArraySource, DaskSource, plain_array
from dfs.data.dataset import Dataset, Schema
from dfs.data.source import Source
from dfs.errors import DfsError, some_of
from dfs.ingestion.targets import encode_target

logger = logging.getLogger(__name__)


def _library(X: Any) -> str:
    return type(X).__module__.partition(".")[0]


def unwrapped(X: Any) -> Any:
    """Return an xarray's Dask array if it has one, a masked array with NaN for its mask, and anything else as it is."""
    if _library(X) == "xarray" and X.chunks and hasattr(X, "data"):
        return X.data
    return plain_array(X) if isinstance(X, np.ma.MaskedArray) else X


def is_lazy(X: Any) -> bool:
    """Return whether ``X`` is a store, or another container that must not be loaded whole."""
    return isinstance(X, str | os.PathLike) or _library(X) in ("zarr", "dask", "dask_expr", "dfs")


def open_features(X: Any, storage_options: dict[str, Any] | None = None) -> tuple[Source, np.ndarray | None, Any]:
    """Return ``X`` as a source, its feature names if it has any, and the store if it is one."""
    if isinstance(X, Source):
        return X, None, None
    X = unwrapped(X)
    names = _column_names(X)
    if not is_lazy(X):
        return ArraySource(_in_memory(X)), names, None
    if _library(X).startswith("dask"):
        if hasattr(X, "columns"):
            X = X.astype(np.float32 if (X.dtypes == np.float32).all() else np.float64).to_dask_array(lengths=True)
        if type(X._meta) is not np.ndarray:  # masked or sparse chunks
            X = X.map_blocks(plain_array, meta=plain_array(X._meta))
        return DaskSource(X.copy().compute_chunk_sizes() if np.isnan(X.shape).any() else X), names, None

    from dfs.store import chunks
    from dfs.store.reader import Store, is_store, open_store
    from dfs.store.source import ZarrSource

    if isinstance(X, str | os.PathLike):
        X = open_store(X, storage_options) if is_store(X, storage_options) else chunks.open_array(X, storage_options)
    if isinstance(X, Store):
        return ZarrSource(X.X), np.asarray(X.feature_names, dtype=object), X
    if not chunks.is_zarr_array(X):
        raise DfsError(f"X is a {type(X).__name__}. Pass a store's path, or one 2-D zarr array.")
    return ZarrSource(chunks.checked(X)), None, None


def _column_names(X: Any) -> np.ndarray | None:
    if not hasattr(X, "columns"):
        return None
    names = np.asarray(X.columns, object).tolist()
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise DfsError(f"Several columns are named {some_of(repeated)}. Give each column a name of its own.")
    if text := [
        name for name, dtype in zip(names, np.asarray(X.dtypes, object), strict=True) if not _is_numeric(dtype)
    ]:
        raise DfsError(
            f"Columns {some_of(text)} are not numeric. Drop them, or build a store with dfs.ingest, which turns "
            "categories into indicator columns."
        )
    return np.array(names, dtype=object) if all(isinstance(name, str) for name in names) else None


def _is_numeric(dtype: Any) -> bool:
    if hasattr(dtype, "is_numeric"):  # polars
        return dtype.is_numeric() or str(dtype) in ("Boolean", "Null")
    return dtype.kind in "biufc" or str(dtype) == "object"


def _converts_directly(dtype: Any) -> bool:
    """scikit-learn fails on objects that include pandas.NA, and on sparse columns whose gaps are not zeros."""
    return str(dtype) != "object" and getattr(dtype, "fill_value", 0) == 0


def _in_memory(X: Any) -> Any:
    from sklearn.utils import check_array

    if _library(X) == "pandas" and X.ndim == 2 and (dtypes := set(X.dtypes.tolist())):
        if not all(map(_converts_directly, dtypes)):
            X = X.apply(lambda column: column.to_numpy(np.float64, na_value=np.nan))
        elif all(isinstance(dtype, np.dtype) for dtype in dtypes):
            X = X.to_numpy(np.result_type(*dtypes))  # scikit-learn would examine every column, several times
    if isinstance(X, np.memmap):
        return X
    X = check_array(X, accept_sparse=("csr", "csc"), ensure_all_finite=False, input_name="X")
    if isinstance(X, np.ndarray):
        return X.astype(np.float64) if X.dtype == object else X
    return X.tocsc() if X.shape[1] > X.shape[0] else X.tocsr()  # tasks slice the longer axis


def open_dataset(
    X: Any,
    y: Any = None,
    *,
    groups: Any = None,
    sample_weight: Any = None,
    task: str = "auto",
    storage_options: dict[str, Any] | None = None,
) -> Dataset:
    """Validate a fit's inputs. Rows without a target in a store, and rows of zero weight, are left out."""
    if isinstance(X, Dataset):
        return X
    source, names, store = open_features(X, storage_options)
    n_rows = source.shape[0]
    keep = np.ones(n_rows, bool)
    if store is not None and groups is None:
        groups = store.groups
    if y is None and store is not None and store.y is not None:
        keep, task = store.labelled.copy(), store.task if task == "auto" else task
        if unlabelled := n_rows - keep.sum():
            logger.info("%s rows have no target and are left out.", f"{unlabelled:,}")
        y = store.y
    elif y is None:
        hint = " This store has no target: ingest it again with one, or pass y." if store is not None else ""
        raise DfsError(f"This estimator requires y to be passed, but the target y is None.{hint}")
    else:
        y = y.compute() if hasattr(y, "compute") else y
        y = y if hasattr(y, "shape") or isinstance(y, list | tuple) else np.asarray(y)
        _check_length("y", len(y) if isinstance(y, list | tuple) else (*y.shape, 1)[0], n_rows)
    if groups is not None:
        groups = np.asarray(groups)
        _check_length("groups", len(groups), n_rows)
    weights = None if sample_weight is None else _check_weights(sample_weight, n_rows)
    if weights is not None:
        keep &= weights > 0
    if not keep.any():
        raise DfsError("No row has both a target and a weight above zero, so there is nothing to fit.")

    rows = None if keep.all() else np.flatnonzero(keep)
    if groups is not None:
        groups = groups[keep]
    if weights is not None:
        weights = weights[keep] / min(1.0, weights[keep].mean())
        weights = None if (weights == 1).all() else weights
    return Dataset(
        source=source.view(rows),
        schema=Schema(names),
        target=encode_target(y, task, rows),
        groups=groups,
        weights=weights,
    )


def _check_length(name: str, length: int, n_rows: int) -> None:
    if length != n_rows:
        raise DfsError(f"X has {n_rows:,} rows but {name} has {length:,}: inconsistent numbers of samples.")


def _check_weights(sample_weight: Any, n_rows: int) -> np.ndarray:
    weights = np.asarray(sample_weight, np.float64)
    if weights.ndim != 1:
        raise DfsError(f"sample_weight has shape {weights.shape}; give one weight per row.")
    _check_length("sample_weight", len(weights), n_rows)
    if not (np.isfinite(weights) & (weights >= 0)).all():
        raise DfsError("sample_weight must be finite and not negative.")
    return weights
