"""CSV and its relatives, as people save them. An Excel sheet is as untidy, so it is read as one."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice, pairwise
from typing import Any

from dfs.errors import DfsError, some_of
from dfs.ingestion import limits
from dfs.ingestion.numbers import decimal_mark, is_number, is_word
from dfs.ingestion.raw_table import DROPPED, RawTable
from dfs.ingestion.request import Numbered, Request, matching, tidy
from dfs.ingestion.reshaping import transposed
from dfs.ingestion.text_file import Cells, Line, TextFile, split_exactly, split_quickly
from dfs.ingestion.text_table import Layout, read_text_table
from dfs.store.spreadsheet import unescape

_SEPARATORS = "\t;|,"  # On a tie the earlier wins: commas may be decimal marks.
_TOTALS = re.compile(r'[,;|\s"]*((grand )?totals?|sum|average|mean):?"? *[,;|\t]', re.IGNORECASE)
_COLUMNS_EXAMINED = 200
_SAMPLE_LINES = 200
_SAMPLE_CHARACTERS = 2**19


def read_delimited(file: TextFile, request: Request) -> RawTable:
    reader = _Reader(file, request)
    table = read_text_table(Layout(file, reader.header.names, reader.rows, reader.split, reader.decimal), request)
    table.untyped = True
    if reader.header.n_titles:
        table.notes.append(f"Skipped {reader.header.n_titles} line(s) above the table in {file.source}")
    if not reader.header.present:
        table.notes.append(f"{file.source} has no header, so its columns are x0, x1, ... (--header says otherwise)")
    if reader.decimal == ",":
        table.notes.append(f"Read decimal commas in {file.source}")
    if not request.transpose:
        reader.refuse_totals(table)
        return table
    table = transposed(table, request, list(reader.label_rows.values()), reader.decimal)
    if reader.dropped_rows:
        table.former_names = [*table.former_names, *reader.dropped_rows.values()]
        table.notes.append(f"Left out ({DROPPED}): {some_of(reader.dropped_rows.values(), 10)}")
    return table


def _sample(lines: Iterator[Line]) -> list[Line]:
    sample, size = [], 0
    for line in islice(lines, _SAMPLE_LINES):
        sample.append(line)
        size += len(line[1])
        if size > _SAMPLE_CHARACTERS and sum(len(text) > len(line[1]) / 20 for _, text in sample) >= 3:
            break
    return sample


def _find_separator(texts: list[str], source: str) -> str:
    """Return the separator that occurs equally often in the most lines."""
    if told := re.fullmatch(r'"?sep=(.)"?', texts[0]):
        return told[1]
    bare = [re.sub(r'"[^"]*"', "q", text) if '"' in text else text for text in texts]
    agreement = {}
    for separator in _SEPARATORS:
        counts = Counter(text.count(separator) for text in bare if separator in text)
        limits.check_shape(source, max(counts, default=0) + 1)
        if counts.total() * 2 >= len(bare):
            agreement[separator] = max(counts.values())
    if agreement:
        return max(agreement, key=agreement.__getitem__)
    limits.check_shape(source, max(text.count(" ") for text in bare) + 1)
    return " " if sum(" " in text.strip() for text in bare) >= max(len(bare) * 0.8, 1) else ","


class _Reader:
    def __init__(self, file: TextFile, request: Request) -> None:
        self.file, self.request = file, request
        texts = [text for _, text in _sample(file.lines())]
        if not texts:
            raise DfsError(f"{file.source} is empty.")
        self.separator = _find_separator(texts, file.source)
        single_quoted = re.match(f"'[^']*'{re.escape(self.separator)}", texts[-1]) and '"' not in "".join(texts)
        self.quote = "'" if single_quoted else '"'  # openSMILE quotes names that way.
        sample = _sample(self._records())
        if not sample:
            raise DfsError(f"{file.source} has no rows of data.")
        rows = [self._fields(line) for line in sample]
        self.header = find_header(rows, request, file.source)
        self.first_line = sample[self.header.n_titles][0] + self.header.present
        self.above = {text for number, text in sample if number < self.first_line}
        data = rows[self.header.n_titles + self.header.present :]
        cells = chain.from_iterable(row[:: 1 + len(row) * len(data) // 20_000] for row in data)
        given = None if request.is_labels else request.decimal  # Labels often come from another program than the data.
        self.decimal = given or decimal_mark(cells, self.separator, file.source, request.decimal)
        self.last_row: Line = sample[-1]
        self.label_rows: dict[int, list[str]] = {}  # By line: the targets and groups of a transposed file.
        self.dropped_rows: dict[int, str] = {}  # By line: its features that are not read, and so may hold anything.

    def _records(self) -> Iterator[Line]:
        """Yield the rows that hold anything, with the lines of a quoted line break joined."""
        lines, padding = self.file.lines(), f'{self.separator} \t"-\x1a'
        for number, text in lines:
            if '"' in text and text.count('"') % 2 and self.quote == '"':
                text = self._whole_record((number, text), lines)
            is_comment = text[0] == "#" and self.separator not in text
            if not is_comment and (text[0] not in padding or text.strip(padding)):
                yield number, text

    def _whole_record(self, first: Line, rest: Iterator[Line]) -> str:
        taken: list[str] = []

        def take() -> Iterator[str]:
            for _, text in chain([first], rest):
                taken.append(text)
                yield text
            raise csv.Error

        self._parse(first[0], take())
        return "\n".join(taken)

    def _parse(self, number: int, texts: Iterator[str]) -> list[str]:
        try:
            return next(csv.reader(texts, delimiter=self.separator, quotechar=self.quote, skipinitialspace=True))
        except csv.Error:
            raise self.file.error(
                number,
                f"a quote is never closed, or a cell is longer than {csv.field_size_limit():,} characters. Repair it.",
            ) from None

    def _fields(self, line: Line) -> list[str]:
        return self._parse(line[0], iter([line[1].strip() if self.separator == " " else line[1]]))

    def rows(self) -> Iterator[Line]:
        wanted, unwanted = self.request.with_roles, self.request.drop
        lengths = {len(text) + extra for text in self.above for extra in (0, 1)}
        for number, text in self._records():
            # Appending one file to another repeats the header, and perhaps the byte-order mark.
            if number < self.first_line or (len(text) in lengths and text.lstrip("\ufeff") in self.above):
                continue
            name = [self._unquote(text.partition(self.separator)[0])] if self.request.transpose else None
            if name and matching(wanted, name):
                cells = split_exactly([(number, text)], self._padded_fields, len(self.header.names), self.file)
                self.label_rows[number] = [tidy(cell) for cell in cells.to_pylist()]
            elif name and matching(unwanted, name):
                self.dropped_rows[number] = name[0]
            else:
                self.last_row = number, text
                yield self.last_row

    def refuse_totals(self, table: RawTable) -> None:
        number, text = self.last_row
        totals = _TOTALS.match(text)
        # A class may be called "average" too, but then other rows have it.
        if totals and any(levels.count(totals[1]) == 1 for levels in table.levels.values()):
            problem = f"the last row, {totals[1]!r}, looks like a summary of the others. Delete it, or else rename it."
            raise self.file.error(number, problem)

    def split(self, block: list[Line]) -> Cells:
        width = len(self.header.names)
        if (texts := split_quickly(block, self.separator, width, self.quote)) is not None:
            return Cells.dense(texts, block, self._unquote)
        return Cells.dense(split_exactly(block, self._padded_fields, width, self.file), block)

    def _padded_fields(self, line: Line) -> list[str]:
        fields = self._fields(line)
        lacking = self.header.names[len(fields) :]
        return fields if any(lacking) else fields + lacking

    def _unquote(self, cell: str) -> str:
        cell = cell.strip()
        quoted = len(cell) > 1 and cell[0] == cell[-1] == self.quote
        return cell[1:-1].replace(self.quote * 2, self.quote) if quoted else cell


@dataclass(frozen=True)
class Header:
    """``n_titles`` rows lie above the table. ``names`` may end in empty names, for trailing separators."""

    names: list[str]
    n_titles: int
    present: bool


def find_header(rows: list[list[str]], request: Request, source: str) -> Header:
    n_titles = _count_titles(rows)
    first, *below = rows[n_titles:]
    first = _names(first)
    if request.header is False or (request.header is None and not _is_header(first, below, request, source)):
        # With no header to end the titles, a row of full width is a sample, however much of it is missing.
        return Header(list(Numbered(len(first))), [len(row) for row in rows].index(len(first)), present=False)
    first[0] = first[0].removeprefix("# ")  # As numpy.savetxt writes it.
    width = _usual_width(below) if below else len(first)
    if width == len(first) + 1 and any(row[-1].strip() for row in below if len(row) == width):
        if _has_row_names(below, width):
            return Header(["", *first], n_titles, present=True)  # R's write.table gives row names no heading.
    elif all(not cell.strip() for row in below for cell in row[len(first) :]):
        while len(first) > width and not first[-1]:
            first.pop()
        first += [""] * (width - len(first)) * all(len(row) == width for row in below)
    return Header(first, n_titles, present=True)


def _names(row: list[str]) -> list[str]:
    return [unescape(tidy(cell.lstrip("\ufeff"))) for cell in row]


def _usual_width(rows: list[list[str]]) -> int:
    return Counter(map(len, reversed(rows))).most_common(1)[0][0]


def _has_row_names(rows: list[list[str]], width: int) -> bool:
    return len({row[0] for row in rows}) == len(rows) and all(len(row) == width for row in rows)


def _count_titles(rows: list[list[str]]) -> int:
    """Count the leading rows that are too empty to be part of the table."""
    width = _usual_width(rows)
    filled = [[cell for cell in row if cell.strip()] for row in rows]
    fullest = max(len(cells) for cells, row in zip(filled, rows, strict=True) if len(row) == width)
    for count, (row, cells) in enumerate(zip(rows, filled, strict=True)):
        if len(cells) > fullest / 2:
            return count
        is_data = len(row) == width and cells and is_number(cells[0])
        names_all_but_the_index = len(cells) == fullest - 1 and not row[0].strip()
        if is_data or names_all_but_the_index:
            return count
    return 0


def _is_header(first: list[str], below: list[list[str]], request: Request, source: str) -> bool:
    """Tell names from data. Names can be numbers too, such as wavelengths."""
    half = _COLUMNS_EXAMINED // 2
    examined = sorted({*range(len(first))[:half], *range(len(first))[-half:]})
    words = [column for column in examined if is_word(first[column])]
    numbers = [float(first[column].strip("\"'").replace(",", ".")) for column in examined if is_number(first[column])]
    if matching(request.with_roles, [first[column] for column in words]):
        return True
    if request.transpose and not is_number(first[0]):
        return True
    others = [row for row in below if len(row) == len(first) and not _repeats(row, first)]
    if not numbers:
        return not _continues(first, others, words)
    steps = {later - earlier for earlier, later in pairwise(numbers)}
    counts_columns = len(numbers) > 2 and numbers[0] == 0 and steps == {1}
    if counts_columns or (len(numbers) >= 8 and (min(steps) > 0 or max(steps) < 0) and not _is_ordered(below)):
        return True
    heads_numbers = [column for column in words if others and all(is_number(row[column]) for row in others)]
    if len(heads_numbers) > 1 or (len(words) > len(numbers) and heads_numbers):
        return True
    if heads_numbers:
        raise DfsError(
            f"The first row of {source} is mostly numbers but has {first[heads_numbers[0]]!r} in column "
            f"{heads_numbers[0] + 1}. Give --header if that line holds the column names; otherwise correct the cell."
        )
    return False


def _repeats(row: list[str], names: list[str]) -> bool:
    """Tell whether a row is the header again, from an appended file. A single cell may just be a category."""
    return len(row) > 1 and _names(row[:1]) == names[:1] and _names(row) == names


def _continues(first: list[str], below: list[list[str]], words: list[int]) -> bool:
    """Tell whether a row of words is data: none stands above a number, and one comes again, as a category does."""
    if any(is_number(row[column]) for row in below for column in words):
        return False
    return any(row[column].strip() == first[column] for row in below for column in words)


def _is_ordered(rows: list[list[str]]) -> bool:
    """Tell whether the data itself rises or falls from column to column, as quantiles do."""
    cells = rows[0][:_COLUMNS_EXAMINED] if rows else []
    numbers = [float(cell.strip("\"' ").replace(",", ".")) for cell in cells if is_number(cell)]
    return bool(numbers) and numbers in (sorted(numbers), sorted(numbers, reverse=True))


def read_excel(path: str, source: str, request: Request) -> RawTable:
    from python_calamine import CalamineWorkbook

    limits.check_archive(source, path)
    with CalamineWorkbook.from_path(path) as workbook:
        names = workbook.sheet_names
        asked = [names[index] for index in matching([request.key], names)] if request.key else names
        sheets = [
            sheet for name in asked if (sheet := workbook.get_sheet_by_name(name, load_merged_cells=False)).height
        ]
    if len(sheets) > 1:  # Sheets of notes have no numbers beside their text.
        sheets = [sheet for sheet in sheets if sheet.width > 1 and _has_numbers(sheet.to_python(nrows=100))]
    if len(sheets) != 1:
        raise DfsError(f"{source} has the sheets {some_of(names)}. Name one that holds a table with --key.")
    copy = request.scratch_file()
    with open(copy, "w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, delimiter="\t")
        first_column = (sheets[0].start or (0, 0))[1]
        for row in sheets[0].to_python(skip_empty_area=False):
            writer.writerow(_cell_text(cell, request.decimal or ".") for cell in row[first_column:])
    return read_delimited(TextFile(copy, source), request)


def _has_numbers(rows: list[list[Any]]) -> bool:
    return any(isinstance(cell, float | int) for row in rows for cell in row)


def _cell_text(cell: object, decimal: str) -> str:
    """Keep each row on one line, so that line numbers in messages are row numbers."""
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0").replace(".", decimal)
    return " ".join(str(cell).splitlines())
