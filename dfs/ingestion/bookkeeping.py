"""Numeric columns that number or date the rows. Tables are often sorted by class, so these would leak it."""

import re

import numpy as np

from dfs.ingestion.names import matching
from dfs.ingestion.raw_table import DATES, IDENTIFIERS, RawTable
from dfs.ingestion.request import Request
from dfs.storage.contents import TILE_CELLS, Matrix

_ID = re.compile(r"(?i:[\W_]id)$|[a-z]I[dD]$")
_INDEX = re.compile(r"index|idx|row|level_0|unnamed: 0\.\d+", re.IGNORECASE)
_DATE = re.compile(r"(^|[\W_])(date|datetime|timestamp)([\W_]|$)", re.IGNORECASE)
_ANY = re.compile(r"id$|index|idx|row|level_0|unnamed|date|timestamp")  # Quick enough for millions of names.
_EARLIEST_DATE = 10_000  # 1927 as a spreadsheet's serial number. 20240131 and Unix times are larger.
_SHORTEST_COUNT = 10  # Fewer measurements could rise by one by chance.


def leave_out_bookkeeping(table: RawTable, request: Request) -> None:
    """Leave out the columns that count the rows, and those whose name and values both say identifier or date."""
    if not table.may_hold_bookkeeping:
        return
    is_candidate = np.ones(len(table.names), bool)
    with_role = matching((*(request.targets or table.default_targets), *request.groups), table.names)
    is_candidate[[*table.levels, *table.left_out, *with_role]] = False
    candidates = np.flatnonzero(is_candidate)
    table.left_out |= dict.fromkeys(_counting(table.values, candidates).tolist(), IDENTIFIERS)
    suspects = [column for column in candidates.tolist() if _says_so(table.names[column])]
    for column, found in zip(suspects, table.columns(suspects), strict=True):
        if reason := _reason(table.names[column], found.values[~np.isnan(found.values)]):
            table.left_out[column] = reason


def _says_so(name: str) -> bool:
    return bool(_ANY.search(name.lower()) and (_ID.search(name) or _INDEX.fullmatch(name) or _DATE.search(name)))


def _reason(name: str, values: np.ndarray) -> str | None:
    distinct = np.unique(values)
    if len(distinct) < 3:
        return None
    if _DATE.search(name):
        return DATES if distinct[0] >= _EARLIEST_DATE else None
    names_rows = (distinct == np.round(distinct)).all() and (_ID.search(name) or len(distinct) == len(values))
    return IDENTIFIERS if names_rows else None


def _counting(values: Matrix, columns: np.ndarray) -> np.ndarray:
    """Return those of ``columns`` that rise by one from each row to the next."""
    n_rows, width = values.shape
    if n_rows < _SHORTEST_COUNT:
        return columns[:0]
    start, step = 0, 2  # The first rows rule out nearly every column.
    while len(columns) and start < n_rows - 1:
        block = values.read(slice(start, min(start + step + 1, n_rows)), columns)
        with np.errstate(over="ignore", invalid="ignore"):
            columns = columns[(np.diff(block, axis=0) == 1).all(axis=0)]
        start, step = start + step, max(2, TILE_CELLS // width)
    return columns
