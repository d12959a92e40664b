import tracemalloc
from functools import partial

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from dfs.selectors.greedy.information import discretize, mdl_cuts, pack
from dfs.selectors.greedy.plan import plan_binning


@given(st.integers(2, 10**7), st.integers(1, 10**7), st.integers(10**7, 10**10))
def test_blocks_narrow_until_they_fit(n_rows, n_columns, memory):
    plan = plan_binning((n_rows, n_columns), 4, 8, 100, memory, latency=0.01)
    assert plan.task_memory <= memory or plan.width == 1


def test_the_estimate_covers_the_binning_of_a_tall_column():
    rng = np.random.default_rng(0)
    y = rng.integers(5, size=100_000)
    column = (y + rng.standard_normal(len(y)))[None]
    tracemalloc.start()
    pack(discretize(column, partial(mdl_cuts, y)))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < plan_binning((len(y), 1), 8, 8, 1, 10**9, latency=0).task_memory < 2 * peak
