"""Give a stage's tasks to Dask, which queues them, moves them to idle workers and sizes an adaptive cluster by them."""

import math
import threading
import uuid
import weakref
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import count
from typing import Any

import dask
import distributed
from dask.sizeof import sizeof
from dask.task_spec import List, TaskRef
from dask.task_spec import Task as DaskTask
from dask.typing import Key
from dask.utils import key_split
from distributed import Client, Future

from dfs.data.source import Source
from dfs.engine.cluster import worker
from dfs.engine.cluster.submission import Backlog, Opaque, Submitted, pack
from dfs.engine.cluster.watch import Member, Watch
from dfs.engine.executor import Combine, Executor, Handle, Task
from dfs.engine.spill import spill, unspilled
from dfs.numerics.geometry import RECHUNK_BYTES, batches

_WORKER_BASELINE = 200 * 10**6  # an idle worker with NumPy, SciPy and zarr loaded
_USABLE_SHARE = 0.9  # a nanny kills its worker at 95% of the limit
_SPARE_SHARE = 1 / 32  # of a task's memory: results beyond it do not wait in a worker's memory
_UNUSED_BYTES = 128 * 10**6  # the results that may be on their way to the client, or wait there for their turn
_TASKS_PER_THREAD = 3  # these are submitted whatever their size
_AT_ONCE = 32  # tasks in one message; a task sent alone costs the scheduler four times as much
_RETRIES = 2  # of a task in the user's own graph
_SHARED = "shared"
_CONFIG_LOCK = threading.Lock()


def task_memory(limit: int | None, n_threads: int) -> int:
    """Return the bytes that one task may use on a worker with this memory limit."""
    return max(0, int(_USABLE_SHARE * limit - _WORKER_BASELINE)) // n_threads if limit else 2**62


def _are_shared(inputs: Sequence[Future]) -> bool:
    return all(key_split(future.key) == f"dfs-{_SHARED}" for future in inputs)


class ClusterExecutor(Executor):
    """Dask workers. A handle is a future."""

    is_cluster = True
    latency = 0.01

    def __init__(self, client: Client, watch: Watch, run_id: str, workers: Sequence[Member], progress: bool) -> None:
        super().__init__(progress)
        self.client, self._watch, self._run_id = client, watch, run_id
        self.n_threads = sum(each.n_threads for each in workers)
        self.task_memory = self.task_share = min(task_memory(each.memory_limit, each.n_threads) for each in workers)
        self.memory = self.task_memory * self.n_threads
        self._visible: weakref.WeakSet[Source] = weakref.WeakSet()  # sources that the workers are known to see
        self._stored: dict[str, Opaque] = {}  # the same, for workers that join later
        self._numbers = count(10**9 - 1, -1)  # of tasks that arrive together, Dask starts the last key first
        self._futures: weakref.WeakSet[Future] = weakref.WeakSet()

    def blind_to(self, source: Source) -> list[str]:
        if source in self._visible or (stamp := worker.stamp_of(source)) is None:
            return []
        stored = worker.StoredInput(uuid.uuid4().hex, source, stamp)
        answers = self._watch.on_workers(worker.sees, stored)
        blind = [f"worker {address}" for address, sees in answers.items() if sees is not True]
        if not blind:
            self._visible.add(source)
            self._stored = self._stored | {stored.id: pack(stored)[0]}
        return blind

    def release(self) -> None:
        """Drop this run's tasks and results, and nobody else's."""
        # `Client.cancel` can trip an assertion in the scheduler, which then drops the client.
        for future in list(self._futures):
            future.release()

    def put(self, value: Any) -> Handle:
        return self._send("input", value)

    def share(self, value: Any) -> Handle:
        return self._send(_SHARED, value)

    def _send(self, name: str, value: Any) -> Future:
        # Unlike scattered data, a task's argument stays with the scheduler, so it outlives any worker.
        return self._start([DaskTask(self._key(self._group(name)), Opaque.open, Opaque(value))])[0]

    def get(self, handle: Handle) -> Any:
        return unspilled(handle.result())

    def persist(self, array: Any, block: tuple[int, int]) -> dict[tuple[int, ...], Handle]:
        # Rechunking by tasks piles pieces up in memory, and kills small workers. Peer to peer, they go through disk.
        method = "p2p" if self.is_large(array.nbytes) else "tasks"
        array = array.rechunk(block, block_size_limit=RECHUNK_BYTES, method=method)
        # A name of its own keeps this run from cancelling chunks that the user holds too.
        private = array.map_blocks(self.spiller_if_large(array.nbytes), name=self._group("input"), meta=array._meta)
        futures = distributed.futures_of(self.client.persist(private, retries=_RETRIES))
        self._futures.update(futures)
        return {future.key[1:]: future for future in futures}

    def _combine(self, combine: Combine, a: Handle, b: Handle) -> Handle:
        # Before any further task, so that results do not pile up.
        return self._submit(self._group("combine"), combine, [(a, b)], priority=1)[0].future

    def _spiller(self, n_bytes: int) -> Callable[[Any], Any]:
        return partial(spill, folder=worker.folder)

    def _can_batch(self, task: Task) -> bool:
        # A task's inputs from other tasks are all in memory at once, whereas it reads a store piece by piece.
        return _are_shared(pack(task)[1])

    def _stream(self, name: str, function: Callable[..., Any], tasks: Sequence[Task], fetch: bool) -> Iterator[Any]:
        return (self._values if fetch else self._handles)(self._group(name), function, tasks)

    def _handles(self, group: str, function: Callable[..., Any], tasks: Sequence[Task]) -> Iterator[Future]:
        """Submit a little ahead of the consumer. One that combines or keeps the handles so shows Dask all its tasks."""
        backlog, unused = Backlog(), deque[Future]()
        for some in batches(tasks, min(self._n_needed(), _AT_ONCE)):
            backlog.take_finished(wait=False)
            while backlog.is_full(self._n_needed()):
                backlog.take_finished(wait=True)
            unused.extend(backlog.add(self._submit(group, function, some)))
            while len(unused) > self.n_threads:
                yield unused.popleft()
        while unused:
            yield unused.popleft()

    def _values(self, group: str, function: Callable[..., Any], tasks: Sequence[Task]) -> Iterator[Any]:
        """Submit as far ahead as unused results leave room, fetch them as they finish, and yield them in order."""
        backlog, turns = Backlog(), deque[Key]()
        futures: dict[Key, Future] = {}
        values: dict[Key, Any] = {}
        n_submitted = largest = 0
        while turns or n_submitted < len(tasks):
            most = max(self._n_needed(), _UNUSED_BYTES // largest if largest else 0)
            some = tasks[n_submitted : n_submitted + min(self.n_threads if most < 2 * _AT_ONCE else most, _AT_ONCE)]
            if some and len(turns) + len(some) <= most and not backlog.is_full(self._n_needed()):
                started = {
                    future.key: future for future in backlog.add(self._submit(group, function, some, fetch=True))
                }
                n_submitted += len(some)
                turns.extend(started)
                futures |= started
                del started  # a result that has been fetched must not linger on its worker
            elif turns and turns[0] in values:
                yield values.pop(turns.popleft())
            else:
                for keys in batches(backlog.take_finished(wait=True), _AT_ONCE):
                    values.update(zip(keys, self.client.gather([futures[key] for key in keys]), strict=True))
                    largest = max(largest, *(sizeof(values[key]) for key in keys))
                    # The dashboard counts a task as done only while it is kept.
                    if largest * len(tasks) > _SPARE_SHARE * self.memory:
                        for key in keys:
                            del futures[key]

    def _n_needed(self) -> int:
        """Return how many tasks keep the present workers busy."""
        self.n_threads = max(1, sum(each.n_threads for each in self._watch.answering.values()))
        return _TASKS_PER_THREAD * self.n_threads

    def _group(self, name: str) -> str:
        """Return what a stage's keys share. The dashboard shows its words."""
        return f"dfs-{name.replace(' ', '-')}-{self._run_id}{next(self._numbers):x}"

    def _submit(
        self, group: str, function: Callable[..., Any], tasks: Sequence[Task], priority: int = 0, fetch: bool = False
    ) -> list[Submitted]:
        common = worker.SOFTWARE, Opaque(self._stored), math.inf if fetch else _SPARE_SHARE * self.task_memory
        calls, started = [pack((function, task)) for task in tasks], []
        for call, inputs in calls:
            # Dask queues a producer for the first free thread, instead of sending it after its inputs.
            arguments = *common, call, List(*(TaskRef(future.key) for future in inputs))
            started.append(DaskTask(self._key(group), worker.run_task, *arguments, _data_producer=_are_shared(inputs)))
        futures = self._start(started, priority)
        return [Submitted(future, len(call.open())) for future, (call, _) in zip(futures, calls, strict=True)]

    def _key(self, group: str) -> Key:
        return group, next(self._numbers)

    def _start(self, tasks: Sequence[DaskTask], priority: int = 0) -> list[Future]:
        graph = {task.key: task for task in tasks}
        with _CONFIG_LOCK, dask.config.set({"distributed.admin.large-graph-warning-threshold": "1TB"}):
            futures = self.client.get(graph, list(graph), sync=False, priority=priority, fifo_timeout="0s")
        self._futures.update(futures)
        return futures
