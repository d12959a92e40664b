"""Follow a cluster's workers during a run. One that falls silent is named, and the others take over its part.

Left to itself, Dask goes on giving tasks to a frozen worker for five minutes. Removing it would be quicker, but it may
only be busy in someone's C code, with their results. So it is just marked as paused, until its next heartbeat.
"""

import asyncio
import logging
import threading
import time
from collections.abc import Callable, Collection
from contextlib import suppress
from typing import Any, NamedTuple

from dask.typing import Key
from distributed import Client, Scheduler, Worker
from distributed.core import ConnectionPool, Status
from distributed.scheduler import WorkerState, heartbeat_interval

logger = logging.getLogger(__name__)

_SECONDS_BETWEEN_LOOKS = 1.0
_LONGEST_SILENCE = 60.0  # seconds, however long the run would wait for workers to start
_MISSED_HEARTBEATS = 4


class Member(NamedTuple):
    """A worker, as the scheduler last described it."""

    n_threads: int
    memory_limit: int | None
    silence: float  # seconds since its last heartbeat


class Watch:
    """The workers that answer, kept up to date by a thread while this context lasts."""

    def __init__(self, client: Client, run_id: str, patience: float) -> None:
        self._client, self._run_id = client, run_id
        self._silence = 0.7 * min(patience, _LONGEST_SILENCE)  # leaves the time to notice it
        self._clock_offset = client.run_on_scheduler(time.time) - time.monotonic()
        self._named: set[str] = set()
        self._moved: set[Key] = set()
        self._lock, self._ended = threading.Lock(), threading.Event()
        self._thread = threading.Thread(target=self._follow, name="dfs-watch", daemon=True)
        self.answering: dict[str, Member] = {}

    def __enter__(self) -> "Watch":
        self._thread.start()
        return self

    def __exit__(self, *error: object) -> None:
        self._ended.set()
        self._thread.join(_SECONDS_BETWEEN_LOOKS)

    def _follow(self) -> None:
        while not self._ended.wait(_SECONDS_BETWEEN_LOOKS) and self._client.status == "running":
            with suppress(Exception):  # the run's own thread reports a lost scheduler
                self.look()

    def look(self) -> dict[str, Member]:
        """Return all the workers, after dealing with those that have fallen silent."""
        with self._lock:
            asked_at = time.monotonic() + self._clock_offset
            described = self._client.sync(self._client.scheduler.identity, n_workers=-1)["workers"]
            members = {
                address: Member(worker["nthreads"], worker["memory_limit"], asked_at - worker["last_seen"])
                for address, worker in described.items()
            }
            longest = max(self._silence, _MISSED_HEARTBEATS * heartbeat_interval(len(members)))
            self.answering = {address: member for address, member in members.items() if member.silence <= longest}
            silent = members.keys() - self.answering.keys()
            for address in sorted(silent - self._named):
                remedy = "The others take over its work" if self.answering else "Waiting for it, or for another"
                logger.warning(f"The worker {address} has not answered for {members[address].silence:.0f} s. {remedy}.")
            self._named = silent
            if silent and self.answering:
                self._work_around(silent)
            return members

    def _work_around(self, silent: set[str]) -> None:
        moved = self._client.run_on_scheduler(_take_back, list(silent), self._run_id, self._moved)
        self._moved.update(moved)
        if moved:
            self._client.sync(_hang_up, silent, self._client.rpc)
        if self._moved:  # at every look, since a worker may yet act on orders that were sent before the move
            self.on_workers(_end_transfers, list(silent), self._run_id)

    async def _ask(self, function: Callable[..., Any], *arguments: Any) -> dict[str, Any]:
        asking = self._client.run(
            function, *arguments, workers=list(self.answering), on_error="return", asynchronous=True
        )
        return await asyncio.wait_for(asking, max(self._silence, _SECONDS_BETWEEN_LOOKS))

    def on_workers(self, function: Callable[..., Any], *arguments: Any) -> dict[str, Any]:
        """Call ``function`` once on each worker that answers. Each task checks its own worker anyway."""
        try:
            answers = self._client.sync(self._ask, function, *arguments)
        except TimeoutError:
            return {}
        return {address: answer for address, answer in answers.items() if not isinstance(answer, OSError)}


def _take_back(silent: Collection[str], run_id: str, moved: Collection[Key], dask_scheduler: Scheduler) -> list[Key]:
    """On the scheduler: pause the silent workers, and have this run's tasks and results there computed elsewhere.

    No task is moved twice, since it may be the very thing that silences its worker.
    """
    taken: list[Key] = []
    stimulus = f"dfs-silent-worker-{time.time()}"
    for worker in filter(None, map(dask_scheduler.workers.get, silent)):
        if worker.status == Status.running:
            dask_scheduler.handle_worker_status_change(Status.paused, worker, stimulus)
            dask_scheduler.loop.add_callback(_resume_when_heard, dask_scheduler, worker)
        keys = [task.key for task in (*worker.processing, *worker.has_what) if run_id in str(task.key)]
        for key in (key for key in keys if key not in moved):
            taken.append(key)
            if key in dask_scheduler.tasks:
                dask_scheduler._reschedule(key, worker.address, stimulus_id=stimulus)
                dask_scheduler.release_worker_data(key, worker.address, stimulus)
                dask_scheduler.worker_send(worker.address, {"op": "free-keys", "keys": [key], "stimulus_id": stimulus})
    dask_scheduler.stimulus_queue_slots_maybe_opened(stimulus_id=stimulus)
    if taken:
        dask_scheduler.loop.add_callback(_hang_up, silent, dask_scheduler.rpc)  # after any fetch about to begin
    return taken


async def _resume_when_heard(scheduler: Scheduler, worker: WorkerState) -> None:
    # This stays on the scheduler, so the pause ends even if the client has gone by then.
    last_seen = worker.last_seen
    while worker.last_seen == last_seen and worker.status == Status.paused:
        await asyncio.sleep(0.2)
    if worker.status == Status.paused:
        scheduler.handle_worker_status_change(Status.running, worker, f"dfs-worker-answers-{time.time()}")


async def _end_transfers(silent: Collection[str], run_id: str, dask_worker: Worker) -> None:
    """On a worker: stop waiting for the silent workers that owe it a result of this run."""
    awaited = dask_worker.state.in_flight_workers
    owing = [address for address in silent if any(run_id in str(key) for key in awaited.get(address, ()))]
    await _hang_up(owing, dask_worker.rpc)


async def _hang_up(silent: Collection[str], connections: ConnectionPool) -> None:
    """End the transfers that wait for a silent worker. Dask then asks again where the results are."""
    for address in silent:
        connections.remove(address)
