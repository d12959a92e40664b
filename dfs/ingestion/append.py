"""Several tables as one: rows appended, columns matched by name."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from dfs.errors import DfsError, some_of
from dfs.ingestion.columns import Column, Levels
from dfs.ingestion.matrices import Remapped, Stacked
from dfs.ingestion.names import fold, refuse_repeats
from dfs.ingestion.raw_table import RawTable
from dfs.store.contents import Matrix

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
    if table.names == first.names:
        return np.arange(len(first.names))
    for each in (first, table):
        refuse_repeats([name for column, name in enumerate(each.names) if column not in each.left_out], each.source)
    exact = {name: column for column, name in enumerate(table.names)}
    loose = {fold(name): exact[name] for name in exact.keys() - set(first.names)}
    positions = np.array([exact[name] if name in exact else loose.pop(fold(name), -1) for name in first.names])
    lacking = [first.names[column] for column in np.flatnonzero(positions < 0) if column not in first.left_out]
    extra = [table.names[column] for column in sorted(set(exact.values()) - set(positions) - table.left_out.keys())]
    if extra or (lacking and not table.absent_is_zero):
        differences = [f"{verb} {some_of(names)}" for verb, names in (("lacks", lacking), ("adds", extra)) if names]
        raise DfsError(
            f"Compared with {first.source}, {table.source} {' and '.join(differences)}. Files are appended as rows, "
            "so they need the same columns; --drop those that differ."
        )
    return positions


def _recoded(table: RawTable, positions: np.ndarray, levels: dict[int, Levels]) -> Matrix:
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
    return Remapped(table.values, positions, lookups)
