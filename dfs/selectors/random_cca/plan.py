"""The plan of a `RandomCCASelector` run: how many columns each round keeps, and which are read together."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from dfs.data.grid import is_sparse, slabs_of
from dfs.data.source import Source
from dfs.engine.blocks import copying_slabs
from dfs.engine.cost import Stage, Workers, table_pass_memory
from dfs.numerics.geometry import SLAB, STRIP, TALLEST_SLAB, Shape, slab_height, spans
from dfs.numerics.sparse import is_sparse_enough

TILE_ROWS, TILE_COLUMNS = 512, 1024
SURVIVORS = 8192  # the most columns that go on from the first round
FINALISTS = 2048  # the most columns that go on from screening; their Gram matrix fits any task
SAMPLE_ROWS = 8192  # the most rows on which the finalists' kernels are fitted
SUMMED_AT_ONCE = 16  # the most slabs that a task sums before it sends its Gram matrix
_PILOT_COLUMNS, _MOST_PILOT_STRIPS = 512, 8
_LEAST_ROWS_FOR_PAIRS = 1000  # on fewer, only a pair that all but determines the target stands out among millions
_LEAST_ROWS_TO_SHARE = 800  # the Gram matrix of fewer takes no longer to form than to add
_SUMMED_VALUES, _SUMMED_ROWS = 2**21, 2**19  # the most in a task, of a sparse table
_HALVE_ABOVE, _KEEP, _LAST = 600, 0.6, 16
_FEW_COLUMNS = TILE_ROWS // 4
_TALL = 4  # rows for each column
_SECONDS_PER_FINALIST = 25e-6  # in one round
_OVERHEAD = 30 * 2**20


class Screening(NamedTuple):
    """The way from the first round to the finalists. How the survivors are copied never changes the result."""

    n_survivors: int
    n_paired: int  # the best survivors, of which every pair is tried
    n_copying: int  # the tasks that copy the survivors to the workers, if they are spread evenly; or 0
    n_shares: int | None  # as `copy_columns` takes it


class Refining(NamedTuple):
    """A round among the finalists. The last keeps none, and so orders all that are left."""

    n_columns: int
    keeps: int
    n_rows: int  # at most
    height: int  # of a tile, at most


class Plan(NamedTuple):
    """The rounds of a run, which both the run and the dry run follow."""

    screening: Screening | None
    refining: list[Refining]  # spread over tasks
    closing: list[Refining]  # too short to be worth a round trip each, so one task runs them all
    stages: list[Stage]


def make_plan(source: Source, n_columns: int, n_vectors: int, workers: Workers, n_targets: int = 1) -> Plan:
    """Plan the ranking of some columns. ``n_vectors`` counts the targets, the covariates and the forced columns."""
    (n, p), c = (source.shape[0], n_columns), n_vectors
    rows, sample, screening, stages = min(n, SLAB), min(n, SAMPLE_ROWS), None, []
    passes = 1  # over the input, by a stage that reads the finalists

    def raw(width: int) -> int:
        """Return the bytes of a slab, beside the blocks that it is made of if those were gathered or sent."""
        return _OVERHEAD + rows * width * source.dtype.itemsize * (1 if workers.streams and passes else 2)

    if p > SURVIVORS:
        stages.append(_pilot_stage(source, p, c, workers))
    if p > FINALISTS:
        screening = _screening(source, p, n_targets, workers)
        if screening.n_copying:
            copied = table_pass_memory(slabs_of(source), source.dtype.itemsize) if is_sparse(source) else raw(SLAB)
            stages.append(Stage("gather", screening.n_copying, 1, min(copied, raw(p))))
            passes, workers = 0, workers.on_copy
        m, p = screening.n_survivors, FINALISTS
        if n > SLAB:
            n_blocks = len(spans(m)) * (1 if is_sparse(source) else SLAB // STRIP)
            stages.append(Stage("sample rows", n_blocks, passes * rows / n, raw(STRIP)))
        width = math.ceil(m / count_column_slabs(m) / STRIP) * STRIP
        memory = _OVERHEAD + rows * width * (2 * source.dtype.itemsize + 4) + 48 * (width + rows) * c
        stages.append(Stage(f"screen {m:,} columns", count_column_slabs(m), 0, memory))
        if count := len(pair_parts(screening.n_paired)):
            stages.append(Stage(f"pair {screening.n_paired:,} columns", count * (count + 3) // 2, 0, raw(FINALISTS)))
    elif needs_rule((n, p)):
        stages.append(Stage("find outliers", 1, rows / n, raw(p) + 4 * rows * p))

    n_row_slabs = len(summed_rows((n, p), source.n_stored and source.n_stored * p // source.shape[1]))
    batch = workers.batch(n_row_slabs, SUMMED_AT_ONCE)
    n_grams = min(2 * n_row_slabs - 1, 2 + batch.bit_length()) + 4 * is_sparse(source)
    memory = raw(p) + 8 * rows * p + 4 * p * (p + c) * n_grams
    stages.append(Stage("sum the finalists", math.ceil(n_row_slabs / batch), passes, memory))

    rounds = list(_refining(p, n))
    # Threads that share out small tiles mostly wait for each other.
    refining = [s for s in rounds if s.n_columns > max(_FEW_COLUMNS, workers.latency / _SECONDS_PER_FINALIST)]
    n_tiles = [math.ceil(min(sample, s.n_rows) / s.height) * math.ceil(s.n_columns / TILE_COLUMNS) for s in refining]
    n_tasks = 4 + sum(map(workers.on_copy.count_tasks, n_tiles))
    stages.append(Stage("order the finalists", n_tasks, 0, _OVERHEAD + 12 * sample * (p + c) + 8 * p * p))
    return Plan(screening, refining, rounds[len(refining) :], stages)


def _pilot_stage(source: Source, p: int, n_vectors: int, workers: Workers) -> Stage:
    """Return the cost of copying the pilot columns' sample, of two passes over that, and of one over all their rows."""
    n_rows, n_sampled = source.shape[0], min(source.shape[0], TALLEST_SLAB)
    n_slabs, on_copy = len(copying_slabs(source.view(rows=range(n_sampled))).rows), workers.on_copy
    n_sums = math.ceil(n_slabs / on_copy.batch(n_slabs, SUMMED_AT_ONCE))
    n_last = (on_copy if n_sampled == n_rows else workers).count_tasks(len(copying_slabs(source).rows))
    n_tasks = n_slabs + on_copy.count_tasks(1, n_slabs) + n_sums + n_last
    passes = (n_sampled / n_rows + (n_sampled < n_rows)) * _count_pilot_strips(p) * STRIP / p
    memory = _OVERHEAD + min(n_rows, SLAB) * 16 * (_PILOT_COLUMNS + n_vectors)
    return Stage("find common factors", n_tasks, passes, memory)


def _screening(source: Source, p: int, n_targets: int, workers: Workers) -> Screening:
    n, slabs = source.shape[0], copying_slabs(source)
    n_paired = p if p <= SURVIVORS else FINALISTS
    if n < max(_LEAST_ROWS_FOR_PAIRS, _LEAST_ROWS_FOR_PAIRS // 4 * n_targets):  # pairs are tried on one mix of targets
        n_paired = 0
    # More rows make the first round surer, and the kernel round dearer.
    n_survivors = min(p, SURVIVORS if p <= SURVIVORS or n <= TILE_ROWS else SURVIVORS // 2)
    is_plain = workers.streams and source.n_stored is None and source.grain == (1, 1)  # nothing to decode
    is_tall = workers.streams and not is_sparse(source) and n >= _TALL * source.shape[1]  # a copy would be much of it
    if (p <= SURVIVORS and (n > SLAB or is_plain)) or is_tall:
        return Screening(n_survivors, n_paired, 0, None)
    n_shares = None
    if workers.streams and not is_sparse(source):
        n_shares = max(2, min(math.ceil(p / (8 * SLAB)), 512 // len(slabs.rows)))
    return Screening(n_survivors, n_paired, len(slabs.rows) * (n_shares or len(slabs.columns)), n_shares)


def _refining(p: int, n_rows: int) -> Iterator[Refining]:
    while p:
        keeps = 0 if p <= _LAST else math.ceil(p * (0.5 if p > _HALVE_ABOVE else _KEEP))
        # Few columns need few rows. Two tiles of half the height take half as long as one.
        is_halved = p <= _FEW_COLUMNS and n_rows >= 2 * TILE_ROWS
        yield Refining(p, keeps, max(2 * TILE_ROWS, 8 * p), TILE_ROWS // 2 if is_halved else TILE_ROWS)
        p = keeps


def count_column_slabs(n_columns: int) -> int:
    """Return the number of slabs that the kernel round deals its columns into."""
    return max(2, math.ceil(n_columns / SLAB))


def refining_width(n_rows: int) -> int:
    """Return the most columns of a tile among the finalists: half as many as there are rows."""
    return min(max(n_rows // 2, 64), TILE_COLUMNS)


def deal(rng: np.random.Generator, count: int, most: int) -> list[np.ndarray]:
    """Deal ``range(count)`` at random into sorted, equal parts of at most ``most``."""
    return [np.sort(part) for part in np.array_split(rng.permutation(count), -(-count // most))]


def mixed_rows(rng: np.random.Generator, n_rows: int, most: int = SLAB) -> np.ndarray:
    """Return at ``most`` so many of a table's rows: a strip from each part, in case they are sorted by class."""
    if n_rows <= most:
        return np.arange(n_rows)
    parts = np.array_split(np.arange(n_rows // STRIP), most // STRIP)
    return (STRIP * np.array([rng.choice(part) for part in parts])[:, None] + np.arange(STRIP)).ravel()


def column_slabs(rng: np.random.Generator, n_columns: int) -> list[np.ndarray]:
    """Deal the strips of columns at random into the kernel round's slabs."""
    strips = np.array_split(rng.permutation(math.ceil(n_columns / STRIP)), count_column_slabs(n_columns))
    slabs = ((STRIP * np.sort(some)[:, None] + np.arange(STRIP)).ravel() for some in strips)
    return [columns[columns < n_columns] for columns in slabs]


def _count_pilot_strips(n_columns: int) -> int:
    return min(math.ceil(n_columns / (64 * STRIP)), _MOST_PILOT_STRIPS)  # so that they add little to the reading


def pilot_columns(columns: np.ndarray) -> np.ndarray:
    """Return those in which to look for common factors: from a few strips, or none if all survive the first round."""
    if len(columns) <= SURVIVORS:
        return columns[:0]
    count = _count_pilot_strips(len(columns))
    starts = (2 * np.arange(count) + 1) * (len(columns) // STRIP) // (2 * count) * STRIP
    return columns[(starts[:, None] + np.arange(STRIP)).ravel()[::count]]


def pilot_rows(n_rows: int) -> np.ndarray:
    """Return the rows that show those factors. Their correlations have a standard error of about 0.005."""
    return mixed_rows(np.random.default_rng(0), n_rows, TALLEST_SLAB)


def unscreened_columns(n_columns: int, n_survivors: int) -> np.ndarray:
    """Return the columns that survive the first round whatever their evidence, to show the targets' noise."""
    count = FINALISTS if n_survivors == n_columns else n_survivors // 8
    return _evenly(count, n_columns)


def unscreened_rows(n_rows: int) -> np.ndarray:
    """Return the rows in which those columns are kept."""
    return _evenly(min(n_rows, 2 * TILE_ROWS), n_rows)


def _evenly(count: int, among: int) -> np.ndarray:
    return np.arange(count) * among // count


def count_pair_rows(n_rows: int) -> int:
    """Return the number of rows on which pairs are tried."""
    return n_rows // 4


def pair_parts(n_columns: int) -> list[range]:
    """Cut the columns that are paired into parts, of which each two make a task."""
    return spans(n_columns, FINALISTS if n_columns > FINALISTS else FINALISTS // 2)


def needs_rule(shape: Shape) -> bool:
    """Return whether the sums go through the rows in parts, which must all be clipped by one rule."""
    return shape[0] > SLAB or len(summed_rows(shape, None)) > 1


def summed_rows(shape: Shape, n_stored: int | None) -> list[range]:
    """Return the rows that each task of the sums takes. A full set of finalists is worth two tasks."""
    n_rows, most = shape[0], slab_height(shape[1])
    if n_stored and is_sparse_enough(n_stored, shape):
        most = int(np.clip(n_rows * _SUMMED_VALUES // n_stored, SLAB, _SUMMED_ROWS))
    if shape[1] == FINALISTS and _LEAST_ROWS_TO_SHARE <= n_rows <= most:
        return [range(n_rows // 2), range(n_rows // 2, n_rows)]
    return spans(n_rows, most)
