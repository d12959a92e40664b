"""How random subset feature selection batches its draws, and what that costs."""

import math
from dataclasses import dataclass

import numpy as np

from dfs.engine.cost import Stage, Workers, slab_bytes
from dfs.numerics.geometry import SLAB, STRIP, Shape, shuffled_strips, spans

POOL_ROWS = SLAB  # the rows of a taller table that are used at all
TILE_ROWS = 1024  # half to train and half to test; a draw's cost grows with the square
TILES_PER_ROUND = 20  # that each column is in, each with rows of its own
SWEEPS_PER_TILE = 5  # a sweep draws every column of the tile once
LARGEST_SUBSET = SLAB // 4  # draws are compared within a tile, so it must hold several


@dataclass(frozen=True)
class RSFSPlan:
    """The settings of a run. With ``subset_size=None``, a draw takes the square root of the number of columns."""

    subset_size: int | None
    n_neighbors: int
    percentile: float
    tol: float
    max_rounds: int

    def draw_size(self, n_columns: int) -> int:
        """Return about how many columns a draw takes."""
        return self.subset_size or min(LARGEST_SUBSET, round(math.sqrt(n_columns)))

    def stages(self, shape: Shape, itemsize: int, workers: Workers) -> list[Stage]:
        """Return the cost of a run that uses all its rounds."""
        n_rows, n_columns = shape
        rows, width = min(n_rows, TILE_ROWS), min(n_columns, SLAB)
        n_draws = SWEEPS_PER_TILE * max(2, width // self.draw_size(n_columns))
        votes = n_draws * rows // 2 * (17 * self.n_neighbors + 40)
        memory = slab_bytes(shape, itemsize) + rows * width * (itemsize + 12) + votes + 20 * 2**20
        tasks = self.max_rounds * workers.count_tasks(TILES_PER_ROUND * -(-n_columns // SLAB))
        if n_rows <= POOL_ROWS:
            return [Stage("draws (at most)", tasks, self.max_rounds * TILES_PER_ROUND, memory)]
        sampling = Stage("sample rows", len(spans(n_columns, STRIP)), 1, 3 * slab_bytes(shape, itemsize))
        return [sampling, Stage("draws (at most)", tasks, 0, memory)]


def random_tiles(n_columns: int, rng: np.random.Generator) -> list[np.ndarray]:
    """Partition the positions of the columns into equally wide tiles of random strips."""
    shuffled = shuffled_strips(np.arange(n_columns), rng)
    return [np.sort(tile) for tile in np.array_split(shuffled, -(-n_columns // SLAB))]
