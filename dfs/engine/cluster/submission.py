"""Tasks on their way to a cluster: pickled by the client, and counted until they end.

The scheduler then passes bytes on, without searching or rebuilding them. A task of 64 pieces costs it less than half
as much that way: 2.3 ms against 5.5 (`python -m benchmarks.guest pickling`). And nothing is unpickled before a worker
has checked its version of Python.
"""

import io
import pickle
from collections.abc import Sequence
from queue import SimpleQueue
from typing import Any, NamedTuple

import cloudpickle
from dask.typing import Key
from distributed import Future

_MOST_TASKS = 2_000  # beyond what the threads need; enough for an adaptive cluster to ask for hundreds more
_MOST_BYTES = 256 * 10**6  # of those tasks' arguments, which the scheduler keeps


class Opaque:
    """A value that Dask neither searches for futures nor shows in logs."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def open(self) -> Any:
        return self.value

    def __dask_tokenize__(self) -> int:
        return id(self)  # Keys are unique anyway, and Dask would pickle and hash the value twice.


class _Packer(cloudpickle.Pickler):
    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file, pickle.HIGHEST_PROTOCOL)
        self.numbers: dict[Future, int] = {}

    def reducer_override(self, value: Any) -> Any:
        # Unlike `persistent_id`, this is not called for each of a task's thousands of numbers and tuples.
        if isinstance(value, Future):
            return _input, (self.numbers.setdefault(value, len(self.numbers)),)
        return super().reducer_override(value)


def _input(number: int) -> Any:
    """Stand in a pickle for one of a task's inputs."""
    raise pickle.UnpicklingError(f"Only `unpack` has input {number}.")


def pack(value: Any) -> tuple[Opaque, list[Future]]:
    """Return ``value`` pickled without the futures inside it, and those futures."""
    packer = _Packer(file := io.BytesIO())
    packer.dump(value)
    return Opaque(file.getvalue()), list(packer.numbers)


class _Unpacker(pickle.Unpickler):
    inputs: Sequence[Any]

    def find_class(self, module: str, name: str) -> Any:
        found = super().find_class(module, name)
        return self.inputs.__getitem__ if found is _input else found


def unpack(call: Opaque, inputs: Sequence[Any]) -> Any:
    """Undo `pack`, with ``inputs`` in place of the futures."""
    unpacker = _Unpacker(io.BytesIO(call.open()))
    unpacker.inputs = inputs
    return unpacker.load()


class Submitted(NamedTuple):
    """A task that the scheduler has."""

    future: Future
    n_bytes: int  # of its arguments


class Backlog:
    """A stage's unfinished tasks. It keeps no future, so a result leaves its worker as soon as it has been used."""

    def __init__(self) -> None:
        self._sizes: dict[Key, int] = {}
        self._n_bytes = 0
        self._ended: SimpleQueue[tuple[Key, Future | None]] = SimpleQueue()

    def add(self, tasks: Sequence[Submitted]) -> list[Future]:
        """Count these tasks until they end, and return their futures."""
        for future, n_bytes in tasks:
            self._sizes[future.key] = n_bytes
            self._n_bytes += n_bytes
            future.add_done_callback(self._note_end)
        return [task.future for task in tasks]

    def _note_end(self, future: Future) -> None:
        self._ended.put((future.key, future if future.status in ("error", "cancelled") else None))

    def is_full(self, n_needed: int) -> bool:
        """Return whether the scheduler has as much as it should, given that the threads need so many tasks."""
        n_spare = len(self._sizes) - n_needed
        return n_spare >= _MOST_TASKS or (n_spare >= 0 and self._n_bytes >= _MOST_BYTES)

    def take_finished(self, wait: bool) -> list[Key]:
        """Return the tasks that have finished since the last call, or ``wait`` for one. Raise any task's error."""
        keys: list[Key] = []
        while not self._ended.empty() or (wait and not keys):
            key, failed = self._ended.get()
            if failed is not None:
                failed.result()
            self._n_bytes -= self._sizes.pop(key)
            keys.append(key)
        return keys
