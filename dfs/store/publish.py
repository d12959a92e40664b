"""Putting a store in place only once it is complete, and never over anything but a store."""

import os
import re
import shutil
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

from dfs.errors import DfsError, some_of
from dfs.store.claim import claiming, is_claim
from dfs.store.description import ARRAY_NAME, METADATA, UNFINISHED, has_description
from dfs.store.locations import REQUESTS_AT_ONCE, Location
from dfs.store.outputs import inherit_access, partial_name

_OWN_ENTRY = re.compile(rf"{ARRAY_NAME.pattern}|{METADATA}|{UNFINISHED}(-[0-9a-f]+)?|\.DS_Store")

Build = Callable[[Location], bytes]


def check_destination(location: Location) -> None:
    """Refuse a destination unless it is free, an empty folder, or a dfs store with nothing else in it."""
    with location.explaining("write"):
        location.check_bucket()
        try:
            is_folder = location.fs.info(location.path)["type"] == "directory" or location.fs.isdir(location.path)
            entries = [os.path.basename(entry.rstrip("/")) for entry in location.fs.ls(location.path, detail=False)]
        except FileNotFoundError:
            return
    is_ours = any(entry.startswith(UNFINISHED) for entry in entries) or has_description(location)
    if not is_folder or (entries and not is_ours):
        raise DfsError(f"{location} exists and is not a dfs store, so it is left alone. Choose another output.")
    if foreign := [entry for entry in entries if not _OWN_ENTRY.fullmatch(entry)]:
        raise DfsError(f"Replacing the store {location} would delete {some_of(foreign)} inside it. Move that first.")


def publish(location: Location, build: Build) -> None:
    """Make a store. ``build`` writes its arrays at the place that it is given, and returns the group's metadata."""
    check_destination(location)
    with location.explaining("write"):
        if location.is_local:
            _publish_locally(Location(os.path.realpath(location.path)), build)
        elif has_description(location):
            _replace_remotely(location, build)
        else:
            _create_remotely(location, build)


def _publish_locally(location: Location, build: Build) -> None:
    building = Location(partial_name(location.path))
    with _removed_on_failure(building):
        os.makedirs(building.path, 0o700 if os.path.exists(location.path) else 0o777)
        _build(building, build)
        check_destination(location)
        with suppress(FileNotFoundError):
            inherit_access(location.path, building.path)
        _rename_over(building.path, location.path)


def _rename_over(new: str, final: str) -> None:
    old = partial_name(final)
    try:
        with suppress(FileNotFoundError):
            os.rename(final, old)
        os.rename(new, final)
    finally:
        if os.path.exists(old) and not os.path.exists(final):
            os.rename(old, final)
        shutil.rmtree(old, ignore_errors=True)


def _create_remotely(location: Location, build: Build) -> None:
    """Build a first store where it will stay, since object stores cannot rename."""
    with claiming(location) as claim:
        if has_description(location):
            raise DfsError(f"Another ingest has just written {location}. Ingest again to replace it.")
        check_destination(location)
        with _removed_on_failure(location, claim.is_held):
            _empty(location)
            _build(location, build, claim.confirm)


def _replace_remotely(location: Location, build: Build) -> None:
    """Copy a new store over the old. The new one stays, complete, at its own URL until the copy is whole."""
    new = Location(partial_name(location.path), location.options)

    def copy(destination: Location) -> bytes:
        def copy_file(name: str) -> None:
            (destination / name).make_folders()
            new.fs.cp_file((new / name).path, (destination / name).path)

        _each(copy_file, set(new.files()) - {METADATA})
        return new.fs.cat_file((new / METADATA).path)

    is_only_copy = False
    with _removed_on_failure(new, lambda: not is_only_copy):
        _build(new, build)
        with claiming(location) as claim:
            check_destination(location)
            (location / UNFINISHED).write(b"")
            is_only_copy = True
            _empty(location)
            _build(location, copy, claim.confirm)
    _remove(new)


def _build(location: Location, build: Build, confirm: Callable[[], None] = lambda: None) -> None:
    """Write the metadata last, since that is what makes a folder a store."""
    (location / UNFINISHED).write(b"")
    metadata = build(location)
    confirm()
    (location / METADATA).write(metadata)
    location.fs.rm_file((location / UNFINISHED).path)


@contextmanager
def _removed_on_failure(location: Location, may_remove: Callable[[], bool] = lambda: True) -> Iterator[None]:
    try:
        yield
    except BaseException:
        with suppress(Exception):
            if may_remove():
                _remove(location)
        raise


def _remove(location: Location) -> None:
    if location.is_local:
        shutil.rmtree(location.path)
        return
    _empty(location)
    with suppress(FileNotFoundError):
        location.fs.rm_file((location / UNFINISHED).path)


def _empty(location: Location) -> None:
    """Delete a remote store's files, but not the marks of work in progress. It stops being a store first."""
    names = {name for name in location.files() if name != UNFINISHED and not is_claim(name)}
    for group in (names & {METADATA}, names - {METADATA}):
        _each(lambda name: location.fs.rm_file((location / name).path), group)


def _each(action: Callable[[str], None], names: Iterable[str]) -> None:
    with ThreadPoolExecutor(REQUESTS_AT_ONCE) as pool:
        list(pool.map(action, names))
