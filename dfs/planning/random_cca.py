"""The plan of a `RandomCCASelector` run: how many columns each round keeps, and which are read together."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np

from dfs.planning.cost import Workers
from dfs.planning.geometry import SLAB, STRIP, Index, Shape, spans

TILE_ROWS, TILE_COLUMNS = 512, 1024
FINALISTS = 2048  # the most columns that go on from screening; their Gram matrix fits any task
SAMPLE_ROWS = 8192  # the most rows on which the finalists' kernels are fitted
WIDEST_STRIP = 640  # of survivors
SUMMED_AT_ONCE = 16  # the most slabs that a task sums before it sends its Gram matrix
_SCREENING_CUT = 8
_HALVE_ABOVE, _KEEP, _LAST = 600, 0.75, 8
_FEW_COLUMNS = 400


class Round(NamedTuple):
    """A screening round, and how its survivors are then copied to the workers. That never changes the result.

    From a store they are gathered into the next round's "slabs"; after the last round, into "shares" that only spread
    the reading. From blocks that workers hold, they are gathered as "strips", so that no whole block need travel.
    """

    keeps: int
    workers: Workers
    gather: Literal["slabs", "shares", "strips"] | None
    n_blocks: int  # per slab of rows; of strips, if the survivors are spread evenly

    @property
    def workers_after(self) -> Workers:
        return replace(self.workers, hold_table=self.workers.is_cluster) if self.gather else self.workers


def count_column_slabs(n_columns: int) -> int:
    """Return the number of slabs that a screening round deals its columns into."""
    return max(2, math.ceil(n_columns / SLAB))


def screening_rounds(shape: Shape, workers: Workers) -> Iterator[Round]:
    """Yield the rounds. Each keeps an eighth of the columns, and fewer as rows beyond a slab add evidence."""
    n, p = shape
    while p > FINALISTS:
        keeps = max(FINALISTS, p * min(n, SLAB) // (n * _SCREENING_CUT))
        if workers.hold_table:
            n_slabs = count_column_slabs(p)
            step = Round(keeps, workers, "strips", n_slabs * math.ceil(keeps / n_slabs / WIDEST_STRIP))
        elif keeps > FINALISTS:
            step = Round(keeps, workers, "slabs", count_column_slabs(keeps))
        else:  # the finalists' sums have one task for each slab of rows, which may be too few to do the reading
            n_shares = min(math.ceil(p / (_SCREENING_CUT * SLAB)), 3 * workers.n_threads // len(spans(n)), keeps)
            step = Round(keeps, workers, "shares" if n_shares > 1 else None, n_shares)
        yield step
        p, workers = keeps, step.workers_after


def refining_keeps(n_columns: int) -> int:
    """Return how many finalists a round keeps. The last round keeps none, and so orders all that are left."""
    return 0 if n_columns <= _LAST else math.ceil(n_columns * (0.5 if n_columns > _HALVE_ABOVE else _KEEP))


def refining_ends(is_cluster: bool) -> int:
    """Return the number of finalists from which one task runs all rounds: a cluster's round trips would take longer."""
    return _FEW_COLUMNS if is_cluster else 0


def refining_rows(n_columns: int) -> int:
    """Return the most rows that a round among the finalists uses: few columns need few."""
    return max(4 * TILE_ROWS, 8 * n_columns)


def refining_width(n_rows: int) -> int:
    """Return the most columns of a tile among the finalists: half as many as there are rows."""
    return min(max(n_rows // 2, 64), TILE_COLUMNS)


def deal(rng: np.random.Generator, count: int, most: int) -> list[np.ndarray]:
    """Deal ``range(count)`` at random into sorted, equal parts of at most ``most``."""
    return [np.sort(part) for part in np.array_split(rng.permutation(count), -(-count // most))]


def row_slabs(rng: np.random.Generator, n_rows: int) -> list[Index]:
    """Deal the strips of rows into slabs, so that a table sorted by class still gives mixed ones."""
    if n_rows <= SLAB:
        return [range(n_rows)]
    dealt = np.array_split(np.argsort(rng.permutation(math.ceil(n_rows / STRIP))), len(spans(n_rows)))
    slabs = ((STRIP * np.sort(strips)[:, None] + np.arange(STRIP)).ravel() for strips in dealt)
    return [rows[rows < n_rows] for rows in slabs]


def grouped(labels: np.ndarray) -> list[np.ndarray]:
    """Return the sorted positions of each label that occurs, in the labels' order."""
    # NumPy sorts small integers by radix, many times faster.
    order = np.argsort(labels.astype(np.min_scalar_type(labels.max())), kind="stable")
    counts = np.bincount(labels)
    return np.split(order, np.cumsum(counts[counts > 0])[:-1])


def column_slabs(rng: np.random.Generator, strips: np.ndarray) -> list[np.ndarray]:
    """Deal columns into slabs of whole strips, given each column's strip."""
    widths = np.bincount(strips)
    order, middles = rng.permutation(np.flatnonzero(widths)), np.zeros(len(widths))
    middles[order] = np.cumsum(widths[order]) - widths[order] / 2
    return grouped((middles * count_column_slabs(len(strips)) / len(strips)).astype(np.int64)[strips])


def surviving_strips(slabs: list[np.ndarray], kept: np.ndarray) -> np.ndarray:
    """Return the next round's strip of each ``kept`` column: the survivors of one slab, split if they are many."""
    order = np.concatenate(slabs)
    places = np.flatnonzero(np.isin(order, kept, kind="table"))
    slab = np.searchsorted(np.cumsum(list(map(len, slabs))), places, side="right")
    is_first = (np.arange(len(slab)) - np.searchsorted(slab, slab)) % WIDEST_STRIP == 0
    return np.cumsum(is_first)[np.argsort(order[places])]


def gathered_blocks(step: Round, strips: np.ndarray, next_slabs: list[np.ndarray]) -> list[np.ndarray]:
    """Return the survivors that each task of the round's gather copies."""
    if step.gather == "slabs":
        return next_slabs
    return grouped(strips) if step.gather == "strips" else np.array_split(np.arange(len(strips)), step.n_blocks)
