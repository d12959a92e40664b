"""Sources for NumPy, SciPy and Dask arrays."""

import mmap
import os
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from dfs.data.source import Container, Piece, Source, take
from dfs.numerics.geometry import Index, Shape

if TYPE_CHECKING:
    import dask.array as da


class ArraySource(Container):
    """A NumPy array or memmap, or a SciPy sparse matrix."""

    def piece(self, rows: Index, columns: Index) -> Piece:
        return Piece(take, (self.array, rows, columns))

    def shared(self) -> Source | None:
        return _MappedSource.of(self.array)


@dataclass(eq=False)
class _MappedSource(Source):
    """A memmap that workers open for themselves."""

    path: str
    offset: int
    order: Literal["C", "F"]
    shape: Shape
    dtype: np.dtype

    @classmethod
    def of(cls, array: object) -> "_MappedSource | None":
        # A slice of a memmap keeps its parent's offset, and a private map's changes are not in the file.
        if not (isinstance(array, np.memmap) and isinstance(array.base, mmap.mmap) and array.mode != "c"):
            return None
        if not (array.filename and os.path.exists(array.filename)):
            return None
        array.flush()
        return cls(
            str(array.filename), array.offset, "C" if array.flags.c_contiguous else "F", array.shape, array.dtype
        )

    def shared(self) -> Source:
        return self

    def stamp(self) -> int:
        return os.stat(self.path).st_mtime_ns

    def piece(self, rows: Index, columns: Index) -> Piece:
        return Piece(self._read, (rows, columns))

    def _read(self, rows: Index, columns: Index) -> np.ndarray:
        return np.array(take(np.memmap(self.path, self.dtype, "r", self.offset, self.shape, self.order), rows, columns))


class DaskSource(Container):
    """A Dask array."""

    def piece(self, rows: Index, columns: Index) -> Piece:
        return Piece(np.asarray, (self.array[np.asarray(rows)][:, np.asarray(columns)],))

    def shared(self) -> Source:
        return self

    def to_rechunk(self) -> "da.Array":
        return self.array


def plain_array(array: Any) -> np.ndarray:
    """Return a sparse or masked array as an ordinary one, with NaN where it is masked."""
    if isinstance(array, np.ma.MaskedArray):
        return np.ma.filled(array.astype(np.result_type(array, np.float32)), np.nan)
    return np.asarray(array.todense() if hasattr(array, "todense") else array)
