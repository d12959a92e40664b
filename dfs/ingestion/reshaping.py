"""Several tables appended as one, and tables with features in rows transposed."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from dfs.data.derived import Transposed, remapped
from dfs.data.source import Source, Stacked
from dfs.errors import DfsError, some_of
from dfs.ingestion.columns import Column, Levels
from dfs.ingestion.numbers import MISSING_ANYWHERE, parse_numbers
from dfs.ingestion.raw_table import UNNAMED_AND_EMPTY, RawTable
from dfs.ingestion.request import Numbered, Request, fold, matching, refuse_repeats

_MOST_NOTES = 10


def appended(tables: Sequence[RawTable]) -> RawTable:
    """Return the rows of all the tables, under the column names of the first. Each must know its sample ids."""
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
    parts = [_recoded(table, position, levels) for table, position in zip(tables, positions, strict=True)]
    can_name_rows = all(table.sample_ids is not None for table in tables) or first.source != tables[1].source
    shared = [name for name in first.vectors if all(name in table.vectors for table in tables)]
    notes = list(dict.fromkeys(note for table in tables for note in table.notes))
    return replace(
        first,
        source=f"{first.source} and {len(tables) - 1:,} more",
        values=Stacked(parts),
        levels=levels,
        left_out=left_out,
        vectors={name: Column.joined([table.vectors[name] for table in tables]) for name in shared},
        sample_ids=np.concatenate([_sample_ids(table) for table in tables]) if can_name_rows else None,
        notes=notes[:_MOST_NOTES] + [f"And {len(notes) - _MOST_NOTES:,} more notes"] * (len(notes) > _MOST_NOTES),
    )


def _sample_ids(table: RawTable) -> np.ndarray:
    """Rows without names take their file's, as when openSMILE writes one file per clip."""
    if table.sample_ids is None or (table.sample_ids == "unknown").all():
        return np.full(table.n_rows, table.source, dtype=object)
    return table.sample_ids


def _positions(first: RawTable, table: RawTable) -> np.ndarray:
    """Return where each column of ``first`` is in ``table``, or -1 for an absent one that is not needed."""
    if list(table.names) == list(first.names):
        return np.arange(len(first.names))
    for each in (first, table):
        refuse_repeats([name for column, name in enumerate(each.names) if column not in each.left_out], each.source)
    exact = {name: column for column, name in enumerate(table.names)}
    loose = {fold(name): exact[name] for name in exact.keys() - set(first.names)}
    positions = np.array([exact[name] if name in exact else loose.pop(fold(name), -1) for name in first.names])
    lacking = [first.names[column] for column in np.flatnonzero(positions < 0).tolist() if column not in first.left_out]
    extra = [table.names[column] for column in sorted(set(exact.values()) - set(positions) - table.left_out.keys())]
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
        elif not np.isnan(table.values.gather([position])).all():
            raise DfsError(
                f"Column {table.names[position]!r} holds numbers in {table.source} but text in another file. "
                "Correct the text, or name the column with --categorical or --drop."
            )
    return remapped(table.values, positions, lookups)


def transposed(table: RawTable, request: Request, label_rows: Sequence[list[str]] = (), decimal: str = ".") -> RawTable:
    """Make each numeric column a sample. The id column, the index or the first text column names the features.

    ``label_rows`` are rows of text that were held back because they hold a target or the groups.
    """
    samples = [
        column for column in range(len(table.names)) if column not in table.levels and column not in table.left_out
    ]
    if not samples:
        raise DfsError(f"{table.source} has no numeric column to become a sample. Check that --transpose is meant.")
    naming = matching(request.ids, table.names)[:1]
    if not naming and table.sample_ids is None:
        naming = sorted(table.levels)[:1]
    texts = table.columns(naming, verbatim=True)[0].values if naming else table.sample_ids
    names = list(Numbered(table.n_rows)) if texts is None else [text or f"x{row}" for row, text in enumerate(texts)]
    unused = sorted((table.levels.keys() | table.left_out.keys()) - set(naming))
    unused = [column for column in unused if table.left_out.get(column) != UNNAMED_AND_EMPTY]
    notes = [f"Left out (not samples): {some_of(table.names[column] for column in unused)}"] if unused else []
    return RawTable(
        table.source,
        names,
        Transposed(table.values.view(columns=np.array(samples))),
        vectors={row[0]: _labels([row[column] for column in samples], row[0], decimal) for row in label_rows},
        sample_ids=np.array([table.names[column] for column in samples], dtype=object),
        former_names=table.names,
        untyped=table.untyped,
        notes=table.notes + notes,
    )


def _labels(cells: list[str], name: str, decimal: str) -> Column:
    values, words = parse_numbers(pa.array(cells, pa.string()), np.ones(len(cells), bool), decimal)
    if not len(words):
        return Column(values, untyped=True)
    if len(words) <= np.count_nonzero(~np.isnan(values)):
        raise DfsError(
            f"Row {name!r} holds numbers, but also {cells[words[0]]!r}. Correct that cell or leave it empty."
        )
    return Column(np.array(["" if cell.lower() in MISSING_ANYWHERE else cell for cell in cells], dtype=object))
