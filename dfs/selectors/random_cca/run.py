"""The default ranking: screen the whole table by kernel CCA on random tiles, then order the finalists."""

from dataclasses import replace
from functools import reduce
from typing import NamedTuple

import numpy as np

from dfs.data.source import Piece
from dfs.engine.blocks import gather
from dfs.engine.executor import Executor, add
from dfs.engine.table import Table
from dfs.numerics.clipping import Clipping, clipped_scores
from dfs.numerics.geometry import STRIP, as_slice, pick
from dfs.selectors.job import Job
from dfs.selectors.random_cca import kernel
from dfs.selectors.random_cca import plan as planning
from dfs.selectors.random_cca.finalists import order_finalists
from dfs.selectors.random_cca.kernel import Kernel, Rows, Saliency
from dfs.selectors.random_cca.rounds import Cell, Elimination, Slab
from dfs.selectors.random_cca.sums import sum_finalists

_SCREENING_KERNELS = (Kernel(sharpness=0.5, ridge=0.1, share=1),)


class Screened(NamedTuple):
    """What a slab's tiles say of its columns. It adds up over slabs of rows."""

    saliency: Saliency
    n_row_tiles: int
    rule: np.ndarray  # the fields of the slab's `Clipping`, or zeros


def rank_columns(job: Job, plan: planning.Plan) -> np.ndarray:
    """Return the positions of the job's columns, best first."""
    executor, rng, rows = job.executor, np.random.default_rng(job.seed), _fitted_rows(job)
    slabs = [Slab(index, rows.take(as_slice(index))) for index in planning.row_slabs(rng, job.table.shape[0])]
    del rows

    table, rounds, rule = job.table.select(job.columns), Elimination(np.zeros(len(job.columns))), None
    parts = _parts(rng, job.columns // STRIP)
    for step in plan.screening:
        needs_rule = step.keeps == planning.FINALISTS and len(slabs) > 1  # the finalists' slabs must share one
        saliency, limits = _screen(executor, table, parts, slabs, needs_rule, rng)
        kept = rounds.cut(saliency, step.keeps)
        rule = Clipping(*limits[:, kept]) if needs_rule else None
        table, strips = table.select(kept), planning.surviving_strips(parts, kept)
        parts = _parts(rng, strips)
        if step.gather:
            table, slabs = _gathered(executor, table, slabs, planning.gathered_blocks(step, strips, parts))
    finalists = sum_finalists(executor, table, slabs, rule, rng)
    order = order_finalists(executor, plan, finalists, table.shape[0], rounds.carried, rng)
    return np.concatenate([rounds.alive[order], *rounds.dropped])


def _parts(rng: np.random.Generator, strips: np.ndarray) -> list[np.ndarray]:
    """Return the slabs of columns for the next screening round, if there is one."""
    return planning.column_slabs(rng, strips) if len(strips) > planning.FINALISTS else []


def _fitted_rows(job: Job) -> Rows:
    target, n_rows = job.data.target, job.table.shape[0]
    weights = np.ones(n_rows) if job.data.weights is None else job.data.weights / job.data.weights.mean()
    if target.classes is None:
        Q = clipped_scores(target.values, weights)
        Q = Q[:, np.lexsort(np.abs(Q[:64]))]  # the order in which the targets were given must not reach the rounding
    else:
        Q = kernel.class_targets(target.values, weights)
    Q /= max(np.sqrt(weights @ np.einsum("ij,ij->i", Q, Q) / n_rows), 1e-30)
    F = np.empty((n_rows, 0), np.float32)
    if job.included.size:
        F = clipped_scores(job.table.fetch(job.executor, job.included), weights)
    return Rows(np.ascontiguousarray(Q), F, weights.astype(np.float32))


def _screen(
    executor: Executor,
    table: Table,
    parts: list[np.ndarray],
    slabs: list[Slab],
    needs_rule: bool,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """Return every column's saliency and, if it is needed, the clipping rule that the first slab of rows gave it."""
    seed = int(rng.integers(2**63))
    groups = [
        [(slab.of(columns), (seed, i, j), needs_rule and j == 0, len(slabs) == 1) for j, slab in enumerate(slabs)]
        for i, columns in enumerate(map(table.select, parts))
    ]
    saliency, limits = np.empty(table.shape[1]), np.empty((needs_rule * len(Clipping._fields), table.shape[1]))
    results = executor.reduce(f"screen {table.shape[1]} columns", _screen_slab, groups)
    for part, found in zip(parts, results, strict=True):
        saliency[part] = found.saliency.pooled(found.n_row_tiles)
        if needs_rule:
            limits[:, part] = found.rule
    return saliency, limits


def _screen_slab(cell: Cell, seed: tuple[int, ...], gives_rule: bool, is_only: bool) -> Screened:
    """Cut a slab into random tiles, and return their sums."""
    rng, (Q, F, w) = np.random.default_rng(seed), cell.rows
    Z, rule = cell.clipped()
    Z, rows = kernel.partial_out(Z, F, w), Rows(kernel.partial_out(Q.copy(), F, w), F, w)
    bands = planning.deal(rng, len(Z), planning.TILE_ROWS)
    tilings = [planning.deal(rng, Z.shape[1], planning.TILE_COLUMNS) for _ in bands]
    linear, rest = reduce(
        add,
        (
            kernel.band_saliency(Z[band], rows.take(band), _SCREENING_KERNELS, tiles)
            for band, tiles in zip(bands, tilings, strict=True)
        ),
    )
    # An irrelevant column's level depends on its slab, and over many rows would outweigh faint effects.
    saliency = Saliency(linear, rest - np.median(rest))
    if is_only:  # no other slab adds to the loadings, so they need not travel
        saliency = Saliency(linear[:, :0], saliency.pooled(len(bands)))
    return Screened(saliency, len(bands), np.array(rule) if gives_rule else np.zeros(()))


def _gathered(
    executor: Executor, table: Table, slabs: list[Slab], blocks: list[np.ndarray]
) -> tuple[Table, list[Slab]]:
    """Copy the table to the workers, one block for each slab of rows and each of ``blocks``' sets of columns."""
    rows, columns = [slab.places for slab in slabs], np.concatenate(blocks)
    starts, column_starts = (np.cumsum([0, *map(len, parts)])[:-1] for parts in (rows, blocks))
    rows_at = dict(zip(starts.tolist(), rows, strict=True))

    def piece(some_rows: range, some_columns: range) -> Piece:
        return table.source.piece(rows_at[some_rows.start], pick(columns, some_columns))

    held = gather(executor, piece, table.shape, table.source.dtype, (starts, column_starts))
    moved = [Slab(range(at, at + len(slab.places)), slab.rows) for at, slab in zip(rows_at, slabs, strict=True)]
    return replace(table, source=held.view(columns=np.argsort(columns))), moved
