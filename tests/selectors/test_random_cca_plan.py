import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dfs.data.arrays import ArraySource
from dfs.engine.cost import Workers
from dfs.numerics.geometry import SLAB, STRIP
from dfs.selectors.random_cca import plan as planning

seeds = st.integers(0, 999).map(np.random.default_rng)


@given(seeds, st.integers(SLAB + 1, 200_000))
def test_mixed_rows_are_whole_strips_from_every_part_of_the_table(rng, n_rows):
    rows = planning.mixed_rows(rng, n_rows)
    assert len(np.unique(rows)) == SLAB
    assert len(np.unique(rows // STRIP)) == SLAB // STRIP
    assert rows[0] < n_rows / 4
    assert 3 * n_rows / 4 < rows[-1] < n_rows


@given(seeds, st.integers(planning.FINALISTS + 1, planning.SURVIVORS))
def test_column_slabs_hold_every_column_once(rng, n_columns):
    slabs = planning.column_slabs(rng, n_columns)
    assert np.array_equal(np.sort(np.concatenate(slabs)), np.arange(n_columns))
    assert max(map(len, slabs)) <= SLAB


@pytest.mark.parametrize("shape", [(2000, 1_500_000), (1_500_000, 2000), (50_000, 50_000), (250_000, 1_000_000)])
@pytest.mark.parametrize("n_threads", [2, 200])
def test_any_size_takes_one_more_pass_and_few_tasks_that_fit_a_small_worker(shape, n_threads):
    source = ArraySource(np.broadcast_to(np.float32(0), shape))
    workers = Workers(n_threads, 0.01, streams=True, streams_copies=False)
    planned = planning.make_plan(source, shape[1], 2, workers).stages
    assert sum(stage.passes for stage in planned) < 1.04
    assert max(stage.memory for stage in planned) < 475 * 10**6
    assert max(stage.tasks for stage in planned) <= 1024
