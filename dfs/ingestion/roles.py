"""Giving columns their roles: sample names, targets and groups."""

import difflib
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from dfs.errors import DfsError, some_of
from dfs.ingestion.columns import Column, columns_of
from dfs.ingestion.guesses import refuse_numbers_as_text
from dfs.ingestion.labels import label_rows, name_columns
from dfs.ingestion.raw_table import DATES, DROPPED, FREE_TEXT, IDENTIFIERS, RawTable
from dfs.ingestion.request import Numbered, Request, matching, refuse_repeats
from dfs.store.contents import GROUPS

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
    """Set the table's sample ids from the column asked for, or else from the likeliest."""
    asked = matching(request.ids, table.all_names)[:1] if request.ids else []
    if not asked and table.sample_ids is None:
        likely = table.naming_column()
        asked = [] if likely is None or likely in matching(request.targets, table.names) else [likely]
        for position in set(asked) - table.left_out.keys():
            refuse_numbers_as_text(table, position)
    for position, column in zip(asked, table.columns(asked, verbatim=True), strict=True):
        table.sample_ids = column.texts()
        if position < len(table.names):
            table.left_out[position] = IDENTIFIERS


def assign_roles(data: RawTable, labels: RawTable | None, request: Request, given: Mapping[str, Any]) -> Roles:
    """Find the columns that are named, in the labels first and then in the data, and convert those ``given``."""
    tables = [data] if labels is None else [labels, data]
    for option, patterns in (("drop", request.drop), ("categorical", request.categorical), ("id", request.ids)):
        for pattern in patterns:
            if not matching([pattern], data.former_names):
                _find(pattern, tables, option)
    for pattern in request.keep:
        if not (pattern.isdecimal() and int(pattern) < len(data.names)):
            _find(pattern, [data], "keep")
    data.left_out |= dict.fromkeys(request.dropped_columns(data.names), DROPPED)
    data.make_categorical(matching(request.categorical, data.names))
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
    places |= _defaults(data, labels, places, [*given, *[GROUPS] * (not request.find_groups)])
    roles = Roles(_read(data, labels, places, request), {})
    roles.columns |= {role: columns_of(values, data.n_rows, role) for role, values in given.items()}
    for role, columns in roles.columns.items():
        if len(columns) > 1 and role not in SEVERAL:
            raise DfsError(f"{role} matches {some_of(columns)}; name one, or give one value per sample.")
    if "sample_ids" in given:
        data.sample_ids = roles.columns.pop("sample_ids").popitem()[1].texts()
    for role, alias in aliases.items():
        ids = {} if data.sample_ids is None else {alias: Column(data.sample_ids)}
        roles.columns[role] = roles.columns.get(GROUPS, {}) if alias == GROUPS else ids
        if not roles.columns[role]:
            raise DfsError(f"The data has no {alias}. Name their column with --groups or --id.")

    for role, found in places.items():
        own = [column for table, column in found if table is data and column < len(data.names)]
        roles.taken |= dict.fromkeys(own, f"used as {_OPTIONS.get(role, role)}")
    # Ranking the labels that the data itself carries would leak the target.
    unused_labels = [name for name in data.default_targets if name.lower() == "class"]
    unused_labels += [place.name for found in places.values() for place in found if labels is not None]
    for column in matching(unused_labels, data.names):
        data.left_out.setdefault(column, "labels that are not the target")
    _leave_out_copies(data, [roles.columns[role] for role in given if role in roles.columns])
    return roles


def _leave_out_copies(data: RawTable, given: Sequence[Mapping[str, Column]]) -> None:
    """Leave out the columns that were given again as named series or frames, as in ``y=frame["label"]``."""
    for name, column in (item for columns in given for item in columns.items()):
        if not isinstance(data.names, Numbered) and name in data.names:
            position = data.names.index(name)
            if np.array_equal(data.columns([position], verbatim=True)[0].texts(), column.texts()):
                data.left_out.setdefault(position, "given again as the target, groups or sample names")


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
    data: RawTable, labels: RawTable | None, named: Mapping[str, list[_Place]], given: Collection[str]
) -> dict[str, list[_Place]]:
    """Return the columns that the formats give to the roles that are still open."""
    found = {role: [_Place(data, data.position(name)) for name in names] for role, names in data.defaults.items()}
    for column in data.left_out:
        if data.left_out[column] == IDENTIFIERS and data.names[column] == GROUPS:
            found.setdefault(GROUPS, [_Place(data, column)])
    used = {place for role, places in named.items() if role != GROUPS or labels for place in places}
    targets = [each for each in found.get("y", ()) if data.left_out.get(each.column) != DROPPED]
    if labels is not None:
        others = {_Place(labels, each) for each in range(len(labels.all_names)) if each not in labels.left_out} - used
        if len(others) == 1 or labels.default_targets:
            targets = [_Place(labels, labels.position(name)) for name in labels.default_targets] or list(others)
    found["y"] = [place for place in targets if place not in used]
    if "y" in given or named.get("y", found["y"]) != found["y"]:
        found.pop("event", None)  # It belongs to the table's own times.
    return {role: places for role, places in found.items() if places and role not in (*named, *given)}


def _read(
    data: RawTable, labels: RawTable | None, places: Mapping[str, list[_Place]], request: Request
) -> dict[str, dict[str, Column]]:
    """Return the columns of each role, with one value for each row of the data."""
    everything = list(dict.fromkeys(place for found in places.values() for place in found))
    for table, column in everything:
        if column not in table.levels and table.left_out.get(column, IDENTIFIERS) not in (IDENTIFIERS, DROPPED):
            raise DfsError(
                f"Column {table.names[column]!r} of {table.source} holds {table.left_out[column]}, so it cannot be a "
                "target or the groups. Name another column."
            )
    for table, column in places.get("y", ()):
        if column in table.levels and table.untyped and column not in table.left_out:
            refuse_numbers_as_text(table, column)
    refuse_repeats([place.name for place in places.get("y", ())], data.source)
    own = [place for place in everything if place.table is data]
    values = dict(zip(own, data.columns([place.column for place in own]), strict=True))
    if labels is not None and (joined := [place for place in everything if place.table is labels]):
        columns = labels.columns([place.column for place in joined])
        not_names = [place.column for place in joined if data.sample_ids is None or place not in places.get(GROUPS, ())]
        rows = label_rows(data, labels, name_columns(labels, not_names, request), columns)
        values |= {place: column.at(rows) for place, column in zip(joined, columns, strict=True)}
        data.notes += labels.notes
    elif labels is not None:
        raise DfsError(
            f"Nothing is taken from {labels.source}. Name a column with --target. {_suggest_targets(labels)}"
        )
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
