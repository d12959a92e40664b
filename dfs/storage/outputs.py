"""Find out that an output cannot be written before a long run, not after it."""

import os
import tempfile
from collections.abc import Sequence
from pathlib import Path

from dfs.errors import DfsError
from dfs.storage.atomic import partial_name
from dfs.storage.locations import Location, PathLike, StorageOptions, suffixes

_ZARR_METADATA = ("zarr.json", ".zarray")
_BINARY = (".h5", ".mat", ".npy", ".npz", ".parquet", ".pdf", ".pkl", ".xls", ".xlsx", ".zarr", ".zip", ".zst")


def check_harmless(location: Location, inputs: Sequence[PathLike | None]) -> None:
    """Refuse a destination that is one of ``inputs``, or lies inside one or inside any store."""
    if any(location.is_same(Location.of(path)) for path in inputs if path):
        raise DfsError(f"{location} is an input, and would be lost. Name another output.")
    if location.is_local:
        above = [Location(str(parent)) for parent in Path(location.path).resolve().parents]
        holders = [folder for folder in above if any(os.path.exists((folder / name).path) for name in _ZARR_METADATA)]
    else:
        holders = [
            given for path in inputs if path and location.path.startswith(f"{(given := Location.of(path)).path}/")
        ]
    if holders:
        raise DfsError(f"{location} lies inside {holders[-1]}, which it could damage. Name an output outside it.")


def check_writable(
    destination: PathLike | None, inputs: Sequence[PathLike | None] = (), storage_options: StorageOptions = None
) -> None:
    """Refuse a destination for text that would do harm, names another format, is a folder, or cannot be made."""
    if destination is None:
        return
    location = Location.of(destination, storage_options)
    check_harmless(location, inputs)
    if (suffix := suffixes(str(location))[0]) in _BINARY:
        raise DfsError(f"{location} would hold text, not {suffix}. Change its suffix; .gz, .bz2 or .xz compresses it.")
    with location.explaining("write"):
        if not location.is_local:
            probe = partial_name(location.path)
            location.fs.pipe_file(probe, b"")
            location.fs.rm_file(probe)
            return
        path = Path(location.path)
        if path.is_dir():
            raise DfsError(f"{location} is a folder. Name a file to write to.")
        if path.is_file() or not path.exists():
            tempfile.TemporaryFile(dir=next(parent for parent in path.parents if parent.exists())).close()
