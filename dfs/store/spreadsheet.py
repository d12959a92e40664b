"""Cells of the CSV files that dfs writes, in which users' text never becomes a spreadsheet's formula."""

import re

from dfs.store.locations import Location, suffixes

# Text that already starts with apostrophes gets one more, so that escaping can always be undone.
_FORMULA = re.compile(r"'*(?:[\t\r\n]|\s*[-=+@])")
# The csv module would leave a carriage return, or another locale's separator, free to start a new cell.
_NEEDS_QUOTES = re.compile(r'[,;\t\r\n"]|^ ')
# In any case, these read as a missing value in a column of any kind.
MISSING_ANYWHERE = frozenset({"", "?", "na", "n/a", "n.a.", "nan", "null", "#n/a", "#na", "<na>", "\\n"})


def separator_of(location: Location) -> str:
    return "\t" if suffixes(str(location))[0] == ".tsv" else ","


def text_cell(text: str) -> str:
    """Return the cell that a spreadsheet shows as this text, with an apostrophe before what it would evaluate."""
    text = "'" + text if _FORMULA.match(text) or _is_escaped(text) else text
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text


def data_cell(text: str) -> str:
    """Return a table's cell, with an apostrophe also before text that would be read back as a missing value."""
    return "'" + text if text.lower() in MISSING_ANYWHERE else text_cell(text)


def unescape(text: str) -> str:
    """Remove the apostrophe that :func:`text_cell` or :func:`data_cell` added."""
    return text[1:] if _is_escaped(text) else text


def _is_escaped(text: str) -> bool:
    word = text.lstrip("'").lower()
    return text.startswith("'") and bool(_FORMULA.match(text) or (word and word in MISSING_ANYWHERE))
