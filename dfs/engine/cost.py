"""What a run will cost, known before it starts."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from dfs.data.grid import Slabs, slabs_of
from dfs.data.source import Source
from dfs.errors import readable_size
from dfs.numerics.geometry import LARGEST_BATCH, SLAB, Shape, batch_size


@dataclass(frozen=True)
class Stage:
    """One step of a run.

    ``passes`` is how many times over it reads the input table, and ``memory`` the peak bytes of one task.
    """

    name: str
    tasks: int
    passes: float
    memory: int


def slab_bytes(shape: Shape, itemsize: int) -> int:
    """Return the size of the largest slab of a table."""
    return min(shape[0], SLAB) * min(shape[1], SLAB) * itemsize


@dataclass(frozen=True)
class Workers:
    """Who runs a plan's tasks."""

    n_threads: int
    latency: float  # the seconds that a round trip to a task takes
    streams: bool  # whether tasks read the table piece by piece. If not, each gets all its input at once, unbatched
    streams_copies: bool  # the same, of a table that the run has copied
    is_remote: bool = False  # whether they download the table

    @property
    def on_copy(self) -> "Workers":
        """The same workers, reading a copy that the run has made."""
        return replace(self, streams=self.streams_copies, is_remote=False)

    def batch(self, n_units: int, most: int = LARGEST_BATCH) -> int:
        """Return how many units of work on the table share a task."""
        return min(most, batch_size(n_units, self.n_threads, self.is_remote)) if self.streams else 1

    def count_tasks(self, n_groups: int, group_size: int = 1) -> int:
        """Return the tasks of a reduction over equal groups of units."""
        size = self.batch(n_groups * group_size)
        return math.ceil(n_groups * math.ceil(group_size / size) / (size // min(size, group_size)))


def slab_pass_memory(shape: Shape, bytes_per_value: int) -> int:
    """Return the peak bytes of a task that takes a few sums of a slab's columns."""
    return slab_bytes(shape, bytes_per_value) + 20 * 2**20


def table_bytes(source: Source) -> int:
    """Return the size of a table's values, and of their positions if it is sparse."""
    if source.n_stored is None:
        return source.shape[0] * source.shape[1] * source.dtype.itemsize
    return source.n_stored * (source.dtype.itemsize + 4)


def table_pass_memory(slabs: Slabs, itemsize: int, n_vectors: int = 8) -> int:
    """Return the peak bytes of a task that takes a slab's sums with ``n_vectors`` vectors."""
    height, width = slabs.largest
    values = height * width * itemsize if slabs.most_stored is None else slabs.most_stored * (itemsize + 44)
    return values + 8 * n_vectors * (height + 6 * width) + 20 * 2**20


def table_pass(name: str, source: Source, workers: Workers, bytes_per_value: int = 0) -> Stage:
    """Return the cost of `measure`, or of a pass by the same slabs that needs some more bytes for each value."""
    slabs = slabs_of(source)
    n_tasks = workers.count_tasks(len(slabs.columns), len(slabs.rows))
    return Stage(name, n_tasks, 1, table_pass_memory(slabs, source.dtype.itemsize + bytes_per_value))


def after_copying(copying: Stage | None, stages: Sequence[Stage]) -> list[Stage]:
    """Return a run's stages. Where the first copies the input, the others read that copy instead."""
    return [copying, *(replace(stage, passes=0) for stage in stages)] if copying else list(stages)


def describe(stages: Sequence[Stage], table_bytes: int) -> str:
    """Return a table of the stages and their total."""
    total = Stage("total", sum(s.tasks for s in stages), sum(s.passes for s in stages), max(s.memory for s in stages))
    lines = [f"{'stage':32}{'tasks':>8}{'passes':>8}{'bytes read':>12}{'peak memory per task':>22}"]
    for stage in (*stages, total):
        read, memory = readable_size(stage.passes * table_bytes), readable_size(stage.memory)
        lines.append(f"{stage.name:32}{stage.tasks:8,}{stage.passes:8.3g}{read:>12}{memory:>22}")
    return "\n".join(lines)
