"""Several tables appended as one, and tables with features in rows transposed."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product

import numpy as np
import pyarrow as pa

from dfs.data.derived import Transposed, remapped
from dfs.data.source import Source, Stacked
from dfs.errors import DfsError, some_of
from dfs.ingestion.columns import Column, Levels
from dfs.ingestion.numbers import is_monotonic, parse_numbers
from dfs.ingestion.raw_table import UNNAMED_AND_EMPTY, RawTable
from dfs.ingestion.request import (
    INDEX_NAMES,
    Numbered,
    Request,
    fold,
    matching,
    pattern_of,
    refuse_repeats,
    suggests_identifier,
)
from dfs.store.spreadsheet import MISSING_ANYWHERE

_MOST_NOTES = 10


def appended(tables: Sequence[RawTable]) -> RawTable:
    """Return the rows of all the tables, under the column names of the first."""
    first = tables[0]
    if len(tables) == 1:
        return first
    if all(table.absent_is_zero for table in tables):
        first = replace(first, names=sorted({name for table in tables for name in table.names}, key=int))
    positions = [_positions(first, table) for table in tables]
    left_out = dict(first.left_out)
    levels: dict[int, Levels] = {}
    for table, position in zip(tables, positions, strict=True):
        for column in np.flatnonzero(np.isin(position, list(table.levels))).tolist():
            levels.setdefault(column, Levels(declared=table.levels[position[column]].declared))
        for column in np.flatnonzero(np.isin(position, list(table.left_out))).tolist():
            left_out.setdefault(column, table.left_out[position[column]])
        if not table.absent_is_zero:
            left_out = dict.fromkeys(np.flatnonzero(position < 0).tolist(), "not in every file") | left_out
    parts = [_recoded(table, position, levels) for table, position in zip(tables, positions, strict=True)]
    files, heights = [table.source for table in tables], [table.n_rows for table in tables]
    ids = [np.full(table.n_rows, "", object) if table.sample_ids is None else table.sample_ids for table in tables]
    weights = {name for table in tables for name in table.defaults.get("sample_weight", ())}
    for table, name in product(tables, weights):
        table.vectors.setdefault(name, Column(np.ones(table.n_rows)))
        first.defaults["sample_weight"] = [name]
    shared = [name for name in first.vectors if all(name in table.vectors for table in tables)]
    notes = list(dict.fromkeys(note for table in tables for note in table.notes))
    return replace(
        first,
        source=f"{first.source} and {len(tables) - 1:,} more",
        values=Stacked(parts),
        levels=levels,
        left_out=left_out,
        vectors={name: Column.joined([table.vectors[name] for table in tables]) for name in shared},
        sample_ids=np.concatenate(ids) if any(table.sample_ids is not None for table in tables) else None,
        files=np.repeat(np.array(files, object), heights) if len(set(files)) > 1 else None,
        index=None,
        has_key=any(table.has_key for table in tables),
        notes=notes[:_MOST_NOTES] + [f"And {len(notes) - _MOST_NOTES:,} more notes"] * (len(notes) > _MOST_NOTES),
    )


def _is_spare(table: RawTable, column: int) -> bool:
    """Tell whether other files can do without a column, as without the row numbers of pandas."""
    return column in table.left_out or fold(table.names[column]) in INDEX_NAMES


def _positions(first: RawTable, table: RawTable) -> np.ndarray:
    """Return where each column of ``first`` is in ``table``, or -1 for an absent one that is not needed."""
    if list(table.names) == list(first.names):
        return np.arange(len(first.names))
    for each in (first, table):
        refuse_repeats([name for column, name in enumerate(each.names) if not _is_spare(each, column)], each.source)
    exact = {name: column for column, name in enumerate(table.names)}
    loose = {fold(name): exact[name] for name in exact.keys() - set(first.names)}
    positions = np.array([exact[name] if name in exact else loose.pop(fold(name), -1) for name in first.names])
    lacking = [first.names[column] for column in np.flatnonzero(positions < 0).tolist() if not _is_spare(first, column)]
    unmatched = sorted(set(exact.values()) - set(positions))
    extra = [table.names[column] for column in unmatched if not _is_spare(table, column)]
    if extra or (lacking and not table.absent_is_zero):
        differences = [f"{verb} {some_of(names)}" for verb, names in (("lacks", lacking), ("adds", extra)) if names]
        raise DfsError(
            f"Compared with {first.source}, {table.source} {' and '.join(differences)}. Files are appended as rows, "
            "so they need the same columns; --drop those that differ."
        )
    return positions


def _recoded(table: RawTable, positions: np.ndarray, levels: dict[int, Levels]) -> Source:
    """Return the table's values in the common column order, with the common codes of text."""
    lookups = {}
    for column, common in levels.items():
        position = int(positions[column])
        if own := table.levels.get(position):
            lookups[column] = np.array([*map(common.add, own.codes, own.counts), np.nan])
        elif position < 0 or position in table.left_out:
            lookups[column] = np.full(2, np.nan)
        elif not np.isnan(table.gather([position])).all():
            raise DfsError(
                f"Column {table.names[position]!r} holds numbers in {table.source} but text in another file. "
                "Correct the text, or name the column with --categorical or --drop."
            )
    return remapped(table.values, positions, lookups)


def transposed(table: RawTable, request: Request, label_rows: Sequence[list[str]] = ()) -> RawTable:
    """Make each numeric column a sample.

    ``label_rows`` are rows of text that were held back because they hold a target or the groups.
    """
    table.settle_numbers()
    unused = table.levels.keys() | table.left_out.keys()
    numeric = [column for column in range(len(table.names)) if column not in unused]
    if (
        0 in numeric
        and table.sample_ids is None
        and (matching(request.ids, table.names[:1]) or _holds_numbered_names(table, numeric[1:4], request))
    ):
        unused.add(numeric.pop(0))
    naming = _column_of_names(table, 0 in unused, request)
    texts = table.sample_ids if naming is None else table.texts(naming)
    names = list(Numbered(table.n_rows)) if texts is None else [text or f"x{row}" for row, text in enumerate(texts)]
    if not (samples := [column for column in numeric if column != naming]):
        raise DfsError(f"{table.source} has no numeric column to become a sample. Check that --transpose is meant.")
    notes = list(table.notes)
    if texts is None:
        notes.append(f"No column of {table.source} names the features, so they are x0, x1, ... (--id says otherwise)")
    elif naming is not None and not request.ids and (naming or naming not in table.levels):
        notes.append(f"The features are named by the column {table.names[naming]!r} (--id says otherwise)")
    unused = {column for column in unused if column != naming and table.left_out.get(column) != UNNAMED_AND_EMPTY}
    if unused:
        notes.append(f"Left out (not samples): {some_of(table.names[column] for column in sorted(unused))}")
    return RawTable(
        table.source,
        names,
        Transposed(table.values.view(columns=np.array(samples))),
        vectors={row[0]: _labels([row[column] for column in samples], row[0], table.decimal) for row in label_rows},
        sample_ids=np.array([table.names[column] for column in samples], dtype=object),
        former_names=table.names,
        notes=notes,
    )


def _column_of_names(table: RawTable, is_first_unused: bool, request: Request) -> int | None:
    """Return the column that names the features: the first whose text is distinct, or a first column of numbers."""
    if asked := matching(request.ids, table.names):
        return asked[0]
    if table.sample_ids is not None:
        return None
    if is_first_unused and 0 not in table.levels and 0 not in table.left_out:
        return 0
    texts = sorted(table.levels.keys() - table.left_out.keys())
    distinct = [column for column in texts if table.levels[column].counts == [1] * table.n_rows]
    return next(iter(distinct + texts), None)


def _holds_numbered_names(table: RawTable, samples: Sequence[int], request: Request) -> bool:
    """Tell a first column of gene numbers or wavelengths from a first sample."""
    name, values = table.names[0], table.gather([0])[:, 0]
    values = values[~np.isnan(values)]
    if not name or suggests_identifier(name):
        return True
    if fold(name) in request.label_texts or len(np.unique(values)) < len(values):
        return False
    if request.label_texts.intersection(map(fold, table.names)) or is_monotonic(values):
        return True
    if (values % 1).any():
        return False
    patterns = {pattern_of(table.names[column]) for column in samples}
    if (table.gather(samples, 100) % 1 > 0).any() or (len(patterns) == 1 and pattern_of(name) not in patterns):
        return True
    if len(patterns) == 1 and name != "x0":
        return False
    raise DfsError(
        f"The first column of {table.source} holds distinct whole numbers, which could name the features or be a "
        f"sample. If they are names, give --id {name!r}; otherwise add a column of names, or --drop it."
    )


def _labels(cells: list[str], name: str, decimal: str) -> Column:
    values, words = parse_numbers(pa.array(cells, pa.string()), np.ones(len(cells), bool), decimal)
    if not len(words):
        return Column(values)
    if len(words) <= np.count_nonzero(~np.isnan(values)):
        raise DfsError(
            f"Row {name!r} holds numbers, but also {cells[words[0]]!r}. Correct that cell or leave it empty."
        )
    return Column(np.array(["" if cell.lower() in MISSING_ANYWHERE else cell for cell in cells], dtype=object))
