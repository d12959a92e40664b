"""Matrices that are views of arrays and of other matrices."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from dfs.errors import DfsError
from dfs.store.contents import Matrix

_BAND = 4096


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


def float_type(dtype: np.dtype) -> type:
    return np.float32 if np.can_cast(dtype, np.float32) else np.float64


def _in_bands(read: Callable[[slice], np.ndarray], columns: np.ndarray, band: int) -> np.ndarray:
    """Read scattered columns from something that takes only ranges, without reading all that lies between."""
    if columns[-1] - columns[0] == len(columns) - 1:
        return read(slice(int(columns[0]), int(columns[-1]) + 1))
    runs = np.split(columns, np.flatnonzero(np.diff(columns // band)) + 1)
    return np.hstack([read(slice(int(run[0]), int(run[-1]) + 1)).take(run - run[0], axis=1) for run in runs])


class ArrayMatrix(Matrix):
    """Anything that slices like a 2-D array: NumPy, CSR, zarr, HDF5 or Dask."""

    def __init__(self, array: Any, source: str) -> None:
        if len(array.shape) != 2:
            raise DfsError(f"{source} has shape {array.shape}; it must have two dimensions, samples by features.")
        if array.dtype.kind not in "biuf":
            raise DfsError(f"{source} holds {array.dtype} values; features must be real numbers.")
        self.array, self.source = array, source
        self.shape, self.dtype = array.shape, float_type(array.dtype)
        self.grain = getattr(array, "chunksize", None) or getattr(array, "chunks", None) or (1, 1)

    def read(self, rows: slice, columns: np.ndarray) -> np.ndarray:
        block = _in_bands(lambda band: self._read(rows, band), columns, max(_BAND, self.grain[1]))
        return exact_floats(block, lambda column: f"Column {columns[column]} of {self.source}")

    def _read(self, rows: slice, columns: slice) -> np.ndarray:
        try:
            block = self.array[rows, columns]
            block = block.compute() if hasattr(block, "compute") else block
        except OSError as error:
            raise DfsError(f"{self.source} cannot be read: {error}. Restore it from a copy.") from None
        if isinstance(block, np.ma.MaskedArray):
            return np.ma.filled(block.astype(self.dtype), np.nan)
        return block.toarray() if hasattr(block, "toarray") else np.asarray(block)


class Transposed(Matrix):
    def __init__(self, matrix: Matrix) -> None:
        self.matrix = matrix
        self.shape, self.dtype, self.grain = matrix.shape[::-1], matrix.dtype, matrix.grain[::-1]

    def read(self, rows: slice, columns: np.ndarray) -> np.ndarray:
        return _in_bands(lambda band: self.matrix.read(band, np.arange(rows.start, rows.stop)).T, columns, _BAND)


class Stacked(Matrix):
    """Matrices of one width, one below the other."""

    def __init__(self, parts: Sequence[Matrix]) -> None:
        self.parts = parts
        self.starts = np.cumsum([0, *(part.shape[0] for part in parts)])
        self.shape = (int(self.starts[-1]), parts[0].shape[1])
        self.dtype = np.result_type(*{part.dtype for part in parts})
        self.grain = parts[0].grain

    def read(self, rows: slice, columns: np.ndarray) -> np.ndarray:
        blocks = []
        first, last = np.searchsorted(self.starts, [rows.start, rows.stop - 1], side="right") - 1
        for index in range(first, last + 1):
            start, stop = self.starts[index : index + 2].tolist()
            within = slice(max(rows.start, start) - start, min(rows.stop, stop) - start)
            blocks.append(self.parts[index].read(within, columns))
        return blocks[0] if len(blocks) == 1 else np.concatenate(blocks)


class Remapped(Matrix):
    """Column j is column ``sources[j]`` of a matrix, or zeros for -1.

    If ``lookups`` has j, that column holds codes and shows ``lookups[j][code]``; the last entry is for NaN.
    """

    def __init__(self, matrix: Matrix, sources: Any, lookups: Mapping[int, np.ndarray] | None = None) -> None:
        self.matrix, self.sources, self.lookups = matrix, np.asarray(sources, dtype=np.int64), lookups or {}
        self.looked_up = np.fromiter(self.lookups, np.int64)
        self.shape, self.dtype, self.grain = (matrix.shape[0], len(self.sources)), matrix.dtype, matrix.grain

    def read(self, rows: slice, columns: np.ndarray) -> np.ndarray:
        sources = self.sources[columns]
        if not self.lookups and sources[0] >= 0 and (np.diff(sources) > 0).all():
            return self.matrix.read(rows, sources)
        distinct, order = np.unique(np.maximum(sources, 0), return_inverse=True)
        block = self.matrix.read(rows, distinct).take(order, axis=1)
        block[:, sources < 0] = 0
        for position in np.flatnonzero(np.isin(columns, self.looked_up)):
            block[:, position] = look_up(self.lookups[columns[position]], block[:, position])
        return block


def look_up(lookup: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Return the entry of each code, and the last entry for NaN."""
    return lookup[np.where(np.isnan(codes), -1, codes).astype(np.int64)]
