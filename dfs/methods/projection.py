"""What the projections share: a training table's column scaling, linear maps of a table, and BLAS's threads."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass

import numpy as np

from dfs.engine.executor import Executor
from dfs.engine.source import Piece, Source
from dfs.engine.table import Table
from dfs.engine.threads import single_blas_thread
from dfs.errors import DfsError
from dfs.kernels.moments import standardize
from dfs.planning.geometry import Index, pick, spans

_LEAST_THREADED_VALUES = 2**20


def threads_for(matrix: np.ndarray) -> AbstractContextManager[None]:
    """Return the context for the client's work on a matrix. On a small one, BLAS's threads would mostly wait."""
    return single_blas_thread() if matrix.size < _LEAST_THREADED_VALUES else nullcontext()


@dataclass(frozen=True, eq=False)
class Scaling:
    """Per column: ``(x - mean) / scale``, held within ``bound`` either way. Missing values become 0."""

    mean: np.ndarray
    scale: np.ndarray  # infinite for a column that was constant in training
    bound: np.ndarray | None = None

    @classmethod
    def of(cls, table: Table, standardized: bool) -> "Scaling":
        """Return the scaling that centres a table, and may standardise it."""
        if not table.spread.any():
            raise DfsError(
                f"There is no usable column: each of the {table.shape[1]:,} feature(s) is constant or missing."
            )
        return cls(table.mean, np.where(table.spread > 0, table.spread if standardized else 1.0, np.inf))

    def piece(self, source: Source, rows: Index, columns: Index) -> Piece:
        """Return a piece of a placed source that loads as a new, scaled float64 array."""
        bound = None if self.bound is None else pick(self.bound, columns)
        return Piece(_scaled, (source.piece(rows, columns), pick(self.mean, columns), pick(self.scale, columns), bound))


def _scaled(raw: Piece, mean: np.ndarray, scale: np.ndarray, bound: np.ndarray | None) -> np.ndarray:
    Z = standardize(raw.load(), mean, scale, has_missing=True)
    return Z if bound is None else np.clip(Z, -bound, bound, out=Z)


def fetch(executor: Executor, pieces: Sequence[Sequence[Piece]], out: np.ndarray) -> np.ndarray:
    """Fill ``out``, on the client, with a grid of pieces."""
    handles = executor.hold("fetch rows", Piece.load, [(piece,) for row in pieces for piece in row])
    top = 0
    for row in pieces:
        left = 0
        for _ in row:
            block = executor.get(next(handles))
            out[top : top + block.shape[0], left : left + block.shape[1]] = block
            left += block.shape[1]
        top += block.shape[0]
    return out


def _times(piece: Piece, W: np.ndarray) -> np.ndarray:
    return piece.load() @ W


def project(executor: Executor, source: Source, scaling: Scaling, W: np.ndarray) -> np.ndarray:
    """Return the scaled table times W, in one pass."""
    groups = [
        [(scaling.piece(source, rows, columns), pick(W, columns)) for columns in spans(source.shape[1])]
        for rows in spans(source.shape[0])
    ]
    return np.vstack(list(executor.reduce("projection", _times, groups)))
