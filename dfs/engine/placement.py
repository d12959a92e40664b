"""Bring a source within reach of a run's tasks: leave it where they can read it, or copy it to where they can."""

import math
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from dfs.data.arrays import ArraySource
from dfs.data.dataset import Dataset
from dfs.data.grid import grid, is_sparse, slabs_of
from dfs.data.source import Piece, Source
from dfs.engine.blocks import HeldArray, HeldSource, ScratchSource
from dfs.engine.cost import Stage, Workers, table_bytes
from dfs.engine.executor import Executor
from dfs.engine.local import LocalExecutor
from dfs.engine.read_ahead import is_remote
from dfs.errors import DfsError, some_of
from dfs.numerics.geometry import block_shape

if TYPE_CHECKING:
    import dask.array as da

_MOST_HELD_WHOLE = 2**23  # values; beyond this, a ranking's own stages are long enough to share out
_BYTES_PER_VALUE = 64  # room for the table, and for what a method otherwise keeps on the client


def place(executor: Executor, source: Source) -> Source:
    """Return the same table in a form that the executor's tasks can read. Placing twice costs nothing more."""
    if source.parts:
        return source.with_parts([place(executor, part) for part in source.parts])
    readable = _readable(executor, source)
    if readable is None:
        return _sent(executor, source)
    if (array := readable.to_rechunk()) is None:
        return readable
    if isinstance(executor, LocalExecutor):
        return _computed_here(executor, source, array)
    return HeldSource(executor.persist(array, block_shape(source.shape)), source.shape, source.dtype)


def _computed_here(executor: LocalExecutor, source: Source, array: "da.Array") -> Source:
    store = partial(array.store, lock=False, scheduler="threads", num_workers=executor.n_threads)
    if executor.is_large(table_bytes(source)):
        store(scratch := ScratchSource.create(executor, source.shape, source.dtype))
        return scratch
    store(values := np.empty(source.shape, source.dtype))
    return ArraySource(values)


def _sent(executor: Executor, source: Source) -> Source:
    cuts, counts = (slabs_of(source).cuts, source.stored_counts()) if is_sparse(source) else (None, None)
    blocks = {at: executor.put(source.piece(*cell).as_stored()) for at, cell in grid(source.shape, cuts).items()}
    return HeldSource(blocks, source.shape, source.dtype, cuts, counts, source.by_rows)


def copying(executor: Executor, source: Source) -> Stage | None:
    """Return the cost of `place`, if it copies the table."""
    if source.parts:
        return next(filter(None, (copying(executor, part) for part in source.parts)), None)
    block_bytes = math.prod(block_shape(source.shape)) * source.dtype.itemsize
    readable = _readable(executor, source)
    if readable is None and is_sparse(source):
        n_blocks = len(grid(source.shape, slabs_of(source).cuts))
        return Stage("send to the workers", n_blocks, 1, table_bytes(source) // n_blocks)
    if readable is None:
        return Stage("send to the workers", len(grid(source.shape)), 1, block_bytes)
    if (array := readable.to_rechunk()) is None:
        return None
    chunk_bytes = math.prod(map(max, array.chunks)) * source.dtype.itemsize
    n_tasks = array.npartitions + executor.is_cluster * len(grid(source.shape))
    return Stage("rechunk (at least)", n_tasks, 1, 2 * max(chunk_bytes, block_bytes))


def workers_for(executor: Executor, source: Source) -> Workers:
    """Return what a plan must know of the executor, once this table is placed on it."""
    workers = Workers(executor.n_threads, executor.latency, streams=True, streams_copies=not executor.is_cluster)
    if not source.streams or copying(executor, source):
        return workers.on_copy
    return replace(workers, is_remote=is_remote(source.piece(range(1), range(1))))


def _readable(executor: Executor, source: Source) -> Source | None:
    """Return the source as tasks open it for themselves, or None if it must be sent to them."""
    if not executor.is_cluster or isinstance(source, HeldSource | HeldArray):
        return source
    shared = source.shared()
    if shared is None or not (blind := executor.blind_to(shared)):
        return shared
    if shared is not source:
        return None  # this process has the values as well
    raise DfsError(
        f"{some_of(blind, 3)} cannot see {source}. Workers read the store themselves: put it on a file system that "
        "they share, under the same path, or on S3."
    )


def held_whole_if_small(executor: Executor, data: Dataset) -> Dataset:
    """Return placed data as one array on the workers, where a fold is then one task and not many round trips."""
    n_rows, n_columns = shape = data.source.shape
    if is_sparse(data.source):
        return data
    if not executor.latency or n_rows * n_columns > min(_MOST_HELD_WHOLE, executor.task_memory // _BYTES_PER_VALUE):
        return data
    [array] = executor.hold("read table", Piece.load, [(data.source.piece(range(n_rows), range(n_columns)),)])
    return replace(data, source=HeldArray(array, shape, data.source.dtype))
