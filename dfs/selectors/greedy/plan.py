"""How the greedy selectors cut up their work, and what it costs."""

from dataclasses import dataclass

from dfs.engine.cost import Stage, slab_pass_memory
from dfs.numerics.geometry import SLAB, STRIP, Shape, spans

SORTED_AT_ONCE = 2**16  # values; few enough to stay in the processor's cache
_BYTES_PER_SORTED_VALUE = 160
_VALUES_PER_BLOCK = 2**21
_ASSOCIATIONS_PER_PASS = 2**22  # bounds what the client holds, however wide the table
_PICKS_PER_PASS = 8  # for estimates only: what a pass with a full batch usually settles


def _batch(n_columns: int, most: int) -> int:
    return min(most, max(8, _ASSOCIATIONS_PER_PASS // n_columns))


def _n_passes(n_picks: int, batch: int) -> int:
    return -(-n_picks // min(batch, _PICKS_PER_PASS))


def correlation_batch(n_columns: int) -> int:
    """Return how many columns one pass correlates with all others. Up to 64 cost little more than reading does."""
    return _batch(n_columns, 64)


def correlation_stages(shape: Shape, itemsize: int, n_picks: int) -> list[Stage]:
    """Return the cost of a search over correlations. Its passes depend on the data, so they are an estimate."""
    n_slabs, memory = len(spans(shape[0])) * len(spans(shape[1])), slab_pass_memory(shape, itemsize + 8)
    passes = _n_passes(n_picks, correlation_batch(shape[1]))
    return [Stage("relevance", n_slabs, 1, memory), Stage("correlations (estimate)", passes * n_slabs, passes, memory)]


@dataclass(frozen=True)
class BinningPlan:
    """Tasks bin ``width`` whole columns each, and a pass over the bins serves ``batch`` picks."""

    width: int
    batch: int
    task_memory: int
    held_memory: int  # all the bins
    stages: tuple[Stage, ...]


def plan_binning(shape: Shape, itemsize: int, n_bins: int, n_picks: int, memory: int, latency: float) -> BinningPlan:
    """Return the widest blocks that are worth a task and fit ``memory``. Counts are exact, so any width will do."""
    n_rows, n_columns = shape
    bins_bytes = n_bins * -(-n_rows // 64) * 8

    def needed(width: int) -> int:
        sorting = _BYTES_PER_SORTED_VALUE * max(n_rows, SORTED_AT_ONCE)
        return sorting + min(width, n_columns) * (2 * n_rows * itemsize + 3 * bins_bytes + 32 * n_bins**2)

    width = SLAB
    while width > 1 and (needed(width) > memory or (width > STRIP and width * n_rows > _VALUES_PER_BLOCK)):
        width //= 2
    # A wrong guess costs as much counting as a right one, which pays only where it may save a round trip.
    batch = _batch(n_columns, 32) if latency else 1
    n_blocks = -(-n_columns // width)
    stages = (
        Stage("binning whole columns", n_blocks, max(1, min(n_columns, STRIP) / width), needed(width)),
        Stage("information (estimate)", n_blocks * (1 + _n_passes(n_picks, batch)), 0, needed(width)),
    )
    return BinningPlan(width, batch, needed(width), n_columns * bins_bytes, stages)
