"""Which columns are features, and how categories become indicator columns."""

import re
from collections.abc import Collection

import numpy as np

from dfs.errors import DfsError, some_of
from dfs.ingestion import limits
from dfs.ingestion.columns import Levels
from dfs.ingestion.matrices import Remapped
from dfs.ingestion.names import refuse_repeats
from dfs.ingestion.raw_table import DATES, FREE_TEXT, UNNAMED_AND_EMPTY, RawTable
from dfs.store.contents import Matrix

_MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE = re.compile(
    r"\d{1,4}([-/.])\w{1,3}\1\d{1,4}([ T].*)?|\d{4}-\d\d|(\d+ days? )?\d+:\d\d.*|\d+ days?"
    rf"|(\w+,? )?(\d\d?\w*\.? {_MONTH}|{_MONTH} \d\d?\w*),? \d{{4}}(,? .*)?"
)
_NUMBER_AS_TEXT = re.compile(r"[-+($€£¥<>~ ]*\.?\d[\d.,' \u00a0\u202f]*([eE][-+]?\d+)?\s*[-%€$£)]?")


def features_of(table: RawTable, taken: Collection[int]) -> tuple[Matrix, list[str]]:
    """Return the features and their names: every usable column that has not been ``taken`` for another role."""
    for column in sorted(table.levels.keys() - table.left_out.keys() - set(taken)):
        if reason := _why_not_categories(table, column):
            table.left_out[column] = reason
    unused = table.left_out.keys() | set(taken)
    names: list[str] = []
    sources: list[int] = []
    lookups = {}
    for column, name in enumerate(table.names):
        if column in unused:
            continue
        if column not in table.levels:
            names.append(name)
            sources.append(column)
            continue
        for level, lookup in _indicators(table, column).items():
            lookups[len(names)] = lookup
            names.append(f"{name}={level}")
            sources.append(column)
    left_out = _describe_left_out(table, taken)
    if not names:
        raise DfsError(
            ". ".join([f"{table.source} has no feature column that is numeric or categorical", *left_out]) + "."
        )
    refuse_repeats(names, table.source)
    limits.check_shape(table.source, len(names), table.n_rows)
    if categories := [table.names[column] for column in sorted(table.levels.keys() - unused)]:
        table.notes.append(f"Categories, as {len(lookups):,} indicator column(s): {some_of(categories)}")
    table.notes += left_out
    return Remapped(table.values, sources, lookups), names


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


def _indicators(table: RawTable, column: int) -> dict[str, np.ndarray]:
    """Return, for each category, its indicator's value for each code and then for a missing value."""
    spellings = table.spellings(column)
    categories = spellings if table.levels[column].declared else sorted(set(spellings))
    # With one category, as in market baskets, absence is the other. With two, one indicator says everything.
    missing = 0 if len(categories) == 1 else np.nan
    return {
        category: np.array([*(spelling == category for spelling in spellings), missing], dtype=np.float32)
        for category in (categories[1:] if len(categories) == 2 else categories)
    }


def _describe_left_out(table: RawTable, taken: Collection[int]) -> list[str]:
    by_reason: dict[str, list[str]] = {}
    for column, reason in sorted(table.left_out.items()):
        if column not in taken and reason != UNNAMED_AND_EMPTY:
            by_reason.setdefault(reason, []).append(table.names[column] or "(unnamed)")
    return [f"Left out ({reason}): {some_of(names, 10)}" for reason, names in by_reason.items()]
