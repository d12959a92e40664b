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
from dfs.numerics.geometry import Index, Shape, as_slice
from dfs.store import faults

if TYPE_CHECKING:
    import h5py
    from bed_reader import open_bed

BED_MISSING = -127  # as bed-reader writes it in an int8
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
            return _bed(self.file, self.shape).read((as_slice(rows), as_slice(columns)), "int8")


@lru_cache(maxsize=4)
def _bed(file: PinnedFile, shape: Shape) -> "open_bed":
    from bed_reader import open_bed

    # With the shape given, it never parses the text files beside it.
    return open_bed(Path(file.path), iid_count=shape[0], sid_count=shape[1], num_threads=1)
