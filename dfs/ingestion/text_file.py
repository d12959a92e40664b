"""The lines of a text file, possibly compressed, and blocks of them cut into one long array of cells.

That array costs the same however wide the table is.
"""

import codecs
import io
import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, compress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from tqdm import tqdm

from dfs.errors import DfsError
from dfs.ingestion import limits
from dfs.store.locations import through_codec

Line = tuple[int, str]  # Its number, from 1, and its text.
BLOCK_CHARACTERS = 2**22
_READ_CHARACTERS = 2**18


@dataclass(frozen=True)
class TextFile:
    """``source`` is the file's name in messages."""

    path: str
    source: str
    encoding: str | None = None

    def lines(self) -> Iterator[Line]:
        """Yield the lines that are not blank."""
        number, length, pieces = 0, 0, []
        for text in self._texts():
            first, *others = text.split("\n")
            pieces.append(first)
            length += len(first)
            if length > limits.MAX_LINE_LENGTH:
                raise self.error(
                    number + 1,
                    f"the line is longer than the limit of {limits.MAX_LINE_LENGTH:,} characters. Check that the file "
                    "is a table with one row per line.",
                )
            if others:
                complete = ["".join(pieces), *others[:-1]]
                numbered = compress(enumerate(complete, number + 1), complete)
                yield from (line for line in numbered if not line[1].isspace())
                number, length, pieces = number + len(complete), len(others[-1]), others[-1:]

    def error(self, line: int, problem: str) -> DfsError:
        return DfsError(f"{self.source}, line {line}: {problem}")

    def _texts(self) -> Iterator[str]:
        size, expanded = os.path.getsize(self.path), 0
        with (
            open(self.path, "rb") as raw,
            io.TextIOWrapper(through_codec(raw, self.source, "rb"), encoding=self._codec()) as file,
            tqdm(None, "Reading", size, leave=False, unit="B", unit_scale=True, delay=1, disable=None) as progress,
        ):
            try:
                while text := file.read(_READ_CHARACTERS):
                    if "\0" in text:
                        raise UnicodeError
                    expanded += len(text)
                    limits.check_expansion(self.source, raw.tell(), expanded)
                    progress.update(raw.tell() - progress.n)
                    yield text
            except UnicodeError:
                raise DfsError(
                    f"{self.source} is not {self.encoding or 'UTF-8'} text: it is binary, holds NUL bytes or has "
                    "another encoding. If Excel saved it, give --encoding cp1252 for CSV or --encoding utf-16 for "
                    "Unicode Text, or save it as CSV UTF-8. A binary format needs its usual suffix, such as .xlsx."
                ) from None
        yield "\n"

    def _codec(self) -> str:
        try:
            name = codecs.lookup(self.encoding or "utf-8").name
        except LookupError:
            raise DfsError(f"The encoding {self.encoding!r} is unknown. Give one such as cp1252 or utf-16.") from None
        return "utf-8-sig" if name == "utf-8" else name


def blocks_of(lines: Iterable[Line]) -> Iterator[list[Line]]:
    """Group lines into blocks of a few megabytes."""
    block, size = [], 0
    for line in lines:
        block.append(line)
        size += len(line[1]) + 64
        if size >= BLOCK_CHARACTERS:
            yield block
            block, size = [], 0
    if block:
        yield block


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
