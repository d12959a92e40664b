"""What this process may use of its machine: memory, and the threads of BLAS."""

import ctypes
import os
import platform
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from functools import cache
from pathlib import Path

import numpy as np
import psutil
from threadpoolctl import ThreadpoolController

from dfs.errors import DfsError, readable_size

_USABLE_SHARE = 0.7
_LEAST_THREADED_VALUES = 2**20
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_lock = threading.Lock()
_users = 0
_original: list[int] = []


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


@cache
def _libraries() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  # loads SciPy's own BLAS, so that the controller finds it

    return ThreadpoolController().select(user_api="blas")


def _set_threads(counts: list[int]) -> None:
    # threadpoolctl lets only one thread set OpenBLAS's limit, until that thread leaves a `limit` context.
    with _libraries().select(user_api=[]).limit():
        for library, count in zip(_libraries().lib_controllers, counts, strict=True):
            library.set_num_threads(count)


@contextmanager
def single_blas_thread() -> Iterator[None]:
    """Limit BLAS to one thread: tasks already fill the cores, and rounding then cannot depend on their number.

    The limit may be process-wide, so the last of overlapping users lifts it.
    """
    global _users
    with _lock:
        counts = [library.num_threads for library in _libraries().lib_controllers]
        if not _users:
            _original[:] = counts
        if any(count != 1 for count in counts):
            _set_threads([1] * len(counts))
        _users += 1
    try:
        yield
    finally:
        with _lock:
            _users -= 1
            if not _users:
                _set_threads(_original)


def threads_for(matrix: np.ndarray) -> AbstractContextManager[None]:
    """Return the context for the client's work on a matrix. On a small one, BLAS's threads would mostly wait."""
    return single_blas_thread() if matrix.size < _LEAST_THREADED_VALUES else nullcontext()
