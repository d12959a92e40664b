"""A source together with its column statistics, from which tasks read standardised pieces."""

import hashlib
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from dfs.data.grid import Slabs, slabs_of
from dfs.data.source import Piece, Source
from dfs.engine import statistics
from dfs.engine.cost import table_pass_memory
from dfs.engine.executor import Executor, Handle, Task
from dfs.engine.placement import place
from dfs.engine.statistics import RowVectors, Statistics
from dfs.errors import DfsError
from dfs.numerics import moments
from dfs.numerics.geometry import Index, Shape, as_slice, pick, spans
from dfs.numerics.moments import Scaling
from dfs.numerics.sparse import cheapest_form
from dfs.numerics.trends import Contrasts, Evidence

_MEASURING = "column statistics"
_SENT_ONCE_FROM = 2**16  # bytes; smaller vectors travel with each task


@dataclass(frozen=True, eq=False)
class Table:
    """A placed source, and one value per column of each statistic. Missing values count as the column's mean."""

    source: Source
    mean: np.ndarray
    spread: np.ndarray  # the standard deviation; exactly 0 for a constant or empty column
    missing: np.ndarray
    scale: np.ndarray  # what `piece` divides by
    signature: np.ndarray = field(default_factory=lambda: np.empty(0))  # finds copies; `select` drops it
    products: np.ndarray | None = None  # with the vectors given to `measure`; likewise
    evidence: Evidence | None = None  # from the contrasts given to `measure`; likewise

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
        return Table(
            self.source.view(columns=columns), self.mean[at], self.spread[at], self.missing[at], self.scale[at]
        )

    def over(self, copy: Source) -> "Table":
        """Return the table with these statistics, over a copy of its rows or of some of them."""
        return replace(self, source=copy)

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


def _for_tasks(executor: Executor, values: np.ndarray | None, rows: range, n_tasks: int) -> Handle:
    """Return some rows of ``values`` as an argument for several tasks."""
    if values is None:
        return None
    part = pick(values, rows)
    return executor.share(part) if n_tasks > 1 and part.nbytes >= _SENT_ONCE_FROM else part


def measure(
    executor: Executor,
    source: Source,
    weights: np.ndarray | None = None,
    names: np.ndarray | None = None,
    *,
    vectors: np.ndarray | None = None,
    contrasts: Contrasts | None = None,
) -> Table:
    """Place the source, and read it once for its column statistics. Infinite values are refused.

    The same read gives `Table.products`, which is `cross_products` with ``vectors``, and `Table.evidence`.
    """
    whole = RowVectors(weights, vectors, contrasts and contrasts.vectors)
    n_vectors = max(8, 1 + moments.N_PROBES + sum(each.shape[1] for each in whole[1:] if each is not None))
    slabs = slabs_of(source, n_vectors)
    executor.require(table_pass_memory(slabs, source.dtype.itemsize, n_vectors), "Reading the table")
    source = place(executor, source)
    groups, (n_rows, n_columns) = _measuring_tasks(executor, source, slabs, whole), source.shape
    layout = contrasts and contrasts._replace(vectors=np.empty((n_rows, 0)))
    finish = partial(statistics.finish, total_weight=n_rows if weights is None else weights.sum(), contrasts=layout)
    if len(slabs.rows) == 1:
        results = executor.map(_MEASURING, statistics.measure_whole, [(finish, *task) for (task,) in groups])
    else:
        results = map(finish, executor.reduce(_MEASURING, statistics.measure_slab, groups, statistics.merge))

    mean, spread, missing = np.empty(n_columns), np.empty(n_columns), np.empty(n_columns, np.int64)
    signature = np.empty((1 + moments.N_PROBES, n_columns))
    products = np.empty((0 if vectors is None else vectors.shape[1], n_columns))
    scores = np.empty((len(Evidence._fields) if contrasts else 0, n_columns))
    for columns, found in zip(slabs.columns, results, strict=True):
        _refuse_infinity(found, source, columns.start, names)
        at = as_slice(columns)
        mean[at], spread[at], missing[at] = found.mean, found.spread, found.missing
        signature[:, at], products[:, at], scores[:, at] = found.signature, found.products, found.evidence
    scale = np.where(spread > 0, spread, 1)
    table = Table(source, mean, spread, missing, scale, signature)
    return replace(
        table, products=None if vectors is None else (products / scale).T, evidence=contrasts and Evidence(*scores)
    )


def _measuring_tasks(executor: Executor, source: Source, slabs: Slabs, whole: RowVectors) -> list[list[Task]]:
    given = [
        RowVectors(*(_for_tasks(executor, values, rows, len(slabs.columns)) for values in whole)) for rows in slabs.rows
    ]
    needs_reference = whole.contrasts is not None and len(slabs.rows) > 1
    groups = []
    for columns in slabs.columns:
        reference = source.piece(statistics.reference_rows(source.shape[0]), columns) if needs_reference else None
        groups.append(
            [(source.piece(r, columns), r.start, own, reference) for r, own in zip(slabs.rows, given, strict=True)]
        )
    return groups


def _refuse_infinity(found: Statistics, source: Source, first_column: int, names: np.ndarray | None) -> None:
    for j, infinite in zip(found.flawed.tolist(), found.infinite.tolist(), strict=True):
        row, column = source.origin(max(0, infinite), first_column + j)
        where = f"column {column}" + ("" if names is None else f" ({str(names[first_column + j])!r})")
        if infinite < 0:
            raise DfsError(f"X has values in {where} too large to square (beyond 1e150). Rescale that column.")
        raise DfsError(
            f"X contains infinity in row {row}, {where}, counting from 0. Replace it with a finite value, or with NaN "
            "to have it count as missing."
        )


def _cross(raw: Piece, scaling: Scaling, V: np.ndarray) -> np.ndarray:
    X = cheapest_form(raw.as_stored())
    return scaling.apply(X).T @ V if isinstance(X, np.ndarray) else scaling.apply_to_sparse(X).cross(V)


def cross_products(executor: Executor, table: Table, columns: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """Return ``Z[:, columns]' vectors`` in one pass, for a few ``vectors`` of shape (n_samples, m)."""
    table = table.select(columns)
    slabs, scaling = (
        slabs_of(table.source, max(8, vectors.shape[1])),
        Scaling(table.mean, table.scale, None, bool(table.missing.any())),
    )
    given = [_for_tasks(executor, vectors, rows, len(slabs.columns)) for rows in slabs.rows]
    groups = [
        [(table.source.piece(r, c), scaling.take(c), V) for r, V in zip(slabs.rows, given, strict=True)]
        for c in slabs.columns
    ]
    return np.vstack(list(executor.reduce("cross products", _cross, groups)))


@np.errstate(over="ignore")  # a table that has yet to be measured may hold anything, and is refused later
def _times(raw: Piece, scaling: Scaling, W: np.ndarray) -> np.ndarray:
    X = cheapest_form(raw.as_stored())
    return scaling.apply(X) @ W if isinstance(X, np.ndarray) else scaling.apply_to_sparse(X).times(W)


def project(executor: Executor, source: Source, scaling: Scaling, W: np.ndarray) -> np.ndarray:
    """Return the scaled table times W, in one pass."""
    slabs = slabs_of(source, max(8, W.shape[-1]))
    groups = [[(source.piece(r, c), scaling.take(c), pick(W, c)) for c in slabs.columns] for r in slabs.rows]
    return np.vstack(list(executor.reduce("projection", _times, groups)))
