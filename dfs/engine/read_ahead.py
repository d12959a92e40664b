"""Download the next piece of a table while the present one is worked on."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from dfs.data.source import Piece, RemotePiece
from dfs.numerics.geometry import SLAB

AHEAD_BYTES = SLAB * SLAB * 8  # a slab of the widest values


def is_remote(value: Any) -> bool:
    """Return whether a piece, or a tuple of arguments, waits for a network. Lists are read bit by bit, so left out."""
    return isinstance(value, RemotePiece) or (isinstance(value, tuple) and any(map(is_remote, value)))


def reading_ahead(tasks: Sequence[tuple[Any, ...]]) -> Iterator[tuple[Any, ...]]:
    """Yield each task's arguments, once the downloads of the next are under way."""
    with ThreadPoolExecutor(1, "dfs-read-ahead") as reader:
        started = [_started(tasks[0], reader)]
        for task in tasks[1:]:
            started.append(_started(task, reader))
            yield started.pop(0)  # keeps no reference, so that at most two tasks' values are held
        yield started.pop()


def _started(value: Any, reader: ThreadPoolExecutor) -> Any:
    if isinstance(value, RemotePiece):
        return Piece(reader.submit(value.as_stored).result, ())
    if not is_remote(value):
        return value
    return getattr(value, "_make", tuple)(_started(part, reader) for part in value)
