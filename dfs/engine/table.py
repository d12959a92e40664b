"""A source together with its column statistics, from which tasks read standardised pieces."""

import hashlib
from dataclasses import dataclass, field, replace

import numpy as np

from dfs.data.source import Piece, Source
from dfs.engine.cost import slab_pass_memory
from dfs.engine.executor import Executor
from dfs.engine.placement import place
from dfs.errors import DfsError
from dfs.numerics import moments
from dfs.numerics.geometry import Index, Shape, as_slice, pick, spans
from dfs.numerics.moments import Scaling


@dataclass(frozen=True, eq=False)
class Table:
    """A placed source, and one value per column of each statistic. Missing values count as the column's mean."""

    source: Source
    mean: np.ndarray
    spread: np.ndarray  # the standard deviation; exactly 0 for a constant or empty column
    missing: np.ndarray
    scale: np.ndarray  # what `piece` divides by
    signature: np.ndarray = field(default_factory=lambda: np.empty(0))  # finds copies; `select` drops it

    @property
    def shape(self) -> Shape:
        return self.source.shape

    def piece(self, rows: Index, columns: Index, dtype: type = np.float64) -> Piece:
        """Return a piece that loads as a new C-ordered array: centred, scaled, and 0 where a value is missing."""
        scaling = Scaling(self.mean, self.scale, has_missing=bool(pick(self.missing, columns).any()))
        return scaled_piece(self.source, scaling, rows, columns, dtype)

    def scaling(self, standardized: bool) -> Scaling:
        """Return what centres other rows as it does these, may standardise them, and turns constant columns to 0."""
        if not self.spread.any():
            raise DfsError(
                f"There is no usable column: each of the {self.shape[1]:,} feature(s) is constant or missing."
            )
        return Scaling(self.mean, np.where(self.spread > 0, self.spread if standardized else 1.0, np.inf))

    def unscaled(self) -> "Table":
        """Return the table with pieces centred only."""
        return replace(self, scale=np.ones_like(self.scale))

    def select(self, columns: np.ndarray) -> "Table":
        """Return the table of some columns, without copying the data."""
        at = as_slice(columns)  # often all of them, and then nothing is copied
        vectors = (vector[at] for vector in (self.mean, self.spread, self.missing, self.scale))
        return Table(self.source.view(columns=columns), *vectors)

    def fetch(self, executor: Executor, columns: np.ndarray) -> np.ndarray:
        """Return a few standardised columns, whole, on the client."""
        tasks = [(self.piece(rows, columns),) for rows in spans(self.shape[0])]
        return np.vstack([executor.get(handle) for handle in executor.hold("fetch columns", Piece.load, tasks)])

    def digest(self) -> str:
        """Return a hash that changes with any value of the table."""
        digest = hashlib.sha256(repr(self.shape).encode())
        for vector in (self.mean, self.spread, self.missing, self.signature):
            digest.update(np.ascontiguousarray(vector).data)
        return digest.hexdigest()


def scaled_piece(source: Source, scaling: Scaling, rows: Index, columns: Index, dtype: type = np.float64) -> Piece:
    """Return a piece of a placed source that loads as a new, scaled array."""
    return Piece(_scaled, (source.piece(rows, columns), scaling.take(columns), dtype))


def _scaled(raw: Piece, scaling: Scaling, dtype: type) -> np.ndarray:
    return scaling.apply(raw.load(), dtype)


def _moments(raw: Piece, first_row: int, weights: np.ndarray | None) -> moments.Moments:
    return moments.block_moments(raw.load(), first_row, weights)


def measure(
    executor: Executor, source: Source, weights: np.ndarray | None = None, names: np.ndarray | None = None
) -> Table:
    """Place the source, and read it once for its column statistics. Infinite values are refused."""
    executor.require(slab_pass_memory(source.shape, source.dtype.itemsize), "Reading the table")
    source = place(executor, source)
    n_rows, n_columns = source.shape
    row_spans, column_spans = spans(n_rows), spans(n_columns)
    groups = [
        [(source.piece(r, c), r.start, None if weights is None else pick(weights, r)) for r in row_spans]
        for c in column_spans
    ]
    mean, spread, missing = np.empty(n_columns), np.empty(n_columns), np.empty(n_columns, np.int64)
    signature = np.empty((1 + moments.N_PROBES, n_columns))
    total_weight = n_rows if weights is None else weights.sum()
    for c, found in zip(
        column_spans, executor.reduce("column statistics", _moments, groups, moments.merge_moments), strict=True
    ):
        _refuse_infinity(found, source, c.start, names)
        at = slice(c.start, c.stop)
        mean[at], spread[at], missing[at] = found.mean, np.sqrt(found.squares / total_weight), found.missing
        signature[:, at] = moments.signatures(found)
    return Table(source, mean, spread, missing, np.where(spread > 0, spread, 1), signature)


def _refuse_infinity(found: moments.Moments, source: Source, first_column: int, names: np.ndarray | None) -> None:
    for j in np.flatnonzero((found.infinite >= 0) | ~np.isfinite(found.squares))[:1]:
        row, column = source.origin(max(0, int(found.infinite[j])), first_column + int(j))
        where = f"column {column}" + ("" if names is None else f" ({str(names[first_column + j])!r})")
        if found.infinite[j] < 0:
            raise DfsError(f"X has values in {where} too large to square (beyond 1e150). Rescale that column.")
        raise DfsError(
            f"X contains infinity in row {row}, {where}, counting from 0. Replace it with a finite value, or with NaN "
            "to have it count as missing."
        )


def _cross(piece: Piece, vectors: np.ndarray) -> np.ndarray:
    return piece.load().T @ vectors


def cross_products(executor: Executor, table: Table, columns: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """Return ``Z[:, columns]' vectors`` in one pass, for a few ``vectors`` of shape (n_samples, m)."""
    groups = [
        [(table.piece(rows, pick(columns, span)), pick(vectors, rows)) for rows in spans(table.shape[0])]
        for span in spans(len(columns))
    ]
    return np.vstack(list(executor.reduce("cross products", _cross, groups)))


def _times(piece: Piece, W: np.ndarray) -> np.ndarray:
    return piece.load() @ W


def project(executor: Executor, source: Source, scaling: Scaling, W: np.ndarray) -> np.ndarray:
    """Return the scaled table times W, in one pass."""
    groups = [
        [(scaled_piece(source, scaling, rows, columns), pick(W, columns)) for columns in spans(source.shape[1])]
        for rows in spans(source.shape[0])
    ]
    return np.vstack(list(executor.reduce("projection", _times, groups)))
