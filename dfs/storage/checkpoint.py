"""Finished tasks' results, kept so that a run can resume.

A run's folder is named by a hash of its data and settings, so no other run can use it. It holds one `.npz` file of
plain arrays per result, as `STAGE/NUMBER.npz`.
"""

import io
import logging
import re
import zipfile
from typing import Any

import numpy as np

from dfs.storage.locations import Location, PathLike, StorageOptions

logger = logging.getLogger(__name__)

_RESULT = re.compile(r"/(?P<stage>[^/]+)/(?P<number>\d+)\.npz$")


class Checkpoint:
    """The results of one run, in a local folder or at a URL."""

    def __init__(self, folder: PathLike, run: str, storage_options: StorageOptions = None) -> None:
        self._location = Location.of(folder, storage_options) / f"run-{run}"
        with self._location.explaining("write"):
            self._files = self._location.fs
            self._root = self._files._strip_protocol(self._location.path)
            self._files.makedirs(self._root, exist_ok=True)
            found = self._files.find(self._root)
        self._numbers: dict[str, list[int]] = {}
        for match in filter(None, map(_RESULT.search, found)):
            self._numbers.setdefault(match["stage"], []).append(int(match["number"]))
        if found:
            logger.info(f"Resuming from {len(found):,} saved results in {self._location}.")

    def __contains__(self, stage: str) -> bool:
        return stage in self._numbers

    def finished(self, stage: str) -> set[int]:
        """Return the numbers of the stage's results that are saved and whole."""
        return {number for number in self._numbers.get(stage, ()) if self._is_whole(stage, number)}

    def _is_whole(self, stage: str, number: int) -> bool:
        try:
            self.load(stage, number)
        except (zipfile.BadZipFile, ValueError, KeyError, EOFError, NotImplementedError, RuntimeError, OSError):
            return False  # it is simply computed again
        return True

    def load(self, stage: str, number: int) -> Any:
        """Return a saved array or tuple of arrays."""
        archive = io.BytesIO(self._files.cat_file(f"{self._root}/{stage}/{number}.npz"))
        with np.load(archive, allow_pickle=False) as saved:
            count = int(saved["count"])
            return saved["arr_0"] if count < 0 else tuple(saved[f"arr_{i}"] for i in range(count))

    def save(self, stage: str, number: int, value: Any) -> None:
        """Save an array or a tuple of arrays. The archive's checksums expose a write that was cut short."""
        arrays, count = (value, len(value)) if isinstance(value, tuple) else ((value,), -1)
        buffer = io.BytesIO()
        np.savez(buffer, *arrays, count=count, allow_pickle=False)
        with self._location.explaining("write"):
            self._files.makedirs(f"{self._root}/{stage}", exist_ok=True)
            self._files.pipe_file(f"{self._root}/{stage}/{number}.npz", buffer.getvalue())
