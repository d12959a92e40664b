"""Columns that are not plain features: coded text, and the vectors that describe rows."""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import narwhals as nw
import numpy as np
from scipy import sparse

from dfs.data.dataset import Covariates, Schema
from dfs.data.targets import Task, numbered
from dfs.engine.session import computing_on
from dfs.errors import DfsError
from dfs.ingestion.request import fold
from dfs.parameters import Scheduler
from dfs.store.contents import is_present

if TYPE_CHECKING:
    import pandas as pd

NUMERIC_OBJECTS = ("integer", "floating", "mixed-integer-float", "decimal", "boolean")
_FEW_CODES = 30  # So many whole numbers may well number batches or sites.


def as_text(value: Any) -> str:
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    return str(int(value)) if isinstance(value, float) and value.is_integer() else str(value)


class Levels:
    """The distinct texts of one column. The table holds each text's position here, or NaN where it is missing.

    ``declared`` means that the source or the user calls the column categorical.
    """

    def __init__(self, names: Iterable[str] = (), *, declared: bool = False) -> None:
        self.codes = dict(zip(dict.fromkeys(names), itertools.count()))
        self.counts = [0] * len(self.codes)
        self.declared = declared

    def add(self, name: str, count: int) -> int:
        """Record occurrences of a text and return its code."""
        code = self.codes.setdefault(name, len(self.codes))
        if code == len(self.counts):
            self.counts.append(0)
        self.counts[code] += count
        return code

    def add_all(self, names: Sequence[str], counts: np.ndarray) -> np.ndarray:
        """Record the occurrences of many texts, and return their codes."""
        known = self.codes
        codes = np.array([known.setdefault(name, len(known)) for name in names], np.intp)
        totals = np.bincount(codes, counts, len(known)).astype(np.int64)
        totals[: len(self.counts)] += np.array(self.counts, np.int64)
        self.counts = totals.tolist()
        return codes

    def count(self, name: str) -> int:
        return self.counts[self.codes[name]] if name in self.codes else 0

    def drop_decimal_points(self) -> None:
        """Undo pandas, which writes speaker 7 as 7.0 in any file where one speaker is missing."""
        if not self.declared and all(text.endswith(".0") and text[:-2].isdecimal() for text in self.codes):
            self.codes = {text[:-2]: code for text, code in self.codes.items()}

    def numbers(self, decimal: str) -> np.ndarray | None:
        """Return each text's number, and then NaN; or None if some are words, or would merge as 01 and 1 do."""
        import pyarrow as pa

        from dfs.ingestion.numbers import parse_numbers

        texts = [*self.codes, ""]
        values, words = parse_numbers(pa.array(texts, pa.string()), np.ones(len(texts), bool), decimal)
        digits = [text.lstrip("0") for text in texts if text.isdecimal()]
        is_exact = len(set(digits)) == len(digits) and not (np.abs(values) >= 2**53).any()
        return values if is_exact and not len(words) else None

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

    ``task`` is what its source says of it as a target. ``integer`` marks numbers of an integer type, even if now
    held as floats, ``boolean`` those that were false and true, and ``dated`` text that was dates.
    """

    values: np.ndarray
    task: Task | None = None
    integer: bool = False
    dated: bool = False
    boolean: bool = False

    @classmethod
    def of(cls, vector: Any) -> Self:
        """Convert a list, array or series."""
        declared = str(getattr(vector, "dtype", "")).lower().startswith(("categor", "enum"))
        task: Task | None = "classification" if declared else None
        values = _as_array(vector)
        if values.dtype.kind in "biuf":
            return cls(values, task, integer=values.dtype.kind != "f", boolean=values.dtype == bool)
        if values.dtype.kind == "c":
            raise DfsError("Complex data not supported: targets and groups must hold classes or real numbers.")
        import pandas as pd

        codes, distinct = pd.factorize(values if values.dtype.kind in "mM" else values.astype(object))
        kind = pd.api.types.infer_dtype(distinct)
        if kind.startswith("timedelta"):
            return cls(np.append(pd.to_timedelta(distinct).total_seconds(), np.nan)[codes], task)
        if kind not in NUMERIC_OBJECTS:
            return cls(np.array([*map(as_text, distinct), ""], object)[codes], task, dated=kind.startswith("date"))
        integer = kind in ("integer", "boolean")
        exact = integer and codes.min() >= 0
        numbers = np.array(distinct.tolist()) if exact else np.append(distinct, np.nan).astype(np.float64)
        return cls(numbers[codes], task, integer=integer, boolean=kind == "boolean")

    @classmethod
    def of_text(cls, texts: np.ndarray, declared: bool) -> Self:
        return cls(texts, "classification" if declared else None)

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
        distinct, codes = np.unique(self.values, return_inverse=True)
        return np.array([as_text(value) if value == value else "" for value in distinct.tolist()], object)[codes]

    def codes(self) -> np.ndarray:
        """Number the values from 0."""
        return numbered(self.values)

    def equals(self, other: "Column") -> bool:
        """Tell whether two columns say the same, be it in numbers or in text."""
        if self.is_text or other.is_text:
            return np.array_equal(self.texts(), other.texts())
        return np.array_equal(self.values, other.values, equal_nan=True)

    def plain(self) -> np.ndarray:
        """Return the values, as text if they are categories."""
        return self.texts() if self.task == "classification" else self.values

    def at(self, rows: np.ndarray) -> Self:
        """Return the values at ``rows``, missing for -1."""
        values = self.values[rows]
        return replace(
            self, values=np.where(rows < 0, "" if self.is_text else np.nan, values) if rows.min() < 0 else values
        )


def is_frame(table: Any) -> bool:
    """Tell whether something is a frame of any library, lazy or not."""
    if nw.dependencies.is_pandas_dataframe(table) or nw.dependencies.is_dask_dataframe(table):
        return True  # without a look at each of its names
    return isinstance(nw.from_native(table, pass_through=True), nw.DataFrame | nw.LazyFrame)


def is_reordered(index: "pd.Index | None", other: "pd.Index | None") -> bool:
    """Tell whether two pandas indexes have the same entries in different orders."""
    if index is None or other is None or index.equals(other):
        return False
    return bool(index.isin(other).all() and other.isin(index).all())


def computed(value: Any, scheduler: Scheduler) -> Any:
    """Return a Dask collection's result, from the user's scheduler, and anything else as it is."""
    if not hasattr(value, "__dask_graph__"):
        return value
    with computing_on(scheduler) as client:
        return value.compute(scheduler=client)


def _as_array(values: Any) -> np.ndarray:
    # As objects, missing values stay missing; NumPy would spell out a NaN among text, and drop a mask.
    if isinstance(values, list | tuple | np.ma.MaskedArray):
        return np.array(values.tolist() if isinstance(values, np.ndarray) else values, object)
    return np.asarray(values.toarray() if sparse.issparse(values) else values)


def columns_of(vectors: Any, n_rows: int | None, what: str) -> dict[str, Column]:
    """Convert an argument such as ``y``, of one or several columns, naming them after it if they have no names."""
    if is_frame(vectors):
        frame = nw.from_native(vectors).lazy().collect()
        named = {str(name): frame.get_column(name).to_native() for name in frame.columns}
    elif isinstance(vectors, tuple) and len(vectors) == 2 != n_rows and np.shape(vectors[0]) == (n_rows,):
        named = {f"{what}{position}": each for position, each in enumerate(vectors)}  # such as (time, event)
    elif (array := _as_array(vectors)).dtype.names:
        named = {name: array[name] for name in array.dtype.names}
    elif array.ndim == 1:
        name = getattr(vectors, "name", None)
        named = {name if name and isinstance(name, str) and "/" not in name else what: vectors}
    elif array.ndim == 2 and array.size:
        named = {f"{what}{position}" if array.shape[1] > 1 else what: each for position, each in enumerate(array.T)}
    else:
        raise DfsError(f"{what} has shape {array.shape}; give one value, or one row of values, per sample.")
    columns = {name: Column.of(vector) for name, vector in named.items()}
    for length in {len(column.values) for column in columns.values()} - {n_rows} if n_rows else ():
        raise DfsError(f"X has {n_rows:,} rows but {what} has {length:,}: inconsistent numbers of samples.")
    return columns


def library_of(container: object) -> str:
    return type(container).__module__.partition(".")[0]


def covariates_of(columns: Mapping[str, np.ndarray]) -> Covariates:
    """Return per-row columns as covariates, in which text is coded as categories."""
    coded, levels = [], {}
    for position, (name, values) in enumerate(columns.items()):
        if values.dtype == object:
            levels[position] = np.array(sorted(set(values) - {""}), object)
            if len(levels[position]) > max(2, len(values) / 2):
                raise DfsError(
                    f"The covariate {name!r} has {len(levels[position]):,} different texts in {len(values):,} rows, so "
                    "adjusting for it would leave nothing to explain. Convert it to numbers, or merge its categories."
                )
            values = np.where(values == "", np.nan, np.searchsorted(levels[position], values))
        elif np.isinf(values).any():
            raise DfsError(f"The covariate {name!r} is infinite in row {np.isinf(values).argmax()}. Replace the value.")
        coded.append(values)
    return Covariates(np.column_stack(coded).astype(np.float64), Schema(np.array(list(columns), object), levels))


def covariate_notes(columns: Mapping[str, np.ndarray]) -> list[str]:
    """Say how each covariate is read, and which numbers may be meant as categories."""
    kinds, codes = [], []
    for name, values in columns.items():
        distinct = np.unique(values[is_present(values)])
        if values.dtype == object:
            kinds.append(f"{name!r} as {len(distinct):,} categories")
            continue
        kinds.append(f"{name!r} as a number")
        if 2 < len(distinct) <= min(_FEW_CODES, len(values) / 2) and (distinct == distinct.round()).all():
            codes.append(
                f"The covariate {name!r} has only {len(distinct)} whole numbers, and gets one slope. If they stand for "
                "batches or the like, name it with --categorical, or give it as text or a categorical column"
            )
    return [f"Covariates: {', '.join(kinds)}", *codes] if kinds else []


def times_of(values: np.ndarray) -> np.ndarray:
    """Return a per-row column of numbers, ISO dates or durations as numbers that rise with time."""
    if not (present := is_present(values)).all():
        raise DfsError(f"order is missing in row {present.argmin()} (counting from 0). Give every row a time.")
    if values.dtype != object:
        return values.astype(np.float64)
    import pandas as pd

    with suppress(ValueError):
        return (pd.to_datetime(values, format="ISO8601", utc=True) - pd.Timestamp(0, tz="UTC")).total_seconds().values
    with suppress(ValueError):
        return pd.to_timedelta(values).total_seconds().values
    raise DfsError(f"order holds text such as {values[0]!r}. Give numbers, or dates written as 2024-01-31.")
