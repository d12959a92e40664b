import tracemalloc
from functools import partial

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from dfs.kernels.discretize import discretize, mdl_cuts
from dfs.kernels.information import pack
from dfs.planning.associations import plan_binning


@given(st.integers(2, 10**7), st.integers(1, 10**7), st.integers(10**7, 10**10))
def test_blocks_narrow_until_they_fit(n_rows, n_columns, memory):
    plan = plan_binning((n_rows, n_columns), 4, 8, 100, memory, is_cluster=True)
    assert plan.task_memory <= memory or plan.width == 1


def test_the_estimate_covers_the_binning_of_a_tall_column():
    rng = np.random.default_rng(0)
    y = rng.integers(5, size=100_000)
    column = (y + rng.standard_normal(len(y)))[None]
    tracemalloc.start()
    pack(discretize(column, partial(mdl_cuts, y)))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < plan_binning((len(y), 1), 8, 8, 1, 10**9, is_cluster=False).task_memory < 2 * peak
