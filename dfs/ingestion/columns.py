"""Columns that are not plain features: coded text, and the vectors that describe rows."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from dfs.errors import DfsError
from dfs.ingestion.names import fold
from dfs.store.reader import is_present

NUMERIC_OBJECTS = ("integer", "floating", "mixed-integer-float", "decimal", "boolean")


def as_text(value: Any) -> str:
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    return str(int(value)) if isinstance(value, float) and value.is_integer() else str(value)


class Levels:
    """The distinct texts of one column. The table holds each text's position here, or NaN where it is missing.

    ``declared`` means that the source or the user calls the column categorical.
    """

    def __init__(self, names: Iterable[str] = (), *, declared: bool = False) -> None:
        self.codes = {name: code for code, name in enumerate(dict.fromkeys(names))}
        self.counts = [0] * len(self.codes)
        self.declared = declared

    def add(self, name: str, count: int) -> int:
        """Record occurrences of a text and return its code."""
        code = self.codes.setdefault(name, len(self.codes))
        if code == len(self.counts):
            self.counts.append(0)
        self.counts[code] += count
        return code

    def count(self, name: str) -> int:
        return self.counts[self.codes[name]] if name in self.codes else 0

    def usual_spellings(self) -> list[str]:
        """Return, for each code, the commonest of the texts that differ from it only in case or spacing."""
        names = list(self.codes)
        if self.declared:
            return names
        # In the shortest codes case carries meaning, as in the genotypes Aa and aa.
        keys = [fold(name).rstrip(".") if len(name) > 2 or name.lower() == "no" else name for name in names]
        usual = {key: name for _, name, key in sorted(zip(self.counts, names, keys, strict=True))}
        return [usual[key] for key in keys]


@dataclass(frozen=True)
class Column:
    """One value per row: numbers with NaN, or text objects with empty text, where it is missing.

    ``untyped`` marks numbers from a text file, and ``integer`` those of an integer type, even if now held as floats.
    """

    values: np.ndarray
    declared: bool = False
    untyped: bool = False
    integer: bool = False

    @classmethod
    def of(cls, vector: Any) -> Self:
        """Convert a list, array or series."""
        import pandas as pd

        declared = str(getattr(vector, "dtype", "")).lower().startswith(("categor", "enum"))
        values = np.asarray(vector, dtype=object if isinstance(vector, list | tuple) else None)
        if values.dtype.kind in "biuf":
            return cls(values, declared, integer=values.dtype.kind != "f")
        if values.dtype.kind == "c":
            raise DfsError("Complex data not supported: targets and groups must hold classes or real numbers.")
        values = values.astype(object)
        missing = pd.isna(values)
        kind = pd.api.types.infer_dtype(values[~missing])
        if kind not in NUMERIC_OBJECTS:
            return cls(np.where(missing, "", np.array([as_text(value) for value in values], dtype=object)), declared)
        integer = kind in ("integer", "boolean")
        exact = integer and not missing.any()
        numbers = np.array(values.tolist()) if exact else np.where(missing, np.nan, values).astype(np.float64)
        return cls(numbers, declared, integer=integer)

    @classmethod
    def joined(cls, parts: Sequence["Column"]) -> "Column":
        """Append columns. Numbers become text if other parts hold text."""
        filled = [part for part in parts if is_present(part.values).any()] or parts
        any_text = any(part.is_text for part in parts)
        return replace(filled[0], values=np.concatenate([part.texts() if any_text else part.values for part in parts]))

    @property
    def is_text(self) -> bool:
        return self.values.dtype == object

    def texts(self) -> np.ndarray:
        if self.is_text:
            return self.values
        return np.array([as_text(value) if value == value else "" for value in self.values.tolist()], dtype=object)

    def at(self, rows: np.ndarray) -> Self:
        """Return the values at ``rows``, missing for -1."""
        values = self.values[rows]
        return replace(
            self, values=np.where(rows < 0, "" if self.is_text else np.nan, values) if rows.min() < 0 else values
        )


def columns_of(vectors: Any, n_rows: int, what: str) -> dict[str, Column]:
    """Convert an argument such as ``y``, of one or several columns, naming them after it if they have no names."""
    vectors = vectors.compute() if hasattr(vectors, "compute") else vectors
    vectors = vectors.toarray() if hasattr(vectors, "toarray") else vectors
    if hasattr(vectors, "columns"):
        named = {str(name): vectors[name] for name in vectors.columns}
    elif np.ndim(vectors) == 1:
        name = getattr(vectors, "name", None)
        named = {name if name and isinstance(name, str) and "/" not in name else what: vectors}
    elif np.ndim(vectors) == 2:
        array = np.asarray(vectors)
        named = {f"{what}{position}" if array.shape[1] > 1 else what: each for position, each in enumerate(array.T)}
    else:
        raise DfsError(f"{what} has shape {np.shape(vectors)}; give one value, or one row of values, per sample.")
    if np.shape(vectors)[0] != n_rows:
        raise DfsError(f"{what} has {np.shape(vectors)[0]:,} rows, but the data has {n_rows:,}; they must be equal.")
    return {name: Column.of(vector) for name, vector in named.items()}
