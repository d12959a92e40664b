"""Find out that an output cannot be written before a long run, not after it."""

import os
import tempfile
from collections.abc import Iterable
from pathlib import Path

from dfs.errors import DfsError
from dfs.storage.atomic import partial_name
from dfs.storage.locations import Location, PathLike, StorageOptions


def check_writable(
    destination: PathLike | None, inputs: Iterable[PathLike] = (), storage_options: StorageOptions = None
) -> None:
    """Refuse a destination that is a folder, is one of ``inputs``, or lies where no file can be made."""
    if destination is None:
        return
    location = Location.of(destination, storage_options)
    with location.explaining("write"):
        if not location.is_local:
            probe = partial_name(location.path)
            location.fs.pipe_file(probe, b"")
            location.fs.rm_file(probe)
            return
        path = Path(location.path)
        if path.is_dir():
            raise DfsError(f"{location} is a folder. Name a file to write to.")
        if path.is_file() and any(os.path.exists(other) and path.samefile(other) for other in inputs):
            raise DfsError(f"{location} is an input of this command, and would be lost. Name another output.")
        if path.is_file() or not path.exists():
            tempfile.TemporaryFile(dir=next(parent for parent in path.parents if parent.exists())).close()
