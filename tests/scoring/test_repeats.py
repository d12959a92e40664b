import numpy as np
import pandas as pd
import pytest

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
    X[36, -1] += 1e-9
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
