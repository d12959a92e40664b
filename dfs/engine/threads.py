"""Keep BLAS on one thread: tasks already fill the cores, and rounding then cannot depend on their number."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from threadpoolctl import ThreadpoolController

_lock = threading.Lock()
_users = 0
_original: list[int] = []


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
    """Limit BLAS to one thread. The limit may be process-wide, so the last of overlapping users lifts it."""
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
