"""Names of columns: which ones a user means, and which ones identify rows."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence

from dfs.errors import DfsError, some_of

INDEX_NAMES = ("", "unnamed:_0")  # pandas and R leave their index column unnamed.
ROW_NAMES = ("name", "file", "file_name", "filename", "sample_id", "id", *INDEX_NAMES)  # In order of preference.
ROW_POSITIONS = ("frameindex", "frametime", "start", "end")
_IDENTIFIERS = frozenset(ROW_NAMES + ROW_POSITIONS) - {""}


def tidy(text: str) -> str:
    """Remove differences that cannot be seen: outer spaces, and how accents are composed."""
    return unicodedata.normalize("NFC", text.strip())


def fold(text: str) -> str:
    """Remove differences of letter case and spacing too."""
    return "_".join(unicodedata.normalize("NFKC", text).casefold().split())


def numbered(count: int) -> list[str]:
    """Name columns that have no names, as scikit-learn does."""
    return [f"x{column}" for column in range(count)]


def identifiers(names: Sequence[str]) -> list[int]:
    """Return the columns whose names say that they identify rows."""
    return [
        column
        for column, name in enumerate(names)
        if (len(name) < 12 and fold(name) in _IDENTIFIERS) or (column == 0 and not name)
    ]


def matching(patterns: Iterable[str], names: Sequence[str]) -> list[int]:
    """Return the positions of the names meant: those equal to a pattern, or else those that it matches loosely.

    Only ``*`` and ``?`` are special, because feature names are full of brackets.
    """
    found: list[int] = []
    for pattern in patterns:
        if pattern in names:
            found += [column for column, name in enumerate(names) if name == pattern]
        else:
            loose = re.compile(re.escape(fold(pattern)).replace(r"\*", ".*").replace(r"\?", "."))
            found += [column for column, name in enumerate(names) if loose.fullmatch(fold(name))]
    return list(dict.fromkeys(found))


def refuse_repeats(names: Sequence[str], source: str) -> None:
    if len(set(names)) < len(names):
        repeats = [name for name, count in Counter(names).items() if count > 1]
        raise DfsError(f"{source} has duplicate column names: {some_of(repeats)}. Rename them, or --drop them.")
