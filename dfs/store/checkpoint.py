"""Finished tasks' results, kept so that a run can resume.

A run's folder is named by a hash of its data and settings, so no other run can use it. It holds one `.npz` file of
plain arrays per result, as `STAGE/NUMBER.npz`. A named tuple is saved field by field, with the name of its type.
"""

import io
import logging
import os
import re
import sys
import zipfile
from collections.abc import Mapping
from typing import NamedTuple, TypeAlias

import numpy as np

from dfs.store.locations import Location, PathLike, StorageOptions

logger = logging.getLogger(__name__)

Result: TypeAlias = "np.ndarray | float | NamedTuple"

_RESULT = re.compile(r"(?P<stage>[^/]+)/(?P<number>\d+)\.npz")


class Checkpoint:
    """The results of one run, in a local folder or at a URL."""

    def __init__(self, folder: PathLike, run: str, storage_options: StorageOptions = None) -> None:
        self._location = Location.of(folder, storage_options) / f"run-{run}"
        with self._location.explaining("write"):
            self._location.check_bucket()
            if self._location.is_local:
                os.makedirs(self._location.path, 0o700, exist_ok=True)  # Results hold rows of the data.
            found = self._location.files()
        self._numbers: dict[str, list[int]] = {}
        for match in filter(None, map(_RESULT.fullmatch, found)):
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

    def load(self, stage: str, number: int) -> Result:
        """Return a saved result, of the type that it had."""
        archive = io.BytesIO((self._location / f"{stage}/{number}.npz").read() or b"")
        with np.load(archive, allow_pickle=False) as saved:
            return _restored(saved, "result")

    def save(self, stage: str, number: int, value: Result) -> None:
        """Save a result. The archive's checksums expose a write that was cut short."""
        buffer = io.BytesIO()
        np.savez(buffer, allow_pickle=False, **_flattened(value, "result"))
        with self._location.explaining("write"):
            (self._location / f"{stage}/{number}.npz").write(buffer.getvalue())


def _flattened(value: Result, key: str) -> dict[str, np.ndarray]:
    if not isinstance(value, tuple):
        return {key: np.asarray(value)}
    arrays = {f"{key} type": np.array([type(value).__module__, type(value).__name__])}
    for name, part in value._asdict().items():
        if part is not None:
            arrays |= _flattened(part, f"{key}.{name}")
    return arrays


def _restored(saved: Mapping[str, np.ndarray], key: str) -> Result:
    if f"{key} type" not in saved:
        return saved[key][()]
    # Only named tuples of modules that are loaded already, so that a file cannot make anything else run.
    module, name = saved[f"{key} type"]
    kind = vars(sys.modules[module])[name]
    parts = {field: f"{key}.{field}" for field in getattr(kind, "_fields", ())}
    if not parts:
        raise ValueError(f"{name} is not a named tuple")
    return kind._make(_restored(saved, at) if at in saved or f"{at} type" in saved else None for at in parts.values())
