"""pandas, polars and Dask frames, Arrow tables and Parquet, a batch of rows at a time."""

import os
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from dfs.errors import DfsError
from dfs.ingestion import limits
from dfs.ingestion.columns import NUMERIC_OBJECTS, Column, Levels, as_text
from dfs.ingestion.matrices import exact_floats
from dfs.ingestion.names import matching, tidy
from dfs.ingestion.raw_table import DATES, DROPPED, IDENTIFIERS, RawTable
from dfs.ingestion.request import Request
from dfs.ingestion.spool import Spool
from dfs.ingestion.transpose import transposed
from dfs.numerics.geometry import as_slice
from dfs.store.contents import TILE_CELLS, Matrix, slices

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
    return _read_batches(_batches(frame), source, request, frame if isinstance(frame, pd.DataFrame) else None)


def _batch_rows(width: int) -> int:
    return int(np.clip(TILE_CELLS // max(width, 1), 128, 2**17))


def _from_arrow(batch: Any) -> pd.DataFrame:
    return batch.to_pandas(integer_object_nulls=True)  # Otherwise large integers beside a null would be rounded.


def _batches(frame: Any) -> Iterator[pd.DataFrame]:
    if isinstance(frame, pd.DataFrame):
        yield from (frame.iloc[rows] for rows in slices(len(frame), _batch_rows(frame.shape[1])))
    elif hasattr(frame, "partitions"):
        for partition in frame.partitions:
            yield from _batches(partition.compute())
    elif hasattr(frame, "collect_batches"):
        for batch in frame.collect_batches():
            yield from _batches(batch)
    else:
        table = frame.to_arrow() if hasattr(frame, "to_arrow") else frame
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
    table = RawTable(source, reader.names, values, reader.levels, reader.integers, reader.left_out)
    table.may_hold_bookkeeping = True
    if not all(isinstance(index, pd.RangeIndex) for index in indexes):
        index = indexes[0].append(indexes[1:])
        table.sample_ids = Column.of(index.get_level_values(0)).texts()
        named = [name for name in index.names if name is not None and name not in table.names]
        table.vectors = {str(name): Column.of(index.get_level_values(name)) for name in named}
    return transposed(table, request) if request.transpose else table


class _InPlace(Matrix):
    """The columns of a frame that ``in_place`` marks, all of one float type, and the others from ``rest``."""

    def __init__(self, frame: pd.DataFrame, in_place: np.ndarray, rest: Matrix) -> None:
        self.frame, self.in_place, self.rest = frame, in_place, rest
        self.positions_in_rest = np.cumsum(~in_place) - 1
        self.shape, self.dtype = frame.shape, np.result_type(frame.dtypes.iloc[in_place.argmax()], rest.dtype)

    def read(self, rows: slice, columns: np.ndarray) -> np.ndarray:
        here = self.in_place[columns]
        if here.all():
            return self.frame.iloc[rows, as_slice(columns)].to_numpy(self.dtype)
        block = np.empty((rows.stop - rows.start, len(columns)), self.dtype, order="F")
        block[:, here] = self.frame.iloc[rows, as_slice(columns[here])].to_numpy()
        block[:, ~here] = self.rest.read(rows, self.positions_in_rest[columns[~here]])
        return block


class _Reader:
    """The first batch decides what each column holds."""

    def __init__(self, first: pd.DataFrame, source: str, request: Request) -> None:
        self.source = source
        self.names = [tidy(as_text(name)) for name in first.columns]
        limits.check_shape(source, len(self.names))
        naming, categorical = request.naming_columns(self.names), set(matching(request.categorical, self.names))
        dropped = request.dropped_columns(self.names)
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
            elif kind == "mixed" and all(map(np.isscalar, first.iloc[:, column].dropna())):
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
