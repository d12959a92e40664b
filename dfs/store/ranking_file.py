"""ranking.csv: the columns ``rank,column,feature,score``, then those of a summary and `reading_columns`, best first."""

import csv
import io
import lzma
import math
import re
import sys
import zlib
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from typing import IO, NamedTuple

import numpy as np

from dfs.errors import DfsError
from dfs.numerics.geometry import batches
from dfs.store.contents import Contents
from dfs.store.locations import Location, PathLike, StorageOptions, through_codec
from dfs.store.outputs import atomic_output
from dfs.store.spreadsheet import separator_of, text_cell, unescape

HEADER = ("rank", "column", "feature", "score")
_MOST_TITLES = 20
_MOST_NAMES = 20  # in one cell
_REMEDY = "Make the ranking again with `dfs rank`."


class Ranked(NamedTuple):
    """What a ranking file says of the table that it was made from."""

    names: list[str]  # best first
    categories: set[str]  # the features that were categories, however much they look like numbers
    matrix: str | None  # as in `Contents`, if it was not X


def reading_columns(table: Contents, order: np.ndarray) -> dict[str, np.ndarray]:
    """Return the further columns by which `dfs select` reads later data alike. Most tables need none."""
    columns = {}
    if table.schema.levels:
        columns["kind"] = np.where(np.isin(order, list(table.schema.levels)), "category", "number")
    if table.matrix not in (None, "X"):
        columns["matrix"] = np.full(len(order), table.matrix, object)
    return columns


def write_ranking(
    destination: PathLike | None,
    order: Sequence[int] | np.ndarray,
    names: Sequence[str] | np.ndarray,
    scores: Sequence[float] | np.ndarray,
    storage_options: StorageOptions = None,
    further: Mapping[str, np.ndarray] | None = None,
) -> None:
    """Write the columns in ``order`` to a file, or to standard output for None.

    ``names`` and ``scores`` are indexed by column. The ``further`` columns, by their titles, are in the file's order.
    """
    order, scores = np.asarray(order, dtype=np.int64), np.asarray(scores, dtype=np.float64)
    if destination is None and isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # The file is the same in every locale.
    separator = "," if destination is None else separator_of(Location.of(destination))
    with nullcontext(sys.stdout) if destination is None else atomic_output(destination, "w", storage_options) as file:
        file.write(separator.join((*HEADER, *(further or ()))) + "\n")
        for ranks in batches(range(1, len(order) + 1), 2**16):
            at = slice(ranks.start - 1, ranks.stop - 1)
            columns = order[at].tolist()
            cells = [map(str, ranks), map(str, columns), (text_cell(str(names[column])) for column in columns)]
            cells.append(map(repr, scores[columns].tolist()))
            cells.extend(map(_cell, values[at].tolist()) for values in (further or {}).values())
            file.writelines(separator.join(row) + "\n" for row in zip(*cells, strict=True))


def _cell(value: float | str | tuple[str, ...]) -> str:
    if isinstance(value, float):
        return "" if math.isnan(value) else f"{value:.6g}"
    if isinstance(value, tuple):
        rest = [f"and {len(value) - _MOST_NAMES} more"] if len(value) > _MOST_NAMES else []
        value = " | ".join([*value[:_MOST_NAMES], *rest])
    return value and text_cell(value)


def read_ranking(path: PathLike, storage_options: StorageOptions = None) -> Ranked:
    """Read a ranking, also after a spreadsheet has sorted, shortened or saved the file."""
    location = Location.of(path, storage_options)
    with (
        location.explaining("read"),
        location.fs.open(location.path) as raw,
        io.TextIOWrapper(through_codec(raw, str(location), "rb"), encoding="utf-8-sig", newline="") as file,
    ):
        try:
            return _parse(file, str(location))
        except (UnicodeError, csv.Error, EOFError, zlib.error, lzma.LZMAError) as error:
            raise DfsError(f"{location} is damaged, or is not CSV in UTF-8 ({error}). {_REMEDY}") from None


def _parse(file: IO[str], source: str) -> Ranked:
    header_line = 0
    while header_line <= _MOST_TITLES:
        header, header_line = file.readline(1000).lower(), header_line + 1
        separator = max(",;\t|", key=header.count)
        titles = [title.strip(' "\r\n') for title in header.split(separator)]
        if {"rank", "feature"} <= set(titles):
            break
    else:
        raise DfsError(f"{source} is not a ranking: it has no columns 'rank' and 'feature'. Make one with `dfs rank`.")
    rows = csv.reader(file, delimiter=separator, skipinitialspace=True)
    ranks: dict[str, float] = {}
    categories, matrix = set(), None
    for row in (row for row in rows if any(map(str.strip, row))):
        cells = dict(zip(titles, row, strict=False))
        if "feature" not in cells or not re.fullmatch(r"\d+(\.0*)?\s*", cells.get("rank", "")):
            raise DfsError(f"{source}, line {header_line + rows.line_num}: expected a rank and a feature. {_REMEDY}")
        if (name := unescape(cells["feature"])) in ranks:
            raise DfsError(f"{source} lists {name!r} twice. {_REMEDY}")
        ranks[name], matrix = float(cells["rank"]), cells.get("matrix", "").strip() or matrix
        if cells.get("kind", "").strip() == "category":
            categories.add(name)
    return Ranked(sorted(ranks, key=ranks.__getitem__), categories, matrix)
