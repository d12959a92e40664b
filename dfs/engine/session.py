"""Choose where a run's tasks go."""

import logging
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from dfs.engine.executor import Executor
from dfs.engine.limits import Limits, Memory, local_limits
from dfs.engine.local import LocalExecutor
from dfs.parameters import Scheduler

logger = logging.getLogger(__name__)


@contextmanager
def open_executor(
    scheduler: Scheduler = None, progress: bool = False, n_jobs: int | None = None, memory: Memory = None
) -> Iterator[Executor]:
    """Yield an executor, and release all that it holds afterwards.

    ``scheduler`` is an address, a Dask client or cluster, or None: the active client if any, or else local threads.
    ``n_jobs`` and ``memory``, in bytes or as text like "4GB", limit those threads. Each defaults to this run's share.
    """
    limits = local_limits(n_jobs, memory)
    if scheduler is not None or "distributed" in sys.modules:  # without that import there can be no client
        from dfs.engine import cluster

        if scheduler is None and cluster.inside_task():  # the cluster's other tasks have the rest of the machine
            limits = Limits(1, min(limits.memory, cluster.memory_of_this_task()))
        elif scheduler is None:
            scheduler = cluster.active_client()
    with ExitStack() as cleanup:
        if scheduler is None:
            yield LocalExecutor(limits.n_threads, limits.memory, progress, cleanup)
            return
        if n_jobs is not None or memory is not None:
            logger.warning("n_jobs and memory limit a local run. This one is on a cluster, with its own limits.")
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
