"""Every guess about which columns are features."""

import re
from collections.abc import Collection, Mapping

import numpy as np

from dfs.data.dataset import Schema
from dfs.data.derived import Recoded
from dfs.data.source import Source
from dfs.errors import DfsError, some_of
from dfs.ingestion import limits
from dfs.ingestion.columns import Levels
from dfs.ingestion.raw_table import DATES, FREE_TEXT, IDENTIFIERS, UNNAMED_AND_EMPTY, RawTable
from dfs.ingestion.request import Numbered, Request, matching

_MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE = re.compile(
    r"\d{1,4}([-/.])\w{1,3}\1\d{1,4}([ T].*)?|\d{4}-\d\d|(\d+ days? )?\d+:\d\d.*|\d+ days?"
    rf"|(\w+,? )?(\d\d?\w*\.? {_MONTH}|{_MONTH} \d\d?\w*),? \d{{4}}(,? .*)?"
)
_NUMBER_AS_TEXT = re.compile(r"[-+($€£¥<>~ ]*\.?\d[\d.,' \u00a0\u202f]*([eE][-+]?\d+)?\s*[-%€$£)]?")
_ID = re.compile(r"(?i:[\W_]id)$|[a-z]I[dD]$")
_INDEX = re.compile(r"index|idx|row|obs|case|n[or]\.?|#|level_0|unnamed: 0\.\d+|\.\.\.1", re.IGNORECASE)
_DATE_NAME = re.compile(r"(^|[\W_])(date|datetime|timestamp)([\W_]|$)", re.IGNORECASE)
_ANY = re.compile(r"id$|date|timestamp")  # Quick enough for millions of names.
_EARLIEST_DATE_NAME = 10_000  # 1927 as a spreadsheet's serial number. 20240131 and Unix times are larger.
_EARLIEST_DATE = 10_000  # 1927 as a spreadsheet's serial number. 20240131 and Unix times are larger.


def features_of(table: RawTable, taken: Mapping[int, str]) -> tuple[Source, Schema]:
    """Return every column in its place, with zeros in those that are left out or ``taken`` for another role."""
    for column in sorted(table.levels.keys() - table.left_out.keys() - taken.keys()):
        if reason := _why_not_categories(table, column):
            table.left_out[column] = reason
    passed_over, left_out = table.left_out | dict(taken), _describe_left_out(table, taken)
    if len(passed_over) == len(table.names):
        raise DfsError(
            ". ".join([f"{table.source} has no feature column that is numeric or categorical", *left_out]) + "."
        )
    levels, lookups = {}, {}
    for column in sorted(table.levels.keys() - passed_over.keys()):
        levels[column], lookups[column] = table.categories(column)
    lookups = {column: each for column, each in lookups.items() if not table.levels[column].declared}
    table.notes += [note for note in left_out if note not in table.notes]
    names = np.array(table.names, object) if table.named and not isinstance(table.names, Numbered) else None
    source = Recoded(table.values, lookups, list(passed_over)) if lookups or passed_over else table.values
    return source, Schema(names, levels, passed_over, frozenset(table.integers))


def _why_not_categories(table: RawTable, column: int) -> str | None:
    levels, name = table.levels[column], table.names[column]
    if not levels.codes:
        return "empty"
    if levels.declared:
        if len(levels.codes) > limits.MAX_CATEGORIES:
            raise DfsError(
                f"Column {name!r} of {table.source} has {len(levels.codes):,} categories; the limit is "
                f"{limits.MAX_CATEGORIES:,}. Merge them, or --drop the column."
            )
        return None
    if _holds_dates(levels):
        return DATES
    refuse_numbers_as_text(table, column)
    if levels.counts == [table.n_rows]:
        return "the same text in every row"
    is_free = len(levels.codes) > limits.MAX_CATEGORIES or (len(levels.codes) > 2 and table.is_varied(column))
    return FREE_TEXT if is_free else None


def _holds_dates(levels: Levels) -> bool:
    return all(_DATE.fullmatch(text) for text in levels.codes)


def refuse_numbers_as_text(table: RawTable, column: int) -> None:
    """Refuse a column of percentages, amounts and the like, which must not quietly become categories."""
    levels = table.levels[column]
    numbers = {text: levels.counts[code] for text, code in levels.codes.items() if _NUMBER_AS_TEXT.fullmatch(text)}
    if sum(numbers.values()) > sum(levels.counts) / 2 and not levels.declared and not _holds_dates(levels):
        examples = [text for text in levels.codes if text not in numbers][:1] + list(numbers)[:2]
        raise DfsError(
            f"Column {table.names[column]!r} of {table.source} holds numbers written as text, such as "
            f"{some_of(examples)}. Make them plain numbers, give --decimal if they have marks between thousands, or "
            "name the column with --categorical, --id or --drop."
        )


def _describe_left_out(table: RawTable, taken: Collection[int]) -> list[str]:
    by_reason: dict[str, list[str]] = {}
    for column, reason in sorted(table.left_out.items()):
        if column not in taken and reason != UNNAMED_AND_EMPTY:
            by_reason.setdefault(reason, []).append(table.names[column] or "(unnamed)")
    return [f"Left out ({reason}): {some_of(names, 10)}" for reason, names in by_reason.items()]


def leave_out_bookkeeping(table: RawTable, request: Request) -> None:
    """Leave out the columns whose name and values both say identifier or date."""
    if not table.may_hold_bookkeeping:
        return
    with_role = matching((*request.with_roles, *table.default_targets * (not request.targets)), table.names)
    settled = {*table.levels, *table.left_out, *with_role, *request.kept_columns(table.names)}
    suspects = [column for column, name in enumerate(table.names) if _says_so(name) and column not in settled]
    for column, found in zip(suspects, table.columns(suspects), strict=True):
        if reason := _reason(table.names[column], found.values[~np.isnan(found.values)]):
            table.left_out[column] = reason


def _says_so(name: str) -> bool:
    return bool(_INDEX.fullmatch(name) or (_ANY.search(name.lower()) and (_ID.search(name) or _DATE_NAME.search(name))))


def _reason(name: str, values: np.ndarray) -> str | None:
    distinct = np.unique(values)
    if len(distinct) < 3:
        return None
    if _DATE_NAME.search(name):
        return DATES if distinct[0] >= _EARLIEST_DATE else None
    names_rows = (distinct == np.round(distinct)).all() and (_ID.search(name) or len(distinct) == len(values))
    return IDENTIFIERS if names_rows else None
