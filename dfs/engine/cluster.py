"""The executor for a Dask cluster: the one module that talks to a scheduler."""

import math
import threading
import time
import uuid
import weakref
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from importlib import import_module
from itertools import count
from typing import Any

import dask
import distributed
from dask.sizeof import sizeof
from dask.utils import parse_timedelta
from distributed import Client, Future, KilledWorker
from distributed.comm import CommClosedError

from dfs import __version__
from dfs.data.source import Source
from dfs.engine.executor import Combine, Executor, Handle, Task
from dfs.engine.machine import reusing_freed_memory, single_blas_thread
from dfs.engine.spill import spill, unspilled
from dfs.engine.submission import Opaque, Window, pack, take_finished, unpack
from dfs.errors import DfsError, some_of, without_credentials
from dfs.numerics.geometry import RECHUNK_BYTES

_WORKER_BASELINE = 200 * 10**6  # an idle worker with NumPy, SciPy and zarr loaded
_USABLE_SHARE = 0.9  # a nanny kills its worker at 95% of the limit
_SECONDS_BETWEEN_COUNTS = 2
_SPILLED_SHARE = 1 / 32  # of a task's memory; a larger result that stays on its worker waits on disk
_SUBMITTED_AT_ONCE = 32  # a task sent alone costs the scheduler four times as much
_CONFIG_LOCK = threading.Lock()


def active_client() -> Client | None:
    """Return the default client, if there is one."""
    with suppress(ValueError):
        return distributed.default_client()
    return None


def inside_task() -> bool:
    """Return whether this thread is running a Dask task."""
    with suppress(ValueError):
        return distributed.get_worker() is not None
    return False


def memory_of_this_task() -> int:
    """Return the bytes that the Dask task on this thread may use."""
    worker = distributed.get_worker()
    return _task_memory(worker.memory_manager.memory_limit, worker.state.nthreads)


def _task_memory(limit: int | None, n_threads: int) -> int:
    return max(0, int(_USABLE_SHARE * limit - _WORKER_BASELINE)) // n_threads if limit else 2**62


class _TidyClient(Client):
    """A client that closes if it cannot start. Left half open, it would hang when it is collected."""

    def start(self, **options: Any) -> None:
        try:
            super().start(**options)
        except BaseException:
            self.close()
            raise


def connect(scheduler: Any, progress: bool, cleanup: ExitStack) -> "ClusterExecutor":
    """Return an executor for a client, a cluster or an address."""
    if inside_task():
        cleanup.enter_context(distributed.worker_client())  # frees this task's slot, which our own tasks may need
    if not isinstance(scheduler, Client):
        try:
            scheduler = cleanup.enter_context(_TidyClient(scheduler, timeout=_patience(), set_as_default=False))
        except (OSError, ValueError, TypeError, RuntimeError) as error:
            raise DfsError(
                without_credentials(f"Cannot reach a Dask scheduler at {scheduler} ({error}). ")
                + "Check that the address is like tcp://host:8786, that `dask scheduler` is running there and, for "
                "tls://, the certificates."
            ) from None
    elif scheduler.status != "running":
        raise DfsError("The Dask client is closed. Pass an open client or a scheduler's address.")
    executor = ClusterExecutor(scheduler, progress)
    cleanup.callback(executor.release)
    cleanup.enter_context(_explained_failures())
    cleanup.enter_context(single_blas_thread())
    executor.inspect()
    return executor


def _patience() -> float:
    return parse_timedelta(dask.config.get("dfs.timeout", "10s"))


@contextmanager
def _explained_failures() -> Iterator[None]:
    try:
        yield
    except KilledWorker as error:
        raise DfsError(
            f"Workers died repeatedly while running {error.task}. The usual cause is memory: give them more, or "
            "fewer threads, and see their logs."
        ) from error
    except (CancelledError, CommClosedError, distributed.client.ClosedClientError) as error:
        raise DfsError(
            "The connection to the Dask scheduler was lost, or the run was cancelled there. Run it again; with a "
            "checkpoint it resumes."
        ) from error


def _run(version: str, spill_above: float, call: Opaque, inputs: list[Any]) -> Any:
    if version != __version__:  # a worker that joined after the first check
        raise DfsError(f"A worker has dfs {__version__} and the client dfs {version}. Install the same on both.")
    function, task = unpack(call, list(map(unspilled, inputs)))
    with single_blas_thread(), reusing_freed_memory():
        result = function(*task)
    # Dask would let results fill 60% of the worker, and so leave the next task less than the plan gave it.
    return spill(result, _worker_folder) if sizeof(result) > spill_above else result


def _attempt(function: Callable[[], Any]) -> Any:
    with suppress(Exception):  # each kind of storage fails in its own way, and here all mean the same
        return function()


def _worker_folder() -> str | None:
    # Blocks from other workers arrive outside any task, where `get_worker` knows of no worker.
    return next((worker.local_directory for worker in distributed.Worker._instances), None)


class ClusterExecutor(Executor):
    """Dask workers. A handle is a future.

    Tasks are submitted a few per thread at a time, so the scheduler's graph stays small however long the run.
    """

    is_cluster = True
    latency = 0.01

    def __init__(self, client: Client, progress: bool) -> None:
        super().__init__(progress)
        self.client = client
        self._visible: weakref.WeakSet[Source] = weakref.WeakSet()  # sources that the workers are known to see
        self._run_id, self._numbers = uuid.uuid4().hex, count()
        self._futures: weakref.WeakSet[Future] = weakref.WeakSet()
        self._under_way = Window()
        self._counted_at = 0.0

    def inspect(self) -> None:
        """Check that there are workers, and that they can run our tasks, and read their memory limits."""
        if not self.client.nthreads():
            try:  # a task, unlike a plain wait, makes an adaptive cluster grow
                self._track(self.client.submit(int, key=self._key("wait for workers"))).result(_patience())
            except TimeoutError:
                raise DfsError(
                    f"The scheduler at {self.client.scheduler.address} has no workers after {_patience():g} s. Start "
                    "some with `dask worker ADDRESS`, or wait longer by setting DASK_DFS__TIMEOUT=10m."
                ) from None
        self._check_versions()
        workers = self.client.scheduler_info(n_workers=-1)["workers"].values()
        self.n_threads = sum(worker["nthreads"] for worker in workers)
        self.task_memory = min(_task_memory(worker["memory_limit"], worker["nthreads"]) for worker in workers)
        self.memory, self.task_share = self.task_memory * self.n_threads, self.task_memory

    def _check_versions(self) -> None:
        def installed() -> str:  # nested, so that it travels by value to processes that lack dfs
            try:
                return f"dfs {import_module('dfs').__version__}"
            except (ImportError, AttributeError):
                return "no dfs"

        found = {"the scheduler": self.client.run_on_scheduler(installed), **self._on_workers(installed)}
        if wrong := [f"{place} has {version}" for place, version in found.items() if version != installed()]:
            raise DfsError(
                f"This client has dfs {__version__}, but {some_of(wrong, 3)}. Install the same version of dfs on "
                "the scheduler and every worker."
            )

    def blind_to(self, source: Source) -> list[str]:
        if source in self._visible or (expected := _attempt(source.stamp)) is None:
            return []
        blind = [worker for worker, seen in self._on_workers(_attempt, source.stamp).items() if seen != expected]
        if not blind:
            self._visible.add(source)
        return blind

    def _on_workers(self, function: Callable[..., Any], *arguments: Any) -> dict[str, Any]:
        """Call ``function`` once on each worker that answers."""
        answers = self.client.run(function, *arguments, on_error="return")
        return {f"worker {address}": answer for address, answer in answers.items() if not isinstance(answer, OSError)}

    def release(self) -> None:
        """Drop this run's tasks and results, and nobody else's."""
        # `Client.cancel` can trip an assertion in the scheduler, which then drops the client.
        for future in list(self._futures):
            future.release()

    def put(self, value: Any) -> Handle:
        # Unlike scattered data, a task's argument stays with the scheduler, so it outlives any worker.
        return self._map("input", Opaque.open, [(Opaque(value),)])[0]

    def get(self, handle: Handle) -> Any:
        return unspilled(handle.result())

    def persist(self, array: Any, block: tuple[int, int]) -> dict[tuple[int, ...], Handle]:
        # Rechunking by tasks piles pieces up in memory, and kills small workers. Peer to peer, they go through disk.
        method = "p2p" if self.is_large(array.nbytes) else "tasks"
        array = array.rechunk(block, block_size_limit=RECHUNK_BYTES, method=method)
        # A name of its own keeps this run from cancelling chunks that the user holds too.
        private = array.map_blocks(self.spiller_if_large(array.nbytes), name=self._key("input"), meta=array._meta)
        return {f.key[1:]: self._track(f) for f in distributed.futures_of(self.client.persist(private))}

    def _key(self, name: str) -> str:
        return f"dfs_{name.replace(' ', '_')}-{self._run_id}{next(self._numbers):08x}"

    def _track(self, future: Future) -> Future:
        self._futures.add(future)
        return future

    def _map(self, name: str, function: Callable[..., Any], tasks: Sequence[Task], priority: int = 0) -> list[Future]:
        keys, arguments = [self._key(name) for _ in tasks], zip(*tasks, strict=True)
        with _CONFIG_LOCK, dask.config.set({"distributed.admin.large-graph-warning-threshold": "1TB"}):
            futures = self.client.map(function, *arguments, key=keys, pure=False, priority=priority, fifo_timeout="0s")
        return list(map(self._track, futures))

    def _submit(
        self, name: str, function: Callable[..., Any], tasks: Sequence[Task], priority: int = 0, fetch: bool = False
    ) -> list[Future]:
        spill_above = math.inf if fetch else _SPILLED_SHARE * self.task_memory
        calls = [(__version__, spill_above, *pack((function, task), Future)) for task in tasks]
        return self._map(name, _run, calls, priority)

    def _combine(self, combine: Combine, a: Handle, b: Handle) -> Handle:
        (combined,) = self._submit("combine", combine, [(a, b)], priority=1)
        self._under_way.add([combined], takes_room=False)
        return combined

    def _spiller(self, n_bytes: int) -> Callable[[Any], Any]:
        return partial(spill, folder=_worker_folder)

    def _can_batch(self, task: Task) -> bool:
        # A task's inputs from other tasks are all in memory at once, whereas it reads a store piece by piece.
        return not pack(task, Future)[1]

    def _window_size(self) -> int:
        if time.monotonic() - self._counted_at > _SECONDS_BETWEEN_COUNTS:
            self.n_threads = max(1, sum(self.client.nthreads().values()))
            self._counted_at = time.monotonic()
        return 3 * self.n_threads

    def _stream(self, name: str, function: Callable[..., Any], tasks: Sequence[Task], fetch: bool) -> Iterator[Any]:
        started: deque[Future] = deque()
        n_submitted = 0
        while started or n_submitted < len(tasks):
            window, left = self._window_size(), len(tasks) - n_submitted
            least = min(self.n_threads, _SUBMITTED_AT_ONCE, left)
            if not started:
                self._under_way.wait_until_at_most(window - least)
            room = min(window - max(len(started), self._under_way.count()), _SUBMITTED_AT_ONCE, left)
            if room >= max(1, least):
                futures = self._submit(name, function, tasks[n_submitted : n_submitted + room], fetch=fetch)
                n_submitted += room
                started.extend(futures)
                self._under_way.add(futures)
                del futures  # a result that has been used must not linger on its worker
            elif fetch:
                yield from self.client.gather(take_finished(started, _SUBMITTED_AT_ONCE))
            else:
                yield started.popleft()
