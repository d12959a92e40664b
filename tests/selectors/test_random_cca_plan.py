import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dfs.engine.cost import Workers
from dfs.numerics.geometry import SLAB, STRIP
from dfs.selectors.random_cca import plan as planning

seeds = st.integers(0, 999).map(np.random.default_rng)


@given(seeds, st.integers(1, 200_000))
def test_row_slabs_hold_every_row_once_in_whole_strips(rng, n_rows):
    slabs = [np.asarray(slab) for slab in planning.row_slabs(rng, n_rows)]
    assert np.array_equal(np.sort(np.concatenate(slabs)), np.arange(n_rows))
    assert max(map(len, slabs)) <= SLAB
    assert sum(len(np.unique(slab // STRIP)) for slab in slabs) == -(-n_rows // STRIP)


@given(seeds, st.integers(5000, 60_000), st.floats(0.02, 1), st.booleans())
def test_survivors_stay_with_their_slab_in_strips_that_no_later_slab_splits(rng, n_columns, share, is_clustered):
    slabs = planning.column_slabs(rng, np.arange(n_columns) // STRIP)
    kept = np.arange(int(share * n_columns)) if is_clustered else np.flatnonzero(rng.random(n_columns) < share)
    slab_of = {column: number for number, slab in enumerate(slabs) for column in slab.tolist()}
    strips = planning.surviving_strips(slabs, kept)
    assert len(set(zip(map(slab_of.get, kept.tolist()), strips, strict=True))) == len(set(strips))
    assert np.bincount(strips).max() <= planning.WIDEST_STRIP
    later = planning.column_slabs(rng, strips)
    assert np.array_equal(np.sort(np.concatenate(later)), np.arange(len(kept)))
    assert sum(len(set(strips[slab])) for slab in later) == len(set(strips))
    assert max(map(len, later)) <= SLAB + planning.WIDEST_STRIP


@pytest.mark.parametrize("shape", [(2000, 1_500_000), (1_500_000, 2000), (50_000, 50_000), (250_000, 1_000_000)])
@pytest.mark.parametrize("n_threads", [2, 200])
def test_any_size_takes_two_more_passes_and_few_tasks_that_fit_a_small_worker(shape, n_threads):
    planned = planning.make_plan(shape, 4, 2, Workers(n_threads, 0.01, streams=True, streams_copies=False)).stages
    assert sum(stage.passes for stage in planned) <= 2
    assert max(stage.memory for stage in planned) < 475 * 10**6
    assert max(stage.tasks for stage in planned) <= 1024
