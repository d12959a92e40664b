"""``keep_together``: which columns make one feature."""

import logging
import os
from collections.abc import Collection, Hashable, Mapping

import numpy as np
import pandas as pd

from dfs.errors import DfsError, some_of
from dfs.numerics.geometry import positions_by_label
from dfs.opensmile import opensmile_labels
from dfs.parameters import Together
from dfs.store.locations import Location, StorageOptions

logger = logging.getLogger(__name__)


def column_sets(
    wanted: Together, n_columns: int, names: np.ndarray | None, storage_options: StorageOptions
) -> list[np.ndarray]:
    """Return the sorted columns of each group. A column without a label stands alone, and is in none."""
    codes = pd.factorize(_labels(wanted, n_columns, names, storage_options))[0]
    return positions_by_label(codes, codes.max() + 1)


def _labels(wanted: Together, n_columns: int, names: np.ndarray | None, options: StorageOptions) -> np.ndarray:
    if isinstance(wanted, pd.Series) and not pd.api.types.is_integer_dtype(wanted.index):
        return _by_name(list(wanted.items()), names)
    if isinstance(wanted, Mapping):
        return _by_name([pair for key, value in wanted.items() for pair in _pairs(key, value)], names)
    if isinstance(wanted, str) and wanted in ("descriptor", "functional"):
        return opensmile_labels(_required(names), wanted)
    if isinstance(wanted, str | os.PathLike):
        return _by_name(_read_pairs(Location.of(wanted, options), _required(names)), names)
    labels = np.asarray(wanted, object)
    if labels.shape != (n_columns,):
        raise DfsError(f"keep_together has shape {labels.shape}; give one label for each of the {n_columns:,} columns.")
    return labels


def _pairs(key: Hashable, value: object) -> list[tuple[Hashable, object]]:
    """Read an entry of a mapping as a group with its columns, or else as a column with its group."""
    is_group = isinstance(value, Collection) and not isinstance(value, str | bytes)
    return [(name, key) for name in value] if is_group else [(key, value)]  # type: ignore[attr-defined]


def _required(names: np.ndarray | None) -> np.ndarray:
    if names is None:
        raise DfsError("This keep_together goes by column names, and X has none. Give one label for each column.")
    return names


def _by_name(pairs: list[tuple[Hashable, object]], names: np.ndarray | None) -> np.ndarray:
    table = pd.DataFrame(pairs, columns=["name", "label"], dtype=object).drop_duplicates()
    index = pd.Index(_required(names))
    known = table[table["name"].isin(index)]
    if known.empty:
        raise DfsError(f"keep_together names none of X's columns, which are {some_of(index)}. Spell them alike.")
    if len(twice := known["name"][known["name"].duplicated()].unique()):
        raise DfsError(f"keep_together puts {some_of(twice)} in several groups. Put each column in at most one.")
    if len(known) < len(table):
        logger.warning(f"keep_together lists columns that X does not have: {some_of(table['name'].drop(known.index))}.")
    return known.set_index("name")["label"].reindex(index).to_numpy(object)


def _read_pairs(location: Location, names: np.ndarray) -> list[tuple[Hashable, object]]:
    remedy = "It must hold two columns: a feature's name, and its group."
    with location.explaining("read"), location.fs.open(location.path, "rt", encoding="utf-8-sig") as file:
        try:
            table = pd.read_csv(
                file,
                sep=r"\s*[,;\t]\s*",
                engine="python",
                header=None,
                dtype=str,
                na_values=[""],
                keep_default_na=False,
            ).apply(lambda column: column.str.strip('"'))
        except ValueError as error:
            raise DfsError(f"{location} cannot be read for keep_together ({error}). {remedy}") from None
    if table.shape[1] != 2:
        raise DfsError(f"{location} has {table.shape[1]} columns. {remedy}")
    has_header = table.iloc[0, 0] not in names
    return list(table[int(has_header) :].itertuples(index=False, name=None))
