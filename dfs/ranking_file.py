"""ranking.csv: the columns ``rank,column,feature,score``, best first."""

import csv
import io
import sys
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass

import numpy as np

from dfs.errors import DfsError
from dfs.storage.atomic import atomic_output
from dfs.storage.contents import slices
from dfs.storage.locations import Location, PathLike, StorageOptions
from dfs.storage.spreadsheet import text_cell, unescape

HEADER = ("rank", "column", "feature", "score")


@dataclass(frozen=True)
class RankedFeatures:
    """The position in the data, counting from 0, and the name of each ranked feature, best first."""

    columns: np.ndarray
    features: list[str]


def write_ranking(
    destination: PathLike | None,
    order: Sequence[int] | np.ndarray,
    names: Sequence[str] | np.ndarray,
    scores: Sequence[float] | np.ndarray,
    storage_options: StorageOptions = None,
) -> None:
    """Write the columns in ``order`` to a file, or to standard output for None.

    ``names`` and ``scores`` are indexed by column.
    """
    order, scores = np.asarray(order, dtype=np.int64), np.asarray(scores, dtype=np.float64)
    if destination is None and isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # The file is the same in every locale.
    with nullcontext(sys.stdout) if destination is None else atomic_output(destination, "w", storage_options) as file:
        file.write(",".join(HEADER) + "\n")
        for part in slices(len(order), 2**16):
            scored = zip(order[part].tolist(), scores[order[part]].tolist(), strict=True)
            file.writelines(
                f"{rank},{column},{text_cell(str(names[column]))},{score!r}\n"
                for rank, (column, score) in enumerate(scored, part.start + 1)
            )


def read_ranking(path: PathLike, storage_options: StorageOptions = None) -> RankedFeatures:
    """Read a ranking, also after a spreadsheet has sorted, shortened or saved it with another separator."""
    location = Location.of(path, storage_options)
    with location.explaining("read"), location.fs.open(location.path, "rt", encoding="utf-8-sig", newline="") as file:
        try:
            header = file.readline(1000)
            separator = max(",;\t", key=header.count)
            titles = [title.strip().lower() for title in next(csv.reader([header], delimiter=separator))]
            rank, column, feature = (titles.index(title) for title in HEADER[:3])
            rows = csv.reader(file, delimiter=separator)
            entries = sorted((int(row[rank]), int(row[column]), unescape(row[feature])) for row in rows if any(row))
            columns = np.array([entry[1] for entry in entries], dtype=np.int64)
        except (ValueError, IndexError, OverflowError, csv.Error):
            raise DfsError(
                f"{location} is not a ranking: a UTF-8 CSV file with the columns {','.join(HEADER)}, of which the "
                "first two are whole numbers. Make one with `dfs rank`."
            ) from None
    if len(np.unique(columns)) < len(columns):
        raise DfsError(f"{location} lists a column twice. Make the ranking again with `dfs rank`.")
    return RankedFeatures(columns, [entry[2] for entry in entries])
