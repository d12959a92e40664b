"""Download the next piece of a table while the present one is worked on."""

from collections.abc import Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from dfs.data.source import Piece, RemotePiece
from dfs.numerics.geometry import SLAB

AHEAD_BYTES = SLAB * SLAB * 8  # a slab of the widest values


def is_remote(value: Any) -> bool:
    """Return whether this is a remote piece, or a tuple that holds one.

    A list of pieces does not count: its task reads them in turn, because they would not fit in memory together.
    """
    return isinstance(value, RemotePiece) or (isinstance(value, tuple) and any(map(is_remote, value)))


def reading_ahead(tasks: Sequence[tuple[Any, ...]]) -> Generator[tuple[Any, ...], None, None]:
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
    parts = [_started(part, reader) for part in value]
    return tuple(parts) if type(value) is tuple else type(value)(*parts)
