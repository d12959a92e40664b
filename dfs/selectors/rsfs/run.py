"""Random subset feature selection: rounds of draws, batched into tiles, until the credits stand clear of chance."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from dfs.data.source import Piece
from dfs.data.targets import numbered
from dfs.engine.blocks import gather, tall_piece
from dfs.engine.table import Table
from dfs.numerics.geometry import pick
from dfs.numerics.sampling import halves, sample_rows
from dfs.selectors.job import Job, Ranking
from dfs.selectors.rsfs.kernel import Credits, credit_draws, deal
from dfs.selectors.rsfs.plan import POOL_ROWS, SWEEPS_PER_TILE, TILE_ROWS, TILES_PER_ROUND, RSFSPlan, random_tiles


class RSFSResult(NamedTuple):
    """Mean credits per draw, the dummies' percentile of them, and the rounds that it took."""

    ranking: Ranking
    threshold: float
    n_rounds: int


@dataclass(frozen=True, eq=False)
class _Pool:
    """The rows that draws are scored on. The table ends in the included columns."""

    table: Table
    y: np.ndarray
    strata: np.ndarray
    groups: np.ndarray | None


def _pool(job: Job, rng: np.random.Generator) -> _Pool:
    table = job.table.select(np.concatenate([job.columns, job.included]))
    y, strata, groups = job.data.target.values, job.data.target.strata(), job.data.groups
    if job.data.target.task == "regression":
        y = y[:, np.ptp(y, axis=0) > 0]
        y = (y - y.mean(axis=0)) / y.std(axis=0)
    rows = sample_rows(strata, POOL_ROWS, rng, even_share=1)
    if len(rows) < len(y):  # scattered rows touch every chunk, so they are read only once
        source = table.source

        def piece(some: range, columns: range) -> Piece:
            return tall_piece(job.executor, source, pick(rows, some), columns)

        table = replace(table, source=gather(job.executor, piece, (len(rows), source.shape[1]), source.dtype))
    return _Pool(table, y[rows], strata[rows], None if groups is None else numbered(groups[rows]))


def _credit_tile(
    piece: Piece,
    n_dealt: int,
    y: np.ndarray,
    split: tuple[np.ndarray, np.ndarray],
    size: int,
    n_neighbors: int,
    seed: int,
) -> Credits:
    """Deal the piece's first columns into draws. The others take part in every draw."""
    Z = piece.load()
    draws = deal(n_dealt, size, SWEEPS_PER_TILE, np.random.default_rng(seed))
    draws = np.where(draws == n_dealt, Z.shape[1], draws)
    given = np.broadcast_to(np.arange(n_dealt, Z.shape[1]), (*draws.shape[:2], Z.shape[1] - n_dealt))
    return credit_draws(Z, y, *split, np.concatenate([draws, given], axis=2), n_neighbors)


def _run_round(job: Job, plan: RSFSPlan, pool: _Pool, rng: np.random.Generator) -> Credits:
    """Return one round's summed credits of the columns, and the variance of a dummy's."""
    n_columns, tasks, tiles = len(job.columns), [], []
    for _ in range(TILES_PER_ROUND):
        rows = sample_rows(pool.strata, TILE_ROWS, rng, even_share=1)
        y, split = pool.y[rows], halves(pool.strata[rows], None if pool.groups is None else pool.groups[rows], rng)
        for tile in random_tiles(n_columns, rng):
            settings = plan.draw_size(n_columns), plan.n_neighbors, int(rng.integers(2**63))
            columns = np.concatenate([tile, np.arange(n_columns, pool.table.shape[1])])
            tasks.append((pool.table.piece(rows, columns, np.float32), len(tile), y, split, *settings))
            tiles.append(tile)
    credits, noise = np.zeros(n_columns), 0.0
    for tile, (found, variance) in zip(tiles, job.executor.map("draws", _credit_tile, tasks), strict=True):
        credits[tile] += found[: len(tile)]
        noise += float(variance) * len(tile) / n_columns
    return Credits(credits, noise)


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
    return RSFSResult(Ranking(scores, int((scores > threshold).sum())), threshold, n_rounds)
