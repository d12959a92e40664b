"""Later data, such as a test file, with the columns, order and category codes of the training table."""

from collections.abc import Sequence

import numpy as np

from dfs.data.dataset import Schema
from dfs.data.derived import remapped
from dfs.data.source import Source
from dfs.errors import DfsError, some_of
from dfs.ingestion import limits
from dfs.ingestion.raw_table import RawTable
from dfs.ingestion.request import Numbered, Request, fold, refuse_repeats

NEW_LEVELS = "that are new, and count as missing"
_MANY_ROWS = 20  # so many without one known category are coded in another way
_BOOLEANS = {"false": "0", "true": "1"}


def features_like(table: RawTable, request: Request) -> tuple[Source, Schema]:
    """Return the columns of ``request.like``. Others are ignored."""
    like = request.like
    assert like is not None
    has_names = table.named and not isinstance(table.names, Numbered)
    if not has_names and like.names is not None and request.like_is_ranking:
        table.names, has_names = list(table.names), True  # x0, x1 and so on, as in a ranking of an array
    columns = request.positions_like(table.names if has_names else Numbered(len(table.names)))
    if like.names is not None and len(columns) != len(like.names):
        raise DfsError(
            f"There are {len(columns):,} features, but training has {len(like.names):,}. Give both the same columns."
        )
    if max(like.levels, default=-1) >= len(columns):
        raise DfsError(f"{table.source} has only {len(columns):,} columns. Give all those of the training table.")
    columns[[column for column in like.passed_over if column < len(columns)]] = -1
    if has_names and like.names is not None and len(set(table.names)) < len(table.names):
        wanted = set(like.names[columns >= 0])
        refuse_repeats([name for name in table.names if name in wanted], table.source)

    lookups = _indicators(table, like, columns)
    levels = dict(like.levels)
    is_special = np.isin(columns, [*table.levels, *table.left_out])
    for place in sorted({*np.flatnonzero(is_special).tolist(), *like.levels} - lookups.keys()):
        column = int(columns[place])
        if place in like.levels and request.keeps_new_levels:
            levels[place], lookups[place] = _with_new_levels(table, column, like.levels[place])
        elif place in like.levels:
            lookups[place] = _codes_like(table, column, like.levels[place], request.must_know_levels)
        elif column in table.levels and request.like_is_ranking:
            levels[place], lookups[place] = table.categories(column)
        else:
            raise DfsError(
                f"Column {table.names[column]!r} of {table.source} is {table.left_out.get(column, 'text')}, but it was "
                "a numeric feature in training. Correct it, or read it with the training table's options."
            )
    is_same = not lookups and np.array_equal(columns, np.arange(len(table.names)))
    integers = frozenset(np.flatnonzero(np.isin(columns, list(table.integers))).tolist())
    source = table.values if is_same else remapped(table.values, columns, lookups)
    return source, Schema(like.names, levels, like.passed_over, integers)


def _indicators(table: RawTable, like: Schema, columns: np.ndarray) -> dict[int, np.ndarray]:
    """Find absent columns called ``attribute=value``, as stores of format 1 have them, and refuse any others."""
    lookups, absent = {}, []
    texts = {f"{table.names[column]}=": column for column in table.levels}
    for place in np.setdiff1d(np.flatnonzero(columns < 0), list(like.passed_over)).tolist():
        name = "" if like.names is None else like.names[place]
        if prefix := max((each for each in texts if name.startswith(each)), key=len, default=None):
            columns[place] = texts[prefix]
            spellings = np.array(table.spellings(texts[prefix]), object)
            lookups[place] = np.append(spellings == name.removeprefix(prefix), np.nan)
        elif not (table.absent_is_zero and name.isdecimal()):
            absent.append(name)
    if absent:
        raise DfsError(
            f"The training features {some_of(absent)} are missing from {table.source}. Give both the same columns, and "
            "read them with the same options."
        )
    return lookups


def _codes_like(table: RawTable, column: int, known: np.ndarray, must_know: bool) -> np.ndarray:
    """Return the training code of each of a column's own codes, and then NaN."""
    table.make_categorical([column])
    name, own = table.names[column], table.levels[column]
    texts = list(own.codes)
    codes = level_codes(texts, known)
    if not np.isnan(codes).any():
        return np.append(codes, np.nan)
    values = table.gather([column])[:, 0]  # a store does not count its categories
    counts = np.bincount(values[~np.isnan(values)].astype(np.intp), minlength=len(texts))
    new = [texts[code] for code in np.flatnonzero(np.isnan(codes) & (counts > 0))]
    if must_know and counts.sum() >= _MANY_ROWS and not counts[~np.isnan(codes)].any():
        raise DfsError(
            f"Column {name!r} of {table.source} holds {some_of(new)}, and none of its categories in training: "
            f"{some_of(known)}. Write them as in training, or leave the cells empty if they are truly new."
        )
    table.notes += new_level_notes(name, new)
    return np.append(codes, np.nan)


def _with_new_levels(table: RawTable, column: int, known: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return what `RawTable.categories` does, with the ``known`` levels first and spelled as they were."""
    table.make_categorical([column])
    if not len(known):
        return table.categories(column)
    texts = np.array(list(table.levels[column].codes), object)
    codes = level_codes(texts.tolist(), known)
    is_new = np.isnan(codes)
    codes[is_new] = len(known) + np.arange(is_new.sum())
    return np.concatenate([known, texts[is_new]]), np.append(codes, np.nan)


def new_level_notes(name: str, new: Sequence[str]) -> list[str]:
    return [f"Categories of {name!r} {NEW_LEVELS}: {some_of(new)}"] if new else []


def level_codes(texts: Sequence[str], known: np.ndarray) -> np.ndarray:
    """Return each text's position among the ``known`` levels, or NaN. Another spelling counts if it fits only one."""
    exact = {level: code for code, level in enumerate(known.tolist())}
    loose: dict[str, float] = {}
    for level, code in exact.items():
        loose[_plain(level)] = np.nan if _plain(level) in loose else code
    codes = [exact.get(text, exact.get(text.removesuffix(".0"), loose.get(_plain(text), np.nan))) for text in texts]
    return np.array(codes, np.float64)


def _plain(text: str) -> str:
    """Return what the spellings of a level share: 2, 02 and 2.0, or True and 1."""
    if (digits := text.removesuffix(".0")).isdecimal():
        return digits.lstrip("0") or "0"
    # In the shortest codes case carries meaning, as in the genotypes Aa and aa.
    return _BOOLEANS.get(fold(text), fold(text) if len(text) > 2 else text)


def with_indicators(source: Source, schema: Schema) -> Source:
    """Return a table for distances and projections: each category as indicator columns, in its column's place."""
    widths = np.ones(source.shape[1], np.intp)
    for column, levels in schema.levels.items():
        if len(levels) > limits.MAX_INDICATORS:
            name = column if schema.names is None else schema.names[column]
            raise DfsError(
                f"Column {name!r} has {len(levels):,} categories; a projection takes {limits.MAX_INDICATORS:,}. Merge "
                "them, or drop the column."
            )
        widths[column] = 1 if len(levels) == 2 else len(levels)
    lookups, starts = {}, np.cumsum(widths) - widths
    for column, levels in schema.levels.items():
        # With one category, as in market baskets, absence is the other. With two, one indicator says everything.
        for place, indicator in enumerate(np.eye(len(levels))[len(levels) - widths[column] :], starts[column]):
            lookups[int(place)] = np.append(indicator, 0 if len(levels) == 1 else np.nan)
    return remapped(source, np.repeat(np.arange(len(widths)), widths), lookups) if lookups else source
