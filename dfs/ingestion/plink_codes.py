"""PLINK's numbers for a missing value, wherever they turn up: -9 in a phenotype, and bed-reader's -127 in genotypes."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import islice

import numpy as np

from dfs.data.arrays import ArraySource
from dfs.data.coded import MissingCoded
from dfs.data.source import TILE_CELLS, Source
from dfs.errors import DfsError
from dfs.ingestion.columns import Column
from dfs.ingestion.raw_table import RawTable
from dfs.numerics.geometry import STRIP, batches
from dfs.store.files import BED_MISSING

MISSING_PHENOTYPE = -9
_CODES = {"-9": MISSING_PHENOTYPE, "0": 0, "1": 1, "2": 2, "": np.nan}  # bed-reader gives a phenotype as text
_GENOTYPES = (0, 1, 2, BED_MISSING)
_CORNER = 64


def phenotype(numbers: np.ndarray, notes: list[str]) -> Column:
    """Read a phenotype as PLINK does. -9 is missing, and so is 0 beside the 1 of controls and the 2 of cases."""
    distinct = _distinct(numbers) - {MISSING_PHENOTYPE}
    is_case_control = distinct <= {0, 1, 2}
    # With no 2, controls are 0 and cases 1, as for PLINK's --1.
    codes = [MISSING_PHENOTYPE, 0] if is_case_control and distinct != {0, 1} else [MISSING_PHENOTYPE]
    is_missing = np.isin(numbers, codes)
    if is_missing.any() and not is_missing.all():
        found = " or ".join(f"{code:g}" for code in np.unique(numbers[is_missing]))
        notes.append(f"Read {is_missing.sum():,} phenotype(s) of {found} as missing, as PLINK does")
    return Column(np.where(is_missing, np.nan, numbers), "classification" if is_case_control else "regression")


def _distinct(numbers: np.ndarray) -> set[float]:
    return set(np.unique(numbers[~np.isnan(numbers)]).tolist())


def _is_plink_table(table: RawTable) -> bool:
    """Tell whether a table starts with PLINK's sample columns, as a .raw, .psam or phenotype file does."""
    first = [str(name).lstrip("#") for name in islice(table.names, 2)]
    return first == ["FID", "IID"]


def decoded_target(column: Column, tables: Sequence[RawTable | None], notes: list[str], is_given: bool) -> Column:
    """Return a target without PLINK's codes, if it has those of cases and controls, or is from a table of PLINK's."""
    if not column.is_text:
        numbers = column.values.astype(np.float64)
    elif set(column.values) <= _CODES.keys():
        numbers = np.array([_CODES[text] for text in column.values], np.float64)
    else:
        return column
    if not (numbers == MISSING_PHENOTYPE).any():
        return column
    is_case_control = (distinct := _distinct(numbers)) <= {MISSING_PHENOTYPE, 0, 1, 2} and len(distinct) > 2
    if is_case_control and is_given:
        raise DfsError(
            "The target holds -9 beside 0, 1 or 2, which is how PLINK marks a missing phenotype. Leave those rows out "
            "or, if -9 is a class, give it another name."
        )
    if not is_case_control and (is_given or not any(table and _is_plink_table(table) for table in tables)):
        return column
    decoded = phenotype(numbers, notes)
    return decoded if is_case_control else replace(column, values=decoded.values)


def with_missing_genotypes(array: Source, notes: list[str]) -> Source:
    """Take -127 for missing in an array that holds nothing else but 0, 1 and 2.

    All of an array in memory is looked at. Of one in storage only the start is, and only if it has bed-reader's type.
    """
    n_rows, n_columns = array.shape
    if array.n_stored is not None or not n_rows * n_columns:
        return array
    if isinstance(array, ArraySource):
        values = array.array
        # The corner spares nearly every other table the pass.
        has_code = _are_genotypes(values[:_CORNER, :_CORNER]) and values.min() == BED_MISSING
        is_coded = has_code and all(map(_are_genotypes, batches(values, max(1, TILE_CELLS // n_columns))))
    elif array.dtype == np.int8:
        is_coded = _are_genotypes(array.piece(range(n_rows)[:STRIP], range(n_columns)[:STRIP]).load())
    else:
        is_coded = False
    if not is_coded:
        return array
    notes.append(f"The values are genotypes, so any {BED_MISSING} is missing, as bed-reader writes it")
    return MissingCoded(array, BED_MISSING)


def _are_genotypes(values: np.ndarray) -> bool:
    return bool(np.isin(values, _GENOTYPES).all())
