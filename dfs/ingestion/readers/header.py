"""Finding the header in the first rows of a delimited file."""

from collections import Counter
from dataclasses import dataclass
from itertools import pairwise

from dfs.errors import DfsError
from dfs.ingestion.names import matching, numbered, tidy
from dfs.ingestion.numbers import is_number, is_word
from dfs.ingestion.request import Request
from dfs.store.spreadsheet import unescape

_COLUMNS_EXAMINED = 200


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
        return Header(numbered(len(first)), [len(row) for row in rows].index(len(first)), present=False)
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
    if matching(request.targets + request.groups + request.ids, [first[column] for column in words]):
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
