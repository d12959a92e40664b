"""What each stage of a `RandomCCASelector` run will cost."""

import math
from collections.abc import Iterator

from dfs.planning import random_cca as plan
from dfs.planning.cost import Stage, Workers
from dfs.planning.geometry import SLAB, Shape, spans

_OVERHEAD = 30 * 2**20


def stages(shape: Shape, itemsize: int, n_vectors: int, workers: Workers) -> Iterator[Stage]:
    """Yield the stages. ``n_vectors`` counts the targets and the columns that are forced in."""
    (n, p), c = shape, n_vectors
    rows, n_row_slabs = min(n, SLAB), len(spans(n))
    passes = 1  # over the input, by any stage before the first gather

    def raw(width: int) -> int:
        """Return the bytes of a slab, beside the blocks that it is made of if those were gathered or sent."""
        return _OVERHEAD + rows * width * itemsize * (1 + (workers.hold_table or not passes))

    def slab_width(n_columns: int) -> int:
        return min(n_columns, n_columns // plan.count_column_slabs(n_columns) + plan.WIDEST_STRIP)

    if p <= plan.FINALISTS and n_row_slabs > 1:
        yield Stage("find outliers", 1, rows / n, raw(p) + 4 * rows * p)
    for step in plan.screening_rounds(shape, workers):
        width, n_tasks = slab_width(p), workers.count_tasks(plan.count_column_slabs(p), n_row_slabs)
        yield Stage(f"screen {p:,} columns", n_tasks, passes, raw(width) + 4 * rows * width + 48 * (width + rows) * c)
        if step.gather:
            yield Stage("gather", n_row_slabs * step.n_blocks, passes, raw(width))
            passes = 0
        p, workers = step.keeps, step.workers_after

    batch, sample = workers.batch(n_row_slabs, plan.SUMMED_AT_ONCE), min(n, plan.SAMPLE_ROWS)
    n_grams = min(2 * n_row_slabs - 1, 2 + batch.bit_length())
    memory = raw(p) + 8 * rows * p + 4 * p * (p + c) * n_grams
    yield Stage("sum the finalists", math.ceil(n_row_slabs / batch), passes, memory)
    n_tasks = 3 + _count_refining_tasks(sample, p, workers)
    yield Stage("order the finalists", n_tasks, 0, _OVERHEAD + 12 * sample * (p + c) + 8 * p * p)


def _count_refining_tasks(n_rows: int, n_columns: int, workers: Workers) -> int:
    count = 0
    while n_columns > plan.refining_ends(workers.is_cluster):
        n_bands = math.ceil(min(n_rows, plan.refining_rows(n_columns)) / plan.TILE_ROWS)
        n_tiles = n_bands * math.ceil(n_columns / plan.TILE_COLUMNS)
        count += n_tiles if workers.is_cluster else workers.count_tasks(n_tiles)
        n_columns = plan.refining_keeps(n_columns)
    return count
