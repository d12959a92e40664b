"""Cells of the CSV files that dfs writes, in which users' text never becomes a spreadsheet's formula."""

import re

from dfs.store.locations import Location, suffixes

# Text that already starts with apostrophes gets one more, so that escaping can always be undone.
_FORMULA = re.compile(r"'*(?:[\t\r\n]|\s*[-=+@])")
# The csv module would leave a carriage return, or another locale's separator, free to start a new cell.
_NEEDS_QUOTES = re.compile(r'[,;\t\r\n"]|^ ')


def separator_of(location: Location) -> str:
    return "\t" if suffixes(str(location))[0] == ".tsv" else ","


def text_cell(text: str) -> str:
    """Return the cell that a spreadsheet shows as this text, with an apostrophe before what it would evaluate."""
    text = "'" + text if _FORMULA.match(text) else text
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text


def unescape(text: str) -> str:
    """Remove the apostrophe that :func:`text_cell` added."""
    return text[1:] if text.startswith("'") and _FORMULA.match(text) else text
