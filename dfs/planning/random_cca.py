"""The plan of a `RandomCCASelector` run: how many columns each round keeps, and which are read together."""

import math
from dataclasses import dataclass

import numpy as np

from dfs.planning.cost import Stage, batched
from dfs.planning.geometry import SLAB, STRIP, Index, Shape, batch_size, shuffled_strips, spans

TILE_ROWS, TILE_COLUMNS = 512, 1024
FINALISTS = 2048  # the most columns that go on from screening; their Gram matrix fits any task
SAMPLE_ROWS = 8192  # the most rows on which the finalists' kernels are fitted
STRIPS_PER_TASK = 128  # the most strips that a task reads to pick out its finalists
_SCREENING_CUT = 8
_HALVE_ABOVE, _KEEP, _LAST = 600, 0.75, 8
_OVERHEAD = 30 * 2**20


def screening_keeps(shape: Shape) -> int:
    """Return how many columns a screening round keeps: an eighth, and fewer as rows beyond a slab add evidence."""
    n_rows, n_columns = shape
    return max(FINALISTS, n_columns * min(n_rows, SLAB) // (n_rows * _SCREENING_CUT))


def refining_keeps(n_columns: int) -> int:
    """Return how many finalists a round keeps. The last round keeps none, and so orders all that are left."""
    return 0 if n_columns <= _LAST else math.ceil(n_columns * (0.5 if n_columns > _HALVE_ABOVE else _KEEP))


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
    rows = shuffled_strips(np.arange(n_rows), rng)
    starts = np.flatnonzero(rows % STRIP == 0)
    parts = np.array_split(starts, len(spans(n_rows)))
    return [np.sort(slab) for slab in np.split(rows, [part[0] for part in parts[1:]])]


def column_slabs(rng: np.random.Generator, strips: np.ndarray) -> list[np.ndarray]:
    """Deal columns into at least two slabs of whole strips, given each column's strip in ascending order."""
    _, strip, widths = np.unique(strips, return_inverse=True, return_counts=True)
    order = rng.permutation(len(widths))
    middles = np.empty(len(widths))
    middles[order] = np.cumsum(widths[order]) - widths[order] / 2
    slab = (middles * max(2, -(-len(strips) // SLAB)) / len(strips)).astype(np.int64)[strip]
    columns = np.argsort(slab, kind="stable")
    return np.split(columns, 1 + np.flatnonzero(np.diff(slab[columns])))


def merged_strips(strips: np.ndarray, most: int = SLAB // STRIP) -> np.ndarray:
    """Return new strips for a round's survivors, given their old ones: at ``most`` neighbours, about a strip wide.

    No old strip is split, so that gathering the survivors reads each once.
    """
    _, strip, widths = np.unique(strips, return_inverse=True, return_counts=True)
    merged, number, width, count = np.empty(len(widths), np.int64), 0, 0, 0
    for i, survivors in enumerate(widths.tolist()):
        if count == most or (count and width + survivors > 1.25 * STRIP):
            number, width, count = number + 1, 0, 0
        merged[i], width, count = number, width + survivors, count + 1
    return merged[strip]


def summing_batch(n_slabs: int) -> int:
    """Return how many slabs a task sums before it sends its Gram matrix."""
    return min(16, batch_size(n_slabs))


@dataclass(frozen=True)
class Plan:
    """The costs of a run. The rounds themselves depend on the shape alone, never on the workers."""

    shape: Shape
    itemsize: int
    n_vectors: int  # targets, and columns forced in

    @property
    def stages(self) -> list[Stage]:
        (n, p), c = self.shape, self.n_vectors
        rows, n_row_slabs, stages = min(n, SLAB), len(spans(n)), []
        reads = 1.0  # of the input, by the next stage to read at all
        if p <= FINALISTS and n > SLAB:
            stages.append(Stage("find outliers", 1, rows / n, rows * p * (self.itemsize + 4)))
        while p > FINALISTS:
            if stages:
                memory = rows * min(p * _SCREENING_CUT, SLAB) * self.itemsize
                stages.append(Stage("gather", n_row_slabs * -(-p // STRIP), reads, memory))
                reads = 0.0
            count = max(2, -(-p // SLAB))
            width = min(p, p // count + STRIP)
            # After a gather, a task holds the blocks that it was sent as well as the slab that it makes of them.
            memory = rows * width * (self.itemsize * (1 + bool(stages)) + 4) + 48 * (width + rows) * c
            stages.append(Stage(f"screen {p:,} columns", batched(count * n_row_slabs), reads, memory))
            p = screening_keeps((n, p))
        if reads and min(p, self.shape[1] // STRIP) > STRIPS_PER_TASK:
            count = -(-min(p, self.shape[1] // STRIP) // STRIPS_PER_TASK)
            stages.append(Stage("gather", n_row_slabs * count, reads, rows * p * self.itemsize))
            reads = 0.0
        batch, sample = summing_batch(n_row_slabs), min(n, SAMPLE_ROWS)
        memory = rows * p * (self.itemsize + 8) + 4 * p * (p + c) * (2 + batch.bit_length())
        stages.append(Stage("sum the finalists", -(-n_row_slabs // batch), reads, memory))
        tiles, memory = 0, 12 * sample * (p + c) + 8 * p * p
        while p:
            tiles += -(-min(sample, refining_rows(p)) // TILE_ROWS) * -(-p // TILE_COLUMNS)
            p = refining_keeps(p)
        stages.append(Stage("order the finalists", tiles + 2, 0, memory))
        return [Stage(stage.name, stage.tasks, stage.passes, stage.memory + _OVERHEAD) for stage in stages]
