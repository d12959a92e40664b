"""Wait for storage that is away for a moment.

Dask's own ``retries`` come without a pause, so they would all be spent within one outage, and threads have none.
"""

import errno
import threading
from collections.abc import Callable
from typing import Any, TypeVar

T = TypeVar("T")

PAUSES = (0.1, 0.4, 1.5, 3.0, 5.0, 5.0, 10.0)  # seconds
_LASTING = (FileNotFoundError, FileExistsError, PermissionError, IsADirectoryError, NotADirectoryError)
_PASSING = {None, errno.EIO, errno.ESTALE, errno.EAGAIN, errno.EBUSY, errno.ENETUNREACH, errno.EHOSTUNREACH}
_GAVE_UP = f"It was tried {len(PAUSES) + 1} times in {sum(PAUSES):g} s."


def may_pass(error: BaseException) -> bool:
    """Return whether the same read might succeed a moment later."""
    if not isinstance(error, OSError) or isinstance(error, _LASTING):
        return False
    return isinstance(error, ConnectionError | TimeoutError) or error.errno in _PASSING


def retried(function: Callable[..., T], *arguments: Any, stop: threading.Event | None = None) -> T:
    """Call ``function``, again after each failure that may pass, unless the run is told to ``stop``."""
    pauses, stop = iter(PAUSES), stop or threading.Event()
    while True:
        try:
            return function(*arguments)
        except OSError as error:
            if not may_pass(error) or _GAVE_UP in getattr(error, "__notes__", ()):  # by a run within this task
                raise
            if (pause := next(pauses, None)) is None or stop.wait(pause):
                error.add_note(_GAVE_UP)
                raise
