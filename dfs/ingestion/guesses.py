"""Every guess about which columns are features: identifiers, dates, free text, subjects and copies of the target.

A guess rests on the values. A name only lowers the evidence that is asked of them. Each guess leaves a note, and
``keep`` overrides it.
"""

import re
from collections.abc import Collection, Iterator, Mapping

import numpy as np
from scipy.special import bdtrc

from dfs.data.dataset import Schema
from dfs.data.derived import Recoded
from dfs.data.source import TILE_CELLS, Source
from dfs.errors import DfsError, some_of
from dfs.ingestion import limits
from dfs.ingestion.columns import Column, Levels
from dfs.ingestion.raw_table import DATES, DROPPED, FREE_TEXT, IDENTIFIERS, UNNAMED_AND_EMPTY, RawTable
from dfs.ingestion.request import (
    INDEX_NAMES,
    ROW_NAMES,
    Numbered,
    Request,
    fold,
    matching,
    refuse_repeats,
    suggests_identifier,
)
from dfs.numerics.geometry import batches
from dfs.store.contents import GROUPS, is_present

_MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE = re.compile(
    r"\d{1,4}([-/.])\w{1,3}\1\d{1,4}([ T].*)?|\d{4}-\d\d|(\d+ days? )?\d+:\d\d.*|\d+ days?"
    rf"|(\w+,? )?(\d\d?\w*\.? {_MONTH}|{_MONTH} \d\d?\w*),? \d{{4}}(,? .*)?"
)
_NUMBER_AS_TEXT = re.compile(r"[-+($€£¥<>~ ]*\.?\d[\d.,' \u00a0\u202f]*([eE][-+]?\d+)?\s*[-%€$£)]?")
_LIST = re.compile(r"[(\[{].*, .*[)\]}]")
_POSITION_NAME = re.compile(r"frame_?(index|time)?|index|start|end")
_DATE_NAME = re.compile(r"(^|[\W_])(date|day|datetime|timestamp)([\W_]|$)")
_DATE_RANGES = (  # As a spreadsheet counts days from 1990 to 2040; as 20240131; and Unix time in s, ms, us and ns.
    (32_874, 51_136),
    (1900_01_01, 2099_12_31),
    *((6e8 * 1000**power, 2.2e9 * 1000**power) for power in range(4)),
)
_EDGE = 1024  # Of a wider table, only so many columns at either end are examined closely.
_HEAD, _MOST_ROWS = 256, 2**15  # The rows that pick the suspects, and those that try them.
_MANY = 20  # Up to so many different values are always categories.
_FEWEST_NAMED = 8  # In fewer rows, categories and labels may well all differ.
_CHANCE = 1e-6  # What is rarer than this is no accident.


@np.errstate(all="ignore")  # An infinite value is refused later, by its row and column.
def leave_out_identifiers(table: RawTable, request: Request) -> None:
    """Leave out the columns that name, number or date the rows. Tables are often sorted by class, which they leak."""
    settled = {*table.left_out, *request.kept_columns(table.names)}
    settled.update(matching((*request.with_roles, *table.default_targets * (not request.targets)), table.names))
    for column in sorted(table.levels.keys() - settled):
        if _names_rows(table, column):
            table.left_out[column] = IDENTIFIERS
    columns, head = first_rows(table, settled | table.levels.keys())
    is_whole, is_distinct = _are_whole(head), (np.diff(np.sort(head, axis=0), axis=0) != 0).all(axis=0)
    is_named = np.array([_suggests_bookkeeping(table.names[column]) for column in columns.tolist()], bool)
    shuffled = []
    for some in batches(columns[(is_whole & is_distinct) | is_named].tolist(), 128):
        for column, values in zip(some, table.gather(some, _MOST_ROWS).T.astype(np.float64), strict=True):
            values = values[np.isfinite(values)]
            if reason := _bookkeeping(table.names[column], values) if len(values) else None:
                table.left_out[column] = reason
            elif _are_too_distinct(values):
                shuffled.append(column)
    if len(shuffled) < 5:  # More are features that were replaced by their ranks.
        table.left_out |= dict.fromkeys(shuffled, IDENTIFIERS)


@np.errstate(all="ignore")
def first_rows(table: RawTable, settled: Collection[int]) -> tuple[np.ndarray, np.ndarray]:
    """Return the columns that are worth a look, and their first rows."""
    columns = np.arange(len(table.names))
    if len(columns) > 2 * _EDGE:
        steps = np.diff(table.gather(columns, 6).astype(np.float64), axis=0)
        counts = (steps == 1).all(axis=0) & (len(steps) == 5)
        columns = columns[(columns < _EDGE) | (columns >= len(columns) - _EDGE) | counts]
    columns = columns[~np.isin(columns, list(settled))]
    return columns, table.gather(columns, _HEAD).astype(np.float64)


def _are_whole(values: np.ndarray) -> np.ndarray:
    return ((values == values.round()) | np.isnan(values)).all(axis=0)


def _suggests_bookkeeping(name: str) -> bool:
    return suggests_identifier(name) or bool(_POSITION_NAME.fullmatch(fold(name)) or _DATE_NAME.search(fold(name)))


def _names_rows(table: RawTable, column: int) -> bool:
    """Tell whether a text column under a name such as "file" does name the rows."""
    levels = table.levels[column]
    if levels.declared or not suggests_identifier(table.names[column]):
        return False
    if len(levels.codes) > sum(levels.counts) / 2:
        return True
    is_row_name = fold(table.names[column]) in ROW_NAMES
    return is_row_name and (len(levels.codes) > _MANY or _come_in_runs(table.gather([column])[:, 0]))


def _come_in_runs(values: np.ndarray) -> bool:
    return np.count_nonzero(values[1:] != values[:-1]) + 1 == len(np.unique(values))


def _bookkeeping(name: str, values: np.ndarray) -> str | None:
    """Return why a column of numbers is no measurement, if it is not."""
    distinct, steps, is_whole = np.unique(values), np.diff(values), _are_whole(values)
    usual = np.median(steps) if len(steps) else 0
    is_even = usual != 0 and np.isclose(steps, usual, rtol=1e-3, atol=0).mean() >= 0.5
    if _DATE_NAME.search(fold(name)) and any(low <= distinct[0] and distinct[-1] <= high for low, high in _DATE_RANGES):
        return DATES
    if is_whole and is_even and len(values) >= 8 and (steps * usual > 0).all():
        return IDENTIFIERS
    if _POSITION_NAME.fullmatch(fold(name)) and (is_even or len(distinct) == 1):
        return IDENTIFIERS  # It may start again with each recording.
    if is_whole and suggests_identifier(name):
        if fold(name) in ROW_NAMES:
            return IDENTIFIERS if len(distinct) > min(_MANY, len(values) / 2) else None
        if len(distinct) == len(values) > 2 or (len(distinct) > _MANY and _come_in_runs(values)):
            return IDENTIFIERS
    return None


def _are_too_distinct(values: np.ndarray) -> bool:
    """Tell whether whole numbers all differ, though so many measurements in their range would surely have a tie."""
    if len(values) < 2 or not _are_whole(values) or len(np.unique(values)) < len(values):
        return False
    return bool(np.exp(-(len(values) ** 2) / (2 * np.ptp(values))) < _CHANCE)


def take_column_called_groups(table: RawTable, request: Request) -> None:
    """Take it for the groups, as `dfs select` writes them, unless it holds fractions that mostly differ."""
    column = request.column_called_groups(table.names) if table.may_hold_bookkeeping else None
    if column is None or table.left_out.get(column) == DROPPED:
        return
    if column in table.levels:
        values = table.levels[column].numbers(table.decimal)
    else:
        values = np.unique(table.gather([column]))
    distinct = np.empty(0) if values is None else values[~np.isnan(values)]
    if not _are_whole(distinct) and len(distinct) > table.n_rows / 2:
        table.left_out.pop(column, None)
        table.maybe_numbers.add(column)
    else:
        table.left_out[column] = IDENTIFIERS
        table.defaults.setdefault(GROUPS, [GROUPS])


def naming_column(table: RawTable, request: Request) -> int | None:
    """Return the column that most likely names the rows."""
    by_name = {fold(table.names[column]): column for column, why in table.left_out.items() if why == IDENTIFIERS}
    likely = [by_name[name] for name in ROW_NAMES if name in by_name]
    others = table.levels.keys() - set(likely) - request.kept_columns(table.names)
    if request.like is not None and table.n_rows < _FEWEST_NAMED:
        others = {column for column in others if suggests_identifier(table.names[column])}
    first = min(others - set(matching((*request.with_roles, *table.default_targets), table.names)), default=None)
    if first is not None and table.is_varied(first) and not holds_dates(table.levels[first]):
        if first not in table.left_out:
            refuse_numbers_as_text(table, first)
        # Text that differs from row to row names them better than the row numbers of pandas or R.
        is_numbering = bool(likely) and fold(table.names[likely[0]]) in INDEX_NAMES and likely[0] not in table.levels
        likely.insert(0 if is_numbering else len(likely), first)
    return likely[0] if likely else None


def leave_out_copies(table: RawTable, given: Mapping[str, Column], request: Request) -> None:
    """Leave out the columns that were given again by their values, as in ``y=frame["label"]``."""
    settled = {*table.left_out, *request.kept_columns(table.names)}
    columns, head = first_rows(table, settled | table.levels.keys())
    for name, column in given.items():
        suspects = {table.names.index(name)} - settled if name in table.names else set()
        if table.n_rows >= _MANY and column.is_text:  # In fewer rows, columns can be equal by accident.
            first = set(column.values[:_HEAD]) - {""}
            suspects |= {each for each in table.levels.keys() - settled if first <= table.levels[each].codes.keys()}
        elif table.n_rows >= _MANY:
            suspects.update(columns[(head == column.values[:_HEAD, None]).all(axis=0)].tolist())
        for position, found in zip(suspects, table.columns(list(suspects), verbatim=True), strict=True):
            if found.equals(column):
                table.left_out[position] = f"the same values as {name!r}"


@np.errstate(all="ignore")
def find_subjects(table: RawTable, target: Column, taken: Collection[int], request: Request) -> dict[str, Column]:
    """Return the column by which rows share a subject, who has one target value, and leave out all such columns."""
    rows = np.flatnonzero(is_present(target.values))
    if not len(rows):
        return {}
    found = []
    for position, name, column in _possible_subjects(table, target, taken, request):
        if not is_present(column.values[rows]).all():
            continue
        is_named = position is None or suggests_identifier(name) or table.left_out.get(position) == IDENTIFIERS
        if n_subjects := _count_subjects(column.at(rows), target.at(rows), is_named):
            found.append((n_subjects, name, column))
            table.left_out |= {} if position is None else {position: IDENTIFIERS}
    return {name: column for _, name, column in sorted(found, key=lambda each: each[0])[:1]}


def _possible_subjects(
    table: RawTable, target: Column, taken: Collection[int], request: Request
) -> Iterator[tuple[int | None, str, Column]]:
    if table.sample_ids is not None:
        yield None, table.ids_name or "sample_ids", Column(table.sample_ids)
    if not table.may_hold_bookkeeping:
        return
    settled = {*taken, *request.kept_columns(table.names)}
    settled |= {column for column, reason in table.left_out.items() if reason not in (IDENTIFIERS, FREE_TEXT)}
    columns, head = first_rows(table, settled)
    if not len(columns := columns[_are_whole(head)]):
        return
    # Rows with the first row's target and with others, in a random order, show most columns to be no subjects.
    is_other = target.values != target.values[0]
    rows = np.sort(np.concatenate([np.flatnonzero(is_other)[: 2 * _HEAD], np.flatnonzero(~is_other)[: 2 * _HEAD]]))
    rows = rows[is_present(target.values[rows])]
    shuffle = np.random.default_rng(0).permutation(len(rows))
    values, labels = table.read(rows, columns)[shuffle], target.at(rows).codes()[shuffle]
    order = np.argsort(values, axis=0, kind="stable")
    repeats = np.diff(np.take_along_axis(values, order, axis=0), axis=0) == 0
    disagree = (repeats & (np.diff(labels[order], axis=0) != 0)).sum(axis=0)
    for some in batches(columns[disagree <= 0.1 * repeats.sum(axis=0)].tolist(), 1 + TILE_CELLS // table.n_rows):
        for position, column in zip(some, table.columns(some, verbatim=True), strict=True):
            yield position, table.names[position], column


def _count_subjects(column: Column, target: Column, is_named: bool) -> int:
    """Return how many subjects a column tells apart, or 0 if it is rather a feature that predicts the target well."""
    if (subjects := column.codes()).max() + 1 == len(subjects):
        return 0
    labels = target.codes()
    first = np.unique(subjects, return_index=True)[1]
    n_subjects, n_repeats, n_labels = len(first), len(subjects) - len(first), labels.max() + 1
    n_agree = np.count_nonzero(labels == labels[first][subjects]) - n_subjects
    is_quantity = n_labels > _MANY and not target.is_text
    least = (2 if is_named else 3) * (1 if is_quantity else n_labels)
    if n_subjects < max(least, 4 if is_named else 10) or n_agree < n_repeats * (0.95 if is_named else 1):
        return 0
    by_accident = bdtrc(n_agree - 1, n_repeats, np.sum((np.bincount(labels) / len(labels)) ** 2))
    if by_accident > (_CHANCE**0.5 if is_named else _CHANCE):
        return 0
    if is_named or column.is_text or _come_in_runs(subjects):
        return n_subjects
    # A measurement that settles the target does so in a few ranges of its values.
    n_changes = np.count_nonzero(np.diff(labels[first][np.argsort(column.values[first])]))
    return n_subjects if not is_quantity and n_changes > max(n_subjects / 4, 2 * n_labels) else 0


def features_of(table: RawTable, taken: Mapping[int, str], request: Request) -> tuple[Source, Schema]:
    """Return every column in its place, with zeros in those that are left out or ``taken`` for another role."""
    texts = table.levels.keys() - table.left_out.keys() - taken.keys()
    kept = request.kept_columns(table.names) if request.guess else texts
    for column in sorted(texts):
        if len(table.levels[column].codes) > limits.MAX_CATEGORIES and (
            column in kept or table.levels[column].declared
        ):
            raise DfsError(
                f"Column {table.names[column]!r} of {table.source} has {len(table.levels[column].codes):,} categories; "
                f"the limit is {limits.MAX_CATEGORIES:,}. Merge them, or --drop the column."
            )
        if column not in kept and (reason := _why_not_categories(table, column)):
            table.left_out[column] = reason
    passed_over = table.left_out | dict(taken)
    note_left_out(table, taken)
    if len(passed_over) == len(table.names):
        problem = f"{table.source} has no feature column that is numeric or categorical"
        raise DfsError(". ".join([problem, *table.notes]) + ".")
    levels, lookups = {}, {}
    for column in sorted(table.levels.keys() - passed_over.keys()):
        levels[column], lookups[column] = table.categories(column)
    if levels and table.may_hold_bookkeeping:
        table.notes.append(f"Categories: {some_of([table.names[column] for column in levels], 10)}")
    lookups = {column: each for column, each in lookups.items() if not table.levels[column].declared}
    names = np.array(table.names, object) if table.named and not isinstance(table.names, Numbered) else None
    if names is not None and table.from_text:
        names[0] = names[0] or "x0"
    if names is not None:
        remedy = "Name the features by another column with --id" if request.transpose else "Rename them"
        refuse_repeats(np.delete(names, list(passed_over)).tolist(), table.source, remedy)
    source = Recoded(table.values, lookups, list(passed_over)) if lookups or passed_over else table.values
    return source, Schema(names, levels, passed_over, frozenset(table.integers - levels.keys()))


def _why_not_categories(table: RawTable, column: int) -> str | None:
    levels = table.levels[column]
    if not levels.codes:
        return "empty"
    if levels.declared:
        return None
    if levels.counts == [table.n_rows]:
        return "the same text in every row"
    if holds_dates(levels):
        return DATES
    if all(_LIST.fullmatch(text) for text in levels.codes):
        return "lists"
    refuse_numbers_as_text(table, column)
    is_free = len(levels.codes) > limits.MAX_CATEGORIES or (len(levels.codes) > 2 and table.is_varied(column))
    return FREE_TEXT if is_free else None


def holds_dates(levels: Levels) -> bool:
    return all(_DATE.fullmatch(text) for text in levels.codes)


def refuse_numbers_as_text(table: RawTable, column: int) -> None:
    """Refuse percentages, amounts, or measurements among error messages, which must not quietly become categories."""
    levels = table.levels[column]
    if levels.declared or holds_dates(levels):
        return
    numbers = [text for text in levels.codes if _NUMBER_AS_TEXT.fullmatch(text) and not _LIST.fullmatch(text)]
    if all(text.isdecimal() for text in levels.codes):  # A frame says that they are text, as postcodes are.
        is_wrong = len(numbers) > _MANY and len(set(map(len, numbers))) > 1
    else:
        is_most = sum(map(levels.count, numbers)) > sum(levels.counts) / 2 or len(numbers) > max(
            2, len(levels.codes) / 2
        )
        is_wrong = is_most or (sum("." in text for text in numbers) > 1 and len(numbers) > len(levels.codes) / 10)
    if is_wrong:
        examples = sorted(levels.codes.keys() - set(numbers))[:1] + numbers[:2]
        raise DfsError(
            f"Column {table.names[column]!r} of {table.source} holds numbers written as text, such as "
            f"{some_of(examples)}. Make them plain numbers, with empty cells for those that are missing; give "
            "--decimal if they have marks between thousands; or name the column with --categorical, --id or --drop."
        )


def note_left_out(table: RawTable, taken: Collection[int]) -> None:
    by_reason: dict[str, list[str]] = {}
    for column, reason in sorted(table.left_out.items()):
        if column not in taken and reason != UNNAMED_AND_EMPTY:
            by_reason.setdefault(reason, []).append(table.names[column] or "(unnamed)")
    notes = [f"Left out ({reason}): {some_of(names, 10)}" for reason, names in by_reason.items()]
    table.notes += [note for note in notes if note not in table.notes]
