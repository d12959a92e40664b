"""Sources that are made of a table's own: its gaps, and the table beside the columns that were made for it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from dfs.data.coded import undecoded
from dfs.data.source import Block, Piece, Source
from dfs.numerics.geometry import Index, as_slice
from dfs.numerics.sparse import is_missing, is_sparse_enough, true_cells


@dataclass(eq=False)
class Gaps(Source):
    """1 where another source is missing, and 0 elsewhere."""

    base: Source
    lists_few: bool = False  # whether a piece with few gaps comes as a sparse array, although the base is dense

    def __post_init__(self) -> None:
        self.shape, self.dtype = self.base.shape, np.dtype(np.uint8)
        self.n_stored, self.by_rows = self.base.n_stored, self.base.by_rows

    def stored_counts(self) -> np.ndarray:
        return self.base.stored_counts()

    @property
    def parts(self) -> Sequence[Source]:
        return (self.base,)

    def with_parts(self, parts: Sequence[Source]) -> Source:
        return Gaps(parts[0], self.lists_few)

    def piece(self, rows: Index, columns: Index) -> Piece:
        return Piece(_missing, (self.base.piece(rows, columns), self.lists_few))


def _missing(piece: Piece, lists_few: bool) -> Block:
    piece, code = undecoded(piece)
    gaps = is_missing(piece.as_stored(), code)
    if lists_few and isinstance(gaps, np.ndarray) and is_sparse_enough(np.count_nonzero(gaps), gaps.shape):
        return _listed(gaps.T).T if gaps.flags.f_contiguous else _listed(gaps)
    return gaps.astype(np.uint8)


def _listed(mask: np.ndarray) -> sparse.csr_array:
    columns, starts = true_cells(mask)
    return sparse.csr_array((np.ones(len(columns), np.uint8), columns, starts), mask.shape)


@dataclass(eq=False)
class Beside(Source):
    """A table, and a few more columns on its right. It is sparse if the table is."""

    left: Source
    right: Source

    def __post_init__(self) -> None:
        self.shape = (self.left.shape[0], self.left.shape[1] + self.right.shape[1])
        self.dtype = np.result_type(self.left.dtype, self.right.dtype)
        if self.left.n_stored is not None:
            self.by_rows = self.left.by_rows
            self.n_stored = self.left.n_stored + self.shape[0] * self.right.shape[1]

    def stored_counts(self) -> np.ndarray:
        counts, (n_rows, n_added) = self.left.stored_counts(), self.right.shape
        return counts + n_added if self.by_rows else np.concatenate([counts, np.full(n_added, n_rows)])

    @property
    def parts(self) -> Sequence[Source]:
        return self.left, self.right

    def with_parts(self, parts: Sequence[Source]) -> Source:
        return Beside(*parts)

    def piece(self, rows: Index, columns: Index) -> Piece:
        columns, edge = np.asarray(columns), self.left.shape[1]
        sides = [(self.left, columns[columns < edge]), (self.right, columns[columns >= edge] - edge)]
        pieces = [source.piece(rows, some) for source, some in sides if len(some)]
        return Piece(
            _joined,
            (pieces, np.argsort(np.argsort(columns >= edge, kind="stable")), self.dtype, self.n_stored is not None),
        )


def _joined(pieces: list[Piece], order: np.ndarray, dtype: np.dtype, is_sparse: bool) -> Block:
    blocks = [piece.as_stored() for piece in pieces]
    if is_sparse or any(map(sparse.issparse, blocks)):
        return sparse.hstack(list(map(sparse.csc_array, blocks)), "csc", dtype)[:, as_slice(order)]
    return (blocks[0].astype(dtype, copy=False) if len(blocks) == 1 else np.hstack(blocks))[:, as_slice(order)]
