"""Tables with features in rows, as gene tables come."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from dfs.errors import DfsError, some_of
from dfs.ingestion.columns import Column
from dfs.ingestion.matrices import Remapped, Transposed
from dfs.ingestion.names import matching, numbered
from dfs.ingestion.numbers import MISSING_ANYWHERE, parse_numbers
from dfs.ingestion.raw_table import UNNAMED_AND_EMPTY, RawTable
from dfs.ingestion.request import Request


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
    names = numbered(table.n_rows) if texts is None else [text or f"x{row}" for row, text in enumerate(texts)]
    unused = sorted((table.levels.keys() | table.left_out.keys()) - set(naming))
    unused = [column for column in unused if table.left_out.get(column) != UNNAMED_AND_EMPTY]
    notes = [f"Left out (not samples): {some_of(table.names[column] for column in unused)}"] if unused else []
    return RawTable(
        table.source,
        names,
        Transposed(Remapped(table.values, samples)),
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
