"""Tasks on their way to a cluster: pickled by the client, and a bounded number at a time."""

import io
import pickle
from collections import deque
from collections.abc import Sequence
from typing import Any

import cloudpickle

Future = Any  # Dask's


class Opaque:
    """A value that Dask neither searches for futures nor shows in logs."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def open(self) -> Any:
        return self.value


class _Packer(cloudpickle.Pickler):
    def __init__(self, file: io.BytesIO, handle_type: type) -> None:
        super().__init__(file, pickle.HIGHEST_PROTOCOL)
        self.handle_type = handle_type
        self.numbers: dict[Any, int] = {}

    def persistent_id(self, value: Any) -> int | None:
        return self.numbers.setdefault(value, len(self.numbers)) if isinstance(value, self.handle_type) else None


def pack(value: Any, handle_type: type) -> tuple[Opaque, list[Any]]:
    """Return ``value`` pickled without the handles inside it, and those handles."""
    packer = _Packer(file := io.BytesIO(), handle_type)
    packer.dump(value)
    return Opaque(file.getvalue()), list(packer.numbers)


class _Unpacker(pickle.Unpickler):
    inputs: Sequence[Any]

    def persistent_load(self, number: int) -> Any:
        return self.inputs[number]


def unpack(call: Opaque, inputs: Sequence[Any]) -> Any:
    """Undo `pack`, with ``inputs`` in place of the handles."""
    unpacker = _Unpacker(io.BytesIO(call.open()))
    unpacker.inputs = inputs
    return unpacker.load()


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


class Window:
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
