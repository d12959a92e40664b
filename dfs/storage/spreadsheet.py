"""Keeping users' text from becoming a formula when a CSV file is opened in a spreadsheet."""

import re

# Text that already starts with apostrophes gets one more, so that escaping can always be undone.
_FORMULA = re.compile(r"'*(?:[\t\r\n]|\s*[-=+@])")


def escape(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would evaluate."""
    return "'" + text if _FORMULA.match(text) else text


def unescape(text: str) -> str:
    """Undo :func:`escape`."""
    return text[1:] if text.startswith("'") and _FORMULA.match(text) else text
