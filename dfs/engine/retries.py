"""Wait for storage that is away for a moment.

Dask's own ``retries`` come without a pause, so they would all be spent within one outage, and threads have none.
"""

import threading
from collections.abc import Callable
from typing import Any, TypeVar

from dfs.store import faults

T = TypeVar("T")

PAUSES = (0.1, 0.4, 1.5, 3.0, 5.0, 5.0, 10.0)  # seconds
_GAVE_UP = f"It was tried {len(PAUSES) + 1} times in {sum(PAUSES):g} s."


def may_pass(error: BaseException) -> bool:
    """Return whether the same read might succeed a moment later."""
    if isinstance(error, faults.Unreachable):
        return not isinstance(error, faults.Unseen)
    return isinstance(error, OSError) and faults.may_pass(error)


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
