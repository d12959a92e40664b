"""One writer at a time in a folder of an object store, which has neither locks nor renames.

A writer puts a file of its own there and then lists the folder. Of two that do so at once, at least one sees the other,
and steps back. A writer renews its file while it works, so that of a killed one can be told by its age.
"""

import os
import random
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from dfs.errors import DfsError
from dfs.store.description import UNFINISHED
from dfs.store.locations import Location

LEASE = 30.0  # seconds after which a claim that was not renewed is void


def is_claim(name: str) -> bool:
    return name.startswith(f"{UNFINISHED}-")


class Claim:
    """The right to write in ``folder``."""

    def __init__(self, folder: Location) -> None:
        self.folder = folder
        self.file = folder / f"{UNFINISHED}-{uuid.uuid4().hex}"

    def take(self) -> None:
        """Wait until no other writer is at work, but no longer than it takes a killed one's claim to lapse."""
        deadline = time.monotonic() + 1.5 * LEASE
        while not self._attempt():
            self.release()
            if time.monotonic() > deadline:
                raise DfsError(f"Another ingest is writing {self.folder}. Wait for it, or name another output.")
            time.sleep(random.uniform(0, LEASE / 15))

    def _attempt(self) -> bool:
        self.file.write(b"")
        fs, ages = self.folder.fs, []
        for other in fs.ls(self.folder.path, detail=False):
            if is_claim(os.path.basename(other)) and not self.file.path.endswith(os.path.basename(other)):
                with suppress(FileNotFoundError):
                    # Both times are the server's, so the writers' clocks do not matter.
                    ages.append(age := (fs.modified(self.file.path) - fs.modified(other)).total_seconds())
                    if age > LEASE:
                        fs.rm_file(other)
        return all(age > LEASE for age in ages)

    def is_held(self) -> bool:
        return self.file.fs.exists(self.file.path)

    def confirm(self) -> None:
        """Refuse to go on if this process stalled for so long that another one took over."""
        if not self.is_held():
            raise DfsError(f"Another ingest took over {self.folder} while this one was stalled. Ingest the data again.")

    def renew_until(self, done: threading.Event) -> None:
        while not done.wait(LEASE / 6):
            with suppress(Exception):  # The next renewal may get through, and `confirm` has the last word.
                if self.is_held():
                    self.file.write(b"")

    def release(self) -> None:
        with suppress(FileNotFoundError):
            self.file.fs.rm_file(self.file.path)


@contextmanager
def claiming(folder: Location) -> Iterator[Claim]:
    """Hold the claim on a folder within the block."""
    claim, done = Claim(folder), threading.Event()
    renewer = threading.Thread(target=claim.renew_until, args=(done,), daemon=True)
    try:
        claim.take()
        renewer.start()
        yield claim
    finally:
        done.set()
        if renewer.is_alive():
            renewer.join()
        claim.release()
