"""Choose where a run's tasks go."""

import logging
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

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
    if scheduler is None and "distributed" in sys.modules:  # without that import there can be no client
        from dfs.engine.cluster import connection

        if (task_memory := connection.memory_of_this_task()) is None:
            scheduler = connection.active_client()
        else:  # the cluster's other tasks have the rest of the machine
            limits = Limits(1, min(limits.memory, task_memory))
    if scheduler is None:
        with ExitStack() as cleanup:
            yield LocalExecutor(limits.n_threads, limits.memory, progress, cleanup)
        return
    from dfs.engine.cluster import connection

    if n_jobs is not None or memory is not None:
        logger.warning("n_jobs and memory limit a local run. This one is on a cluster, with its own limits.")
    with connection.connect(scheduler, progress) as executor:
        yield executor


@contextmanager
def computing_on(scheduler: Scheduler) -> Iterator[Scheduler]:
    """Yield the ``scheduler`` argument with which to compute a Dask collection: a client, or None for the default."""
    if scheduler is None:
        yield None
        return
    from dfs.engine.cluster import connection

    with connection.open_client(scheduler) as client:
        yield client


@contextmanager
def inline_executor(memory: int) -> Iterator[Executor]:
    """Yield an executor that runs every task on the calling thread, for work that is itself one task."""
    with ExitStack() as cleanup:
        yield LocalExecutor(1, memory, False, cleanup)
