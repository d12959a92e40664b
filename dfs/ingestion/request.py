"""What the user asked for, and which columns their names and patterns mean."""

import os
import re
import tempfile
import unicodedata
import uuid
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

import numpy as np

from dfs.data.dataset import Schema
from dfs.errors import DfsError, some_of
from dfs.parameters import Scheduler
from dfs.store.contents import GROUPS
from dfs.store.locations import Location, StorageOptions

INDEX_NAMES = ("", "unnamed:_0", "...1", "__index_level_0__", "__null_dask_index__", "level_0")  # From pandas and R.
ROW_NAMES = ("name", "file", "file_name", "filename", "sample_id", "id", *INDEX_NAMES)  # In order of preference.
_IDENTIFIER_NAME = re.compile(
    r"(?i:[\W_]id$|^(index|idx|row|obs|#|[fi]id|unnamed: 0\.\d+|sample|subject|speaker|patient)$)|[a-z]I[dD]$"
)


def tidy(text: str) -> str:
    """Remove differences that cannot be seen: outer spaces, and how accents are composed."""
    return unicodedata.normalize("NFC", text.strip())


def fold(text: str) -> str:
    """Remove differences of letter case and spacing too."""
    return "_".join(unicodedata.normalize("NFKC", text).casefold().split())


@dataclass(frozen=True)
class Numbered(Sequence[str]):
    """The names of columns that have none: x0, x1 and so on, as in scikit-learn. They are made only when asked for."""

    length: int

    def __len__(self) -> int:
        return self.length

    def __getitem__(self, column: Any) -> Any:
        return f"x{range(self.length)[column]}"


def suggests_identifier(name: str) -> bool:
    """Tell whether a name is one that identifiers often have. Only the values can settle it."""
    return fold(name) in ROW_NAMES or bool(_IDENTIFIER_NAME.search(name))


def natural_order(name: str) -> list[str | int]:
    """Return a key that sorts part.2 before part.10."""
    return [int(part) if place % 2 else part for place, part in enumerate(re.split(r"(\d+)", name))]


def pattern_of(name: str) -> str:
    """Return what S1 and S27 have in common."""
    return re.sub(r"\d+", "0", name)


def matching(patterns: Iterable[str], names: Sequence[str]) -> list[int]:
    """Return the positions of the names meant: those equal to a pattern, or else those that it matches loosely.

    Only ``*`` and ``?`` are special, because feature names are full of brackets.
    """
    found: list[int] = []
    for pattern in patterns:
        if pattern in names:
            found += [column for column, name in enumerate(names) if name == pattern]
        else:
            loose = re.compile(re.escape(fold(pattern)).replace(r"\*", ".*").replace(r"\?", "."))
            found += [column for column, name in enumerate(names) if loose.fullmatch(fold(name))]
    return list(dict.fromkeys(found))


def refuse_repeats(names: Sequence[str], source: str, remedy: str = "Rename them") -> None:
    if len(set(names)) < len(names):
        repeats = [name for name, count in Counter(names).items() if count > 1]
        raise DfsError(f"{source} has duplicate column names: {some_of(repeats)}. {remedy}, or --drop them.")


@dataclass(frozen=True)
class Request:
    """The options of one open. Columns are given as names or patterns; :func:`dfs.ingest` explains most options."""

    named: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # the columns asked for, by role
    labels: Any = None
    drop: tuple[str, ...] = ()
    keep: tuple[str, ...] = ()
    categorical: tuple[str, ...] = ()
    like: Schema | None = None  # the columns to give, as a training table had them
    like_is_ranking: bool = False  # `like` lists only some columns, and may not know all that are categories
    keeps_new_levels: bool = False  # a category that `like` lacks is added to its levels, and is not missing
    matrix: str | None = None  # of an AnnData or a file of arrays, the one that training read; `key` may name another
    must_know_levels: bool = False  # a column of `like` that has only new categories is refused
    keeps_padding: bool = False  # a column of `like` with a number such as 02 is text
    find_groups: bool = True
    feature_names: Sequence[str] | None = None
    task: str | None = None
    need_target: bool | None = None
    transpose: bool = False
    header: bool | None = None
    key: str | None = None
    shares_key: bool = False  # with other tables, so this one need not have anything for it to choose from
    encoding: str | None = None
    decimal: str | None = None
    storage_options: StorageOptions = None
    scheduler: Scheduler = None  # where Dask collections are computed
    scratch: str | None = None  # where the temporary folder goes
    read_once: bool = False  # the table is only copied, so nothing is loaded to make reading it again quick
    guess: bool = True  # whether columns are examined, or all taken for features
    partition: Mapping[str, str | int | None] = field(default_factory=dict)  # columns that a file's path holds
    is_one_of_several: bool = False  # sources, which together may not fit in memory
    is_labels: bool = False
    label_columns: frozenset[str] = frozenset()  # the names in the labels' header
    label_texts: frozenset[str] = frozenset()  # and all their text, folded, if the data is to be transposed
    open_files: ExitStack = field(default_factory=ExitStack)  # closed, with the temporary files, when the table is
    folders: list[str] = field(default_factory=list)  # the temporary one, once it is needed

    @property
    def targets(self) -> tuple[str, ...]:
        return self.named.get("y", ())

    @property
    def groups(self) -> tuple[str, ...]:
        return self.named.get("groups", ())

    @property
    def ids(self) -> tuple[str, ...]:
        return self.named.get("sample_ids", ())

    @property
    def with_roles(self) -> tuple[str, ...]:
        return tuple(chain.from_iterable(self.named.values()))

    def scratch_file(self) -> str:
        """Return a path that is free, and is deleted with `open_files`."""
        if not self.folders:
            with Location(self.scratch or tempfile.gettempdir()).explaining("write"):
                os.makedirs(self.scratch or tempfile.gettempdir(), exist_ok=True)
                folder = tempfile.TemporaryDirectory(prefix="dfs-scratch-", dir=self.scratch)
            self.folders.append(self.open_files.enter_context(folder))
        return os.path.join(self.folders[0], uuid.uuid4().hex)

    def refuse_transpose(self, source: str, kind: str) -> None:
        if self.transpose:
            raise DfsError(f"{source} is {kind}, which says itself what its samples are. Leave out --transpose.")

    def matrix_among(self, paths: Sequence[str], source: str) -> str:
        """Return which of an AnnData's matrices to read: the one of `key`, or else training's, or else X."""
        self.refuse_transpose(source, "AnnData")
        key, found = (self.key or self.matrix or "X").strip("/"), some_of(paths, 10) or "none"
        for path in (key, f"layers/{key}", f"{key}/X", f"obsm/{key}"):
            if path in paths:
                return path
        if self.matrix and not self.key:
            raise DfsError(
                f"Training read the matrix {key!r}, but {source} has {found}. Give data with {key!r}; or, if another "
                "matrix holds the same kind of values, name it with --key."
            )
        raise DfsError(f"{source} has no matrix {key!r}; it has {found}. Name one with --key.")

    def naming_columns(self, names: Sequence[str]) -> set[int]:
        """Return the columns that name rows or groups, or may. They are read as text, so that 007 stays 007."""
        columns = set(matching(self.ids + self.groups, names))
        return columns if (column := self.column_called_groups(names)) is None else columns | {column}

    def column_called_groups(self, names: Sequence[str]) -> int | None:
        """Return the column that may hold the groups although nobody named it."""
        if self.groups or GROUPS not in names or matching(self.targets, [GROUPS]):
            return None
        return None if names.index(GROUPS) in self.kept_columns(names) else names.index(GROUPS)

    def possible_names(self, names: Sequence[str]) -> set[int]:
        """Return the columns that may name the rows, which are read as text until their values have been seen."""
        columns = {column for column, name in enumerate(names) if name in self.label_columns}
        columns |= {column for column, name in enumerate(names) if len(name) < 20 and name.lower() in ROW_NAMES}
        if self.is_labels and len(names) > 1:
            columns |= {0, *(column for column, name in enumerate(names) if suggests_identifier(name))}
        unnamed = {column for column in columns if column and not names[column]}  # As after a trailing separator.
        return columns - unnamed - self.naming_columns(names) - set(matching(self.with_roles, names))

    def kept_columns(self, names: Sequence[str]) -> set[int]:
        """Return the columns that are features whatever they look like. A number that is no name is a position."""
        positions = {int(each) for each in self.keep if each.isdecimal() and each not in names}
        kept = {*matching(self.keep, names), *(each for each in positions if each < len(names))}
        if self.like is not None:
            columns = self.positions_like(names)
            columns = columns[~np.isin(np.arange(len(columns)), list(self.like.passed_over))]
            kept.update(columns[columns >= 0].tolist())
        return kept

    def categorical_columns(self, names: Sequence[str]) -> set[int]:
        """Return the columns that are categories even if they look like numbers."""
        columns = set(matching(self.categorical, names))
        if self.like and self.like.levels:
            positions = self.positions_like(names)
            columns.update(int(positions[place]) for place in self.like.levels if place < len(positions))
        return columns - {-1}

    def positions_like(self, names: Sequence[str]) -> np.ndarray:
        """Return where each column of `like` is, or -1. Without names on both sides, they go by position."""
        assert self.like is not None
        if self.like.names is None or isinstance(names, Numbered):
            return np.arange(len(names))
        if len(names) == len(self.like.names) and list(names) == self.like.names.tolist():
            return np.arange(len(names))
        found = {name: column for column, name in enumerate(names)}
        found = {tidy(name): column for name, column in found.items()} | found
        return np.array([found.get(name, found.get(tidy(name), -1)) for name in self.like.names.tolist()], np.intp)

    def dropped_columns(self, names: Sequence[str]) -> set[int]:
        """Return the columns that need not be read at all."""
        return set(matching(self.drop, names)) - set(matching(self.with_roles, names))
