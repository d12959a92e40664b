"""This process's memory."""

import ctypes
import os
import platform
from contextlib import suppress
from functools import cache
from pathlib import Path

import psutil

from dfs.errors import DfsError, readable_size

_USABLE_SHARE = 0.7
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


@cache
def usable_memory() -> int:
    """Return the bytes that a run may take of this machine, or of its container."""
    total = psutil.virtual_memory().total
    with suppress(OSError, ValueError):  # there is no container, or it has no limit
        total = min(total, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return int(_USABLE_SHARE * total)


def require_local_memory(n_bytes: int, what: str, remedy: str) -> None:
    """Refuse work that must be done in this process and does not fit."""
    if n_bytes > usable_memory():
        raise DfsError(
            f"{what} needs {readable_size(n_bytes)} of memory on this machine, which has "
            f"{readable_size(usable_memory())} to spare. {remedy}"
        )


@cache
def reuse_freed_memory() -> None:
    """Let this process reuse its tiles' memory.

    Dask's nanny sets a variable, for its workers and its own process, under which glibc maps every array afresh. The
    page faults then take longer than the arithmetic. These thresholds are among those that glibc reaches by itself.
    """
    if "MALLOC_TRIM_THRESHOLD_" in os.environ and platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, 16 * 2**20)
        libc.mallopt(_M_TRIM_THRESHOLD, 32 * 2**20)
