"""Giving columns their roles: sample names, targets and groups."""

import difflib
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from dfs.errors import DfsError, some_of
from dfs.ingestion.columns import Column, columns_of, computed, is_reordered, library_of
from dfs.ingestion.guesses import (
    find_subjects,
    holds_dates,
    leave_out_copies,
    naming_column,
    refuse_numbers_as_text,
)
from dfs.ingestion.labels import Join, label_rows, possible_joins
from dfs.ingestion.raw_table import DATES, DROPPED, FREE_TEXT, IDENTIFIERS, RawTable
from dfs.ingestion.request import Request, matching, refuse_repeats, suggests_identifier
from dfs.store.contents import GROUPS

if TYPE_CHECKING:
    import pandas as pd

_LIKELY_TARGET = re.compile(
    r"(^|[\W_])(y|class|labels?|target|outcome|diagnosis|response|score)([\W_]|$)", re.IGNORECASE
)
_OPTIONS = {"y": "target", "sample_ids": "id", "covariates": "covariate", "rank_by": "rank-by", "recordings": "pool"}
SEVERAL = ("y", "rank_by", "covariates")  # The roles that more than one column can have.


class _Place(NamedTuple):
    """A column of the data or of the labels, by its position in ``all_names``."""

    table: RawTable
    column: int

    @property
    def name(self) -> str:
        names = self.table.names
        return names[self.column] if self.column < len(names) else list(self.table.vectors)[self.column - len(names)]


@dataclass
class Roles:
    """The columns of each role by name, and why each of the data's columns among them is no feature."""

    columns: dict[str, dict[str, Column]]
    taken: dict[int, str]


def name_rows(table: RawTable, request: Request) -> None:
    """Set the table's sample ids from the column asked for, or else from the likeliest, or else from its files."""
    column = next(iter(matching(request.ids, table.all_names)), None) if request.ids else None
    is_numbered = table.sample_ids is None or (table.ids_name is None and table.sample_ids[0].isdecimal())
    if column is None and is_numbered and request.guess and table.may_hold_bookkeeping:
        column = naming_column(table, request)
    if column is not None:
        table.sample_ids, table.ids_name = table.texts(column), _Place(table, column).name
        if column < len(table.names):
            table.left_out[column] = IDENTIFIERS
    if table.files is not None:  # As when openSMILE writes one file per clip.
        ids = table.files if table.sample_ids is None else table.sample_ids
        table.sample_ids = np.where((ids == "") | (ids == "unknown"), table.files, ids)


def assign_roles(data: RawTable, labels: RawTable | None, request: Request, given: Mapping[str, Any]) -> Roles:
    """Find the columns that are named, in the labels first and then in the data, and convert those ``given``."""
    tables = [data] if labels is None else [labels, data]
    _apply_options(tables, request)
    converted = {role: _convert(computed(values, request.scheduler), data, role) for role, values in given.items()}
    if ids := converted.get("sample_ids"):
        data.sample_ids, data.ids_name, data.ids_are_given = next(iter(ids.values())).texts(), None, True
    # "groups" and "sample_ids" stand for whichever columns those are, unless a column has that very name.
    aliases = {
        role: patterns[0]
        for role, patterns in request.named.items()
        if patterns in ((GROUPS,), ("sample_ids",)) and role != patterns[0] and patterns[0] not in data.all_names
    }
    places = {
        role: list(dict.fromkeys(place for each in patterns for place in _find(each, tables, _OPTIONS.get(role, role))))
        for role, patterns in request.named.items()
        if role not in (*aliases, "sample_ids")
    }
    not_keys = [place.column for role in places if role != GROUPS for place in places[role] if place.table is labels]
    joins = [] if labels is None else possible_joins(data, labels, not_keys, request)
    defaults = _defaults(data, labels, joins, places, request)
    if "y" in given or places.get("y", defaults.get("y")) != defaults.get("y"):
        defaults.pop("event", None)  # It belongs to the table's own times.
    if not request.find_groups:
        defaults.pop(GROUPS, None)
    places |= {role: found for role, found in defaults.items() if role not in (*request.named, *given)}
    if data.may_hold_bookkeeping and GROUPS in defaults and GROUPS not in (*request.named, *given):
        data.notes.append(f"Took the column {GROUPS!r} for the groups (--keep or --groups says otherwise)")
    roles = Roles(_read(data, labels, joins, places) | converted, {})
    for role, columns in roles.columns.items():
        if len(columns) > 1 and role not in SEVERAL:
            raise DfsError(f"{role} matches {some_of(columns)}; name one, or give one value per sample.")
        own = [column for table, column in places.get(role, ()) if table is data and column < len(data.names)]
        roles.taken |= dict.fromkeys(own, f"used as {_OPTIONS.get(role, role)}")
    roles.columns.pop("sample_ids", None)

    # Ranking the labels that the data itself carries would leak the target.
    unused_labels = [name for name in data.default_targets if name.lower() == "class"]
    unused_labels += [place.name for found in places.values() for place in found if place.table is labels]
    for column in set(matching(unused_labels, data.names)) - request.kept_columns(data.names):
        data.left_out.setdefault(column, "labels that are not the target")
    if request.guess and request.like is None:
        _guess_from_roles(data, roles, converted, request)
    for role, alias in aliases.items():
        ids = {} if data.sample_ids is None else {alias: Column(data.sample_ids)}
        roles.columns[role] = roles.columns.get(GROUPS, {}) if alias == GROUPS else ids
        if not roles.columns[role]:
            raise DfsError(f"The data has no {alias}. Name their column with --groups or --id.")
    return roles


def _apply_options(tables: Sequence[RawTable], request: Request) -> None:
    """Refuse an option that names no column, and apply those that a reader of arrays cannot."""
    data = tables[-1]
    keep = [each for each in request.keep if not (each.isdecimal() and int(each) < len(data.names))]
    options = {"drop": request.drop, "keep": keep, "categorical": request.categorical, "id": request.ids}
    for option, patterns in options.items():
        for pattern in patterns:
            if not matching([pattern], data.former_names):
                _find(pattern, tables, option)
    data.left_out |= dict.fromkeys(request.dropped_columns(data.names), DROPPED)
    data.make_categorical(matching(request.categorical, data.names))
    vectors = list(data.vectors)
    for name in (vectors[place] for place in matching(request.categorical, vectors)):
        data.vectors[name] = Column.of_text(data.vectors[name].texts(), declared=True)


def _convert(values: Any, data: RawTable, role: str) -> dict[str, Column]:
    columns = columns_of(values, data.n_rows, role)
    if library_of(values) == "pandas" and hasattr(values, "index"):
        _refuse_another_order(values.index, data, role)
    return columns


def _refuse_another_order(index: "pd.Index", data: RawTable, role: str) -> None:
    """Values are paired with rows by position, so refuse those whose index lists the rows in another order."""
    import pandas as pd

    by_position = f"{role}.to_numpy() to pair them by position."
    if is_reordered(index, data.index):
        raise DfsError(
            f"{role} has the index of X in another order. Give {role}.loc[X.index] to pair rows by the index, or "
            f"{by_position}"
        )
    is_numbering = index.dtype.kind in "iu" and index.name is None
    if data.sample_ids is None or is_numbering or index.equals(data.index):
        return
    if is_reordered(pd.Index(Column.of(index.get_level_values(-1)).texts()), pd.Index(data.sample_ids)):
        raise DfsError(
            f"The index of {role} has the sample names of {data.source} in another order than "
            f"{some_of(data.sample_ids, 3)}. Give it to dfs.ingest as `labels` to pair rows by name, or {by_position}"
        )


def _guess_from_roles(data: RawTable, roles: Roles, given: Mapping[str, dict[str, Column]], request: Request) -> None:
    if given and data.may_hold_bookkeeping:
        leave_out_copies(data, {name: each for columns in given.values() for name, each in columns.items()}, request)
    target = next(iter(roles.columns.get("y", {}).values()), None)
    subjects = {} if target is None else find_subjects(data, target, roles.taken, request)
    if subjects and request.find_groups and GROUPS not in roles.columns:
        roles.columns[GROUPS] = subjects
        data.notes.append(
            f"Rows with the same {some_of(subjects)} have the same target, so they are held out together "
            "(--groups or --no-groups says otherwise)"
        )


def _find(pattern: str, tables: Sequence[RawTable], option: str) -> list[_Place]:
    for table in tables:
        if found := matching([pattern], table.all_names):
            return [_Place(table, column) for column in found]
    names = [name for table in tables for name in table.all_names]
    similar = difflib.get_close_matches(pattern, names[:5000] + names[5000:][-5000:], 3)
    hint = f"Did you mean {some_of(similar)}?" if similar else _suggest_targets(tables[0])
    sources = " or ".join(table.source for table in tables)
    raise DfsError(" ".join([f"--{option} {pattern!r} matches no column of {sources}.", hint, *tables[0].notes]))


def _defaults(
    data: RawTable, labels: RawTable | None, joins: Sequence[Join], named: Mapping[str, list[_Place]], request: Request
) -> dict[str, list[_Place]]:
    """Return the columns that the formats give a role. The labels' only other column is the target."""
    found = {role: [_Place(data, data.position(name)) for name in names] for role, names in data.defaults.items()}
    used = {place for role in named if role != "y" and (role != GROUPS or labels) for place in named[role]}
    targets = [each for each in found.get("y", ()) if data.left_out.get(each.column) != DROPPED]
    if labels is not None:
        keys = {*labels.left_out, *(join.other.column for join in joins)}
        others = {_Place(labels, each) for each in range(len(labels.all_names)) if each not in keys} - used
        others = {place for place in others if not suggests_identifier(place.name)}
        if len(others) == 1 or labels.default_targets:
            targets = [_Place(labels, labels.position(name)) for name in labels.default_targets] or list(others)
    found["y"] = [place for place in targets if place not in used]
    return {role: places for role, places in found.items() if places}


def _read(
    data: RawTable, labels: RawTable | None, joins: Sequence[Join], places: Mapping[str, list[_Place]]
) -> dict[str, dict[str, Column]]:
    """Return the columns of each role, with one value for each row of the data."""
    everything = list(dict.fromkeys(place for found in places.values() for place in found))
    for table, column in everything:
        if column not in table.levels and table.left_out.get(column, IDENTIFIERS) not in (IDENTIFIERS, DROPPED):
            raise DfsError(
                f"Column {table.names[column]!r} of {table.source} holds {table.left_out[column]}, so it cannot be a "
                "target or the groups. Name another column."
            )
    refuse_repeats([place.name for place in places.get("y", ())], data.source)
    own = [place for place in everything if place.table is data]
    values = dict(zip(own, data.columns([place.column for place in own]), strict=True))
    if labels is not None and (joined := [place for place in everything if place.table is labels]):
        columns = labels.columns([place.column for place in joined])
        rows = label_rows(data, labels, joins, columns)
        values |= {place: column.at(rows) for place, column in zip(joined, columns, strict=True)}
        data.notes += labels.notes
    elif labels is not None:
        raise DfsError(
            f"Nothing is taken from {labels.source}. Name a column with --target. {_suggest_targets(labels)}"
        )
    for place in places.get("y", ()):
        if levels := place.table.levels.get(place.column):
            if place.table.from_text:
                refuse_numbers_as_text(place.table, place.column)
            values[place] = replace(values[place], dated=not levels.declared and holds_dates(levels))
    return {role: {place.name: values[place] for place in found} for role, found in places.items()}


def missing_target(table: RawTable) -> DfsError:
    how = "Name it with --target, or join it from another file with --labels."
    return DfsError(
        " ".join(
            [f"{table.source} does not say which column is the target.", how, _suggest_targets(table), *table.notes]
        )
    )


def _suggest_targets(table: RawTable) -> str:
    names = table.all_names
    usable = [
        column for column in range(len(names)) if table.left_out.get(column) not in (IDENTIFIERS, DATES, FREE_TEXT)
    ]
    likely = [column for column in usable if _LIKELY_TARGET.search(names[column])]
    likely += [column for column in usable if column in table.levels or column >= len(table.names)]
    likely += usable[-1:] + usable[:1]
    return f"Likely target columns: {some_of(dict.fromkeys(names[column] for column in likely), 8) or 'none'}."
