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
from dfs.storage.contents import TILE_CELLS, slices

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
    return _read_batches(_batches(frame), source, request)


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


def _read_batches(batches: Iterable[pd.DataFrame], source: str, request: Request) -> RawTable:
    filled = (batch for batch in batches if batch.size)
    first = next(filled, None)
    if first is None:
        raise DfsError(f"{source} has no rows of data.")
    reader = _Reader(first, source, request)
    spool, indexes = Spool(request.scratch_file()), []
    for batch in chain([first], filled):
        spool.append(reader.encode(batch))
        indexes.append(batch.index)
    table = RawTable(
        source, reader.names, spool.finish(len(reader.names)), reader.levels, reader.integers, reader.left_out
    )
    if not all(isinstance(index, pd.RangeIndex) for index in indexes):
        index = indexes[0].append(indexes[1:])
        table.sample_ids = Column.of(index.get_level_values(0)).texts()
        named = [name for name in index.names if name is not None and name not in table.names]
        table.vectors = {str(name): Column.of(index.get_level_values(name)) for name in named}
    return transposed(table, request) if request.transpose else table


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
        self.numeric: list[int] = []
        for column, dtype in enumerate(first.dtypes):
            if column in dropped:
                continue
            kind = "floating" if dtype.kind == "f" else pd.api.types.infer_dtype(first.iloc[:, column].dropna())
            if kind == "categorical":
                self.levels[column] = Levels(map(as_text, dtype.categories), declared=True)
            elif column in naming or column in categorical or kind in ("string", "bytes", "empty", "mixed-integer"):
                self.levels[column] = Levels(declared=column in categorical)
            elif kind in NUMERIC_OBJECTS or dtype.kind in "biu":
                self.numeric.append(column)
                self.integers.update([column] if kind in ("integer", "boolean") else [])
            elif kind == "mixed" and all(map(np.isscalar, first.iloc[:, column].dropna())):
                self.levels[column] = Levels()
            else:
                self.left_out[column] = DATES if kind in _TIMES else "neither real numbers nor text"

    def encode(self, batch: pd.DataFrame) -> np.ndarray:
        block = np.zeros(batch.shape, order="F")
        by_dtype: dict[Any, list[int]] = {}
        dtypes = list(batch.dtypes)
        for column in self.numeric:
            by_dtype.setdefault(dtypes[column], []).append(column)
        for dtype, columns in by_dtype.items():
            block[:, columns] = self._numbers(batch.iloc[:, columns], dtype, columns)
        for column, levels in self.levels.items():
            codes, distinct = pd.factorize(batch.iloc[:, column])
            counts = np.bincount(codes + 1, minlength=len(distinct) + 1)[1:].tolist()
            texts = map(as_text, distinct)
            lookup = [levels.add(text, count) if text else np.nan for text, count in zip(texts, counts, strict=True)]
            block[:, column] = np.array([*lookup, np.nan])[codes]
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
