"""The last pass over the table: the finalists' moments over all rows, and a sample of those rows."""

from typing import NamedTuple

import numpy as np

from dfs.engine.executor import Executor, Handle, fold
from dfs.engine.table import Table
from dfs.numerics import blas
from dfs.numerics.clipping import Clipping, apply_clipping, apply_to_sparse, rescale
from dfs.numerics.geometry import as_slice, spans
from dfs.numerics.sparse import Sparse, cheapest_form
from dfs.selectors.random_cca import kernel, stepwise
from dfs.selectors.random_cca import plan as planning
from dfs.selectors.random_cca.kernel import Rows, Sample
from dfs.selectors.random_cca.rounds import LEAST_LEFT, Cell, Known, cell_of

_SPARSE_PRODUCT_COST = 400  # of one multiplication, against one in a dense product


class Sums(NamedTuple):
    """Weighted products over some rows, with ``V = [1, covariates, F, Q]``, and a sample of those rows."""

    gram: np.ndarray  # Z'Z, as its lower triangle
    cross: np.ndarray  # Z'V
    inner: np.ndarray  # V'V
    Z: np.ndarray


class Finalists(NamedTuple):
    """A sample of rows, and moments over all rows, given the covariates and the forced columns."""

    Z: np.ndarray
    rows: Rows
    gram: stepwise.Correlations
    cross: np.ndarray
    target_gram: np.ndarray
    unscreened: Sample | None  # as screening gave it, if there was any


def sum_finalists(
    executor: Executor,
    table: Table,
    known: Known,
    rule: Clipping | None,
    unscreened: Sample | None,
    rng: np.random.Generator,
) -> Handle:
    """Return the `Finalists` of all the table's columns, held by a worker."""
    n_rows = table.shape[0]
    (sampler,) = rng.spawn(1)  # so that repeating rows leaves the later draws as they were
    if rule is None and planning.needs_rule(table.shape):
        pilot = cell_of(table, known, planning.mixed_rows(sampler, n_rows))
        rule = next(executor.map("find outliers", _rule_of, [(pilot,)]))
    sample = np.sort(sampler.choice(n_rows, min(n_rows, planning.SAMPLE_ROWS), replace=False))
    sums = sum_products(executor, table, known, rule, sample)
    (finalists,) = executor.hold("condition the finalists", _conditioned, [(sums, known.take(sample), unscreened)])
    return finalists


def sum_products(executor: Executor, table: Table, known: Known, rule: Clipping | None, sample: np.ndarray) -> Handle:
    """Return the `Sums` of a table's clipped scores, held by a worker. Only a table of one slab needs no ``rule``."""
    tasks = [
        (
            cell_of(table, known, rows),
            rule,
            sample[slice(*np.searchsorted(sample, [rows.start, rows.stop]))] - rows.start,
        )
        for rows in planning.summed_rows(table.shape, table.source.n_stored)
    ]
    return executor.accumulate("sum the finalists", _sums, [tasks], _join, planning.SUMMED_AT_ONCE)[0]


def _rule_of(cell: Cell) -> Clipping:
    return cell.clipped()[1]


def _sums(cell: Cell, rule: Clipping | None, sample: np.ndarray) -> Sums:
    Q, F, w = cell.known.rows
    V = np.hstack([np.ones_like(w)[:, None], cell.known.covariates, F, Q])
    if rule is None:
        return _dense_sums(cell.clipped()[0], V, w, sample)
    X = cheapest_form(cell.raw.as_stored())
    if not isinstance(X, np.ndarray) and _is_cheaper_sparse(X := X.tocsr()):
        Z, weighted = apply_to_sparse(X, cell.mean, rule), V * w[:, None].astype(np.float64)
        sampled = Z.stored[sample].astype(np.float32).toarray()
        sampled += Z.zero.astype(np.float32)
        return Sums(np.tril(Z.gram(w).astype(np.float32)), Z.cross(weighted), V.T @ weighted, sampled)

    def of_run(rows: range) -> Sums:
        at, own = as_slice(rows), sample[(sample >= rows.start) & (sample < rows.stop)] - rows.start
        values = X[at] if isinstance(X, np.ndarray) else X[at].toarray()
        return _dense_sums(apply_clipping(values, cell.mean, rule), V[at], w[at], own)

    return fold(map(of_run, spans(len(w))), _join)


def _is_cheaper_sparse(X: Sparse) -> bool:
    n_products = np.square(np.diff(X.indptr), dtype=np.float64).sum()
    return bool(_SPARSE_PRODUCT_COST * n_products < X.shape[0] * X.shape[1] ** 2)


def _dense_sums(Z: np.ndarray, V: np.ndarray, w: np.ndarray, sample: np.ndarray) -> Sums:
    sampled, root = Z[sample], np.sqrt(w)[:, None]
    V = V * root
    if (w != 1).any():
        Z *= root
    return Sums(blas.products(Z, of_rows=False), (Z.T @ V).astype(np.float64), V.T.astype(np.float64) @ V, sampled)


def _join(a: Sums, b: Sums) -> Sums:
    return Sums(a.gram + b.gram, a.cross + b.cross, a.inner + b.inner, np.concatenate([a.Z, b.Z]))


def _conditioned(sums: Sums, sampled: Known, unscreened: Sample | None) -> Finalists:
    (gram, cross, inner, Z), rows = sums, sampled.rows
    n_exact = 1 + sampled.covariates.shape[1]  # the constant and the covariates, which need no ridge
    total, k = inner[0, 0], n_exact + rows.F.shape[1]
    cross, inner, squares = cross / total, inner / total, gram.diagonal() / total
    left = squares - np.square(cross[:, :n_exact]).sum(axis=1)
    scale = 1 / np.sqrt(np.maximum(left, np.maximum(10 * LEAST_LEFT * (squares - cross[:, 0] ** 2), 1e-6)))
    cross *= scale[:, None]
    given = inner[:k, :k] + 1e-4 * np.diag(np.arange(k) >= n_exact)
    on_columns, on_targets = np.linalg.solve(given, cross[:, :k].T), np.linalg.solve(given, inner[:k, k:])
    correlations = stepwise.Correlations(gram, scale / np.sqrt(total), cross[:, :k], on_columns)

    Z, rows = kernel.merge_repeated_rows(sampled.without_covariates(Z), rows)
    rescale(Z, rows.w)
    for values in (Z, rows.Q):
        kernel.partial_out(values, rows.F, rows.w)
    cross, target_gram = cross[:, k:] - cross[:, :k] @ on_targets, inner[k:, k:] - inner[k:, :k] @ on_targets
    return Finalists(Z, rows, correlations, cross, target_gram, unscreened and kernel.merge_repeated_rows(*unscreened))
