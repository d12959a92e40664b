"""Putting a store in place only once it is complete, and never over anything but a store."""

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from dfs.errors import DfsError, some_of
from dfs.store.locations import Location
from dfs.store.outputs import partial_name
from dfs.store.reader import METADATA, UNFINISHED, is_store

_OWN_ENTRY = re.compile(rf"X|y|y_\d+|feature_names|sample_ids|groups|{METADATA}|{UNFINISHED}|\.DS_Store")


def check_destination(location: Location) -> None:
    """Refuse a destination unless it is free, an empty folder, or a dfs store with nothing else in it."""
    with location.explaining("write"):
        if not location.fs.exists(location.path):
            return
        is_folder = location.fs.isdir(location.path)
        entries = [os.path.basename(entry.rstrip("/")) for entry in location.fs.ls(location.path, detail=False)]
    if not is_folder or (entries and UNFINISHED not in entries and not is_store(location.path, location.options)):
        raise DfsError(f"{location} exists and is not a dfs store, so it is left alone. Choose another output.")
    if foreign := [entry for entry in entries if not _OWN_ENTRY.fullmatch(entry)]:
        raise DfsError(f"Replacing the store {location} would delete {some_of(foreign)} inside it. Move that first.")


@contextmanager
def publishing(location: Location) -> Iterator[Location]:
    """Yield the place at which to build a store, which becomes ``location`` if the block succeeds."""
    check_destination(location)
    fs = location.fs
    if location.is_local:
        location = Location(os.path.realpath(location.path))
    # Object stores cannot rename, so a first store is built where it will stay. Its metadata is written last.
    in_place = not location.is_local and not is_store(location.path, location.options)
    building = location if in_place else Location(partial_name(location.path), location.options)
    with location.explaining("write"):
        try:
            if location.is_local:
                os.makedirs(building.path)
            elif fs.exists(building.path):
                _remove(building)
            fs.pipe_file((building / UNFINISHED).path, b"")
            yield building
            fs.rm_file((building / UNFINISHED).path)
            check_destination(location)
        except BaseException:
            with suppress(Exception):
                _remove(building)
            raise
        if location.is_local:
            _rename_over(building.path, location.path)
        elif not in_place:
            _copy_over(building, location)


def _remove(location: Location) -> None:
    if location.is_local:
        shutil.rmtree(location.path)
    else:
        location.fs.rm(location.fs.find(location.path))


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


def _copy_over(new: Location, final: Location) -> None:
    """Replace a remote store. The complete new one stays at its own URL until the copy is whole."""
    fs = final.fs
    source, target = fs._strip_protocol(new.path), fs._strip_protocol(final.path)
    fs.pipe_file(f"{target}/{UNFINISHED}", b"")
    fs.rm_file(f"{target}/{METADATA}")
    fs.rm([key for key in fs.find(target) if not key.endswith(UNFINISHED)])
    keys = [key for key in fs.find(source) if key != f"{source}/{METADATA}"]
    fs.copy(keys, [target + key.removeprefix(source) for key in keys], on_error="raise")
    fs.cp_file(f"{source}/{METADATA}", f"{target}/{METADATA}")
    fs.rm_file(f"{target}/{UNFINISHED}")
    _remove(new)
