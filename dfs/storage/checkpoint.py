"""Finished tasks' results, kept so that a run can resume.

A run's folder is named by a hash of its data and settings, so no other run can use it. It holds one `.npz` file of
plain arrays per result, as `STAGE/NUMBER.npz`.
"""

import io
import logging
import zipfile
from typing import Any

import numpy as np

from dfs.storage.locations import Location, PathLike, StorageOptions

logger = logging.getLogger(__name__)


class Checkpoint:
    """The results of one run, in a local folder or at a URL."""

    def __init__(self, folder: PathLike, run: str, storage_options: StorageOptions = None) -> None:
        self._location = Location.of(folder, storage_options) / f"run-{run}"
        with self._location.explaining("write"):
            self._files = self._location.fs
            self._root = self._files._strip_protocol(self._location.path)
            self._files.makedirs(self._root, exist_ok=True)
            self._found = self._files.find(self._root)
        if self._found:
            logger.info(f"Resuming from {len(self._found):,} saved results in {self._location}.")

    def finished(self, stage: str) -> set[int]:
        """Return the numbers of the stage's results that are saved and whole."""
        prefix = f"{self._root}/{stage}/"
        paths = (path for path in self._found if path.startswith(prefix) and path.endswith(".npz"))
        return {int(number) for path in paths if (number := path[len(prefix) : -4]).isdigit() and self._is_whole(path)}

    def _is_whole(self, path: str) -> bool:
        try:
            self._read(path)
        except (zipfile.BadZipFile, ValueError, KeyError, EOFError, NotImplementedError, RuntimeError, OSError):
            return False  # it is simply computed again
        return True

    def _read(self, path: str) -> Any:
        with np.load(io.BytesIO(self._files.cat_file(path)), allow_pickle=False) as saved:
            count = int(saved["count"])
            return saved["arr_0"] if count < 0 else tuple(saved[f"arr_{i}"] for i in range(count))

    def load(self, stage: str, number: int) -> Any:
        """Return a saved array or tuple of arrays."""
        return self._read(f"{self._root}/{stage}/{number}.npz")

    def save(self, stage: str, number: int, value: Any) -> None:
        """Save an array or a tuple of arrays. The archive's checksums expose a write that was cut short."""
        arrays, count = (value, len(value)) if isinstance(value, tuple) else ((value,), -1)
        buffer = io.BytesIO()
        np.savez(buffer, *arrays, count=count, allow_pickle=False)
        with self._location.explaining("write"):
            self._files.makedirs(f"{self._root}/{stage}", exist_ok=True)
            self._files.pipe_file(f"{self._root}/{stage}/{number}.npz", buffer.getvalue())
