"""From the cells of a text file to a RawTable: which columns hold numbers, and their values."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_array

from dfs.errors import DfsError, some_of
from dfs.ingestion import limits
from dfs.ingestion.columns import Levels
from dfs.ingestion.numbers import parse_numbers
from dfs.ingestion.raw_table import DROPPED, FREE_TEXT, IDENTIFIERS, UNNAMED_AND_EMPTY, RawTable, Spool
from dfs.ingestion.request import Request, fold, matching, tidy
from dfs.ingestion.text_file import Cells, Line, TextFile, blocks_of
from dfs.store.spreadsheet import MISSING_ANYWHERE, unescape

_THREADS = min(os.cpu_count() or 1, 4)
_MOST_TARGETS_WATCHED = 16
_PADDED = r'^[ "]*0\d+[ "]*$'
_SURELY_FREE_TEXT = 20_000  # So many texts with hardly a repeat are not among a million categories.


@dataclass
class Layout:
    """How a format's rows are found and cut, and what its header declares about the columns."""

    file: TextFile
    names: list[str]
    rows: Callable[[], Iterator[Line]]
    split: Callable[[list[Line]], Cells]
    decimal: str = "."
    sparse: bool = False
    numeric: set[int] = field(default_factory=set)
    indicators: set[int] = field(default_factory=set)  # Declared as {0,1}, and so already numbers.
    text: set[int] = field(default_factory=set)
    nominal: dict[int, list[str]] = field(default_factory=dict)
    left_out: dict[int, str] = field(default_factory=dict)


def read_text_table(layout: Layout, request: Request) -> RawTable:
    """Read all rows. A column of undeclared type holds text if it has more words than numbers."""
    first = next(blocks_of(layout.rows()), None)
    if first is None:
        raise DfsError(f"{layout.file.source} has no rows of data.")
    reading = _Reading(layout, request)
    reading.count(reading.parse(first))
    # A first block may mislead. Reading again then makes the result independent of where blocks end.
    while True:
        known = frozenset(reading.padded)
        reading = _Reading(layout, request, reading.mostly_words(), known)
        reading.read_all()
        reading.refuse_mistyped()
        if (reading.mostly_words() == reading.guessed_text).all() and reading.padded == known:
            return reading.table()


@dataclass(frozen=True)
class _Block:
    cells: Cells
    values: np.ndarray
    words: np.ndarray  # The cells that are neither numbers nor missing.
    n_numbers: np.ndarray  # Per column.


class _Reading:
    """One pass over the file. ``parse`` changes nothing, so several threads run it at once."""

    def __init__(
        self, layout: Layout, request: Request, guessed_text: np.ndarray | None = None, padded: Iterable[int] = ()
    ) -> None:
        self.layout, self.request, self.names = layout, request, layout.names
        self.width = len(self.names)
        self.left_out = layout.left_out | dict.fromkeys(request.dropped_columns(self.names), DROPPED)
        self.naming = request.naming_columns(self.names)
        self.categorical = request.categorical_columns(self.names)
        self.declared = set(matching(request.categorical, self.names))
        self.verbatim = self.declared | layout.text  # ARFF has a mark of its own for what is missing.
        self.targets = [] if layout.sparse else matching(request.targets, self.names)[:_MOST_TARGETS_WATCHED]
        self.padded = set(padded)  # The columns that have a number such as 01, which may be another class than 1.
        self.keeping_padding = request.kept_columns(self.names) if request.keeps_padding else set()
        self.categorical |= self.padded & self.keeping_padding
        self.maybe_numbers = request.possible_names(self.names) | ({0} if request.transpose else set()) | self.padded
        self.maybe_numbers -= layout.indicators | layout.numeric | self.categorical
        known_text = layout.text | layout.nominal.keys() | self.naming | self.categorical | self.maybe_numbers
        self.needed = known_text - layout.text | request.kept_columns(self.names) | {self.width - 1}
        self.needed.update(matching(request.with_roles, self.names))
        known_text -= self.left_out.keys()
        self.undecided = ~self._mask(known_text | self.left_out.keys())
        self.guessed_text = self._mask(set()) if guessed_text is None else guessed_text
        self.is_text = self._mask(known_text) | self.guessed_text
        self.levels = {column: self._new_levels(column) for column in np.flatnonzero(self.is_text).tolist()}
        self.needed |= set(sorted(self.levels.keys() - self.naming - self.maybe_numbers)[:1])  # It may name the rows.
        self.n_numbers, self.n_words = np.zeros((2, self.width), np.int64)
        self.first_words: dict[int, tuple[int, str]] = {}
        self.spool = Spool(request)

    def _mask(self, columns: set[int]) -> np.ndarray:
        mask = np.zeros(self.width, bool)
        mask[list(columns)] = True
        return mask

    def _new_levels(self, column: int) -> Levels:
        if column in self.layout.nominal:
            return Levels(self.layout.nominal[column], declared=True)
        # In a sparse file, code 0 stands for every omitted cell.
        return Levels(["0"] if self.layout.sparse else [], declared=column in self.declared)

    def read_all(self) -> None:
        with ThreadPoolExecutor(_THREADS) as pool:
            pending: deque[Future[_Block]] = deque()
            for lines in blocks_of(self.layout.rows()):
                pending.append(pool.submit(self.parse, lines))
                if len(pending) > _THREADS:
                    self.keep(pending.popleft().result())
            while pending:
                self.keep(pending.popleft().result())

    def parse(self, lines: list[Line]) -> _Block:
        cells = self.layout.split(lines)
        decimal, grouped = self.layout.decimal, self.request.decimal == self.layout.decimal
        values, words = parse_numbers(
            cells.texts, (self.undecided & ~self.guessed_text)[cells.columns], decimal, grouped=grouped
        )
        if self.guessed_text.any():
            # Apart, so that labels such as S01 do not send the whole block down the slow path.
            among = np.flatnonzero(self.guessed_text[cells.columns])
            values[among], more = parse_numbers(cells.texts.take(among), among >= 0, decimal, grouped=grouped)
            words = np.concatenate([words, among[more]])
        if self.layout.sparse:
            n_numbers = np.bincount(cells.columns[~np.isnan(values)], minlength=self.width)
        else:
            n_numbers = len(lines) - np.isnan(values).reshape(-1, self.width).sum(axis=0, dtype=np.int32)
        return _Block(cells, values, words, n_numbers)

    def count(self, block: _Block) -> None:
        self.n_numbers += block.n_numbers
        for column in self.targets:
            texts = block.cells.texts.take(np.arange(column, len(block.cells.texts), self.width))
            if self.undecided[column] and pc.match_substring_regex(texts, _PADDED).true_count:
                self.padded.add(column)
        if self.keeping_padding:
            is_padded = pc.match_substring_regex(block.cells.texts, _PADDED).to_numpy(zero_copy_only=False)
            columns = np.unique(block.cells.columns[is_padded])
            self.padded |= self.keeping_padding.intersection(columns[self.undecided[columns]].tolist())
        columns, first, counts = np.unique(block.cells.columns[block.words], return_index=True, return_counts=True)
        new = self.n_words[columns] == 0
        for column, cell in zip(columns[new].tolist(), block.words[first[new]].tolist(), strict=True):
            self.first_words[column] = (block.cells.line_of(cell), block.cells.text_of(cell))
        self.n_words[columns] += counts

    def keep(self, block: _Block) -> None:
        cells, values = block.cells, block.values
        self.count(block)
        self._encode_text(cells, values)
        self._forget_free_text()
        if np.isinf(values).any():
            cell = int(np.isinf(values).argmax())
            raise self._error(
                cells.line_of(cell),
                cells.columns[cell],
                f"{cells.text_of(cell)!r} is infinite. Replace it, leave the cell empty, or --drop the column.",
            )
        if self.layout.sparse:
            self.spool.append(csr_array((values, cells.columns, cells.starts), (len(cells.lines), self.width)))
        else:
            self.spool.append(values.reshape(-1, self.width))

    def _encode_text(self, cells: Cells, values: np.ndarray) -> None:
        among = np.flatnonzero(self.is_text[cells.columns])
        encoded = cells.texts.take(among).dictionary_encode()
        texts = encoded.dictionary.to_pylist()
        is_plain = pc.and_not(
            pc.match_substring_regex(encoded.dictionary, r"^\w([ -~]*\w)?$"),
            pc.is_in(pc.ascii_lower(encoded.dictionary), pa.array(MISSING_ANYWHERE)),
        ).to_pylist()
        pairs = cells.columns[among] * len(texts) + encoded.indices.to_numpy()
        distinct, first, inverse, counts = np.unique(pairs, return_index=True, return_inverse=True, return_counts=True)
        found = (each.tolist() for each in (*np.divmod(distinct, max(len(texts), 1)), counts, among[first]))
        codes = [
            self.levels[column].add(texts[text], count)
            if is_plain[text] and column not in self.layout.nominal
            else self._code(column, tidy(cells.unquote(texts[text])), count, cells, cell)
            for column, text, count, cell in zip(*found, strict=True)
        ]
        values[among] = np.array(codes, np.float64)[inverse]

    def _code(self, column: int, written: str, count: int, cells: Cells, cell: int) -> float:
        levels, text = self.levels[column], unescape(written)
        if text == written and not (levels.declared and text in levels.codes):
            verbatim = column in self.verbatim or (column == 0 and self.request.transpose)
            if text in ("", "?") or (not verbatim and text.lower() in MISSING_ANYWHERE):
                return np.nan
        if column in self.layout.nominal and text not in levels.codes:
            alike = [name for name in levels.codes if fold(name) == fold(text)]
            if len(alike) != 1:
                problem = f"{text!r} is not among the declared values {some_of(levels.codes)}. Correct or declare it."
                raise self._error(cells.line_of(cell), column, problem)
            text = alike[0]
        return levels.add(text, count)

    def _forget_free_text(self) -> None:
        """Stop recording the columns that will be left out, and would only fill memory."""
        for column in self.levels.keys() - self.needed - self.left_out.keys():
            n_texts = len(self.levels[column].codes)
            is_free = n_texts > _SURELY_FREE_TEXT and n_texts > 0.999 * sum(self.levels[column].counts)
            if is_free or n_texts > limits.MAX_CATEGORIES:
                self.is_text[column], self.left_out[column] = False, FREE_TEXT

    def mostly_words(self) -> np.ndarray:
        return (self.n_words > self.n_numbers) & ~self._mask(self.layout.numeric | self.layout.indicators)

    def refuse_mistyped(self) -> None:
        mistyped = np.flatnonzero((self.n_words > 0) & ~self.mostly_words()).tolist()
        if (samples := self.request.label_texts).intersection(map(fold, self.names if samples else ())):
            annotations = [column for column in mistyped if fold(self.names[column]) not in samples]
            self.left_out |= dict.fromkeys(annotations, FREE_TEXT)  # They stand beside the samples that have labels.
        if mistyped := [column for column in mistyped if column not in self.left_out]:
            column = min(mistyped, key=lambda column: self.first_words[column][0])
            line, text = self.first_words[column]
            marks = " If the commas and points are right, give the decimal mark with --decimal." * (
                "," in text or "." in text
            )
            labels = " If the line holds labels, name it with --target, --groups or --drop." * self.request.transpose
            raise self._error(
                line,
                column,
                f"{text[:60]!r} is not a number, but the column holds numbers. Correct the cell, leave it empty if it "
                f"is missing, or name the column with --categorical or --drop.{marks}{labels}",
            )

    def _error(self, line: int, column: int, problem: str) -> DfsError:
        return DfsError(
            f"{self.layout.file.source}, line {line}, column {column + 1} ({self.names[column]!r}): {problem}"
        )

    def table(self) -> RawTable:
        empty = np.flatnonzero(self.undecided & (self.n_numbers + self.n_words == 0)).tolist()
        left_out = dict.fromkeys(empty, "empty") if self.request.transpose else {}  # Such as a blank description.
        left_out |= {column: UNNAMED_AND_EMPTY for column in empty if not self.names[column]}
        left_out |= dict.fromkeys(self.naming, IDENTIFIERS) | self.left_out
        # An unnamed first column is known for row names by having no name.
        names = [
            name or ("" if not column or column in left_out else f"x{column}") for column, name in enumerate(self.names)
        ]
        for column in self.naming & self.levels.keys():
            self.levels[column].drop_decimal_points()
        table = RawTable(self.layout.file.source, names, self.spool.finish(self.width), self.levels, left_out=left_out)
        table.from_text, table.may_hold_bookkeeping, table.decimal = True, True, self.layout.decimal
        table.maybe_numbers = self.padded - self.categorical
        table.settle_numbers()
        table.maybe_numbers = self.maybe_numbers
        return table
