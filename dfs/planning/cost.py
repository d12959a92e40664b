"""What a run will cost, known before it starts."""

from collections.abc import Sequence
from dataclasses import dataclass

from dfs.errors import readable_size
from dfs.planning.geometry import SLAB, Shape, batch_size, spans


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


def batched(n_units: int) -> int:
    """Return the number of tasks that ``n_units`` of work become."""
    return -(-n_units // batch_size(n_units))


def statistics_stage(shape: Shape, itemsize: int) -> Stage:
    """Return the cost of the pass that every method starts with."""
    n_slabs = len(spans(shape[0])) * len(spans(shape[1]))
    return Stage("column statistics", batched(n_slabs), 1, slab_bytes(shape, itemsize) + 20 * 2**20)


def describe(stages: Sequence[Stage], table_bytes: int) -> str:
    """Return a table of the stages and their total."""
    total = Stage("total", sum(s.tasks for s in stages), sum(s.passes for s in stages), max(s.memory for s in stages))
    lines = [f"{'stage':32}{'tasks':>8}{'passes':>8}{'bytes read':>12}{'peak memory per task':>22}"]
    for stage in (*stages, total):
        read, memory = readable_size(stage.passes * table_bytes), readable_size(stage.memory)
        lines.append(f"{stage.name:32}{stage.tasks:8,}{stage.passes:8.3g}{read:>12}{memory:>22}")
    return "\n".join(lines)
