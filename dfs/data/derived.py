"""Sources that show another one transposed, unpacked or with some columns recoded, and exact conversion to floats."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from scipy import sparse

from dfs.data.source import Block, Derived, Piece, Source
from dfs.errors import DfsError
from dfs.numerics.geometry import Index, as_slice


class Transposed(Derived):
    """Another source's columns as rows."""

    def __init__(self, base: Source) -> None:
        self.base, self.dtype, self.n_stored = base, base.dtype, base.n_stored
        self.shape, self.grain = base.shape[::-1], base.grain[::-1]
        self.by_rows = base.n_stored is not None and not base.by_rows

    def piece(self, rows: Index, columns: Index) -> Piece:
        return Piece(_transpose, (self.base.piece(columns, rows),))


def _transpose(piece: Piece) -> Block:
    return piece.as_stored().T


@dataclass(eq=False)
class Recoded(Derived):
    """Another source as floats, with zeros in the ``blank`` columns.

    A column in ``lookups`` holds codes, and shows each code's entry there. The last entry is for NaN.
    """

    lookups: Mapping[int, np.ndarray] = field(default_factory=dict)
    blank: Sequence[int] | np.ndarray = ()

    def __post_init__(self) -> None:
        self.shape, self.grain, self.n_stored = self.base.shape, self.base.grain, self.base.n_stored
        is_narrow = all(fits_float32(lookup) for lookup in self.lookups.values())
        self.dtype, self.by_rows = float_type(self.base.dtype) if is_narrow else np.dtype(float), self.base.by_rows
        self._looked_up = np.fromiter(self.lookups, np.intp)

    def piece(self, rows: Index, columns: Index) -> Piece:
        piece, numbers = self.base.piece(rows, columns), np.asarray(columns)
        lookups = {place: self.lookups[numbers[place]] for place in np.flatnonzero(np.isin(numbers, self._looked_up))}
        blank = np.flatnonzero(np.isin(numbers, self.blank))
        if not lookups and not len(blank) and self.dtype == self.base.dtype:
            return piece
        return Piece(_recode, (piece, columns, lookups, blank, self.dtype))

    def origin(self, row: int, column: int) -> tuple[int, int]:
        return self.base.origin(row, column)


def remapped(source: Source, columns: np.ndarray, lookups: Mapping[int, np.ndarray]) -> Source:
    """Return some columns of a source as floats, recoded, with zeros for -1."""
    return Recoded(source.view(columns=np.maximum(columns, 0)), lookups, np.flatnonzero(columns < 0))


def _recode(piece: Piece, columns: Index, lookups: dict[int, np.ndarray], blank: np.ndarray, dtype: np.dtype) -> Block:
    block = piece.as_stored()
    if isinstance(block, np.ndarray):
        block = block.copy(order="K")
        block[:, blank] = 0
        block = exact_floats(block, lambda place: f"Column {columns[place]}").astype(dtype, copy=False)
        for place, lookup in lookups.items():
            block[:, place] = look_up(lookup, block[:, place])
        return block
    codes = block[:, list(lookups)].toarray().T
    added = np.column_stack([np.zeros(block.shape[0]), *map(look_up, lookups.values(), codes)])
    order = np.arange(width := block.shape[1])
    order[list(lookups)], order[blank] = width + 1 + np.arange(len(lookups)), width
    return sparse.hstack([block, sparse.csr_array(added)], block.format, dtype)[:, as_slice(order)]


class Packing(NamedTuple):
    """How stored numbers become values: some stand for a missing value, and the rest are scaled and then offset."""

    missing: tuple[float, ...] = ()
    scale: float = 1
    offset: float = 0

    def __str__(self) -> str:
        steps = [f"{each:g} is missing" for each in self.missing]
        return ", ".join(steps + [f"times {self.scale:g} plus {self.offset:g}"] * (self[1:] != (1, 0)))

    def result_type(self, stored: np.dtype) -> np.dtype:
        return float_type(stored) if self[1:] == (1, 0) else np.dtype(np.float64)

    def apply(self, stored: np.ndarray) -> np.ndarray:
        values = stored.astype(self.result_type(stored.dtype))
        values[np.isin(values, np.array(self.missing, float_type(stored.dtype)))] = np.nan
        return values * self.scale + self.offset


@dataclass(eq=False)
class Unpacked(Derived):
    """The values of another source, which is dense and packed."""

    packing: Packing

    def __post_init__(self) -> None:
        self.shape, self.grain, self.dtype = self.base.shape, self.base.grain, self.packing.result_type(self.base.dtype)

    def piece(self, rows: Index, columns: Index) -> Piece:
        return Piece(_unpack, (self.base.piece(rows, columns), self.packing))


def _unpack(piece: Piece, packing: Packing) -> np.ndarray:
    return packing.apply(piece.load())


def look_up(lookup: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Return the entry of each code, and the last entry for NaN."""
    return lookup[np.where(np.isnan(codes), -1, codes).astype(np.int64)]


def exact_floats(values: np.ndarray, describe: Callable[[int], str]) -> np.ndarray:
    """Convert a 2-D block to floats, refusing to round. ``describe`` words a column of the block for the error."""
    floats: np.ndarray = values.astype(float_type(values.dtype), copy=False)
    if values.dtype.itemsize >= 8 and values.dtype != floats.dtype:
        with np.errstate(invalid="ignore"):
            rounded = (floats.astype(values.dtype) != values) & ~np.isnan(floats)
        if rounded.any():
            row, column = np.argwhere(rounded)[0]
            raise DfsError(
                f"{describe(column)} holds {values[row, column]}, which float64 would round. Subtract an offset, "
                "convert it to float64 yourself, or drop the column."
            )
    return floats


def float_type(dtype: np.dtype) -> np.dtype:
    """Return the narrower of float32 and float64 that suits values of this type."""
    return np.dtype(np.float32 if np.can_cast(dtype, np.float32) else np.float64)


def fits_float32(values: np.ndarray) -> bool:
    with np.errstate(over="ignore"):
        return bool(((values.astype(np.float32) == values) | np.isnan(values)).all())
