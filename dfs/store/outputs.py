"""Output files: checked before a long run, and put in place only once complete."""

import io
import os
import shutil
import tempfile
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from dfs.errors import DfsError
from dfs.store.locations import Location, PathLike, StorageOptions, suffixes, through_codec

_ZARR_METADATA = ("zarr.json", ".zarray")
_BINARY = (".h5", ".mat", ".npy", ".npz", ".parquet", ".pdf", ".pkl", ".xls", ".xlsx", ".zarr", ".zip", ".zst")


def partial_name(path: str) -> str:
    """Return a fresh name beside ``path`` for work in progress."""
    return f"{path}.partial-{uuid.uuid4().hex[:8]}"


@contextmanager
def atomic_output(destination: PathLike, mode: str = "w", storage_options: StorageOptions = None) -> Iterator[IO[Any]]:
    """Open a path or URL for writing, as UTF-8 text (``"w"``) or bytes (``"wb"``), compressed if its suffix says so.

    The file appears when the block ends without an error. Until then, whatever was there is untouched.
    """
    location = Location.of(destination, storage_options)
    with (
        location.explaining("write"),
        _renamed(location) if location.is_local else _uploaded(location) as path,
        open(path, "wb") as raw,
        through_codec(raw, str(location), "wb") as binary,
        binary if "b" in mode else io.TextIOWrapper(binary, encoding="utf-8", newline="") as file,
    ):
        yield file


@contextmanager
def _renamed(location: Location) -> Iterator[Path]:
    if os.path.exists(location.path) and not os.path.isfile(location.path):
        yield Path(location.path)  # A pipe or a device, such as /dev/stdout, must not be replaced.
        return
    final = Path(location.path).resolve()
    final.parent.mkdir(parents=True, exist_ok=True)
    partial = Path(partial_name(str(final)))
    try:
        yield partial
        if final.exists():
            shutil.copymode(final, partial)
        partial.replace(final)
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def _uploaded(location: Location) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="dfs-") as folder:
        path = Path(folder, "output")
        yield path
        location.fs.put_file(str(path), location.path)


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
