"""Giving columns their roles: sample names, targets and groups."""

import difflib
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from dfs.errors import DfsError, some_of
from dfs.ingestion.columns import Column
from dfs.ingestion.features import refuse_numbers_as_text
from dfs.ingestion.labels import label_rows, name_columns
from dfs.ingestion.names import matching, refuse_repeats
from dfs.ingestion.raw_table import DATES, DROPPED, FREE_TEXT, IDENTIFIERS, RawTable
from dfs.ingestion.request import Request
from dfs.store.contents import GROUPS

_LIKELY_TARGET = re.compile(
    r"(^|[\W_])(y|class|labels?|target|outcome|diagnosis|response|score)([\W_]|$)", re.IGNORECASE
)


@dataclass
class Roles:
    targets: dict[str, Column] = field(default_factory=dict)
    groups: dict[str, Column] = field(default_factory=dict)  # At most one.
    taken: set[int] = field(default_factory=set)  # The data's columns among them.


def name_rows(table: RawTable, request: Request) -> None:
    """Set the table's sample ids from the column asked for, or else from the likeliest."""
    asked = matching(request.ids, table.all_names)[:1]
    if not asked and table.sample_ids is None:
        likely = table.naming_column()
        asked = [] if likely is None or likely in matching(request.targets, table.names) else [likely]
        for position in set(asked) - table.left_out.keys():
            refuse_numbers_as_text(table, position)
    for position, column in zip(asked, table.columns(asked, verbatim=True), strict=True):
        table.sample_ids = column.texts()
        if position < len(table.names):
            table.left_out[position] = IDENTIFIERS


def assign_roles(data: RawTable, labels: RawTable | None, request: Request, *, default_target: bool) -> Roles:
    """Find the targets and groups, in the labels first and then in the data."""
    tables = [data] if labels is None else [labels, data]
    for option in ("drop", "categorical", "ids"):
        for pattern in getattr(request, option):
            if not matching([pattern], data.former_names):
                _find(pattern, tables, option.removesuffix("s"))
    data.left_out |= dict.fromkeys(request.dropped_columns(data.names), DROPPED)
    targets = [found for pattern in request.targets for found in _find(pattern, tables, "target")]
    groups = [found for pattern in request.groups for found in _find(pattern, tables, "groups")]
    if len(groups) > 1:
        raise DfsError(f"--groups matches {some_of(table.all_names[column] for table, column in groups)}; name one.")
    if not groups and data.default_groups in data.vectors:
        groups = _find(data.default_groups, [data], "groups")
    if not groups and GROUPS in data.names and data.left_out.get(data.names.index(GROUPS)) == IDENTIFIERS:
        groups = [(data, data.names.index(GROUPS))]
    if not targets and default_target:
        targets = _default_targets(data, labels, [column for table, column in groups if table is labels])
    targets = list({(id(table), column): (table, column) for table, column in targets}.values())

    roles = Roles(taken={column for table, column in targets + groups if table is data})
    columns = _read(data, labels, targets, groups, request)
    names = [table.all_names[column] for table, column in targets + groups]
    refuse_repeats(names[: len(targets)], data.source)
    roles.targets = dict(zip(names[: len(targets)], columns, strict=False))
    roles.groups = dict(zip(names[len(targets) :], columns[len(targets) :], strict=True))
    # Ranking the labels that the data itself carries would leak the target.
    unused_labels = [name for name in data.default_targets if name.lower() == "class"] + names * (labels is not None)
    for column in matching(unused_labels, data.names):
        data.left_out.setdefault(column, "labels that are not the target")
    return roles


def leave_out_copies(data: RawTable, arguments: Sequence[Any]) -> None:
    """Leave out the columns that were given again as named series or frames, as in ``y=frame["label"]``."""
    given = {name for each in arguments for name in getattr(each, "columns", [getattr(each, "name", None)])}
    for column, name in enumerate(data.names):
        if name in given and not name.isdigit():  # pandas numbers the columns of any frame that has no names.
            data.left_out.setdefault(column, "given again as the target, groups or sample names")


def _find(pattern: str, tables: Sequence[RawTable], option: str) -> list[tuple[RawTable, int]]:
    for table in tables:
        if found := matching([pattern], table.all_names):
            return [(table, column) for column in found]
    names = [name for table in tables for name in table.all_names]
    similar = difflib.get_close_matches(pattern, names[:5000] + names[5000:][-5000:], 3)
    hint = f"Did you mean {some_of(similar)}?" if similar else _suggest_targets(tables[0])
    sources = " or ".join(table.source for table in tables)
    raise DfsError(" ".join([f"--{option} {pattern!r} matches no column of {sources}.", hint, *tables[0].notes]))


def _default_targets(data: RawTable, labels: RawTable | None, label_groups: list[int]) -> list[tuple[RawTable, int]]:
    """Return the labels' only other column, or else what a format takes for its target."""
    if labels is not None:
        others = set(range(len(labels.all_names))) - labels.left_out.keys() - set(label_groups)
        if len(others) == 1 or labels.default_targets:
            return [(labels, column) for column in matching(labels.default_targets, labels.all_names) or others]
    columns = matching(data.default_targets, data.all_names)
    return [(data, column) for column in columns if data.left_out.get(column) != DROPPED]


def _read(
    data: RawTable,
    labels: RawTable | None,
    targets: list[tuple[RawTable, int]],
    groups: list[tuple[RawTable, int]],
    request: Request,
) -> list[Column]:
    """Return the targets and then the groups, with one value for each row of the data."""
    for table, column in targets + groups:
        if column not in table.levels and table.left_out.get(column, IDENTIFIERS) not in (IDENTIFIERS, DROPPED):
            raise DfsError(
                f"Column {table.names[column]!r} of {table.source} holds {table.left_out[column]}, so it cannot be a "
                "target or the groups. Name another column."
            )
    for table, column in targets:
        if column in table.levels and table.untyped and column not in table.left_out:
            refuse_numbers_as_text(table, column)
    own = [column for table, column in targets + groups if table is data]
    found = {(True, column): values for column, values in zip(own, data.columns(own), strict=True)}
    if labels is not None and (joined := [column for table, column in targets + groups if table is labels]):
        columns = labels.columns(joined)
        not_names = targets + groups * (data.sample_ids is None)
        keys = name_columns(labels, [column for table, column in not_names if table is labels], request)
        rows = label_rows(data, labels, keys, columns)
        found |= {(False, column): values.at(rows) for column, values in zip(joined, columns, strict=True)}
        data.notes += labels.notes
    elif labels is not None:
        raise DfsError(
            f"Nothing is taken from {labels.source}. Name a column with --target. {_suggest_targets(labels)}"
        )
    return [found[table is data, column] for table, column in targets + groups]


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
