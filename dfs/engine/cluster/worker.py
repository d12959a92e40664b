"""What runs on a worker: each task, after the checks that a worker which joined late has missed."""

import asyncio
import sys
from collections import deque
from typing import Any, NamedTuple

import distributed
from dask.sizeof import sizeof

from dfs import __version__
from dfs.data.source import Source
from dfs.engine.cluster.submission import Opaque, unpack
from dfs.engine.machine import reusing_freed_memory, single_blas_thread
from dfs.engine.retries import may_pass, retried
from dfs.engine.spill import spill, unspilled
from dfs.errors import DfsError, without_credentials

PYTHON = "Python {}.{}".format(*sys.version_info)
SOFTWARE = f"dfs {__version__} on {PYTHON}"

_found: deque[str] = deque(maxlen=1000)  # the ids of the latest inputs that this process has found


class StoredInput(NamedTuple):
    """A source that workers read for themselves, and what the client found there."""

    id: str
    source: Source
    stamp: object

    def is_visible(self) -> bool:
        """Return whether this process finds the same. One that does not might read fill values, or another table."""
        if self.id not in _found and stamp_of(self.source) == self.stamp:
            _found.append(self.id)
        return self.id in _found


def stamp_of(source: Source) -> object:
    """Return what this process finds in storage, or None."""
    try:
        return retried(source.stamp)
    except Exception as error:  # each kind of storage says in its own way that nothing is there
        if may_pass(error):
            raise
        return None


async def sees(stored: StoredInput) -> bool:
    """Look for an input without holding up the worker's messages, which are other users' too."""
    return await asyncio.to_thread(stored.is_visible)


def run_task(software: str, stored: Opaque, spill_above: float, call: Opaque, inputs: list[Any]) -> Any:
    """Run a task that `pack` made. ``stored`` has each `StoredInput` of the run, packed, by its id."""
    if software != SOFTWARE:  # first, since a function pickled by another Python can crash this one
        raise DfsError(f"{_name()} has {SOFTWARE}, but the client has {software}. Install the same on both.")
    try:
        _require_visible(stored.open())
        function, task = unpack(call, list(map(unspilled, inputs)))
        with single_blas_thread(), reusing_freed_memory():
            result = retried(function, *task)
    except OSError as error:
        raise DfsError(f"{_name()} failed: {without_credentials(str(error))}") from None
    # Dask would let results fill 60% of the worker, and so leave the next task less than the plan gave it.
    return spill(result, folder) if sizeof(result) > spill_above else result


def _require_visible(packed: dict[str, Opaque]) -> None:
    for stored in (unpack(each, []) for name, each in packed.items() if name not in _found):
        if not stored.is_visible():
            raise DfsError(
                f"{_name()} cannot see {stored.source}. Workers read the store themselves: give every one, also those "
                "that join later, the same files under the same path, or the same access to S3."
            )


def _name() -> str:
    return f"The worker {distributed.get_worker().address}"


def folder() -> str | None:
    """Return this worker's local directory."""
    # Blocks from other workers arrive outside any task, where `get_worker` knows of no worker.
    return next((worker.local_directory for worker in distributed.Worker._instances), None)
