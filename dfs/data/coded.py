"""Small integers, such as genotypes, of which one stands for a missing value."""

from dataclasses import dataclass

import numpy as np

from dfs.data.source import Block, Derived, Piece
from dfs.numerics.geometry import Index


@dataclass(eq=False)
class MissingCoded(Derived):
    """Another source's integers, with NaN for ``missing``, which is below all the others.

    The integers are what is copied to workers, and a piece that lacks no value stays in their type.
    """

    missing: int

    def __post_init__(self) -> None:
        base = self.base
        self.shape, self.grain, self.n_stored, self.by_rows = base.shape, base.grain, base.n_stored, base.by_rows
        self.dtype = np.dtype(np.float32)

    def piece(self, rows: Index, columns: Index) -> Piece:
        return Piece(_decoded, (self.base.piece(rows, columns), self.missing))


def _decoded(piece: Piece, missing: int) -> Block:
    return decoded(piece.as_stored(), missing)


def undecoded(piece: Piece) -> tuple[Piece, float]:
    """Return a piece's integers and their code for a missing value, if it has those, or else itself and NaN."""
    return piece.arguments if piece.read is _decoded else (piece, np.nan)


def decoded(block: Block, missing: float) -> Block:
    """Return a block with NaN for the code ``missing``."""
    codes = block if isinstance(block, np.ndarray) else block.data
    if np.isnan(missing) or codes.min(initial=0) > missing:
        return block
    block = block.astype(np.float32)
    np.copyto(block if isinstance(block, np.ndarray) else block.data, np.nan, where=codes == missing)
    return block
