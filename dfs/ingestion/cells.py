"""Blocks of lines cut into one long array of cells, which costs the same however wide the table is."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dfs.ingestion.text_file import Line, TextFile


@dataclass(frozen=True)
class Cells:
    """Row r came from ``lines[r]`` and owns ``texts[starts[r]:starts[r + 1]]``; ``columns`` places each text."""

    texts: pa.StringArray
    columns: np.ndarray
    starts: np.ndarray
    lines: Sequence[int]
    unquote: Callable[[str], str] = str

    @classmethod
    def dense(cls, texts: pa.StringArray, block: list[Line], unquote: Callable[[str], str] = str) -> "Cells":
        width = len(texts) // len(block)
        columns = np.tile(np.arange(width), len(block))
        return cls(texts, columns, np.arange(len(block) + 1) * width, [number for number, _ in block], unquote)

    def line_of(self, cell: int) -> int:
        return self.lines[int(np.searchsorted(self.starts, cell, side="right")) - 1]

    def text_of(self, cell: int) -> str:
        return self.unquote(self.texts[cell].as_py()).strip()


def split_quickly(block: list[Line], separator: str, width: int, quotes: str) -> pa.StringArray | None:
    """Cut at every separator, leaving quotes on. Return None unless that is certain to be right."""
    lines = pa.array([text for _, text in block], pa.string())
    if separator == " ":
        rows = pc.ascii_split_whitespace(pc.ascii_trim_whitespace(lines))
    else:
        rows = pc.split_pattern(lines, separator)
    if (np.diff(rows.offsets) != width).any():
        return None
    texts = rows.flatten()
    for quote in quotes:
        if any(quote in text for _, text in block):
            quoted = texts.filter(pc.starts_with(texts, quote))
            whole = rf"^{re.escape(quote)}[^{quote}]*{re.escape(quote)}\s*$"
            if pc.all(pc.match_substring_regex(quoted, whole)).as_py() is False:
                return None
    return texts


def split_exactly(block: list[Line], fields: Callable[[Line], list[str]], width: int, file: TextFile) -> pa.StringArray:
    """Cut each line with ``fields``. Empty cells beyond ``width`` are trailing separators."""
    rows = [fields(line) for line in block]
    for (number, _), row in zip(block, rows, strict=True):
        if len(row) < width or any(cell.strip() for cell in row[width:]):
            cause = (
                "is cut short, or is not a row" if len(row) < width else "is two fused, or has an unquoted separator"
            )
            raise file.error(
                number,
                f"{len(row):,} values where the table has {width:,} columns. The row {cause}; repair or delete it.",
            )
    return pa.array(chain.from_iterable(row[:width] for row in rows), pa.string())
