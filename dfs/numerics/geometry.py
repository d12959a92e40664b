"""How a table is cut up. Everything here depends on shapes alone, so storage layout cannot change a result."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np

T = TypeVar("T")

Shape = tuple[int, int]
Index = range | np.ndarray

STRIP = 512  # consecutive rows or columns that are always read together; also the side of a store's chunks
SLAB = 4096  # the most rows or columns that a task holds at once, unless the other side is short
TALLEST_SLAB = 8 * SLAB
_LEAST_SLAB_VALUES = 2**19  # fewer are not worth a task
LARGEST_BATCH = 64
RECHUNK_BYTES = 32 * 2**20  # the most that a task of a rechunk handles, unless one chunk is larger
CACHED_VALUES = 2**16  # of a tile that is worked on several times over


def spans(length: int, most: int = SLAB) -> list[range]:
    """Cut ``range(length)`` into near-equal runs of at most ``most``, on strip boundaries where ``most`` allows."""
    unit = STRIP if most >= STRIP else 1
    units = -(-length // unit)
    count = -(-units // (most // unit))
    edges = [min(length, unit * (units * i // count)) for i in range(count + 1)] if length else []
    return [range(start, stop) for start, stop in pairwise(edges)]


def slab_height(width: int) -> int:
    """Return the most rows that a task holds, of this many values each."""
    return min(max(_LEAST_SLAB_VALUES // width // STRIP * STRIP, SLAB), TALLEST_SLAB)


def cached_tiles(shape: Shape) -> list[tuple[slice, slice]]:
    """Cut a block into tiles of a strip's width that stay in the processor's cache, strip by strip."""
    height = CACHED_VALUES // min(shape[1], STRIP)
    tops, lefts = range(0, shape[0], height), range(0, shape[1], STRIP)
    return [(slice(top, top + height), slice(left, left + STRIP)) for left in lefts for top in tops]


def thin_product(vectors: np.ndarray, tile: np.ndarray) -> np.ndarray:
    """Return ``vectors @ tile``. A few go one by one, at twice the speed, since BLAS then need not repack the tile."""
    return (vectors[:, None] @ tile)[:, 0] if len(vectors) <= 6 else vectors @ tile


def shuffled_strips(index: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Reorder sorted ``index`` so that whole strips move at random: any run of it is mixed, yet cheap to read."""
    strip = index // STRIP
    return index[np.argsort(rng.permutation(strip[-1] + 1)[strip], kind="stable")]


def block_shape(shape: Shape) -> Shape:
    """Return the shape of the blocks in which a table is held: strips, joined along an axis that fits a slab."""
    n_rows, n_columns = shape
    if n_rows <= SLAB:
        return n_rows, min(n_columns, STRIP)
    return STRIP, n_columns if n_columns <= SLAB else STRIP


def batches(items: Sequence[Any] | np.ndarray, size: int) -> list[Any]:
    """Cut ``items`` into runs of ``size``; the last may be shorter."""
    return [items[start : start + size] for start in range(0, len(items), size)]


def batch_size(n_units: int, n_threads: int, is_remote: bool) -> int:
    """Return how many units of work share a task: a power of two.

    Four outweigh what a task costs, where that leaves each thread dozens, so that a slow worker holds up little. Remote
    units are joined sooner, since all but the first are downloaded ahead. More keep a very large stage to 1,000 tasks.
    """
    few = min(4, n_units // ((4 if is_remote else 32) * n_threads))
    size = max(1, few, min(LARGEST_BATCH, n_units // max(512, 8 * n_threads)))
    return 1 << (size.bit_length() - 1)


def compose(outer: Index | None, inner: Index) -> Index:
    """Return ``outer[inner]``, where None stands for everything."""
    if outer is None:
        return inner
    picked = pick(np.asarray(outer) if isinstance(outer, range) and not isinstance(inner, range) else outer, inner)
    run = as_slice(picked)
    return range(run.start, run.stop) if isinstance(run, slice) else picked  # a range costs nothing to send


def pick(values: T, index: Index) -> T:
    """Index the first axis, with a view where the index is consecutive."""
    if isinstance(index, range) and index == range(len(values)):  # type: ignore[arg-type]
        return values  # the pieces of one task then share it, and it is sent once
    return values[as_slice(index)]  # type: ignore[index]


def as_slice(index: Index) -> slice | np.ndarray:
    """Return a slice if ``index`` is consecutive, since slices copy nothing."""
    if isinstance(index, range):
        return slice(index.start, index.stop)
    if len(index) and index[-1] - index[0] == len(index) - 1 and (np.diff(index) == 1).all():
        return slice(int(index[0]), int(index[-1]) + 1)
    return index


def best_first(scores: np.ndarray) -> np.ndarray:
    """Return positions by falling score, and ties in rising order.

    NumPy sorts values eight times faster than positions, so each position rides in the last bits of its value.
    """
    keys = np.subtract(0, scores, dtype=np.float64)
    keys = np.fmin(keys, np.inf, out=keys).view(np.int64)  # NaN goes last
    np.bitwise_xor(keys, 2**63 - 1, out=keys, where=keys < 0)  # the integers now rise as the floats do
    last_bits = 2 ** len(keys).bit_length() - 1
    keys &= ~last_bits
    keys |= np.arange(len(keys))
    keys.sort()
    order = keys & last_bits
    keys -= order
    ties = np.flatnonzero(keys[1:] == keys[:-1])
    is_unsure = np.zeros(len(keys), bool)
    is_unsure[ties] = is_unsure[ties + 1] = True
    unsure = order[is_unsure]
    order[is_unsure] = unsure[np.argsort(-scores[unsure], kind="stable")]
    return order


def positions_by_label(labels: np.ndarray, count: int) -> list[np.ndarray]:
    """Return the sorted positions of each label from 0 up to ``count``. Negative labels are in none."""
    order = np.argsort(labels, kind="stable")
    return np.split(order, np.searchsorted(labels[order], np.arange(count)))[1:]
