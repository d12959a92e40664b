"""Numeric columns that number or date the rows. Tables are often sorted by class, so these would leak it."""

import re

import numpy as np

from dfs.ingestion.names import matching
from dfs.ingestion.raw_table import DATES, IDENTIFIERS, RawTable
from dfs.ingestion.request import Request

_ID = re.compile(r"(?i:[\W_]id)$|[a-z]I[dD]$")
_INDEX = re.compile(r"index|idx|row|obs|case|n[or]\.?|#|level_0|unnamed: 0\.\d+|\.\.\.1", re.IGNORECASE)
_DATE = re.compile(r"(^|[\W_])(date|datetime|timestamp)([\W_]|$)", re.IGNORECASE)
_ANY = re.compile(r"id$|date|timestamp")  # Quick enough for millions of names.
_EARLIEST_DATE = 10_000  # 1927 as a spreadsheet's serial number. 20240131 and Unix times are larger.


def leave_out_bookkeeping(table: RawTable, request: Request) -> None:
    """Leave out the columns whose name and values both say identifier or date."""
    if not table.may_hold_bookkeeping:
        return
    with_role = matching((*(request.targets or table.default_targets), *request.groups), table.names)
    settled = {*table.levels, *table.left_out, *with_role}
    suspects = [column for column, name in enumerate(table.names) if _says_so(name) and column not in settled]
    for column, found in zip(suspects, table.columns(suspects), strict=True):
        if reason := _reason(table.names[column], found.values[~np.isnan(found.values)]):
            table.left_out[column] = reason


def _says_so(name: str) -> bool:
    return bool(_INDEX.fullmatch(name) or (_ANY.search(name.lower()) and (_ID.search(name) or _DATE.search(name))))


def _reason(name: str, values: np.ndarray) -> str | None:
    distinct = np.unique(values)
    if len(distinct) < 3:
        return None
    if _DATE.search(name):
        return DATES if distinct[0] >= _EARLIEST_DATE else None
    names_rows = (distinct == np.round(distinct)).all() and (_ID.search(name) or len(distinct) == len(values))
    return IDENTIFIERS if names_rows else None
