"""Cells of text to float64, exactly, with Arrow's parser, which releases the GIL."""

import re
from collections.abc import Iterable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dfs.errors import DfsError
from dfs.store.spreadsheet import MISSING_ANYWHERE

# These could be labels, so they mean missing only among numbers.
_MISSING_NUMBER = (
    "-",
    "--",
    "\u2013",
    "\u2014",
    ".",
    "none",
    "nil",
    "missing",
    "-nan",
    "+nan",
    "nan(ind)",
    "-nan(ind)",
)
_NOT_COMPUTED = ("#div/0!", "#value!", "#num!", "#null!", "1.#ind", "-1.#ind", "1.#qnan", "-1.#qnan")
_MISSING = MISSING_ANYWHERE.union(_MISSING_NUMBER, _NOT_COMPUTED)
_NUMBER = r"^[+-]?(([0-9]+\.?[0-9]*|\.[0-9]+)(e[+-]?[0-9]+)?|inf|infinity)$"
_GROUPED = r"^[+-]?[1-9][0-9]{0,2}([, '\x{a0}\x{202f}][0-9]{3})+(\.[0-9]+)?$"
_EITHER = r"^[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}$"  # The mark could be for decimals or for thousands.
_PADDING = " \t\"'\u00a0\u200b\ufeff"
_SWAP_MARKS = bytes.maketrans(b",.", b".,")


def is_number(cell: str) -> bool:
    """Tell whether one cell is a number, with either decimal mark."""
    return re.match(_NUMBER, cell.strip(_PADDING).lower().replace(",", ".")) is not None


def is_word(cell: str) -> bool:
    return not is_number(cell) and cell.strip(_PADDING).lower() not in _MISSING


def is_monotonic(numbers: Sequence[float] | np.ndarray) -> bool:
    """Tell whether numbers rise or fall throughout, as wavelengths do, and are too many to do so by accident."""
    return len(numbers) >= 8 and bool((np.diff(numbers) > 0).all() or (np.diff(numbers) < 0).all())


def decimal_mark(cells: Iterable[str], separator: str, source: str, if_ambiguous: str | None) -> str:
    """Return the decimal mark that most of these cells use."""
    texts = pc.ascii_lower(pc.utf8_trim(pa.array(cells, pa.string()), _PADDING))
    numbers = texts.filter(pc.match_substring_regex(pc.replace_substring(texts, ",", "."), _NUMBER))
    marked = {mark: numbers.filter(pc.match_substring(numbers, mark)) for mark in ".,"}
    mark = max(marked, key=lambda mark: len(marked[mark]))
    # Semicolons come from places where a point marks thousands.
    if (mark == "," or separator == ";") and pc.all(pc.match_substring_regex(marked[mark], _EITHER)).as_py():
        if if_ambiguous:
            return if_ambiguous
        raise DfsError(
            f"In {source}, the {mark!r} of {marked[mark][0].as_py()!r} could mark decimals or thousands. "
            "Give the decimal mark with --decimal , or --decimal ."
        )
    return mark


def parse_numbers(
    cells: pa.StringArray, wanted: np.ndarray, decimal: str = ".", *, grouped: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """Return the value of each wanted cell, or NaN, and the positions of those that are neither numbers nor missing.

    Marks between thousands are accepted, but one that could be a decimal mark, as in 1,234, only if ``grouped``.
    """
    _, offsets, data = cells.buffers()
    if decimal == ",":
        data = pa.py_buffer(data.to_pybytes().translate(_SWAP_MARKS))
        cells = pa.StringArray.from_buffers(len(cells), offsets, data, offset=cells.offset)
    ends = np.frombuffer(offsets, np.int32)[cells.offset :][: len(cells) + 1]
    # Arrow is slow to fail, so it is first offered only the cells that end in a digit.
    plain = wanted & (ends[1:] > ends[:-1])
    if plain.any():
        plain &= np.frombuffer(data, np.uint8).take(ends[1:] - 1) - np.uint8(ord("0")) < 10
    mask = pa.py_buffer(np.packbits(np.concatenate([np.zeros(cells.offset, bool), plain]), bitorder="little"))
    try:
        offered = pa.StringArray.from_buffers(len(cells), offsets, data, mask, offset=cells.offset)
        offered[:64].cast(pa.float64())
        values, rest = _floats(offered), np.flatnonzero(wanted & ~plain)
    except pa.ArrowInvalid:
        values, rest = np.full(len(cells), np.nan), np.flatnonzero(wanted)
    if not len(rest):
        return values, rest
    values[rest], is_a_word = _parse_untidy(cells.take(rest), decimal, grouped)
    return values, rest[is_a_word]


def _parse_untidy(cells: pa.StringArray, decimal: str, grouped: bool) -> tuple[np.ndarray, np.ndarray]:
    cells = pc.replace_substring(pc.ascii_lower(pc.utf8_trim(cells, _PADDING)), "\u2212", "-")
    thousands = pc.match_substring_regex(cells, _GROUPED)
    if thousands.true_count:
        if not grouped:
            thousands = pc.and_not(thousands, pc.match_substring_regex(cells, _EITHER))
        cells = pc.if_else(thousands, pc.replace_substring_regex(cells, r"[^-+.0-9]", ""), cells)
    numbers = pc.match_substring_regex(cells, _NUMBER)
    missing = pc.is_in(cells, pa.array([spelling.replace(".", decimal) for spelling in _MISSING]))
    values = _floats(pc.if_else(numbers, cells, None))
    return values, ~pc.or_(numbers, missing).to_numpy(zero_copy_only=False)


def _floats(cells: pa.StringArray) -> np.ndarray:
    return cells.cast(pa.float64()).to_numpy(zero_copy_only=False, writable=True)
