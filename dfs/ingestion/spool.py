"""Rows that arrive as a stream, kept on disk until the table's shape and columns are known."""

from functools import lru_cache
from typing import Any

import numpy as np

from dfs.ingestion.matrices import Stacked, exact_floats, float_type
from dfs.store.contents import TILE_CELLS, Matrix, slices
from dfs.store.locations import Location


class RawFile(Matrix):
    """Rows of numbers stored one after another in a file."""

    def __init__(self, path: str, stored: np.dtype, shape: tuple[int, int], offset: int = 0) -> None:
        self.path, self.stored, self.offset = path, stored, offset
        self.shape, self.dtype = shape, float_type(stored)

    def read(self, rows: slice, columns: np.ndarray) -> np.ndarray:
        width = self.shape[1]
        block = np.empty((rows.stop - rows.start, len(columns)), self.stored)
        contiguous = columns[-1] - columns[0] == len(columns) - 1
        # A little is mapped at a time, because mapped pages count as the process's memory.
        for part in slices(len(block), max(1, TILE_CELLS // width)):
            offset = self.offset + (rows.start + part.start) * width * self.stored.itemsize
            mapped = np.memmap(self.path, self.stored, "r", offset, (part.stop - part.start, width))
            block[part] = mapped[:, columns[0] : columns[-1] + 1] if contiguous else mapped.take(columns, axis=1)
        return exact_floats(block, lambda column: f"Column {columns[column]}")


class _SparseFile(Matrix):
    def __init__(self, path: str, shape: tuple[int, int], dtype: type, load: Any) -> None:
        self.path, self.shape, self.dtype, self.load = path, shape, dtype, load

    def read(self, rows: slice, columns: np.ndarray) -> np.ndarray:
        block = self.load(self.path)[rows]
        block.resize(block.shape[0], self.shape[1])
        return block[:, columns].toarray()


class Spool:
    """Collects float64 blocks of rows, either all dense or all CSR."""

    def __init__(self, path: str) -> None:
        self.location = Location(path)
        self.heights: list[int] = []
        self.is_sparse = False
        self.fits_float32 = True

    def append(self, block: Any) -> None:
        self.is_sparse = not isinstance(block, np.ndarray)
        if self.fits_float32:
            values = block.data if self.is_sparse else block
            with np.errstate(over="ignore"):
                self.fits_float32 = np.array_equal(values.astype(np.float32), values, equal_nan=True)
        with self.location.explaining("write the temporary file"):
            if self.is_sparse:
                from scipy.sparse import save_npz

                save_npz(self._part(len(self.heights)), block, compressed=False)
            else:
                with open(self.location.path, "ab") as file:
                    file.write(np.ascontiguousarray(block).data)
        self.heights.append(block.shape[0])

    def finish(self, width: int) -> Matrix:
        """Return all the rows. Sparse blocks narrower than ``width`` continue with zeros."""
        dtype = np.float32 if self.fits_float32 else np.float64
        if self.is_sparse:
            from scipy.sparse import load_npz

            load = lru_cache(maxsize=4)(load_npz)
            parts = enumerate(self.heights)
            return Stacked([_SparseFile(self._part(index), (height, width), dtype, load) for index, height in parts])
        matrix = RawFile(self.location.path, np.dtype(np.float64), (sum(self.heights), width))
        matrix.dtype = dtype
        return matrix

    def _part(self, index: int) -> str:
        return f"{self.location.path}-{index}.npz"
