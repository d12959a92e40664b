"""Reach a scheduler, refuse one whose software differs, and explain what ends a run."""

import inspect
import uuid
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager, suppress
from importlib import import_module
from typing import Any

import dask
import distributed
from dask.utils import key_split, parse_timedelta
from distributed import Client, KilledWorker
from distributed.comm import CommClosedError

from dfs import __version__
from dfs.credentials import PrivateUrl
from dfs.engine.cluster.executor import ClusterExecutor, task_memory
from dfs.engine.cluster.watch import Watch
from dfs.engine.cluster.worker import PYTHON
from dfs.engine.machine import single_blas_thread
from dfs.errors import DfsError, some_of, without_credentials
from dfs.parameters import Scheduler


def active_client() -> Client | None:
    """Return the default client, if there is one."""
    with suppress(ValueError):
        return distributed.default_client()
    return None


def memory_of_this_task() -> int | None:
    """Return the bytes that the Dask task on this thread may use, or None outside a task."""
    try:
        worker = distributed.get_worker()
    except ValueError:
        return None
    return task_memory(worker.memory_manager.memory_limit, worker.state.nthreads)


class _TidyClient(Client):
    """A client for one run. It closes if it cannot start: left half open, it would hang when it is collected."""

    # Dask's wrapper logs a traceback if the run closes the client while it is closing by itself.
    _close = inspect.unwrap(Client._close)

    async def _reconnect(self) -> None:
        """Close instead: the run's tasks are lost with the connection, and new ones would wait in silence."""
        self.scheduler_comm = None
        try:
            await self._close()
        finally:
            for state in list(self.futures.values()):
                state.cancel()

    def start(self, **options: Any) -> None:
        try:
            super().start(**options)
        except BaseException:
            self.close()
            raise


@contextmanager
def open_client(scheduler: Scheduler) -> Iterator[Client]:
    """Yield a client for a client, a cluster or an address, once it is safe to send that scheduler anything."""
    with ExitStack() as cleanup:
        if memory_of_this_task() is not None:
            cleanup.enter_context(distributed.worker_client())  # frees this task's slot, which our own tasks may need
        client = scheduler if isinstance(scheduler, Client) else cleanup.enter_context(_new_client(scheduler))
        if client.status != "running":
            raise DfsError("The Dask client is closed. Pass an open client or a scheduler's address.")
        with _explained_failures(client):
            _check_scheduler(client)
            yield client


@contextmanager
def connect(scheduler: Scheduler, progress: bool) -> Iterator[ClusterExecutor]:
    """Yield an executor whose workers can run our tasks."""
    run_id = uuid.uuid4().hex
    with open_client(scheduler) as client, Watch(client, run_id, _patience()) as watch, single_blas_thread():
        if not (workers := watch.look()):
            _wait_for_a_worker(client)
            workers = watch.look()
        _check_dfs({f"worker {address}": found for address, found in watch.on_workers(_dfs_finder()).items()})
        executor = ClusterExecutor(client, watch, run_id, list(workers.values()), progress)
        try:
            yield executor
        finally:
            executor.release()


def _patience() -> float:
    return parse_timedelta(dask.config.get("dfs.timeout", "10s"))


def _new_client(scheduler: Scheduler) -> Client:
    security = scheduler.security if isinstance(scheduler, PrivateUrl) else None
    try:
        return _TidyClient(scheduler, timeout=_patience(), set_as_default=False, security=security)
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        raise DfsError(
            without_credentials(f"Cannot reach a Dask scheduler at {scheduler} ({error}). ")
            + "Check that the address is like tcp://host:8786, that `dask scheduler` is running there and, for "
            "tls://, the certificates."
        ) from None


def _wait_for_a_worker(client: Client) -> None:
    waiting = client.submit(int, key=f"dfs-wait-for-workers-{uuid.uuid4().hex}")  # makes an adaptive cluster grow
    try:
        waiting.result(_patience())
    except TimeoutError:
        raise DfsError(
            f"The scheduler at {client.scheduler.address} has no workers after {_patience():g} s. Start some with "
            "`dask worker ADDRESS`, or wait longer by setting DASK_DFS__TIMEOUT=10m."
        ) from None
    finally:
        waiting.release()


def _check_scheduler(client: Client) -> None:
    # Bytecode of another Python can crash its receiver, so this first question carries none. It is the one that
    # `Client.get_versions` asks, without the wait for every worker, frozen ones too.
    _check_python({"the scheduler": client.sync(client.scheduler.versions)})

    def worker_versions(dask_scheduler: distributed.Scheduler) -> dict[str, Any]:  # nested, to travel by value
        return {f"worker {address}": worker.versions for address, worker in dask_scheduler.workers.items()}

    _check_python(client.run_on_scheduler(worker_versions))
    _check_dfs({"the scheduler": client.run_on_scheduler(_dfs_finder())})


def _check_python(versions: dict[str, Any]) -> None:
    found = {place: "Python {}.{}".format(*each["host"]["python"].split(".")) for place, each in versions.items()}
    _require_same(PYTHON, found, "Use one version of Python for the client, the scheduler and every worker.")


def _dfs_finder() -> Any:
    def installed() -> str:  # nested, so that it travels by value to processes that lack dfs
        try:
            return f"dfs {import_module('dfs').__version__}"
        except (ImportError, AttributeError):
            return "no dfs"

    return installed


def _check_dfs(found: dict[str, str]) -> None:
    _require_same(f"dfs {__version__}", found, "Install the same version of dfs on the scheduler and every worker.")


def _require_same(ours: str, found: dict[str, str], remedy: str) -> None:
    if wrong := [f"{place} has {theirs}" for place, theirs in found.items() if theirs != ours]:
        raise DfsError(f"This client has {ours}, but {some_of(wrong, 3, quoted=False)}. {remedy}")


@contextmanager
def _explained_failures(client: Client) -> Iterator[None]:
    address = client.scheduler.address
    try:
        yield
    except KilledWorker as error:
        raise DfsError(
            f"Workers died repeatedly while running {key_split(error.task)}, last of all {error.last_worker.address}. "
            "The usual cause is memory: give them more, or fewer threads, and see their logs."
        ) from error
    except Exception as error:
        is_lost = isinstance(error, CancelledError | CommClosedError | distributed.client.ClosedClientError)
        if isinstance(error, DfsError) or not (is_lost or client.status != "running"):
            raise
        raise DfsError(
            f"The connection to the Dask scheduler was lost, or the run was cancelled there ({address}). Run it "
            "again; with a checkpoint it resumes."
        ) from None
