"""Finding a table among the first rows of a delimited file: what lies above it, and which rows are its header."""

import re
from collections import Counter
from dataclasses import dataclass

import numpy as np

from dfs.errors import DfsError
from dfs.ingestion.numbers import is_monotonic, is_number, is_word
from dfs.ingestion.request import Numbered, Request, fold, matching, pattern_of, tidy
from dfs.store.spreadsheet import unescape

Row = list[str]
LAST_ROWS = 50  # Of those examined. They show the table's form, however long the text above it.
_COLUMNS_EXAMINED = 200
_ERROR_VALUE = re.compile(r"#(N/?A\b|[A-Z/0]+[!?])")  # A spreadsheet's.


@dataclass(frozen=True)
class Header:
    """``n_titles`` rows lie above the table, and ``n_rows`` are its header, which may be none.

    ``names`` may end in empty names, for trailing separators.
    """

    names: list[str]
    n_titles: int
    n_rows: int


def is_marked(line: str) -> bool:
    """Tell whether a line starts as comments and annotations do. So may a header, or even a sample's name."""
    return line.lstrip('"')[:1] in ("#", "!", "^") and not _ERROR_VALUE.match(line.lstrip('"'))


def n_annotations(marked: list[Row], below: list[Row]) -> int:
    """Count the marked rows at the top that are not part of the table. Those of its width, just above it, may be."""
    width, start = _usual_width(below), len(marked)
    while start and len(marked[start - 1]) == width > 1:
        start -= 1
    first = _names(below[0])
    others = [row for row in below[1:] if len(row) == len(first)]
    if not _numbers(first) and not _continues(first, others, [j for j in _examined(first) if is_word(first[j])]):
        return len(marked)  # The table has a header of its own.
    return max((row for row in range(start, len(marked)) if not _numbers(marked[row])), default=start)


def find_header(rows: list[Row], request: Request, source: str) -> Header:
    n_titles = _count_titles(rows)
    first, *below = rows[n_titles:]
    first = _names(first)
    if request.header is False or (request.header is None and not _is_header(first, below, request, source)):
        # With no header to end the titles, a row of full width is a sample, however much of it is missing.
        return Header(list(Numbered(len(first))), [len(row) for row in rows].index(len(first)), 0)
    first[0] = first[0].removeprefix("# ")  # As numpy.savetxt writes it.
    n_rows = 1
    if len(below) > 2 and len(below[0]) == len(first) and _is_second_header(first, below[0], below[1:], request):
        second, n_rows = _names(below.pop(0)), 2
        if len(set(filter(None, first))) < len(first) - 1:  # Names in two levels.
            first = [f"{upper} {lower}".strip() for upper, lower in zip(first, second, strict=True)]
        if below[0][0].strip() and not "".join(below[0][1:]).strip():  # Below them, pandas names the index.
            first[0], n_rows = tidy(below.pop(0)[0]), 3
    width = _usual_width(below) if below else len(first)
    if width == len(first) + 1 and any(row[-1].strip() for row in below if len(row) == width):
        if len({row[0] for row in below}) == len(below) and all(len(row) == width for row in below):
            return Header(["", *first], n_titles, n_rows)  # R's write.table gives row names no heading.
    elif all(not cell.strip() for row in below for cell in row[len(first) :]):
        while len(first) > width and not first[-1]:
            first.pop()
        first += [""] * (width - len(first)) * all(len(row) == width for row in below)
    return Header(first, n_titles, n_rows)


def _names(row: Row) -> list[str]:
    return [unescape(tidy(cell.lstrip("\ufeff"))) for cell in row]


def _examined(row: Row) -> list[int]:
    half = _COLUMNS_EXAMINED // 2
    return sorted({*range(len(row))[:half], *range(len(row))[-half:]})


def _numbers(row: Row) -> list[float]:
    cells = [row[column] for column in _examined(row)]
    return [float(cell.strip("\"' \t\u00a0\u200b\ufeff").replace(",", ".")) for cell in cells if is_number(cell)]


def _usual_width(rows: list[Row]) -> int:
    return Counter(map(len, reversed(rows[-LAST_ROWS:]))).most_common(1)[0][0]


def _count_titles(rows: list[Row]) -> int:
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


def _is_header(first: Row, below: list[Row], request: Request, source: str) -> bool:
    """Tell names from data. Names can be numbers too, such as wavelengths."""
    words, numbers = [column for column in _examined(first) if is_word(first[column])], _numbers(first)
    if matching(request.with_roles, [first[column] for column in words]):
        return True
    others = [row for row in below if len(row) == len(first) and not _repeats(row, first)]
    if not numbers:
        return request.transpose or not _continues(first, others, words)
    if (len(numbers) > 2 and numbers == list(range(len(numbers)))) or _is_an_axis(first, below):
        return True
    if request.transpose and not is_number(first[0]):
        return _names_samples(first, others, request, source)
    heads_numbers = [column for column in words if others and all(is_number(row[column]) for row in others)]
    if len(heads_numbers) > 1 or (len(words) > len(numbers) and heads_numbers):
        return True
    if heads_numbers:
        raise DfsError(
            f"The first row of {source} is mostly numbers but has {first[heads_numbers[0]]!r} in column "
            f"{heads_numbers[0] + 1}. Give --header if that line holds the column names; otherwise correct the cell."
        )
    return False


def _names_samples(first: Row, below: list[Row], request: Request, source: str) -> bool:
    """Tell numbers that name the samples from the first of the features in rows."""
    numbers, later = np.array(_numbers(first)), np.array([each for row in below for each in _numbers(row)])
    if (
        not first[0]
        or len(below) == 0
        or any(is_word(first[j]) and is_number(below[-1][j]) for j in _examined(first)[1:])
    ):
        return True
    if (numbers % 1).any() or len(set(numbers)) < len(numbers):
        return False
    if (later % 1).any() or request.label_texts.issuperset(map(fold, first[1:])):
        return pattern_of(first[0]) != pattern_of(below[0][0])
    if pattern_of(first[0]) == pattern_of(below[0][0]):
        return False
    raise DfsError(
        f"The first row of {source}, {first[0]!r}, holds whole numbers, which could name the samples or be a feature. "
        "Give --header or --no-header."
    )


def _is_second_header(first: Row, row: Row, below: list[Row], request: Request) -> bool:
    """Tell whether the row under the header holds units, types or more names, rather than a sample."""
    if _repeats(row, first) or is_marked(below[0][0]):
        return False
    if _numbers(row):
        return _is_an_axis(row, below) and _is_an_axis(first, below)
    if is_marked(row[0]):
        return True
    full = [each for each in below if len(each) == len(row)][-5:]
    numeric = [column for column in _examined(row) if any(is_number(each[column]) for each in full)]
    n_words = sum(is_word(row[column]) for column in numeric)
    return not request.transpose and n_words > max(1, len(numeric) / 2)


def _is_an_axis(row: Row, below: list[Row]) -> bool:
    """Tell whether a row's numbers rise or fall from column to column, while the data's do not, as quantiles would."""
    data = _numbers(below[-1]) if below else []
    return is_monotonic(_numbers(row)) and not (data and data in (sorted(data), sorted(data, reverse=True)))


def _repeats(row: Row, names: list[str]) -> bool:
    """Tell whether a row is the header again, from an appended file. A single cell may just be a category."""
    return len(row) > 1 and _names(row[:1]) == names[:1] and _names(row) == names


def _continues(first: Row, below: list[Row], words: list[int]) -> bool:
    """Tell whether a row of words is data: none stands above a number, and one comes again, as a category does."""
    if any(is_number(row[column]) for row in below for column in words):
        return False
    return any(row[column].strip() == first[column] for row in below for column in words)
