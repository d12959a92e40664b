"""pandas, polars and Dask frames, Arrow tables and Parquet, a batch of rows at a time."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd

from dfs.data.arrays import ArraySource
from dfs.data.derived import exact_floats
from dfs.data.source import TILE_CELLS, Piece, Source
from dfs.errors import DfsError
from dfs.ingestion import limits
from dfs.ingestion.columns import NUMERIC_OBJECTS, Column, Levels, as_text
from dfs.ingestion.raw_table import DATES, DROPPED, IDENTIFIERS, RawTable, Spool
from dfs.ingestion.readers.arrays import as_source
from dfs.ingestion.request import Request, matching, refuse_repeats, tidy
from dfs.ingestion.reshaping import transposed
from dfs.numerics.geometry import Index, as_slice
from dfs.store.contents import slices

_TIMES = ("datetime64", "datetime", "date", "timedelta64", "timedelta", "time", "period")


def read_parquet(path: str, source: str, request: Request) -> RawTable:
    import pyarrow.parquet

    if os.path.isdir(path):
        import pyarrow.dataset

        folder = pyarrow.dataset.dataset(path, format="parquet", partitioning="hive")
        batches = folder.to_batches(batch_size=_batch_rows(len(folder.schema)), batch_readahead=1, fragment_readahead=1)
    else:
        file = request.open_files.enter_context(pyarrow.parquet.ParquetFile(path, buffer_size=2**16, pre_buffer=False))
        batches = file.iter_batches(_batch_rows(len(file.schema)))
    return _read_batches(map(_from_arrow, batches), source, request)


def read_frame(frame: Any, source: str, request: Request) -> RawTable:
    is_plain = not (
        request.read_once or request.categorical or request.transpose or (request.like and request.like.levels)
    )
    if is_plain and (numbers := _as_numbers(frame)) is not None:
        names = np.asarray(frame.columns, object).tolist()
        named = set(map(type, names)) <= {str, np.str_}
        table = RawTable(source, names if named else list(map(as_text, names)), as_source(numbers), named=named)
        refuse_repeats(table.names, source)
        return table
    table = _read_batches(_batches(frame), source, request, frame if isinstance(frame, pd.DataFrame) else None)
    if not request.read_once and not nw.dependencies.is_dask_dataframe(frame):
        table.values = ArraySource(table.values.piece(*map(range, table.values.shape)).load())
    return table


def read_records(records: dict[str, Any] | np.ndarray, source: str, request: Request) -> RawTable:
    """Read a dict of columns, a structured array or an array of objects."""
    named = isinstance(records, dict) or bool(records.dtype.names)
    return replace(read_frame(pd.DataFrame(records).add_prefix("" if named else "x"), source, request), named=named)


def _as_numbers(frame: Any) -> Any:
    """Return a frame that holds only numbers as an array, with no copy where its library can; or else None."""
    if nw.dependencies.is_polars_dataframe(frame):
        return frame.to_numpy() if all(each.is_float() or each.is_integer() for each in set(frame.dtypes)) else None
    is_dask = nw.dependencies.is_dask_dataframe(frame)
    dtypes = set(frame.dtypes.tolist()) if is_dask or isinstance(frame, pd.DataFrame) else set()
    if not dtypes or any(dtype.kind not in "biuf" for dtype in dtypes):
        return None
    if is_dask:
        return frame.astype(np.float32 if dtypes == {np.dtype("f")} else np.float64).to_dask_array(lengths=True)
    if all(isinstance(dtype, pd.SparseDtype) and dtype.fill_value == 0 for dtype in dtypes):
        return frame.sparse.to_coo()
    if all(isinstance(dtype, np.dtype) for dtype in dtypes):
        return frame.to_numpy(np.result_type(*dtypes))
    return frame.to_numpy(np.float64, na_value=np.nan)


def _batch_rows(width: int) -> int:
    return int(np.clip(TILE_CELLS // max(width, 1), 128, 2**17))


def _from_arrow(batch: Any) -> pd.DataFrame:
    return batch.to_pandas(integer_object_nulls=True)  # Otherwise large integers beside a null would be rounded.


def _batches(frame: Any) -> Iterator[pd.DataFrame]:
    if isinstance(frame, pd.DataFrame):
        yield from (frame.iloc[rows] for rows in slices(len(frame), _batch_rows(frame.shape[1])))
    elif nw.dependencies.is_dask_dataframe(frame):
        for partition in frame.partitions:
            yield from _batches(partition.compute())
    elif nw.dependencies.is_polars_lazyframe(frame):
        for batch in frame.collect_batches():
            yield from _batches(batch)
    else:
        table = nw.from_native(frame).lazy().collect().to_arrow()
        yield from map(_from_arrow, table.to_batches(_batch_rows(table.num_columns)))


def _read_batches(
    batches: Iterable[pd.DataFrame], source: str, request: Request, whole: pd.DataFrame | None = None
) -> RawTable:
    """``whole`` is the frame that the batches come from, if it is in memory."""
    filled = (batch for batch in batches if batch.size)
    first = next(filled, None)
    if first is None:
        raise DfsError(f"{source} has no rows of data.")
    reader = _Reader(first, source, request)
    in_place = np.zeros(len(reader.names), bool) if whole is None else reader.plain_floats()
    spooled = np.flatnonzero(~in_place)
    spool, indexes = Spool(request.scratch_file()), []
    for batch in chain([first], filled):
        spool.append(reader.encode(batch, spooled))
        indexes.append(batch.index)
    values = spool.finish(len(spooled))
    if whole is not None and in_place.any():
        values = _InPlace(whole, in_place, values)
    levels = {column: each for column, each in reader.levels.items() if each.codes or column in reader.left_out}
    table = RawTable(source, reader.names, values, levels, reader.integers, reader.left_out)
    table.may_hold_bookkeeping = True
    table.named = request.read_once or first.columns.inferred_type == "string"
    if not all(isinstance(index, pd.RangeIndex) for index in indexes):
        index = indexes[0].append(indexes[1:])
        table.sample_ids = Column.of(index.get_level_values(0)).texts()
        named = [name for name in index.names if name is not None and name not in table.names]
        table.vectors = {str(name): Column.of(index.get_level_values(name)) for name in named}
    return transposed(table, request) if request.transpose else table


class _InPlace(Source):
    """The columns of a frame that ``in_place`` marks, all of one float type, and the others from ``rest``."""

    def __init__(self, frame: pd.DataFrame, in_place: np.ndarray, rest: Source) -> None:
        self.frame, self.in_place, self.rest = frame, in_place, rest
        self.positions_in_rest = np.cumsum(~in_place) - 1
        self.shape, self.dtype = frame.shape, np.result_type(frame.dtypes.iloc[in_place.argmax()], rest.dtype)

    def piece(self, rows: Index, columns: Index) -> Piece:
        return Piece(self._read, (rows, np.asarray(columns)))

    def _read(self, rows: Index, columns: np.ndarray) -> np.ndarray:
        here = self.in_place[columns]
        if here.all():
            return self.frame.iloc[as_slice(rows), as_slice(columns)].to_numpy(self.dtype)
        block = np.empty((len(rows), len(columns)), self.dtype, order="F")
        block[:, here] = self.frame.iloc[as_slice(rows), as_slice(columns[here])].to_numpy()
        block[:, ~here] = self.rest.piece(rows, self.positions_in_rest[columns[~here]]).load()
        return block


class _Reader:
    """The first batch decides what each column holds."""

    def __init__(self, first: pd.DataFrame, source: str, request: Request) -> None:
        self.source = source
        self.names = list(map(as_text, first.columns))
        if request.read_once:  # An estimator must keep them as they are, to know the frame again.
            self.names = list(map(tidy, self.names))
        limits.check_shape(source, len(self.names))
        naming, categorical = request.naming_columns(self.names), request.categorical_columns(self.names)
        dropped, with_roles = request.dropped_columns(self.names), set(matching(request.with_roles, self.names))
        self.left_out = dict.fromkeys(naming, IDENTIFIERS) | dict.fromkeys(dropped, DROPPED)
        self.levels: dict[int, Levels] = {}
        self.integers: set[int] = set()
        self.is_numeric = np.zeros(len(self.names), bool)
        self.dtypes = first.dtypes.tolist()
        for column, dtype in enumerate(self.dtypes):
            if column in dropped:
                continue
            kind = "floating" if dtype.kind == "f" else pd.api.types.infer_dtype(first.iloc[:, column].dropna())
            if kind == "categorical":
                self.levels[column] = Levels(map(as_text, dtype.categories), declared=True)
            elif column in naming or column in categorical or kind in ("string", "bytes", "empty", "mixed-integer"):
                self.levels[column] = Levels(declared=column in categorical)
            elif kind in NUMERIC_OBJECTS or dtype.kind in "biu":
                self.is_numeric[column] = True
                self.integers.update([column] if kind in ("integer", "boolean") else [])
            elif (kind in _TIMES and column in with_roles) or (
                kind == "mixed" and all(map(np.isscalar, first.iloc[:, column].dropna()))
            ):
                self.levels[column] = Levels()
            else:
                self.left_out[column] = DATES if kind in _TIMES else "neither real numbers nor text"

    def plain_floats(self) -> np.ndarray:
        """Mark the numeric columns of the commoner of float32 and float64, which need no conversion."""
        return max((self.is_numeric & (np.array(self.dtypes) == np.dtype(kind)) for kind in "fd"), key=np.sum)

    def encode(self, batch: pd.DataFrame, wanted: np.ndarray) -> np.ndarray:
        """Return the ``wanted`` columns, which include all that hold text, as numbers."""
        block = np.zeros((len(batch), len(wanted)), order="F")
        by_dtype: dict[Any, list[int]] = {}
        dtypes = batch.dtypes.tolist()
        for column in wanted[self.is_numeric[wanted]].tolist():
            by_dtype.setdefault(dtypes[column], []).append(column)
        for dtype, columns in by_dtype.items():
            block[:, wanted.searchsorted(columns)] = self._numbers(batch.iloc[:, columns], dtype, columns)
        for column, levels in self.levels.items():
            codes, distinct = pd.factorize(batch.iloc[:, column])
            counts = np.bincount(codes + 1, minlength=len(distinct) + 1)[1:].tolist()
            texts = map(as_text, distinct)
            lookup = [levels.add(text, count) if text else np.nan for text, count in zip(texts, counts, strict=True)]
            block[:, wanted.searchsorted(column)] = np.array([*lookup, np.nan])[codes]
        return block

    def _numbers(self, part: pd.DataFrame, dtype: Any, columns: list[int]) -> np.ndarray:
        def describe(position: int) -> str:
            return f"Column {self.names[columns[position]]!r} of {self.source}"

        if isinstance(dtype, np.dtype) and dtype.kind in "biuf":
            return exact_floats(part.to_numpy(), describe)
        try:
            floats = part.mask(part.isna(), np.nan).astype(np.float64) if dtype.kind == "O" else part
            values = floats.to_numpy(np.float64, na_value=np.nan)
        except (ValueError, TypeError) as error:
            raise DfsError(
                f"A numeric column of {self.source} also holds something else: {error}. Correct it."
            ) from None
        for position in np.flatnonzero((np.abs(values) >= 2**53).any(axis=0)):
            if columns[position] in self.integers:
                whole = np.array(part.iloc[:, position].dropna().tolist())[:, None]
                exact_floats(whole, lambda _, position=position: describe(position))  # type: ignore[misc]
        return values
