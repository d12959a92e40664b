"""Random subset feature selection: rounds of draws, batched into tiles, until the selected set settles."""

import logging
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from dfs.engine.blocks import gather
from dfs.engine.job import Job, Ranking
from dfs.engine.source import Piece
from dfs.engine.table import Table
from dfs.kernels.rsfs import credit_draws, deal, held_out, sample_rows
from dfs.methods.whole_columns import tall_piece
from dfs.planning.geometry import pick
from dfs.planning.rsfs import POOL_ROWS, SWEEPS_PER_TILE, TILE_ROWS, TILES_PER_ROUND, RSFSPlan, random_tiles

logger = logging.getLogger(__name__)

_N_DUMMIES = 5000
_STABLE_ROUNDS = 5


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
    rows = sample_rows(strata, POOL_ROWS, rng)
    if len(rows) < len(y):  # scattered rows touch every chunk, so they are read only once
        source = table.source

        def piece(some: range, columns: range) -> Piece:
            return tall_piece(job.executor, source, pick(rows, some), columns)

        table = replace(table, source=gather(job.executor, piece, (len(rows), source.shape[1]), source.dtype))
    return _Pool(table, y[rows], strata[rows], None if groups is None else _number_groups(groups[rows]))


def _number_groups(groups: np.ndarray) -> np.ndarray:
    """Number groups by first appearance, so that their names cannot affect the result."""
    numbers: dict[str, int] = {}
    return np.array([numbers.setdefault(str(group), len(numbers)) for group in groups])


def _credit_tile(
    piece: Piece, y: np.ndarray, is_test: np.ndarray, n_dummies: int, subset_size: int, n_neighbors: int, seed: int
) -> np.ndarray:
    Z = piece.load()
    draw_of = deal(Z.shape[1], n_dummies, subset_size, SWEEPS_PER_TILE, np.random.default_rng(seed))
    return credit_draws(Z, y, is_test, draw_of, n_neighbors)


def _run_round(job: Job, plan: RSFSPlan, pool: _Pool, rng: np.random.Generator) -> np.ndarray:
    """Return one round's credits of the columns, followed by those of the dummies."""
    n_columns, tasks, places = len(job.columns), [], []
    for _ in range(TILES_PER_ROUND):
        rows = sample_rows(pool.strata, TILE_ROWS, rng)
        y, is_test = pool.y[rows], held_out(pool.strata[rows], None if pool.groups is None else pool.groups[rows], rng)
        tiles = random_tiles(n_columns, rng)
        for tile, dummies in zip(tiles, np.array_split(rng.permutation(_N_DUMMIES), len(tiles)), strict=True):
            settings = len(dummies), plan.draw_size(n_columns), plan.n_neighbors, int(rng.integers(2**63))
            tasks.append((pool.table.piece(rows, tile, np.float32), y, is_test, *settings))
            places.append(np.concatenate([tile, n_columns + dummies]))
    credits = np.zeros(n_columns + _N_DUMMIES)
    for place, found in zip(places, job.executor.map("draws", _credit_tile, tasks), strict=True):
        credits[place] += found
    return credits


def select_by_random_subsets(job: Job, plan: RSFSPlan) -> RSFSResult:
    """Rank the job's columns by their mean credit, and count those that beat the dummies."""
    rng = np.random.default_rng(job.seed)
    pool, n_columns = _pool(job, rng), len(job.columns)
    total, sizes = np.zeros(n_columns + _N_DUMMIES), []
    for n_rounds in range(1, plan.max_rounds + 1):
        total += _run_round(job, plan, pool, rng)
        credits, dummies = np.split(total / (n_rounds * TILES_PER_ROUND * SWEEPS_PER_TILE), [n_columns])
        threshold = float(np.percentile(dummies, plan.percentile))
        sizes.append(int((credits > threshold).sum()))
        if n_rounds >= _STABLE_ROUNDS and np.ptp(sizes[-_STABLE_ROUNDS:]) <= plan.tol * sizes[-1]:
            break
    else:
        logger.info(f"The number of selected features was still changing after max_rounds={plan.max_rounds}.")
    return RSFSResult(Ranking(credits, max(1, sizes[-1])), threshold, n_rounds)
