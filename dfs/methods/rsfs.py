"""Random subset feature selection: rounds of draws, batched into tiles, until the credits stand clear of chance."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from dfs.engine.blocks import gather
from dfs.engine.job import Job, Ranking
from dfs.engine.source import Piece
from dfs.engine.table import Table
from dfs.kernels.rsfs import credit_draws, deal
from dfs.methods.whole_columns import tall_piece
from dfs.planning.geometry import pick
from dfs.planning.rsfs import POOL_ROWS, SWEEPS_PER_TILE, TILE_ROWS, TILES_PER_ROUND, RSFSPlan, random_tiles
from dfs.planning.sampling import halves, sample_rows
from dfs.targets import numbered


class RSFSResult(NamedTuple):
    """Mean credits per draw, the dummies' percentile of them, and the rounds that it took."""

    ranking: Ranking
    threshold: float
    n_rounds: int


@dataclass(frozen=True, eq=False)
class _Pool:
    """The rows that draws are scored on."""

    table: Table
    y: np.ndarray
    strata: np.ndarray
    groups: np.ndarray | None


def _pool(job: Job, rng: np.random.Generator) -> _Pool:
    table, y, groups = job.table.select(job.columns), job.data.target.values, job.data.groups
    strata = y
    if job.data.target.task == "regression":
        y = y[:, np.ptp(y, axis=0) > 0]
        y, strata = (y - y.mean(axis=0)) / y.std(axis=0), np.zeros(len(y), np.intp)
    rows = sample_rows(strata, POOL_ROWS, rng, even_share=1)
    if len(rows) < len(y):  # scattered rows touch every chunk, so they are read only once
        source = table.source

        def piece(some: range, columns: range) -> Piece:
            return tall_piece(job.executor, source, pick(rows, some), columns)

        table = replace(table, source=gather(job.executor, piece, (len(rows), source.shape[1]), source.dtype))
    return _Pool(table, y[rows], strata[rows], None if groups is None else numbered(groups[rows]))


def _credit_tile(
    piece: Piece, y: np.ndarray, train: np.ndarray, test: np.ndarray, subset_size: int, n_neighbors: int, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    Z = piece.load()
    draws = deal(Z.shape[1], subset_size, SWEEPS_PER_TILE, np.random.default_rng(seed))
    return credit_draws(Z, y, train, test, draws, n_neighbors)


def _run_round(job: Job, plan: RSFSPlan, pool: _Pool, rng: np.random.Generator) -> tuple[np.ndarray, float]:
    """Return one round's summed credits of the columns, and the variance of a dummy's."""
    n_columns, tasks, tiles = len(job.columns), [], []
    for _ in range(TILES_PER_ROUND):
        rows = sample_rows(pool.strata, TILE_ROWS, rng, even_share=1)
        y, split = pool.y[rows], halves(pool.strata[rows], None if pool.groups is None else pool.groups[rows], rng)
        for tile in random_tiles(n_columns, rng):
            settings = plan.draw_size(n_columns), plan.n_neighbors, int(rng.integers(2**63))
            tasks.append((pool.table.piece(rows, tile, np.float32), y, *split, *settings))
            tiles.append(tile)
    credits, noise = np.zeros(n_columns), 0.0
    for tile, (found, variance) in zip(tiles, job.executor.map("draws", _credit_tile, tasks), strict=True):
        credits[tile] += found
        noise += float(variance) * len(tile) / n_columns
    return credits, noise


def select_by_random_subsets(job: Job, plan: RSFSPlan) -> RSFSResult:
    """Rank the job's columns by their mean credit, and count those that beat the dummies."""
    rng = np.random.default_rng(job.seed)
    pool = _pool(job, rng)
    total, noise, n_rounds = np.zeros(len(job.columns)), 0.0, 0
    # The number selected would be no guide: it grows for as long as further draws lower the dummies' bar.
    while n_rounds == 0 or (n_rounds < plan.max_rounds and noise > plan.tol * total.var()):
        credits, variance = _run_round(job, plan, pool, rng)
        total, noise, n_rounds = total + credits, noise + variance, n_rounds + 1
    n_draws = n_rounds * TILES_PER_ROUND * SWEEPS_PER_TILE
    scores, threshold = total / n_draws, float(ndtri(plan.percentile / 100) * np.sqrt(noise) / n_draws)
    return RSFSResult(Ranking(scores, max(1, int((scores > threshold).sum()))), threshold, n_rounds)
