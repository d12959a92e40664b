"""pandas, polars and Dask frames, Arrow tables and Parquet, a batch of rows at a time."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
import pyarrow as pa

from dfs.data.arrays import ArraySource
from dfs.data.derived import exact_floats
from dfs.data.source import TILE_CELLS, Piece, Source
from dfs.errors import DfsError
from dfs.ingestion import limits
from dfs.ingestion.columns import NUMERIC_OBJECTS, Column, Levels, as_text, computed
from dfs.ingestion.raw_table import DATES, DROPPED, IDENTIFIERS, RawTable, Spool
from dfs.ingestion.readers.arrays import as_source
from dfs.ingestion.request import INDEX_NAMES, Request, matching, tidy
from dfs.ingestion.reshaping import transposed
from dfs.numerics.geometry import Index, as_slice
from dfs.store.contents import slices

_NUMERIC_KINDS = {"f": "floating", "i": "integer", "u": "integer", "b": "boolean"}
_TIMES = ("datetime64", "datetime", "date", "timedelta64", "timedelta", "time", "period")


def read_parquet(path: str, source: str, request: Request) -> RawTable:
    from pyarrow.parquet import ParquetFile

    # The default limits take the footer of a very wide table for damage.
    limit = {"thrift_string_size_limit": 2**31 - 1, "thrift_container_size_limit": 2 * limits.MAX_COLUMNS}
    with ParquetFile(path, buffer_size=2**16, pre_buffer=False, **limit) as file:
        if not file.metadata.num_rows:
            return RawTable(source, [], ArraySource(np.empty((0, 0))))
        batches = map(_from_arrow, file.iter_batches(_batch_rows(len(file.schema))))
        return _read_batches((_with_partition(batch, request) for batch in batches), source, request)


def _with_partition(batch: pd.DataFrame, request: Request) -> pd.DataFrame:
    columns = {name: value for name, value in request.partition.items() if name not in batch.columns}
    return pd.concat([batch, pd.DataFrame(columns, batch.index)], axis=1) if columns else batch


def read_frame(frame: Any, source: str, request: Request) -> RawTable:
    has_categories = request.categorical or (request.like and request.like.levels)
    is_plain = not (request.read_once or request.transpose or has_categories)
    if is_plain and (numbers := _as_numbers(frame, request)) is not None:
        names = np.asarray(frame.columns, object).tolist()
        named = set(map(type, names)) <= {str, np.str_}
        table = RawTable(source, names if named else list(map(as_text, names)), as_source(numbers), named=named)
        table.may_hold_bookkeeping = True
        if isinstance(frame, pd.DataFrame):
            _take_index(table, frame.index, request)
    else:
        table = _read_batches(
            _batches(frame, request), source, request, frame if isinstance(frame, pd.DataFrame) else None
        )
        if not request.read_once and not nw.dependencies.is_dask_dataframe(frame):
            table.values = ArraySource(table.values.piece(*map(range, table.values.shape)).load())
    table.index = frame.index if isinstance(frame, pd.DataFrame) and not request.transpose else None
    return table


def _take_index(table: RawTable, index: pd.Index, request: Request) -> None:
    """An index names the rows, and its named levels can have roles."""
    is_numbering = index.dtype.kind in "iu" and index.name is None and index.is_unique
    if is_numbering and (isinstance(index, pd.RangeIndex) or not (request.read_once or request.labels is not None)):
        return
    table.sample_ids = Column.of(index.get_level_values(0)).texts()
    table.ids_name = None if index.names[0] is None else str(index.names[0])
    named = [name for name in index.names if name is not None and name not in (*INDEX_NAMES, *table.names)]
    table.vectors = {str(name): Column.of(index.get_level_values(name)) for name in named}


def read_records(records: dict[str, Any] | np.ndarray, source: str, request: Request) -> RawTable:
    """Read a dict of columns, a structured array or an array of objects."""
    named = isinstance(records, dict) or bool(records.dtype.names)
    return replace(read_frame(pd.DataFrame(records).add_prefix("" if named else "x"), source, request), named=named)


def _as_numbers(frame: Any, request: Request) -> Any:
    """Return a frame that holds only numbers as an array, with no copy where its library can; or else None."""
    if nw.dependencies.is_polars_dataframe(frame):
        return frame.to_numpy() if all(each.is_float() or each.is_integer() for each in set(frame.dtypes)) else None
    is_dask = nw.dependencies.is_dask_dataframe(frame)
    listed = frame.dtypes.tolist() if is_dask or isinstance(frame, pd.DataFrame) else []
    if not listed or not ({dtype.kind for dtype in listed} <= set("iuf") or all(dtype == np.bool_ for dtype in listed)):
        return None
    dtypes = set(listed)  # Only now, since a type of categories is slow to hash.
    if is_dask:
        lengths = computed(frame.map_partitions(len, meta=(None, int)), request.scheduler)
        return frame.astype(np.float32 if dtypes == {np.dtype("f")} else np.float64).to_dask_array(tuple(lengths))
    if all(isinstance(dtype, pd.SparseDtype) and dtype.fill_value == 0 for dtype in dtypes):
        return frame.sparse.to_coo()
    if all(isinstance(dtype, np.dtype) for dtype in dtypes):
        return frame.to_numpy(np.result_type(*dtypes))
    return frame.to_numpy(np.float64, na_value=np.nan)


def _batch_rows(width: int) -> int:
    return int(np.clip(TILE_CELLS // max(width, 1), 128, 2**17))


def _from_arrow(batch: Any) -> pd.DataFrame:
    frame = batch.to_pandas(integer_object_nulls=True)  # Otherwise large integers beside a null would be rounded.
    for name in frame.columns[frame.dtypes.to_numpy() == np.dtype(object)].intersection(batch.schema.names):
        column = batch.column(name)
        if column.null_count == len(column):  # Only its type says what it holds.
            if pa.types.is_integer(column.type) or pa.types.is_decimal(column.type):
                frame[name] = frame[name].astype("Int64")
            elif pa.types.is_boolean(column.type):
                frame[name] = frame[name].astype("boolean")
    return frame


def _batches(frame: Any, request: Request) -> Iterator[pd.DataFrame]:
    if isinstance(frame, pd.DataFrame):
        yield from (frame.iloc[rows] for rows in slices(len(frame), _batch_rows(frame.shape[1])))
    elif nw.dependencies.is_dask_dataframe(frame):
        for partition in frame.partitions:
            yield from _batches(computed(partition, request.scheduler), request)
    elif nw.dependencies.is_polars_lazyframe(frame):
        for batch in frame.collect_batches():
            yield from _batches(batch, request)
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
    reader = _Reader(first if whole is None else whole, source, request)
    in_place = np.zeros(len(reader.names), bool) if whole is None else reader.plain_floats()
    spooled = np.flatnonzero(~in_place)
    spool, indexes = Spool(request), []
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
    table.maybe_numbers, table.booleans = reader.maybe_numbers, reader.booleans
    if not all(isinstance(index, pd.RangeIndex) for index in indexes):
        _take_index(table, indexes[0].append(indexes[1:]), request)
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


def _kind_by_dtype(dtype: Any) -> str | None:
    """Return what pandas' `infer_dtype` calls a column, for the common types. That spares fetching the column."""
    if isinstance(dtype, pd.CategoricalDtype):
        return "categorical"
    return "string" if isinstance(dtype, pd.StringDtype) else _NUMERIC_KINDS.get(dtype.kind)


def _kind_by_values(column: pd.Series) -> str:
    kind = pd.api.types.infer_dtype(column)
    return kind if kind == "string" else pd.api.types.infer_dtype(column.dropna())  # Gaps can change the others.


def _texts(distinct: pd.Index) -> list[str]:
    return [value if type(value) is str else as_text(value) for value in distinct.to_numpy(object).tolist()]


def _coded(column: pd.Series, levels: Levels) -> np.ndarray:
    """Add a column's texts to the levels. Return their codes, with NaN for a gap or an empty text."""
    values = column.array
    codes, distinct = (values.codes, values.categories) if isinstance(values, pd.Categorical) else pd.factorize(column)
    places = codes.astype(np.intp) + 1  # A gap is -1.
    texts = np.array(["", *_texts(distinct)], object)
    counts = np.bincount(places, minlength=len(texts))
    is_level = (counts > 0) & (texts != "")
    lookup = np.full(len(texts), np.nan)
    lookup[is_level] = levels.add_all(texts[is_level].tolist(), counts[is_level])
    return lookup[places]


class _Reader:
    """The first batch, or the whole frame if it is in memory, decides what each column holds."""

    def __init__(self, first: pd.DataFrame, source: str, request: Request) -> None:
        self.source = source
        self.names = list(map(as_text, first.columns))
        if request.read_once:  # An estimator must keep them as they are, to know the frame again.
            self.names = list(map(tidy, self.names))
        limits.check_shape(source, len(self.names))
        naming, categorical = request.naming_columns(self.names), request.categorical_columns(self.names)
        dropped, with_roles = request.dropped_columns(self.names), set(matching(request.with_roles, self.names))
        self.left_out = dict.fromkeys(naming, IDENTIFIERS) | dict.fromkeys(dropped, DROPPED)
        self.maybe_numbers = request.possible_names(self.names)
        self.levels: dict[int, Levels] = {}
        self.integers: set[int] = set()
        self.booleans: set[int] = set()
        self.is_numeric = np.zeros(len(self.names), bool)
        self.dtypes = first.dtypes.tolist()
        for column, dtype in enumerate(self.dtypes):
            if column in dropped:
                continue
            kind = _kind_by_dtype(dtype) or _kind_by_values(first.iloc[:, column])
            self.booleans.update([column] if kind == "boolean" and column in with_roles else [])
            self.integers.update([column] if kind == "integer" or column in self.booleans else [])
            if kind == "categorical":
                self.levels[column] = Levels(_texts(dtype.categories), declared=True)
            elif column in naming or column in categorical or kind in ("string", "bytes", "empty", "mixed-integer"):
                self.levels[column] = Levels(declared=column in categorical)
            elif kind == "boolean" and column not in with_roles:
                self.levels[column] = Levels(["False", "True"], declared=True)
            elif kind == "integer" and column in self.maybe_numbers:
                self.levels[column] = Levels()
            elif kind in NUMERIC_OBJECTS or dtype.kind in "biu":
                self.is_numeric[column] = True
            elif (kind in _TIMES and column in with_roles) or (
                kind == "mixed" and all(map(np.isscalar, first.iloc[:, column].dropna()))
            ):
                self.levels[column] = Levels()
            else:
                self.left_out[column] = DATES if kind in _TIMES else "neither real numbers nor text"
        self.maybe_numbers &= self.integers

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
        texts = batch.take(list(self.levels), axis=1).items()  # Several times quicker than `iloc` for each.
        for (column, levels), (_, values) in zip(self.levels.items(), texts, strict=True):
            block[:, wanted.searchsorted(column)] = _coded(values, levels)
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
