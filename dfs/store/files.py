"""Other programs' files, which tasks open for themselves: HDF5 and PLINK's .bed. Their libraries are optional."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np

from dfs.data.arrays import SlicedSource
from dfs.data.source import Piece, Source
from dfs.errors import DfsError
from dfs.numerics.geometry import Index, Shape, as_slice, batches
from dfs.store import faults

if TYPE_CHECKING:
    import h5py
    from bed_reader import open_bed

BED_MISSING = -127  # as bed-reader writes it in an int8
BED_HEADER = b"\x6c\x1b\x01"  # of a file that keeps each variant together
# For each value of a byte, its four genotypes of two bits as four int8, lowest bits first.
_TWO_BITS = (np.arange(256)[:, None] >> np.arange(0, 8, 2)) & 3
_FOUR_GENOTYPES = np.array([2, BED_MISSING, 1, 0], np.int8)[_TWO_BITS].view(np.uint32).ravel()
_BYTES_AT_ONCE = 2**15  # NumPy widens them to indices, which should stay in the cache
_SMALLEST_READ = 2**14  # entries; to skip fewer saves nothing


@dataclass(frozen=True)
class PinnedFile:
    """A local file that must stay as it was when it was opened."""

    path: str
    version: tuple[int, int]

    @classmethod
    def of(cls, path: str) -> Self:
        status = os.stat(path)
        return cls(os.path.abspath(path), (status.st_size, status.st_mtime_ns))

    def check(self) -> Self:
        try:
            if self.of(self.path) != self:
                raise faults.replaced(self.path)
        except FileNotFoundError:
            raise faults.unseen(self.path) from None
        return self

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Explain a failure of the block, and refuse what it read if the file has changed."""
        try:
            yield
        except (OSError, ValueError, KeyError) as error:
            self.check()
            # HDF5 reports damage as an OSError too, but without a number.
            if getattr(error, "errno", None) and faults.may_pass(error):
                raise faults.Unreachable(f"Cannot read {self.path}: {error}. Check the disk.") from None
            raise DfsError(f"{self.path} cannot be read: {error}. Restore the file from a copy.") from None
        self.check()


@dataclass(frozen=True)
class Hdf5Array:
    """A dataset whose file is open only while it is read, so that it can be sent to other processes."""

    file: PinnedFile
    name: str
    shape: tuple[int, ...]
    dtype: np.dtype
    chunks: tuple[int, ...] | None

    @classmethod
    def of(cls, dataset: "h5py.Dataset") -> Self:
        return cls(PinnedFile.of(dataset.file.filename), dataset.name, dataset.shape, dataset.dtype, dataset.chunks)

    def __len__(self) -> int:
        return self.shape[0]

    def __str__(self) -> str:
        return self.file.path

    @property
    def chunk(self) -> int:
        return max((_SMALLEST_READ, *(self.chunks or ())))

    def stamp(self) -> PinnedFile:
        return self.file.check()

    def __getitem__(self, region: tuple[slice, ...]) -> np.ndarray:
        with self._opened() as dataset:
            return dataset[region]

    def read(self, spans: Iterable[range]) -> Iterator[np.ndarray]:
        with self._opened() as dataset:
            for span in spans:
                yield dataset[span.start : span.stop]

    @contextmanager
    def _opened(self) -> Iterator["h5py.Dataset"]:
        import h5py

        with self.file.reading(), h5py.File(self.file.path, "r") as file:
            yield file[self.name]


class Hdf5Source(SlicedSource):
    """A dense table in an `Hdf5Array`."""

    def __str__(self) -> str:
        return str(self.array)

    def shared(self) -> Source:
        return self

    def stamp(self) -> PinnedFile:
        return self.array.stamp()


@dataclass(eq=False)
class BedSource(Source):
    """How often each sample has each variant's first allele, or `BED_MISSING`. The file keeps a variant together."""

    file: PinnedFile
    shape: Shape

    def __post_init__(self) -> None:
        self.dtype, self.grain = np.dtype(np.int8), (self.shape[0], 1)

    def __str__(self) -> str:
        return self.file.path

    def shared(self) -> Source:
        return self

    def stamp(self) -> PinnedFile:
        return self.file.check()

    def piece(self, rows: Index, columns: Index) -> Piece:
        return Piece(self._read, (rows, columns))

    def _read(self, rows: Index, columns: Index) -> np.ndarray:
        with self.file.reading():
            if len(rows) and len(columns) and 2 * len(rows) > len(span := _span(rows)):
                run = self._read_run(span, columns)
                return run if isinstance(as_slice(rows), slice) else run.T.take(np.subtract(rows, span.start), axis=1).T
            return _bed(self.file, self.shape).read((as_slice(rows), as_slice(columns)), "int8")

    def _read_run(self, rows: range, columns: Index) -> np.ndarray:
        """Decode consecutive samples a byte at a time, in a fifth of the time that bed-reader takes for each alone."""
        first, n_bytes = rows.start // 4, -(-self.shape[0] // 4)
        packed = np.empty((len(columns), -(-rows.stop // 4) - first), np.uint8)
        with open(self.file.path, "rb", buffering=0) as file:
            for variant, column in zip(packed, columns, strict=True):
                file.seek(len(BED_HEADER) + int(column) * n_bytes + first)
                file.readinto(variant.data)
        genotypes = np.empty(packed.shape, np.uint32)
        step = max(1, _BYTES_AT_ONCE // packed.shape[1])
        for part, out in zip(batches(packed, step), batches(genotypes, step), strict=True):
            _FOUR_GENOTYPES.take(part, out=out, mode="wrap")  # the mode that writes straight to `out`
        return genotypes.view(np.int8)[:, rows.start - 4 * first : rows.stop - 4 * first].T


def _span(index: Index) -> range:
    return index if isinstance(index, range) else range(index.min(), index.max() + 1)


@lru_cache(maxsize=4)
def _bed(file: PinnedFile, shape: Shape) -> "open_bed":
    from bed_reader import open_bed

    # With the shape given, it never parses the text files beside it.
    return open_bed(Path(file.path), iid_count=shape[0], sid_count=shape[1], num_threads=1)
