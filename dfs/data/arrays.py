"""Sources for NumPy, SciPy, Dask and HDF5 arrays."""

import mmap
import os
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from dfs.data.grid import assemble
from dfs.data.source import TILE_CELLS, Container, Piece, Source, take
from dfs.errors import DfsError
from dfs.numerics.geometry import SLAB, STRIP, Index, Shape, as_slice, batches

if TYPE_CHECKING:
    import dask.array as da


class ArraySource(Container):
    """A NumPy array or memmap, or a SciPy sparse matrix."""

    def piece(self, rows: Index, columns: Index) -> Piece:
        return Piece(take, (self.array, rows, columns))

    def stored_counts(self) -> np.ndarray:
        return super().stored_counts() if self.n_stored is None else np.diff(self.array.indptr)

    def shared(self) -> Source | None:
        array = self.array
        # A slice of a memmap keeps its parent's offset, and a private map's changes are not in the file.
        is_whole = isinstance(array, np.memmap) and isinstance(array.base, mmap.mmap) and array.mode != "c"
        if not (is_whole and array.filename and os.path.exists(array.filename)):
            return None
        array.flush()
        return file_of(array)


@dataclass(eq=False)
class RawFile(Source):
    """Numbers of type ``stored`` in a file, which is mapped only while a piece is read."""

    path: str
    stored: np.dtype
    shape: Shape
    dtype: np.dtype
    offset: int = 0
    order: Literal["C", "F"] = "C"

    def stamp(self) -> int:
        return os.stat(self.path).st_mtime_ns

    def piece(self, rows: Index, columns: Index) -> Piece:
        return Piece(self._read, (rows, columns))

    def _read(self, rows: Index, columns: Index) -> np.ndarray:
        if self.order == "F":
            return replace(self, shape=self.shape[::-1], order="C")._read(columns, rows).T
        block, step = np.empty((len(rows), len(columns)), self.dtype), max(1, TILE_CELLS // self.shape[1])
        # A little is mapped at a time, because mapped pages count as the process's memory.
        for part, run in zip(batches(block, step), batches(rows, step), strict=True):
            part[:] = take(np.memmap(self.path, self.stored, "r", self.offset, self.shape), run, columns)
        return block


def file_of(array: np.memmap) -> RawFile:
    """Return a whole memmap as a source that holds no map open."""
    order: Literal["C", "F"] = "C" if array.flags.c_contiguous else "F"
    return RawFile(str(array.filename), array.dtype, array.shape, array.dtype, array.offset, order)


class DaskSource(Container):
    """A Dask array."""

    def piece(self, rows: Index, columns: Index) -> Piece:
        return Piece(np.asarray, (self.array[as_slice(rows)][:, as_slice(columns)],))

    def shared(self) -> Source:
        return self

    def to_rechunk(self) -> "da.Array":
        return self.array


class SlicedSource(Container):
    """An array in a file that reads only rectangles, such as an HDF5 dataset."""

    def piece(self, rows: Index, columns: Index) -> Piece:
        r, c = as_slice(rows), as_slice(columns)
        if isinstance(r, slice) and isinstance(c, slice):
            return Piece(self._read, (r, c))
        height, width = max(self.grain[0], STRIP), max(self.grain[1], SLAB)

        def block(at: tuple[int, ...]) -> np.ndarray:
            return self._read(slice(at[0] * height, (at[0] + 1) * height), slice(at[1] * width, (at[1] + 1) * width))

        return Piece(assemble, (block, (height, width), self.dtype, rows, columns))

    def _read(self, rows: slice, columns: slice) -> np.ndarray:
        try:
            return np.asarray(self.array[rows, columns])
        except OSError as error:
            raise DfsError(f"{self.array} cannot be read: {error}. Restore the file from a copy.") from None


def plain_array(array: Any) -> np.ndarray:
    """Return a sparse or masked array as an ordinary one, with NaN where it is masked."""
    if isinstance(array, np.ma.MaskedArray):
        return np.ma.filled(array.astype(np.result_type(array, np.float32)), np.nan)
    return np.asarray(array.todense() if hasattr(array, "todense") else array)
