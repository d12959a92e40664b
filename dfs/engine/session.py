"""Choose where a run's tasks go."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import joblib

from dfs.engine.executor import Executor
from dfs.engine.local import LocalExecutor
from dfs.engine.machine import usable_memory


@contextmanager
def open_executor(scheduler: Any = None, progress: bool = False) -> Iterator[Executor]:
    """Yield an executor, and release all that it holds afterwards.

    ``scheduler`` is an address, a Dask client or cluster, or None: the active client if any, or else local threads.
    """
    n_threads = joblib.cpu_count()
    if scheduler is not None or "distributed" in sys.modules:  # without that import there can be no client
        from dfs.engine import cluster

        if scheduler is None and cluster.inside_task():
            n_threads = 1  # the cluster's other tasks have the other cores
        elif scheduler is None:
            scheduler = cluster.active_client()
    with ExitStack() as cleanup:
        if scheduler is None:
            yield LocalExecutor(n_threads, usable_memory(), progress, cleanup)
        else:
            yield cluster.connect(scheduler, progress, cleanup)


@contextmanager
def inline_executor(memory: int) -> Iterator[Executor]:
    """Yield an executor that runs every task on the calling thread, for work that is itself one task."""
    with ExitStack() as cleanup:
        yield LocalExecutor(1, memory, False, cleanup)


def portable(scheduler: Any) -> Any:
    """Return ``scheduler`` in a form that can be pickled: the address of a client or cluster."""
    if hasattr(scheduler, "scheduler_address"):
        return scheduler.scheduler_address
    if hasattr(scheduler, "scheduler_info"):
        return scheduler.scheduler.address if scheduler.scheduler else None
    return scheduler
