"""The last pass over the table: the finalists' moments over all rows, and a sample of those rows."""

from typing import NamedTuple

import numpy as np

from dfs.engine.executor import Executor, Handle
from dfs.engine.table import Table
from dfs.numerics import blas
from dfs.numerics.clipping import Clipping, apply_clipping, rescale
from dfs.selectors.random_cca import kernel, stepwise
from dfs.selectors.random_cca import plan as planning
from dfs.selectors.random_cca.kernel import Rows
from dfs.selectors.random_cca.rounds import Cell, Slab


class Sums(NamedTuple):
    """Weighted products over some rows, with ``V = [1, F, Q]``, and a sample of those rows."""

    gram: np.ndarray  # Z'Z
    cross: np.ndarray  # Z'V
    inner: np.ndarray  # V'V
    Z: np.ndarray
    rows: Rows


class Finalists(NamedTuple):
    """A sample of rows, and moments over all rows, of what the forced columns leave of the finalists and targets."""

    Z: np.ndarray
    rows: Rows
    gram: stepwise.Correlations
    cross: np.ndarray
    target_gram: np.ndarray


def sum_finalists(
    executor: Executor, table: Table, slabs: list[Slab], rule: Clipping | None, rng: np.random.Generator
) -> Handle:
    """Return the `Finalists` of all the table's columns, held by a worker."""
    n_rows, cells = table.shape[0], [slab.of(table) for slab in slabs]
    if rule is None and len(cells) > 1:  # sums over slabs need one rule for all
        rule = next(executor.map("find outliers", _pilot, [(cells[0],)]))
    share = min(1.0, planning.SAMPLE_ROWS / n_rows)
    quotas = np.diff(np.round(share * np.cumsum([0, *(len(slab.places) for slab in slabs)]))).astype(int)
    (sampler,) = rng.spawn(1)  # so that repeating rows leaves the later draws as they were
    samples = [
        np.sort(sampler.choice(len(slab.places), quota, replace=False))
        for slab, quota in zip(slabs, quotas, strict=True)
    ]
    tasks = [(cell, rule, sample) for cell, sample in zip(cells, samples, strict=True)]
    (sums,) = executor.accumulate("sum the finalists", _sums, [tasks], _join, planning.SUMMED_AT_ONCE)
    (finalists,) = executor.hold("condition the finalists", _conditioned, [(sums,)])
    return finalists


def _pilot(cell: Cell) -> Clipping:
    return cell.clipped()[1]


def _sums(cell: Cell, rule: Clipping | None, sample: np.ndarray) -> Sums:
    Z = cell.clipped()[0] if rule is None else apply_clipping(cell.raw.load(), cell.mean, rule)
    sampled, (Q, F, w) = Z[sample], cell.rows
    root = np.sqrt(w)[:, None]
    V = np.hstack([root, F * root, Q * root])
    if np.ptp(w):
        Z *= root
    cross, inner = (Z.T @ V).astype(np.float64), V.T.astype(np.float64) @ V
    return Sums(blas.products(Z, of_rows=False), cross, inner, sampled, cell.rows.take(sample))


def _join(a: Sums, b: Sums) -> Sums:
    rows = Rows(*map(np.concatenate, zip(a.rows, b.rows, strict=True)))
    return Sums(a.gram + b.gram, a.cross + b.cross, a.inner + b.inner, np.concatenate([a.Z, b.Z]), rows)


def _conditioned(sums: Sums) -> Finalists:
    gram, cross, inner, Z, rows = sums
    total, k = inner[0, 0], 1 + rows.F.shape[1]
    cross, inner = cross / total, inner / total
    scale = 1 / np.sqrt(np.maximum(gram.diagonal() / total - cross[:, 0] ** 2, 1e-6))
    cross *= scale[:, None]
    given = inner[:k, :k] + 1e-4 * np.diag(np.arange(k) > 0)
    on_columns, on_targets = np.linalg.solve(given, cross[:, :k].T), np.linalg.solve(given, inner[:k, k:])
    correlations = stepwise.Correlations(gram, scale / np.sqrt(total), cross[:, :k], on_columns)

    Z, rows = kernel.merge_repeated_rows(Z, rows)
    rescale(Z, rows.w)
    for values in (Z, rows.Q):
        kernel.partial_out(values, rows.F, rows.w)
    cross, target_gram = cross[:, k:] - cross[:, :k] @ on_targets, inner[k:, k:] - inner[k:, :k] @ on_targets
    return Finalists(Z, rows, correlations, cross, target_gram)
