from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from dfs.data.dataset import Schema
from dfs.engine.session import open_executor
from dfs.ingestion.opening import open_dataset
from dfs.scoring.repeats import repeated_rows


def repeats(X, y, groups=None):
    with open_executor() as executor:
        return list(np.flatnonzero(repeated_rows(executor, open_dataset(X, y, groups=groups), np.arange(len(y)))))


@pytest.mark.parametrize("shape", [(50, 9000), (9000, 6)])
@pytest.mark.parametrize("dtype", [np.float32, np.int64])
def test_copies_are_those_that_pandas_finds(shape, dtype):
    rng = np.random.default_rng(0)
    rows = rng.integers(shape[0], size=shape[0])
    X = (1e6 * rng.standard_normal(shape)).astype(dtype)[rows]
    assert repeats(X, rows % 2) == list(np.flatnonzero(pd.Series(rows).duplicated()))


def test_a_copy_has_the_same_gaps_and_target_and_another_group():
    X, y = np.random.default_rng(0).standard_normal((40, 10)), np.arange(40) % 2
    X[0, 3] = np.nan
    X[[30, 32, 35, 36]] = X[[0, 2, 4, 6]]
    X[36, -1] += 0.1
    assert repeats(X, y) == [30, 32]
    assert repeats(X, y, groups=np.r_[:30, 0, 31:40]) == [32]


@pytest.mark.parametrize("n_columns", [1, 2, 6, 12])
def test_discrete_rows_that_coincide_by_chance_stay(n_columns):
    X = np.random.default_rng(0).integers(2, size=(1000, n_columns)) == 1
    assert repeats(X, X[:, 0]) == []


def test_blank_rows_and_the_levels_of_a_design_stay():
    X, y = np.random.default_rng(0).standard_normal((40, 10)), np.arange(40) // 20
    assert repeats(X[::10].repeat(10, axis=0), y) == []
    X[:3], X[3:6] = np.nan, 0
    assert repeats(X, y) == []


ROUNDINGS = {
    "float32": lambda X: X.astype(np.float32),
    "six decimals": lambda X: X.round(6),
    "six digits": lambda X: np.char.mod("%.6g", X).astype(float),
}


@pytest.mark.parametrize("rounding", ROUNDINGS.values(), ids=ROUNDINGS)
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_rounded_copies_are_copies_whatever_the_columns_units(rounding, container):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((60, 40)) * 10.0 ** rng.integers(-7, 7, 40) + 1000 * (np.arange(40) % 5 == 0)
    X, y = X * (rng.random(X.shape) < 0.7), rng.standard_normal(60)
    assert repeats(container(np.vstack([X, rounding(X[:25])])), np.r_[y, rounding(y[:25])]) == list(range(60, 85))


@pytest.mark.parametrize("n_columns", [2, 3, 30])
def test_rows_stay_that_are_merely_close_or_tiny_or_dwarfed_by_an_outlier(n_columns):
    X, y = np.random.default_rng(0).standard_normal((3000, n_columns)), np.arange(3000) % 2
    assert repeats(X, y) == repeats(1e-9 * X, y) == repeats(np.vstack([X[1:], 1e9 * X[0]]), y) == []


def test_a_column_that_is_passed_over_does_not_hide_copies():
    X = np.random.default_rng(0).standard_normal((30, 10))
    data = open_dataset(np.column_stack([np.arange(60), np.tile(X, (2, 1))]), np.arange(60) % 2)
    with open_executor() as executor:
        found = repeated_rows(executor, replace(data, schema=Schema(passed_over={0: "identifier"})), np.arange(60))
    assert list(np.flatnonzero(found)) == list(range(30, 60))


def test_in_a_table_that_was_plainly_copied_rows_that_share_a_half_are_copies_too():
    X, y = np.random.default_rng(0).standard_normal((100, 2)), np.arange(100) % 2
    X[1, 0] = X[0, 0]
    assert repeats(np.tile(X, (2, 1)), np.tile(y, 2)) == list(range(100, 200))
