"""CSV and its relatives, as people save them. An Excel sheet is as untidy, so it is read as one."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, dropwhile, islice, takewhile
from typing import Any

from dfs.errors import DfsError, some_of
from dfs.ingestion import limits
from dfs.ingestion.numbers import decimal_mark, is_number
from dfs.ingestion.raw_table import DROPPED, RawTable
from dfs.ingestion.readers.header import LAST_ROWS, find_header, is_marked, n_annotations
from dfs.ingestion.request import Request, matching, tidy
from dfs.ingestion.reshaping import transposed
from dfs.ingestion.text_file import Cells, Line, TextFile, split_exactly, split_quickly
from dfs.ingestion.text_table import Layout, read_text_table

_SEPARATORS = "\t;|,"  # On a tie the earlier wins: commas may be decimal marks.
_TOTALS = re.compile(r'[,;|\s"]*((grand )?totals?|sum|average|mean):?"? *[,;|\t]', re.IGNORECASE)
_SAMPLE_LINES = 200
_SAMPLE_CHARACTERS = 2**19


def read_delimited(file: TextFile, request: Request) -> RawTable:
    reader = _Reader(file, request)
    table = read_text_table(Layout(file, reader.header.names, reader.rows, reader.split, reader.decimal), request)
    if n_above := reader.n_annotations + reader.header.n_titles:
        table.notes.append(f"Skipped {n_above:,} line(s) above the table in {file.source}")
    if reader.footer:
        table.notes.append(f"Skipped {len(reader.footer):,} line(s) below the table in {file.source}")
    if not reader.header.n_rows:
        table.notes.append(f"{file.source} has no header, so its columns are x0, x1, ... (--header says otherwise)")
    elif reader.header.n_rows > 1:
        table.notes.append(f"Took {reader.header.n_rows} rows of {file.source} for its header")
    if reader.decimal == ",":
        table.notes.append(f"Read decimal commas in {file.source}")
    reader.refuse_totals(table)
    if not request.transpose:
        return table
    table = transposed(table, request, list(reader.label_rows.values()))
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


def _is_marked(line: Line) -> bool:
    return is_marked(line[1])


def _find_separator(texts: list[str], source: str) -> str:
    """Return the separator that occurs equally often in the most lines."""
    if told := re.fullmatch(r'"?sep=(.)"?', texts[0]):
        return told[1]
    texts = texts[-LAST_ROWS:]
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
        texts = [text for _, text in _sample(dropwhile(_is_marked, file.lines())) or _sample(file.lines())]
        if not texts:
            raise DfsError(f"{file.source} is empty.")
        self.separator = _find_separator(texts, file.source)
        single_quoted = re.match(f"'[^']*'{re.escape(self.separator)}", texts[-1]) and '"' not in "".join(texts)
        self.quote = "'" if single_quoted else '"'  # openSMILE quotes names that way.
        self.n_annotations = self._count_annotations()
        sample = _sample(islice(self._records(), self.n_annotations, None))
        if not sample:
            raise DfsError(f"{file.source} has no rows of data.")
        rows = [self._fields(line) for line in sample]
        self.header = find_header(rows, request, file.source)
        n_above = self.header.n_titles + self.header.n_rows
        self.first_line = sample[n_above - 1][0] + 1 if n_above else sample[0][0]
        self.above = {text for _, text in sample[:n_above]}
        data = rows[n_above:]
        cells = chain.from_iterable(row[:: 1 + len(row) * len(data) // 20_000] for row in data)
        given = None if request.is_labels else request.decimal  # Labels often come from another program than the data.
        self.decimal = given or decimal_mark(cells, self.separator, file.source, request.decimal)
        self.last_row: Line = sample[-1]
        self.footer: list[Line] = []
        self.label_rows: dict[int, list[str]] = {}  # By line: the targets and groups of a transposed file.
        self.dropped_rows: dict[int, str] = {}  # By line: its features that are not read, and so may hold anything.

    def _count_annotations(self) -> int:
        n_marked = sum(1 for _ in takewhile(_is_marked, self._records()))
        below = _sample(islice(self._records(), n_marked, None)) if n_marked else []
        if not below:
            return 0
        marked = [self._fields(line) for line in islice(self._records(), max(0, n_marked - _SAMPLE_LINES), n_marked)]
        return n_marked - len(marked) + n_annotations(marked, [self._fields(line) for line in below])

    def _records(self) -> Iterator[Line]:
        """Yield the rows that hold anything, with the lines of a quoted line break joined."""
        lines, padding = self.file.lines(), f'{self.separator} \t"-\x1a'
        for number, text in lines:
            if text[0] in "#!^" and self.separator not in text and is_marked(text):
                continue
            if '"' in text and text.count('"') % 2 and self.quote == '"' and text[0] not in "#!^":
                text = self._whole_record((number, text), lines)
            if text[0] not in padding or text.strip(padding):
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
        self.footer = []
        for number, text in self._records():
            name = [self._unquote(text.partition(self.separator)[0])] if self.request.transpose else None
            # Appending one file to another repeats the header, and perhaps the byte-order mark.
            if len(text) in lengths and text.lstrip("\ufeff") in self.above:
                continue
            if name and matching(wanted, name):  # It may be among the annotations above the table.
                cells = split_exactly([(number, text)], self._padded_fields, len(self.header.names), self.file)
                self.label_rows[number] = [tidy(cell) for cell in cells.to_pylist()]
            elif number < self.first_line or self._is_annotation(text):
                continue
            elif name and matching(unwanted, name):
                self.dropped_rows[number] = name[0]
            elif self.separator not in text and " " in text.strip() and len(self.header.names) > 2:
                self.footer.append((number, text))
            else:
                yield from self.footer  # Prose is no footer if rows follow it, and is refused as a broken row.
                self.last_row = number, text
                yield self.last_row

    def _is_annotation(self, text: str) -> bool:
        """Tell whether a line within or below the table is a comment: marked as one, short, and not of numbers."""
        if text[0] not in "#!^" or text.count(self.separator) >= len(self.header.names) - 1 or not is_marked(text):
            return False
        return not any(map(is_number, text.split(self.separator)))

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


def read_excel(path: str, source: str, request: Request) -> RawTable:
    from python_calamine import CalamineWorkbook

    limits.check_archive(source, path)
    with CalamineWorkbook.from_path(path) as workbook:
        names = workbook.sheet_names
        asked = [names[index] for index in matching([request.key], names)] if request.key else names
        sheets = [
            sheet for name in asked if (sheet := workbook.get_sheet_by_name(name, load_merged_cells=False)).height
        ]
    if not asked:
        raise DfsError(
            f"{source} has no sheet {request.key!r}; it has {some_of(names)}. Rename one, or correct the key."
        )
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
    return replace(read_delimited(TextFile(copy, source), request), has_key=True)


def _has_numbers(rows: list[list[Any]]) -> bool:
    return any(isinstance(cell, float | int) for row in rows for cell in row)


def _cell_text(cell: object, decimal: str) -> str:
    """Keep each row on one line, so that line numbers in messages are row numbers."""
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0").replace(".", decimal)
    return " ".join(str(cell).splitlines())
