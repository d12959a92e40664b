"""Work in this process: its memory, and the settings of BLAS and malloc, which are put back afterwards."""

import ctypes
import platform
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from functools import cache

import numpy as np
import psutil
from threadpoolctl import ThreadpoolController

from dfs.engine.limits import Memory, local_limits
from dfs.errors import DfsError, readable_size

_LEAST_THREADED_VALUES = 2**20
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_REUSING = {_M_TRIM_THRESHOLD: 32 * 2**20, _M_MMAP_THRESHOLD: 16 * 2**20}
_lock = threading.Lock()
_users = _reusers = 0
_original: list[int] = []


def require_local_memory(n_bytes: int, what: str, remedy: str, memory: Memory = None) -> None:
    """Refuse work that must be done in this process and does not fit."""
    if n_bytes > (usable := local_limits(memory=memory).memory):
        raise DfsError(
            f"{what} needs {readable_size(n_bytes)} of memory on this machine, where this run has "
            f"{readable_size(usable)}. {remedy}"
        )


@cache
def _startup_thresholds() -> dict[int, int]:
    """Return glibc's thresholds if this process was started with fixed ones, which can then be put back exactly."""
    environment = psutil.Process().environ() if platform.libc_ver()[0] == "glibc" else {}
    with suppress(KeyError, ValueError):
        return {
            _M_TRIM_THRESHOLD: int(environment["MALLOC_TRIM_THRESHOLD_"]),
            _M_MMAP_THRESHOLD: int(environment.get("MALLOC_MMAP_THRESHOLD_", 128 * 2**10)),
        }
    return {}


def _set_thresholds(thresholds: dict[int, int]) -> None:
    for parameter, value in thresholds.items():
        _libc().mallopt(parameter, value)


@cache
def _libc() -> ctypes.CDLL:
    return ctypes.CDLL(None)


@contextmanager
def reusing_freed_memory() -> Iterator[None]:
    """Let a worker reuse its tiles' memory, until the last of overlapping users leaves.

    Dask's nanny starts workers with a variable under which glibc maps every array afresh. The page faults then take
    longer than the arithmetic. The thresholds used here are among those that glibc otherwise reaches by itself.
    """
    global _reusers
    with _lock:
        _set_thresholds({parameter: _REUSING[parameter] for parameter in _startup_thresholds()})
        _reusers += 1
    try:
        yield
    finally:
        with _lock:
            _reusers -= 1
            if not _reusers:
                _set_thresholds(_startup_thresholds())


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
