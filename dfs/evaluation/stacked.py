"""Training, development and test tables as one source, so that every protocol is a choice of rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from dfs.engine.executor import Executor
from dfs.engine.source import Piece, Source
from dfs.planning.geometry import Index


@dataclass(eq=False)
class Stacked(Source):
    """Sources with the same columns, one below another."""

    parts: list[Source]

    def __post_init__(self) -> None:
        self._starts = np.cumsum([0, *(part.shape[0] for part in self.parts)])
        self.shape = (int(self._starts[-1]), self.parts[0].shape[1])
        self.dtype = np.result_type(*(part.dtype for part in self.parts))

    def _part_of(self, rows: Any) -> Any:
        return np.searchsorted(self._starts, rows, side="right") - 1

    def place(self, executor: Executor) -> Source:
        return Stacked([part.place(executor) for part in self.parts])

    def piece(self, rows: Index, columns: Index) -> Piece:
        rows = np.asarray(rows)
        part_of = self._part_of(rows)
        pieces = [self.parts[i].piece(rows[part_of == i] - self._starts[i], columns) for i in np.unique(part_of)]
        return Piece(_stack, (pieces, np.argsort(np.argsort(part_of, kind="stable")), self.dtype))

    @property
    def streams(self) -> bool:
        return all(part.streams for part in self.parts)

    def origin(self, row: int, column: int) -> tuple[int, int]:
        part = self._part_of(row)
        return self.parts[part].origin(row - int(self._starts[part]), column)


def _stack(pieces: list[Piece], order: np.ndarray, dtype: np.dtype) -> np.ndarray:
    return np.vstack([piece.load() for piece in pieces], dtype=dtype)[order]
