"""The genotype calls of a VCF Zarr store as a table, which tasks read for themselves."""

from dataclasses import dataclass

import numpy as np

from dfs.data.grid import Position, assemble
from dfs.data.source import Piece, Source
from dfs.numerics.geometry import Index
from dfs.store.blocks import BlockReader

MISSING_CALL = -1  # An allele that was not called. Below it, -2 pads a call of lower ploidy.


@dataclass(eq=False)
class CallsSource(Source):
    """How many of each sample's alleles differ from the reference, or `MISSING_CALL` if any is unknown.

    ``reader`` reads an array of variants by samples by ploidy, in blocks of whole calls.
    """

    reader: BlockReader

    def __post_init__(self) -> None:
        n_variants, n_samples, _ = self.reader.array.shape
        self.shape, self.dtype = (n_samples, n_variants), np.dtype(np.int8)
        self.grain = (self.reader.block[1], self.reader.block[0])

    def __str__(self) -> str:
        return str(self.reader)

    def shared(self) -> Source | None:
        return None if self.reader.in_memory else self

    def stamp(self) -> str:
        return self.reader.stamp()

    def piece(self, rows: Index, columns: Index) -> Piece:
        return Piece(self._read, (rows, columns))

    def _read(self, rows: Index, columns: Index) -> np.ndarray:
        return assemble(self._counts, self.grain[::-1], self.dtype, columns, rows).T

    def _counts(self, at: Position) -> np.ndarray:
        calls = self.reader((*at, 0))
        counts, is_unknown = np.zeros(calls.shape[:2], np.int8), calls[..., 0] < 0
        for alleles in np.moveaxis(calls, 2, 0):  # far quicker than a sum along so short an axis
            counts += alleles > 0
            is_unknown |= alleles == MISSING_CALL
        counts[is_unknown] = MISSING_CALL
        return counts
