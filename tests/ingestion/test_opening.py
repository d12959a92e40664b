import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from dfs.data.source import Stacked
from dfs.ingestion.opening import open_table

X = np.arange(24.0).reshape(4, 6) * (np.arange(6) % 2) ** 0.5


@pytest.mark.parametrize("wrap", [np.asarray, lambda X: pd.DataFrame(X, copy=False)])
def test_floats_are_opened_without_a_copy(wrap):
    assert np.shares_memory(open_table(wrap(X)).X.piece(range(4), range(6)).load(), X)


def test_sparse_input_stays_sparse_through_views_stacks_and_columns_with_a_role():
    source = open_table(sparse.coo_array(X), {"y": "x1"}).X
    stacked = Stacked([source, source.view(range(2))])
    block = stacked.piece(np.array([5, 3]), range(6)).as_stored()
    assert_array_equal(block.toarray(), X[[1, 3]] * (np.arange(6) != 1))
    assert (source.n_stored, stacked.n_stored, open_table(X).X.n_stored) == (12, 18, None)
