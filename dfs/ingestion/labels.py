"""Joining a table of labels to the data by a key: a column of each that names the samples."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise, product

import numpy as np

from dfs.errors import DfsError, some_of
from dfs.ingestion.columns import Column, is_reordered
from dfs.ingestion.guesses import first_rows
from dfs.ingestion.raw_table import DROPPED, IDENTIFIERS, RawTable
from dfs.ingestion.request import INDEX_NAMES, Request, fold, matching, natural_order, suggests_identifier

_SUFFIXES = re.compile(r"(\.(wav|flac|mp[34]|ogg|opus|m4a|aiff?|sph|avi|png|jpe?g|tiff?|cel|bam|[ct]sv|txt|arff|gz))+$")
_Parts = tuple[str, ...]
_KINDS = range(4)  # Of join, from the likeliest.
_BY_SHARED_NAME, _BY_IDENTIFIER, _BY_OTHER_COLUMN, _BY_ROW_NUMBERS = _KINDS


@dataclass(eq=False)
class Key:
    """A column that may name the samples. ``column`` is None for names that a format keeps apart, such as an index."""

    name: str
    column: int | None
    texts: np.ndarray
    is_identifier: bool = True

    def __str__(self) -> str:
        return repr(self.name) if self.name else "row names"

    @cached_property
    def distinct(self) -> list[str]:
        return [text for text in dict.fromkeys(self.texts) if text]

    @cached_property
    def is_numeric(self) -> bool:
        return all(text.isdecimal() for text in self.distinct)

    @property
    def is_varied(self) -> bool:
        return len(self.distinct) > len(self.texts) / 2

    @cached_property
    def is_unique(self) -> bool:
        return len(self.distinct) == np.count_nonzero(self.texts != "")

    @property
    def is_index(self) -> bool:
        """Whether it is the row numbers that pandas or R add to whatever they write."""
        return self.is_numeric and fold(self.name) in (*INDEX_NAMES, "index")

    @cached_property
    def rises(self) -> bool:
        return self.is_numeric and self.is_unique and all(int(a) < int(b) for a, b in pairwise(self.distinct))

    @property
    def counts_rows(self) -> bool:
        return self.rises and all(int(last) - int(self.distinct[0]) < len(self.texts) for last in self.distinct[-1:])


@dataclass(eq=False)
class Join:
    """A key of the data, one of the labels, and the rows of the labels that each sample name matches."""

    own: Key
    other: Key

    @cached_property
    def matches(self) -> dict[str, list[int]]:
        return _match(self.own.distinct, self.other.texts)

    @cached_property
    def rows(self) -> np.ndarray:
        matches = self.matches
        return np.array([matches[name][0] if name in matches else -1 for name in self.own.texts])

    @property
    def n_rows(self) -> int:
        return int(np.count_nonzero(self.rows >= 0))

    @cached_property
    def kind(self) -> int:
        own, other = self.own, self.other
        is_shared = bool(own.name) and fold(own.name) == fold(other.name)
        # Numbers that rise in both tables may be each one's own row numbers.
        both_rise = own.rises and other.rises
        if own.is_index or other.is_index or (both_rise and other.counts_rows and not is_shared):
            return _BY_ROW_NUMBERS
        if is_shared and not both_rise and (own.is_identifier or other.is_unique):
            return _BY_SHARED_NAME
        return _BY_IDENTIFIER if own.is_identifier else _BY_OTHER_COLUMN

    @property
    def is_possible(self) -> bool:
        """Numbers match by accident, and row numbers from 0 all but match those from 1."""
        n_own, n_other, n_matches = len(self.own.distinct), len(self.other.distinct), len(self.matches)
        if not n_matches or not self.own.is_numeric or self.kind == _BY_SHARED_NAME:
            return n_matches > 0
        if self.kind == _BY_ROW_NUMBERS and not (self.own.is_index and self.other.is_index):
            return n_matches == n_own
        return n_matches >= min(n_own, n_other) * (1 if self.kind == _BY_ROW_NUMBERS else 0.5)


def possible_joins(data: RawTable, labels: RawTable, not_keys: Collection[int], request: Request) -> list[Join]:
    """Return the joins that are as likely as any, or none if the labels can only be in the data's order."""
    others = _keys_of_labels(labels, not_keys, request)
    owns = _keys_of_data(data, others, request)
    if owns and others and owns[0].distinct == ["unknown"] and data.n_rows > 1:
        raise DfsError(
            f"Every row of {data.source} is named 'unknown', so joining labels by name is ambiguous. Extract the "
            "features again with a name for each clip (openSMILE's -instname)."
        )
    pairs = [Join(own, other) for own, other in product(owns, others)]
    pairs = [join for join in pairs if join.own.is_identifier or fold(join.own.name) == fold(join.other.name)]
    pairs += [Join(own, other) for other in others for own in _columns_among(data, other, request)]
    for kind in _KINDS:
        if joins := [join for join in pairs if join.kind == kind and join.is_possible]:
            break
    own_names = [key for key in owns if key.is_identifier and not key.is_index]
    other_names = [key for key in others if key.is_identifier]
    # Row numbers must not stand in for names that fail to match.
    unmatched = [key for key in other_names if not key.is_index and all(join.other is not key for join in joins)]
    is_in_order = all(join.other.counts_rows for join in joins) and any(not key.counts_rows for key in unmatched)
    if joins and not (kind == _BY_ROW_NUMBERS and ((own_names and unmatched) or is_in_order)):
        return [join for join in joins if join.n_rows > max(each.n_rows for each in joins) / 2]
    if own_names and unmatched:
        raise DfsError(
            f"No sample name of {data.source} ({some_of(own_names[0].distinct, 3)}) is in {labels.source} "
            f"({some_of(unmatched[0].distinct, 3)}). Make the names agree, or choose their column with --id."
        )
    if named := [key for key in other_names if not key.counts_rows]:
        raise DfsError(
            f"{data.source} has no sample names to join {labels.source} by. Name their column with --id; or, if both "
            f"have the same rows in the same order, leave out the labels' {named[0]}."
        )
    return []


def _keys_of_labels(labels: RawTable, not_keys: Collection[int], request: Request) -> list[Key]:
    asked, keys = matching(request.ids, labels.names), []
    for column in asked or [each for each in range(len(labels.names)) if each not in not_keys]:
        if labels.left_out.get(column, IDENTIFIERS) != IDENTIFIERS:
            continue
        key = Key(labels.names[column], column, labels.texts(column))
        is_named, is_text = bool(asked) or suggests_identifier(key.name), column in labels.levels
        key.is_identifier = is_named or (len(labels.names) > 1 and key.is_varied and (key.is_unique or is_text))
        if is_named or is_text or (key.is_numeric and key.is_varied):
            keys.append(key)
    if labels.sample_ids is not None and not asked:
        keys.append(Key(labels.ids_name or "", None, labels.sample_ids))
    return keys


def _keys_of_data(data: RawTable, others: Sequence[Key], request: Request) -> list[Key]:
    """Return the sample ids first."""
    named = next((column for column in data.left_out if data.names[column] == data.ids_name), None)
    keys = [] if data.sample_ids is None else [Key(data.ids_name or "", named, data.sample_ids)]
    names = data.all_names
    if data.ids_are_given or matching(request.ids, names):
        return keys
    identifiers = {column for column, reason in data.left_out.items() if reason == IDENTIFIERS}
    texts = data.levels.keys() - data.left_out.keys() - request.categorical_columns(data.names)
    identifiers |= {column for column in texts if data.is_varied(column)}
    shared = {fold(key.name) for key in others if key.is_identifier or key.is_varied} - {""}
    columns = identifiers | {column for column, name in enumerate(names) if shared and fold(name) in shared}
    for column in sorted(columns - set(matching(request.targets, names))):
        if column != named and data.left_out.get(column) != DROPPED:
            keys.append(Key(names[column], column, data.texts(column), column in identifiers))
    return keys


def _columns_among(data: RawTable, other: Key, request: Request) -> list[Key]:
    """Return the data's columns that look like measurements, but whose numbers are those of a key of the labels."""
    is_key = other.is_identifier and other.is_numeric and not other.is_index and not other.counts_rows
    if not is_key or not data.may_hold_bookkeeping or request.ids or data.ids_are_given:
        return []
    columns, head = first_rows(data, data.left_out.keys() | data.levels.keys())
    is_among = np.isin(head, np.array(other.distinct, np.float64)).mean(axis=0) > 0.9
    keys = [Key(data.names[column], column, data.texts(column), False) for column in columns[is_among].tolist()]
    return [key for key in keys if len(key.distinct) > len(other.distinct) / 2]


def label_rows(data: RawTable, labels: RawTable, joins: Sequence[Join], columns: Sequence[Column]) -> np.ndarray:
    """Return the row of ``labels`` for each row of ``data``, or -1. All the joins must agree in ``columns``."""
    if not joins:
        return _rows_in_order(data, labels)
    values = [column.texts() for column in columns]
    best = max(joins, key=lambda join: join.n_rows)
    for join in joins:
        _refuse_ambiguity(join.matches, values, labels.source)
        both = (best.rows >= 0) & (join.rows >= 0)
        if any((each[best.rows[both]] != each[join.rows[both]]).any() for each in values):
            raise DfsError(
                f"Joining {labels.source} is ambiguous: samples get different labels by its {best.other} (to the "
                f"data's {best.own}) and by its {join.other} (to {join.own}). Name the column to join by with --id."
            )
        if join.own.column is not None and join.own.column < len(data.names):
            data.left_out.setdefault(join.own.column, IDENTIFIERS)
    data.notes.append(f"Joined {labels.source} by its {best.other} to the data's {best.own}")
    if data.sample_ids is None or fold(data.ids_name or "name") in INDEX_NAMES:
        data.sample_ids, data.ids_name = best.own.texts, best.own.name
    if unmatched := [name for name in best.own.distinct if name not in best.matches]:
        if in_header := _match(unmatched, np.array([best.other.name], object)):
            raise DfsError(
                f"The first row of {labels.source} is the sample {some_of(in_header)}. Add a row of column names."
            )
        data.notes.append(f"Rows not found in {labels.source}: {data.n_rows - best.n_rows:,} ({some_of(unmatched, 3)})")
    return best.rows


def _rows_in_order(data: RawTable, labels: RawTable) -> np.ndarray:
    if labels.n_rows != data.n_rows:
        raise DfsError(
            f"{labels.source} has no column of sample names, and its {labels.n_rows:,} rows are not the "
            f"{data.n_rows:,} of {data.source}. Add the names, or give one label per row."
        )
    if is_reordered(labels.index, data.index):
        raise DfsError("The labels have the data's index in another order. Give labels.loc[X.index], or reset both.")
    files = [] if data.files is None else list(dict.fromkeys(data.files))
    if files == sorted(files) != sorted(files, key=natural_order):
        raise DfsError(
            f"{labels.source} can only be joined in order, but the files are in a shell's order, with 10 before 2. "
            "Give their folder, list them in the labels' order, or add sample names."
        )
    data.notes.append(f"{labels.source} has no sample names, so its rows were joined in order")
    return np.arange(data.n_rows)


def _path(name: str) -> _Parts:
    parts = re.split(r"[\\/]", _SUFFIXES.sub("", fold(name)).removesuffix(".0"))
    # One program writes 007 where another writes 7 or 7.0.
    return tuple(part.lstrip("0") if part.isdecimal() else part for part in parts if part not in ("", "."))


def _match(ids: list[str], names: np.ndarray) -> dict[str, list[int]]:
    """Return the rows that each id matches best: exactly, or with folders before either name, or by file name."""
    exact: dict[str, list[int]] = {}
    for row, name in enumerate(names):
        exact.setdefault(name, []).append(row)
    exact.pop("", None)
    if all(name in exact for name in ids):
        return {name: exact[name] for name in ids}
    whole: dict[_Parts, list[int]] = {}
    endings: dict[_Parts, list[int]] = {}
    for name, rows in exact.items():
        path = _path(name)
        whole.setdefault(path, []).extend(rows)
        for start in range(len(path)):
            endings.setdefault(path[start:], []).extend(rows)
    paths = {name: path for name in ids if (path := _path(name))}
    matches = {}
    for name, path in paths.items():
        tries = [exact.get(name), whole.get(path), endings.get(path)]
        tries += [whole.get(path[start:]) for start in range(1, len(path))]
        if found := next(filter(None, tries), None):
            matches[name] = found
    return matches or {name: endings[path[-1:]] for name, path in paths.items() if path[-1:] in endings}


def _refuse_ambiguity(matches: dict[str, list[int]], values: list[np.ndarray], source: str) -> None:
    claimed: dict[int, str] = {}
    for name, rows in matches.items():
        other = claimed.setdefault(rows[0], name)
        if other != name:
            raise DfsError(
                f"Joining {source} is ambiguous: the samples {other!r} and {name!r} both match one of its rows. "
                "Write the full names there."
            )
        if len(rows) > 1 and any(len(set(column[rows])) > 1 for column in values):
            raise DfsError(
                f"Joining {source} is ambiguous: {name!r} matches {len(rows):,} rows with different labels. "
                "Keep one row for each sample name."
            )
