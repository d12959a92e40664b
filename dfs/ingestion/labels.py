"""Joining a table of labels to the data by sample name."""

import re
from collections.abc import Collection, Sequence

import numpy as np

from dfs.errors import DfsError, some_of
from dfs.ingestion.columns import Column
from dfs.ingestion.raw_table import RawTable
from dfs.ingestion.request import Request, fold, matching

_SUFFIXES = re.compile(r"(\.(wav|flac|mp[34]|ogg|opus|m4a|aiff?|sph|avi|png|jpe?g|tiff?|cel|bam|[ct]sv|txt|arff|gz))+$")
_Parts = tuple[str, ...]


def name_columns(labels: RawTable, excluded: Collection[int], request: Request) -> list[int]:
    """Return the columns of the labels that could hold the sample names."""
    asked = [column for column in matching(request.ids, labels.names) if column in labels.levels]
    return asked or [column for column in sorted(labels.levels) if column not in excluded]


def label_rows(data: RawTable, labels: RawTable, keys: Sequence[int], columns: Sequence[Column]) -> np.ndarray:
    """Return the row of ``labels`` for each row of ``data``, or -1.

    ``keys`` are the columns that may hold the names; the one that matches most rows is used. Rows of labels with the
    same name must agree in ``columns``.
    """
    candidates = [column.values for column in labels.columns(keys, verbatim=True)]
    candidates += [] if labels.sample_ids is None else [labels.sample_ids]
    if not candidates:
        if labels.n_rows != data.n_rows:
            raise DfsError(
                f"{labels.source} has no column of sample names, and its {labels.n_rows:,} rows are not the "
                f"{data.n_rows:,} of {data.source}. Add the names, or give one label per row."
            )
        data.notes.append(f"{labels.source} has no sample names, so its rows were joined in order")
        return np.arange(data.n_rows)
    if data.sample_ids is None:
        raise DfsError(
            f"{data.source} has no sample names to join {labels.source} by. Name their column with --id; or, if both "
            "have the same rows in the same order, --drop the labels' column of names."
        )
    ids = list(dict.fromkeys(data.sample_ids))
    if ids == ["unknown"] and data.n_rows > 1:
        raise DfsError(
            f"Every row of {data.source} is named 'unknown', so joining labels by name is ambiguous. Extract the "
            "features again with a name for each clip (openSMILE's -instname)."
        )
    matches, names = max(((_match(ids, names), names) for names in candidates), key=lambda pair: len(pair[0]))
    if not matches:
        raise DfsError(
            f"No sample name of {data.source} ({some_of(ids, 3)}) is in {labels.source} ({some_of(names, 3)}). "
            "Make the names agree, or choose their column with --id."
        )
    _refuse_ambiguity(matches, [column.texts() for column in columns], labels.source)
    rows = np.array([matches[name][0] if name in matches else -1 for name in data.sample_ids])
    if unmatched := [name for name in ids if name not in matches]:
        if in_header := _match(unmatched, np.array([labels.names[key] for key in keys], dtype=object)):
            raise DfsError(
                f"The first row of {labels.source} is the sample {some_of(in_header)}. Add a row of column names."
            )
        data.notes.append(
            f"Rows not found in {labels.source}: {np.count_nonzero(rows < 0):,} ({some_of(unmatched, 3)})"
        )
    return rows


def _path(name: str) -> _Parts:
    return tuple(part for part in re.split(r"[\\/]", _SUFFIXES.sub("", fold(name))) if part not in ("", "."))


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
