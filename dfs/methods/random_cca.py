"""The default ranking: screen the whole table by kernel CCA on random tiles, then order the finalists."""

from dataclasses import replace
from typing import Any

import numpy as np

from dfs.engine.blocks import gather
from dfs.engine.executor import Executor, add
from dfs.engine.job import Job
from dfs.engine.source import Piece
from dfs.engine.table import Table
from dfs.kernels import kernel_cca
from dfs.kernels.clipping import Clipping, clipped_scores
from dfs.kernels.kernel_cca import Kernel, Rows
from dfs.methods.elimination import Elimination
from dfs.methods.finalists import order_finalists
from dfs.methods.slabs import Cell, Slab
from dfs.planning import random_cca as planning
from dfs.planning.geometry import STRIP, as_slice

_SCREENING_KERNELS = (Kernel(sharpness=0.5, ridge=0.1, share=1),)


def rank_columns(job: Job) -> np.ndarray:
    """Return the positions of the job's columns, best first."""
    executor, rng, rows = job.executor, np.random.default_rng(job.seed), _fitted_rows(job)
    table, strips = job.table.select(job.columns), job.columns // STRIP
    slabs = [Slab(index, rows.take(as_slice(index))) for index in planning.row_slabs(rng, table.shape[0])]
    del rows

    rounds, rule = Elimination(np.zeros(table.shape[1])), None
    while table.shape[1] > planning.FINALISTS:
        saliency, limits = _screen(executor, table, strips, slabs, rng)
        kept = rounds.cut(saliency, planning.screening_keeps(table.shape))
        table, strips, rule = table.select(kept), strips[kept], Clipping(*limits[:, kept])
        # Left scattered, survivors would be read many times over, or have a task hold far more than it needs.
        if len(kept) > planning.FINALISTS or not table.source.streams:
            strips = planning.merged_strips(strips)
            table, slabs = _gathered(executor, table, slabs, strips)
        elif len(np.unique(strips)) > planning.STRIPS_PER_TASK:
            table, slabs = _gathered(executor, table, slabs, planning.merged_strips(strips, planning.STRIPS_PER_TASK))
    order = order_finalists(executor, table, slabs, rule, rounds.carried, rng)
    return np.concatenate([rounds.alive[order], *rounds.dropped])


def _fitted_rows(job: Job) -> Rows:
    target, n_rows = job.data.target, job.table.shape[0]
    weights = np.ones(n_rows) if job.data.weights is None else job.data.weights / job.data.weights.mean()
    if target.classes is None:
        Q = clipped_scores(target.values, weights)
        Q = Q[:, np.lexsort(np.abs(Q[:64]))]  # the order in which the targets were given must not reach the rounding
    else:
        Q = kernel_cca.class_targets(target.values, weights)
    Q /= max(np.sqrt(weights @ np.einsum("ij,ij->i", Q, Q) / n_rows), 1e-30)
    F = np.empty((n_rows, 0), np.float32)
    if job.included.size:
        F = clipped_scores(job.table.fetch(job.executor, job.included), weights)
    return Rows(np.ascontiguousarray(Q), F, weights.astype(np.float32))


def _screen(
    executor: Executor, table: Table, strips: np.ndarray, slabs: list[Slab], rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return every column's saliency, and the clipping rule that the first slab of rows gave it."""
    parts, seed = planning.column_slabs(rng, strips), int(rng.integers(2**63))
    groups = [
        [(slab.of(columns), (seed, i, j), j == 0, len(slabs) == 1) for j, slab in enumerate(slabs)]
        for i, columns in enumerate(map(table.select, parts))
    ]
    saliency, limits = np.empty(table.shape[1]), np.empty((len(Clipping._fields), table.shape[1]))
    results = executor.reduce(f"screen {table.shape[1]} columns", _screen_slab, groups)
    for part, (linear, rest, n_row_tiles, rule) in zip(parts, results, strict=True):
        saliency[part], limits[:, part] = kernel_cca.pooled(linear, rest, n_row_tiles), rule
    return saliency, limits


def _screen_slab(cell: Cell, seed: tuple[int, ...], is_first: bool, is_only: bool) -> tuple[Any, ...]:
    """Cut a slab into random tiles, and return their sums."""
    rng, (Q, F, w) = np.random.default_rng(seed), cell.rows
    Z, rule = cell.clipped()
    Z, rows = kernel_cca.partial_out(Z, F, w), Rows(kernel_cca.partial_out(Q.copy(), F, w), F, w)
    bands, sums = planning.deal(rng, len(Z), planning.TILE_ROWS), (0.0, 0.0)
    for band in bands:
        tiles = planning.deal(rng, Z.shape[1], planning.TILE_COLUMNS)
        sums = add(sums, kernel_cca.band_saliency(Z[band], rows.take(band), _SCREENING_KERNELS, tiles))
    linear, rest = map(np.asarray, sums)
    # An irrelevant column's level depends on its slab, and over many rows would outweigh faint effects.
    rest -= np.median(rest)
    if is_only:  # no other slab adds to the loadings, so they need not travel
        linear, rest = linear[:, :0], kernel_cca.pooled(linear, rest, len(bands))
    return linear, rest, len(bands), np.array(rule) if is_first else 0.0


def _gathered(executor: Executor, table: Table, slabs: list[Slab], strips: np.ndarray) -> tuple[Table, list[Slab]]:
    """Copy the table to the workers, one block for each slab of rows and strip of columns."""
    source, starts = table.source, np.cumsum([0, *(len(slab.places) for slab in slabs)])
    index_at = {start: slab.places for start, slab in zip(starts.tolist(), slabs, strict=False)}

    def piece(rows: range, columns: range) -> Piece:
        return source.piece(index_at[rows.start], columns)

    cuts = starts[:-1], np.flatnonzero(np.diff(strips, prepend=-1))
    moved = [
        Slab(range(start, start + len(slab.places)), slab.rows) for start, slab in zip(index_at, slabs, strict=True)
    ]
    return replace(table, source=gather(executor, piece, table.shape, source.dtype, cuts)), moved
