"""The training rows that a kernel model keeps, and squared distances to them, added up over blocks of columns."""

import io
import pickle
import zlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import cloudpickle
import numpy as np
from fsspec.spec import AbstractFileSystem, make_instance
from scipy import sparse

from dfs.credentials import public_options
from dfs.data.arrays import ArraySource
from dfs.data.source import Piece, Source, View
from dfs.engine.blocks import fetch, gather
from dfs.engine.executor import Executor, Handle
from dfs.engine.placement import place
from dfs.engine.table import scaled_piece
from dfs.errors import DfsError, without_credentials
from dfs.numerics import blas
from dfs.numerics.distances import squared_distances, squared_norms
from dfs.numerics.geometry import batches
from dfs.numerics.moments import Scaling
from dfs.projections.base import in_memory
from dfs.projections.msklpda.plan import column_blocks, row_blocks, task_memory
from dfs.store.locations import Location, StorageOptions


@dataclass(frozen=True, eq=False)
class Landmarks:
    """Raw training rows, independent of any executor: a copy, or else the training input and their checksums."""

    source: Source
    checksums: list[int] | None = None
    lacks_secrets: bool = False

    def __reduce__(self) -> tuple[Any, ...]:
        if self.checksums is None:
            return Landmarks, (self.source,)
        return Landmarks, (_with_options(self.source, public_options), self.checksums, True)

    def __deepcopy__(self, memo: dict[int, Any]) -> "Landmarks":
        return self

    def opened_with(self, given: StorageOptions) -> "Landmarks":
        """Return the landmarks with these storage options in place of those that a pickle left out."""
        if not (self.lacks_secrets and given):
            return self
        return Landmarks(_with_options(self.source, lambda options: {**options, **given}), self.checksums)

    @classmethod
    def keep(
        cls, executor: Executor, original: Source, placed: Source, rows: np.ndarray, copy: bool
    ) -> tuple["Landmarks", Source]:
        """Return some rows of a table for keeping, and as a source that this executor's tasks read cheaply."""
        view = _gathered(executor, View(placed, rows, None))
        if in_memory(original):
            return cls(ArraySource(_copy_rows(original, rows))), view
        if copy:
            return cls(ArraySource(fetch(executor, [_pieces(view)], np.empty(view.shape, view.dtype)))), view
        return cls(View(original, rows, None), _checksums(executor, view)), view

    def place(self, executor: Executor) -> Source:
        """Return the rows, as they were in training, for this executor's tasks."""
        if self.checksums is None:
            return place(executor, self.source)
        remedy = "Put the training data back, or fit again; with copy_landmarks=True the model keeps its own copy."
        try:
            placed = _gathered(executor, place(executor, self.source))
            checksums = _checksums(executor, placed)
        except (OSError, ValueError, RuntimeError) as error:
            raise DfsError(f"This model needs its training data, and cannot read it ({error}). {remedy}") from error
        if checksums != self.checksums:
            raise DfsError(f"This model needs its training data, which has changed since the fit. {remedy}")
        return placed


def _with_options(source: Source, change: Callable[[Mapping[str, Any]], dict[str, Any]]) -> Source:
    """Return a copy of a source in which the options of every remote storage, however deep, are changed."""

    class Copier(cloudpickle.Pickler):
        def reducer_override(self, value: Any) -> Any:
            if isinstance(value, Location) and not value.is_local:
                return Location, (without_credentials(value.path), change(value.options))
            if isinstance(value, AbstractFileSystem) and not getattr(value, "local_file", False):
                return make_instance, (type(value), value.storage_args, change(value.storage_options))
            return super().reducer_override(value)

    Copier(file := io.BytesIO()).dump(source)
    return pickle.loads(file.getvalue())


def _gathered(executor: Executor, rows: Source) -> Source:
    """Read rows that are scattered over a taller table once, since each reading costs a pass over all of it."""
    is_scattered = isinstance(rows, View) and rows.shape[0] < rows.base.shape[0]
    return gather(executor, rows.piece, rows.shape, rows.dtype) if is_scattered else rows


def _copy_rows(source: Any, rows: np.ndarray) -> np.ndarray | sparse.sparray:
    return _copy_rows(source.base, np.asarray(source.rows)[rows]) if isinstance(source, View) else source.array[rows]


def _pieces(source: Source) -> list[Piece]:
    return [source.piece(range(source.shape[0]), columns) for columns in column_blocks(source.shape[1])]


def _checksum(piece: Piece) -> np.ndarray:
    return np.array(zlib.crc32(np.ascontiguousarray(piece.load()).data))


def _checksums(executor: Executor, source: Source) -> list[int]:
    return [int(value) for value in executor.map("checksums", _checksum, [(piece,) for piece in _pieces(source)])]


def _row_products(piece: Piece) -> np.ndarray:
    return blas.products(piece.load(), of_rows=True)


def distances_within(executor: Executor, landmarks: Source, scaling: Scaling) -> np.ndarray:
    """Return the squared distances between the landmarks, on the client."""
    rows = range(landmarks.shape[0])
    tasks = [(scaled_piece(landmarks, scaling, rows, columns),) for columns in column_blocks(landmarks.shape[1])]
    (handle,) = executor.accumulate("distances", _row_products, [tasks])
    products = blas.symmetric(executor.get(handle))
    norms = products.diagonal().copy()
    return squared_distances(products, norms, norms)


def _distances(rows: Piece, landmarks: Piece) -> np.ndarray:
    Z, L = rows.load(), landmarks.load()
    return squared_distances(Z @ L.T, squared_norms(Z), squared_norms(L))


def distances_to(
    executor: Executor, source: Source, landmarks: Source, scaling: Scaling
) -> Iterator[list[tuple[range, Handle]]]:
    """Yield blocks of rows with their squared distances to the landmarks, a few at a time so that memory is bounded.

    Each batch but the last has 2^k blocks, so results folded within and then over batches do not depend on k.
    """
    blocks = column_blocks(source.shape[1])
    theirs = [scaled_piece(landmarks, scaling, range(landmarks.shape[0]), columns) for columns in blocks]
    fitting = executor.memory // (4 * task_memory(*source.shape, landmarks.shape[0], with_sums=False))
    size = 2 << max(0, min(executor.n_threads - 1, fitting)).bit_length()
    for batch in batches(row_blocks(source.shape[0]), size):
        groups = [
            [
                (scaled_piece(source, scaling, rows, columns), piece)
                for columns, piece in zip(blocks, theirs, strict=True)
            ]
            for rows in batch
        ]
        yield list(zip(batch, executor.accumulate("distances", _distances, groups), strict=True))
