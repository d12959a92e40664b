"""The one error that users are meant to read, and helpers for its wording."""

import re
from collections.abc import Iterable


class DfsError(ValueError):
    """Something that the user can put right. The message names the cause and the remedy."""


def readable_size(n_bytes: float) -> str:
    """Return a byte count in decimal units, such as ``750 MB``."""
    for unit in ("B", "kB", "MB", "GB"):
        if n_bytes < 999.5:
            return f"{n_bytes:.3g} {unit}"
        n_bytes /= 1000
    return f"{n_bytes:.3g} TB"


def counted(count: int, noun: str) -> str:
    """Return a count with its noun, such as ``1 row`` or ``2,000 rows``."""
    return f"{count:,} {noun}" + ("" if count == 1 else "s")


def some_of(items: Iterable[object], most: int = 5, *, quoted: bool = True) -> str:
    """Return the first few items, and a count of the rest."""
    texts = [repr(str(item)) if quoted else str(item) for item in items]
    rest = f" and {len(texts) - most:,} more" if len(texts) > most else ""
    return ", ".join(texts[:most]) + rest


def without_credentials(text: str) -> str:
    """Return ``text`` with the user, password and query of every URL removed."""
    return re.sub(r"(://[^\s?]*)\?\S*", r"\1", re.sub(r"://[^\s/@:]*:[^\s@]*@|://[^/\s]*@", "://", text))
