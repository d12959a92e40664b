"""The plan of a `RandomCCASelector` run: how many columns each round keeps, and which are read together."""

import math
from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np

from dfs.engine.cost import Stage, Workers
from dfs.numerics.geometry import SLAB, STRIP, Index, Shape, spans

TILE_ROWS, TILE_COLUMNS = 512, 1024
FINALISTS = 2048  # the most columns that go on from screening; their Gram matrix fits any task
SAMPLE_ROWS = 8192  # the most rows on which the finalists' kernels are fitted
WIDEST_STRIP = 640  # of survivors
SUMMED_AT_ONCE = 16  # the most slabs that a task sums before it sends its Gram matrix
_SCREENING_CUT = 8
_HALVE_ABOVE, _KEEP, _LAST = 600, 0.75, 8
_SECONDS_PER_FINALIST = 25e-6  # in one round
_OVERHEAD = 30 * 2**20


class Screening(NamedTuple):
    """A screening round, and how its survivors are then copied to the workers. That never changes the result.

    From a store they are gathered into the next round's "slabs"; after the last round, into "shares" that only spread
    the reading. From blocks that workers hold, they are gathered as "strips", so that no whole block need travel.
    """

    n_columns: int
    keeps: int
    gather: Literal["slabs", "shares", "strips"] | None
    n_blocks: int  # per slab of rows; of strips, if the survivors are spread evenly


class Refining(NamedTuple):
    """A round among the finalists. The last keeps none, and so orders all that are left."""

    n_columns: int
    keeps: int
    n_rows: int  # at most


class Plan(NamedTuple):
    """The rounds of a run, which both the run and the dry run follow."""

    screening: list[Screening]
    n_finalists: int
    refining: list[Refining]  # spread over tasks
    closing: list[Refining]  # too short to be worth a round trip each, so one task runs them all
    stages: list[Stage]


def make_plan(shape: Shape, itemsize: int, n_vectors: int, workers: Workers) -> Plan:
    """Plan the ranking of a table. ``n_vectors`` counts the targets and the columns that are forced in."""
    (n, p), c = shape, n_vectors
    rows, n_row_slabs, sample = min(n, SLAB), len(spans(n)), min(n, SAMPLE_ROWS)
    screening, stages = [], []
    passes = 1  # over the input, by any stage before the first gather

    def raw(width: int) -> int:
        """Return the bytes of a slab, beside the blocks that it is made of if those were gathered or sent."""
        return _OVERHEAD + rows * width * itemsize * (1 if workers.streams and passes else 2)

    if p <= FINALISTS and n_row_slabs > 1:
        stages.append(Stage("find outliers", 1, rows / n, raw(p) + 4 * rows * p))
    while p > FINALISTS:
        screening.append(step := _screening(n, p, workers))
        width = min(p, p // count_column_slabs(p) + WIDEST_STRIP)
        memory = raw(width) + 4 * rows * width + 48 * (width + rows) * c
        stages.append(
            Stage(f"screen {p:,} columns", workers.count_tasks(count_column_slabs(p), n_row_slabs), passes, memory)
        )
        if step.gather:
            stages.append(Stage("gather", n_row_slabs * step.n_blocks, passes, raw(width)))
            passes, workers = 0, workers.on_copy
        p = step.keeps

    batch = workers.batch(n_row_slabs, SUMMED_AT_ONCE)
    n_grams = min(2 * n_row_slabs - 1, 2 + batch.bit_length())
    memory = raw(p) + 8 * rows * p + 4 * p * (p + c) * n_grams
    stages.append(Stage("sum the finalists", math.ceil(n_row_slabs / batch), passes, memory))

    rounds = list(_refining(p))
    refining = [step for step in rounds if step.n_columns * _SECONDS_PER_FINALIST > workers.latency]
    n_tiles = [math.ceil(min(sample, s.n_rows) / TILE_ROWS) * math.ceil(s.n_columns / TILE_COLUMNS) for s in refining]
    n_tasks = 3 + sum(map(workers.on_copy.count_tasks, n_tiles))
    stages.append(Stage("order the finalists", n_tasks, 0, _OVERHEAD + 12 * sample * (p + c) + 8 * p * p))
    return Plan(screening, p, refining, rounds[len(refining) :], stages)


def _screening(n: int, p: int, workers: Workers) -> Screening:
    """Keep an eighth of the columns, and fewer as rows beyond a slab add evidence."""
    keeps = max(FINALISTS, p * min(n, SLAB) // (n * _SCREENING_CUT))
    if not workers.streams:
        n_slabs = count_column_slabs(p)
        return Screening(p, keeps, "strips", n_slabs * math.ceil(keeps / n_slabs / WIDEST_STRIP))
    if keeps > FINALISTS:
        return Screening(p, keeps, "slabs", count_column_slabs(keeps))
    # The finalists' sums have one task for each slab of rows, which may be too few to do the reading.
    n_shares = min(math.ceil(p / (_SCREENING_CUT * SLAB)), 3 * workers.n_threads // len(spans(n)), keeps)
    return Screening(p, keeps, "shares" if n_shares > 1 else None, n_shares)


def _refining(p: int) -> Iterator[Refining]:
    while p:
        keeps = 0 if p <= _LAST else math.ceil(p * (0.5 if p > _HALVE_ABOVE else _KEEP))
        yield Refining(p, keeps, max(4 * TILE_ROWS, 8 * p))  # few columns need few rows
        p = keeps


def count_column_slabs(n_columns: int) -> int:
    """Return the number of slabs that a screening round deals its columns into."""
    return max(2, math.ceil(n_columns / SLAB))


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


def gathered_blocks(step: Screening, strips: np.ndarray, next_slabs: list[np.ndarray]) -> list[np.ndarray]:
    """Return the survivors that each task of the round's gather copies."""
    if step.gather == "slabs":
        return next_slabs
    return grouped(strips) if step.gather == "strips" else np.array_split(np.arange(len(strips)), step.n_blocks)
