"""What every reader produces: named columns that have no roles yet, and a spool for rows that arrive as a stream."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse

from dfs.data.arrays import ArraySource, DaskSource, RawFile
from dfs.data.derived import Recoded, fits_float32, look_up
from dfs.data.source import Block, Piece, Source, Stacked
from dfs.errors import DfsError, some_of
from dfs.ingestion import limits
from dfs.ingestion.columns import Column, Levels, as_text, computed
from dfs.ingestion.request import Request
from dfs.numerics.geometry import Index, Shape, as_slice
from dfs.parameters import Scheduler
from dfs.store.locations import Location

if TYPE_CHECKING:
    import pandas as pd

DROPPED = "dropped"
FREE_TEXT = "free text"
DATES = "dates or times"
IDENTIFIERS = "identifier"
UNNAMED_AND_EMPTY = "unnamed and empty"
_ALWAYS_CATEGORIES = 20


@dataclass(eq=False)
class RawTable:
    """Columns are known by their position in ``names`` and ``values``."""

    source: str
    names: Sequence[str]
    values: Source
    levels: dict[int, Levels] = field(default_factory=dict)  # The columns that hold codes of text.
    integers: set[int] = field(default_factory=set)
    left_out: dict[int, str] = field(default_factory=dict)  # Why each of these columns is no feature.
    vectors: dict[str, Column] = field(default_factory=dict)  # Kept beside the matrix; never features.
    sample_ids: np.ndarray | None = None
    ids_name: str | None = None  # Of the column that the sample ids came from.
    ids_are_given: bool = False
    index: "pd.Index | None" = None  # A pandas frame's.
    files: np.ndarray | None = None  # Each row's file, if there are several.
    former_names: Sequence[str] = ()  # The columns before transposing.
    defaults: dict[str, list[str]] = field(default_factory=dict)  # The columns that the format gives a role, by role.
    named: bool = True  # The names are the user's own, and text.
    from_text: bool = False  # Labels may be spelled unevenly.
    decimal: str = "."
    maybe_numbers: set[int] = field(default_factory=set)  # Read as text in case they name the rows.
    written: dict[int, np.ndarray] = field(default_factory=dict)  # The text of those that proved to be numbers.
    may_hold_bookkeeping: bool = False  # Unlike an array, the source does not say that all its numbers are features.
    absent_is_zero: bool = False
    matrix: str | None = None  # As in `Contents`.
    has_key: bool = False  # The source names its tables, so a key can choose among them.
    booleans: set[int] = field(default_factory=set)  # Columns with a role whose 0 and 1 were false and true.
    scheduler: Scheduler = None  # Where to compute the values, if they are a Dask array.
    notes: list[str] = field(default_factory=list)

    @property
    def n_rows(self) -> int:
        return self.values.shape[0]

    @property
    def default_targets(self) -> list[str]:
        return self.defaults.get("y", [])

    @property
    def all_names(self) -> list[str]:
        """The names of the matrix's columns, then those of the vectors."""
        return [*self.names, *self.vectors]

    def position(self, name: str) -> int:
        """Return where a vector, or else a column of the matrix, is in ``all_names``."""
        return len(self.names) + list(self.vectors).index(name) if name in self.vectors else self.names.index(name)

    def gather(self, columns: Sequence[int] | np.ndarray, n_rows: int | None = None) -> np.ndarray:
        """Read some columns, whole or of the first rows."""
        rows = range(min(n_rows or self.n_rows, self.n_rows))
        if not len(columns):
            return np.empty((len(rows), 0))
        is_lazy = isinstance(self.values, DaskSource)
        return self.read(rows, np.asarray(columns)) if is_lazy else self.values.gather(columns, rows)

    def read(self, rows: Index, columns: np.ndarray) -> np.ndarray:
        if isinstance(self.values, DaskSource):
            return computed(self.values.array[as_slice(rows)][:, as_slice(columns)], self.scheduler)
        return self.values.piece(rows, columns).load()

    def texts(self, position: int) -> np.ndarray:
        """Read a column as it was written."""
        if position in self.written:
            return self.written[position]
        return self.columns([position], verbatim=True)[0].texts()

    def settle_numbers(self) -> None:
        """Turn the columns that were read as text only for safety into numbers, where that is what they hold."""
        lookups = {}
        for column in (self.maybe_numbers & self.levels.keys()) - self.left_out.keys():
            levels = self.levels[column]
            if not levels.declared and (numbers := levels.numbers(self.decimal)) is not None:
                self.written[column], lookups[column] = self.texts(column), numbers
                del self.levels[column]
        self.values = Recoded(self.values, lookups) if lookups else self.values

    def spellings(self, column: int) -> list[str]:
        """Return the label for each code of a text column, noting those that were unified."""
        written = list(self.levels[column].codes)
        usual = self.levels[column].usual_spellings() if self.from_text else written
        if changes := [f"{old} as {new}" for old, new in zip(written, usual, strict=True) if old != new]:
            self.notes.append(f"In {self.names[column]!r}, read {some_of(changes)} (--categorical keeps them apart)")
        return usual

    def categories(self, column: int) -> tuple[np.ndarray, np.ndarray]:
        """Return a text column's levels, and the position there of each of its codes, and then NaN."""
        spellings = np.array(self.spellings(column), object)
        if self.levels[column].declared:
            return spellings, np.append(np.arange(len(spellings)), np.nan)
        levels, codes = np.unique(spellings, return_inverse=True)
        return levels, np.append(codes, np.nan)

    def make_categorical(self, columns: Iterable[int]) -> None:
        """Give levels to columns that their reader could only take for numbers, as in an array."""
        lookups = {}
        for column in set(columns) - self.levels.keys() - self.left_out.keys():
            values = self.gather([column])[:, 0].astype(np.float64)
            distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
            if (distinct != np.clip(distinct.round(), 0, limits.MAX_CATEGORIES)).any():
                raise DfsError(
                    f"Column {self.names[column]!r} of {self.source} is to be categories, so its numbers must be whole "
                    f"and from 0 to {limits.MAX_CATEGORIES:,}. Number them so, or give a frame or a text file."
                )
            levels = self.levels[column] = Levels(declared=True)
            lookups[column] = np.full(int(distinct.max(initial=0)) + 2, np.nan)
            lookups[column][distinct.astype(int)] = list(map(levels.add, map(as_text, distinct), counts.tolist()))
        self.values = Recoded(self.values, lookups) if lookups else self.values

    def columns(self, positions: Sequence[int], *, verbatim: bool = False) -> list[Column]:
        """Read whole columns, given by their positions in ``all_names``, in one pass."""
        found = dict(enumerate(self.vectors.values(), start=len(self.names)))
        if inside := [position for position in positions if position < len(self.names)]:
            for position, values in zip(inside, self.gather(inside).T, strict=True):
                if levels := self.levels.get(position):
                    texts = list(levels.codes) if verbatim else self.spellings(position)
                    found[position] = Column.of_text(look_up(np.array([*texts, ""], object), values), levels.declared)
                else:
                    found[position] = Column(
                        values.copy(), integer=position in self.integers, boolean=position in self.booleans
                    )
        return [found[position] for position in positions]

    def is_varied(self, column: int) -> bool:
        """Tell whether a text column repeats itself too little to hold categories."""
        levels = self.levels[column]
        distinct, present = len(set(levels.usual_spellings() if self.from_text else levels.codes)), sum(levels.counts)
        return not levels.declared and (distinct == present > 0 or distinct > max(_ALWAYS_CATEGORIES, present / 2))


@dataclass(eq=False)
class _SparseFile(Source):
    path: str
    shape: Shape
    dtype: np.dtype
    n_stored: int | None = None
    load: Callable[[str], sparse.csr_array] = sparse.load_npz
    by_rows = True

    def piece(self, rows: Index, columns: Index) -> Piece:
        return Piece(self._read, (rows, columns))

    def _read(self, rows: Index, columns: Index) -> Block:
        block = self.load(self.path)[as_slice(rows)]
        block.resize(block.shape[0], self.shape[1])
        return block[:, as_slice(columns)].astype(self.dtype, copy=False)


class Spool:
    """Keeps float64 blocks of rows, either all dense or all CSR, on disk until the table's shape is known.

    A table of just one dense block stays in memory.
    """

    def __init__(self, request: Request) -> None:
        self.request = request
        self.heights: list[int] = []
        self.sizes: list[int] = []  # in stored values
        self.is_sparse = False
        self.fits_float32 = True
        self.only_block: np.ndarray | None = None

    @cached_property
    def path(self) -> str:
        return self.request.scratch_file()

    def append(self, block: Block) -> None:
        self.is_sparse = not isinstance(block, np.ndarray)
        self.fits_float32 = self.fits_float32 and fits_float32(block if isinstance(block, np.ndarray) else block.data)
        if self.only_block is not None:
            self._write(self.only_block)
            self.only_block = None
        if isinstance(block, np.ndarray) and not self.heights and not self.request.is_one_of_several:
            self.only_block = block
        else:
            self._write(block)
        self.heights.append(block.shape[0])
        self.sizes.append(block.size)

    def _write(self, block: Block) -> None:
        with Location(self.path).explaining("write the temporary file"):
            if isinstance(block, np.ndarray):
                with open(self.path, "ab") as file:
                    file.write(np.ascontiguousarray(block).data)
            else:
                sparse.save_npz(self._part(len(self.heights)), block, compressed=False)

    def finish(self, width: int) -> Source:
        """Return all the rows. Sparse blocks narrower than ``width`` continue with zeros."""
        dtype = np.dtype(np.float32 if self.fits_float32 else np.float64)
        if self.only_block is not None:
            return ArraySource(self.only_block.astype(dtype, copy=False))
        if not self.is_sparse:
            return RawFile(self.path, np.dtype(np.float64), (sum(self.heights), width), dtype)
        load, parts = lru_cache(maxsize=4)(sparse.load_npz), enumerate(zip(self.heights, self.sizes, strict=True))
        return Stacked([_SparseFile(self._part(i), (height, width), dtype, size, load) for i, (height, size) in parts])

    def _part(self, index: int) -> str:
        return f"{self.path}-{index}.npz"
