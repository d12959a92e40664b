"""Waiting for a cluster's tasks."""

from collections import deque
from typing import Any

Future = Any  # Dask's


def take_finished(futures: deque[Future], most: int) -> list[Future]:
    """Wait for the first future, and take it with those after it that are finished too."""
    taken = [_finished(futures.popleft())]
    while futures and futures[0].status == "finished" and len(taken) < most:
        taken.append(futures.popleft())
    return taken


def _finished(future: Future) -> Future:
    if (error := future.exception()) is not None:
        raise error
    return future


class Flow:
    """The tasks under way, oldest first. One that lags holds back new ones, so that results cannot pile up."""

    def __init__(self) -> None:
        self._queue: deque[tuple[Future, bool]] = deque()
        self._count = 0

    def add(self, futures: list[Future], takes_room: bool = True) -> None:
        self._queue.extend((future, takes_room) for future in futures)
        self._count += takes_room * len(futures)

    def count(self) -> int:
        """Return the room taken since the oldest unfinished task."""
        while self._queue and self._queue[0][0].done():
            self._pop()
        return self._count

    def wait_until_at_most(self, count: int) -> None:
        while self._count > count:
            self._pop()

    def _pop(self) -> None:
        future, takes_room = self._queue.popleft()
        self._count -= takes_room
        _finished(future)
