"""Arithmetic on sparse blocks whose zeros stand for another number in each column, as they do once centred."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from scipy import sparse

Sparse: TypeAlias = sparse.csr_array | sparse.csc_array
Block: TypeAlias = np.ndarray | Sparse

_DENSE_FROM = 0.25  # the share of stored values from which dense arithmetic is as fast


def is_sparse_enough(n_stored: int | np.integer | None, shape: tuple[int, ...]) -> bool:
    """Return whether so few values are stored that sparse arithmetic pays."""
    return n_stored is not None and int(n_stored) < _DENSE_FROM * shape[0] * shape[1]


def cheapest_form(block: Block) -> Block:
    """Return a block as a dense array, or as a sparse one that holds each cell once at most."""
    if isinstance(block, np.ndarray):
        return block
    if not is_sparse_enough(block.nnz, block.shape):
        return block.toarray()
    if not block.has_canonical_format:
        block = block.copy()
        block.sum_duplicates()
    return block


def columns_of(X: Sparse) -> np.ndarray:
    """Return the column of each stored value."""
    return X.indices if X.format == "csr" else np.repeat(np.arange(X.shape[1]), np.diff(X.indptr))


def true_cells(mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the columns of a mask's true cells, row by row, and where each row starts among them, as CSR has it."""
    cells, (n_rows, width) = np.flatnonzero(mask), mask.shape
    return cells % width, np.searchsorted(cells, width * np.arange(n_rows + 1))


def is_missing(block: Block, missing: float) -> Any:
    """Return a mask, as sparse as the block, of where it holds ``missing``, which may be NaN."""
    return block != block if np.isnan(missing) else block == missing


def with_values(X: Sparse, values: np.ndarray) -> Sparse:
    """Return other values in the cells that ``X`` stores."""
    return type(X)((values, X.indices, X.indptr), X.shape)


class Shifted(NamedTuple):
    """The dense block ``stored + zero``, where ``zero`` has one number for each column."""

    stored: Sparse
    zero: np.ndarray

    @classmethod
    def of(cls, X: Sparse, function: Callable[[np.ndarray, np.ndarray], np.ndarray]) -> "Shifted":
        """Apply ``function(values, their columns)`` to every cell. It may overwrite the values, which are float64."""
        columns = columns_of(X)
        zero = function(np.zeros(X.shape[1]), np.arange(X.shape[1]))
        values = function(X.data.astype(np.float64), columns)
        values -= zero[columns]
        return cls(with_values(X, values), zero)

    def times(self, W: np.ndarray) -> np.ndarray:
        """Return ``Z @ W``."""
        return self.stored @ W + self.zero @ W

    def cross(self, V: np.ndarray) -> np.ndarray:
        """Return ``Z' V``."""
        return self.stored.T @ V + np.multiply.outer(self.zero, np.ones(len(V)) @ V)

    def gram(self, weights: np.ndarray) -> np.ndarray:
        """Return ``Z' diag(weights) Z``."""
        total = (self.stored.T @ (sparse.diags_array(weights, dtype=np.float64) @ self.stored)).toarray(order="C")
        half = self.stored.T @ weights + self.zero * weights.sum(dtype=np.float64) / 2
        total += np.column_stack([half, self.zero]) @ np.vstack([self.zero, half])
        return total
