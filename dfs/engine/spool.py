"""Arrays that wait on disk between tasks, so that memory does not grow with their number."""

import tempfile
import weakref
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np


class Spooled:
    """An array in a file of its own, which goes when this object does. ``folder`` is asked in each process anew."""

    def __init__(self, values: np.ndarray, folder: Callable[[], Any]) -> None:
        self._shape, self._dtype, self._n_bytes, self._folder = values.shape, values.dtype, values.nbytes, folder
        descriptor, self._path = tempfile.mkstemp(".block", "dfs-", folder())
        weakref.finalize(self, Path(self._path).unlink, missing_ok=True)
        with open(descriptor, "wb") as file:
            file.write(np.ascontiguousarray(values).data)

    def map(self) -> np.ndarray:
        """Return the values, whose pages leave this process's memory again with the array."""
        return np.asarray(np.memmap(self._path, self._dtype, "r", shape=self._shape))

    def __reduce__(self) -> tuple[Any, ...]:
        return spool, (self.map(), self._folder)

    def __sizeof__(self) -> int:
        return self._n_bytes  # Dask weighs this when it chooses between moving a task and moving its input


def spool(values: np.ndarray, folder: Callable[[], Any]) -> Spooled | np.ndarray:
    """Move an array to disk. If the disk is full it stays in memory, as it does when Dask fails to spill."""
    try:
        return Spooled(values, folder)
    except OSError:
        return values


def unspooled(block: Any) -> Any:
    """Return a block's values, whether or not it was spooled."""
    return block.map() if isinstance(block, Spooled) else block
