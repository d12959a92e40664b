"""Output files: checked before a long run, and put in place only once complete."""

import io
import os
import re
import stat
import tempfile
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from dfs.errors import DfsError
from dfs.store.locations import ZARR_FILES, Location, PathLike, StorageOptions, suffixes, through_codec

_COMPANIONS = {".bed": r"\.(fam|bim)$", ".mtx": r"(barcodes|features|genes)\.tsv(\.gz)?$"}
_FOLDER_PARTS = rf"{_COMPANIONS['.mtx']}|matrix\.mtx(\.gz)?$|\.(parquet|pq)$"
_BINARY = (".h5", ".h5ad", ".mat", ".npy", ".npz", ".parquet", ".pdf", ".pkl", ".xls", ".xlsx", ".zarr", ".zip", ".zst")


def partial_name(path: str) -> str:
    """Return a fresh name beside ``path`` for work in progress."""
    return f"{path}.partial-{uuid.uuid4().hex[:8]}"


def inherit_access(old: str, new: str) -> None:
    """Give a new file or folder the group and mode of the one that it replaces."""
    before = os.stat(old)
    mode = stat.S_IMODE(before.st_mode)
    if os.stat(new).st_gid != before.st_gid:
        try:
            os.chown(new, -1, before.st_gid)
        except PermissionError:
            mode &= ~stat.S_IRWXG  # Another group must not gain what the old one had.
    os.chmod(new, mode)


@contextmanager
def atomic_output(destination: PathLike, mode: str = "w", storage_options: StorageOptions = None) -> Iterator[IO[Any]]:
    """Open a path or URL for writing, as UTF-8 text (``"w"``) or bytes (``"wb"``), compressed if its suffix says so.

    The file appears when the block ends without an error. Until then, whatever was there is untouched.
    """
    location = Location.of(destination, storage_options)
    with (
        atomic_path(location) as path,
        open(path, "wb") as raw,
        through_codec(raw, str(location), "wb") as binary,
        binary if "b" in mode else io.TextIOWrapper(binary, encoding="utf-8", newline="") as file,
    ):
        yield file


@contextmanager
def atomic_path(location: Location) -> Iterator[Path]:
    """Yield a local path to write to, whose file becomes ``location`` when the block ends without an error."""
    with location.explaining("write"), _renamed(location) if location.is_local else _uploaded(location) as path:
        yield path


@contextmanager
def _renamed(location: Location) -> Iterator[Path]:
    if os.path.exists(location.path) and not os.path.isfile(location.path):
        yield Path(location.path)  # A pipe or a device, such as /dev/stdout, must not be replaced.
        return
    final = Path(location.path).resolve()
    final.parent.mkdir(parents=True, exist_ok=True)
    partial = Path(partial_name(str(final)))
    try:
        partial.touch(0o600 if final.exists() else 0o666, exist_ok=False)
        yield partial
        if final.exists():
            inherit_access(str(final), str(partial))
        partial.replace(final)
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def _uploaded(location: Location) -> Iterator[Path]:
    location.check_bucket()
    with tempfile.TemporaryDirectory(prefix="dfs-") as folder:
        path = Path(folder, "output")
        yield path
        location.make_folders()
        location.fs.put_file(str(path), location.path)


def check_harmless(location: Location, inputs: Sequence[PathLike | None]) -> None:
    """Refuse a destination that is one of ``inputs``, holds one, or lies inside any zarr store."""
    given = [Location.of(path) for path in inputs if path]
    if any(location.is_same(each) or _is_read_with(location, each) for each in given):
        raise DfsError(f"{location} is an input, and would be lost. Name another output.")
    if held := [each for each in given if each.is_within(location)]:
        raise DfsError(f"{location} holds the input {held[0]}, which would be lost. Name another output.")
    with location.explaining("write"):
        holders = [folder for folder in location.parents if _is_zarr(folder)]
    if holders:
        raise DfsError(f"{location} lies inside {holders[-1]}, which it could damage. Name an output outside it.")


def _is_read_with(location: Location, given: Location) -> bool:
    """Tell whether a file is one of an input folder's, or one that describes the .bed or .mtx file beside it."""
    name, given_name = os.path.basename(location.path), os.path.basename(given.path)
    if location.is_same(given.beside(name)) and (pattern := _COMPANIONS.get(suffixes(given_name)[0])):
        return bool(re.search(pattern, name)) and location.fs.exists(location.path)
    is_table = re.search(_FOLDER_PARTS, name) is not None
    return is_table and location.is_within(given) and location.fs.exists(location.path)


def _is_zarr(folder: Location) -> bool:
    with suppress(PermissionError):  # The keys may open only a folder below it.
        return any(folder.fs.exists((folder / name).path) for name in ZARR_FILES)
    return False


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
            location.check_bucket()
            probe = Location(partial_name(location.path), location.options)
            probe.write(b"")
            probe.fs.rm_file(probe.path)
            return
        path = Path(location.path)
        if path.is_dir():
            raise DfsError(f"{location} is a folder. Name a file to write to.")
        if path.is_file() or not path.exists():
            tempfile.TemporaryFile(dir=next(parent for parent in path.parents if parent.exists())).close()
