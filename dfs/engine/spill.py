"""Arrays that wait on disk between tasks, so that memory does not grow with their number.

Dask spills only once results fill 60% of a worker, which leaves a task less than its plan gave it. Workers of 750 MB
peak at 574 MB that way on a store of 640 MB, and at 388 MB this way (`python -m benchmarks.guest spilling`).
"""

import pickle
import tempfile
import weakref
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

_ALIGNMENT = 64


class Spilled:
    """A value whose arrays are in a file, which goes when this object does. Each process asks ``folder`` anew."""

    def __init__(self, value: Any, folder: Callable[[], Any]) -> None:
        buffers: list[pickle.PickleBuffer] = []
        self._outline, self._folder = pickle.dumps(value, protocol=5, buffer_callback=buffers.append), folder
        descriptor, self._path = tempfile.mkstemp(".block", "dfs-", folder())
        weakref.finalize(self, Path(self._path).unlink, missing_ok=True)
        self._places = []
        with open(descriptor, "wb") as file:
            for buffer in buffers:
                self._places.append(slice(start := file.tell(), start + file.write(buffer.raw())))
                file.write(bytes(_ALIGNMENT - file.tell() % _ALIGNMENT))

    def map(self) -> Any:
        """Return the value. Its pages enter this process's memory as they are used, and leave with it."""
        pages = np.memmap(self._path, mode="c") if self._places else np.empty(0)
        return pickle.loads(self._outline, buffers=[pages[place].data for place in self._places])

    def __reduce__(self) -> tuple[Any, ...]:
        return spill, (self.map(), self._folder)

    def __sizeof__(self) -> int:
        # Dask weighs this when it chooses between moving a task and moving its input.
        return len(self._outline) + sum(place.stop - place.start for place in self._places)


def spill(value: Any, folder: Callable[[], Any]) -> Any:
    """Move a value's arrays to disk. If that is full they stay in memory, as they do when Dask fails to spill."""
    if isinstance(value, np.ndarray) and not value.flags.forc:  # only contiguous arrays leave the pickle
        value = value.copy()
    try:
        return value if isinstance(value, Spilled) else Spilled(value, folder)
    except OSError:
        return value


def unspilled(value: Any) -> Any:
    """Return a value, whether or not it was spilled."""
    return value.map() if isinstance(value, Spilled) else value
