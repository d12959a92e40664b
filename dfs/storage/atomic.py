"""Output files that appear only once complete."""

import io
import os
import shutil
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from dfs.storage.locations import Location, PathLike, StorageOptions, through_codec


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
