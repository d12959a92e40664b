import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dfs.planning import random_cca as planning
from dfs.planning.geometry import SLAB, STRIP

seeds = st.integers(0, 999).map(np.random.default_rng)


@given(seeds, st.integers(1, 200_000))
def test_row_slabs_hold_every_row_once_in_whole_strips(rng, n_rows):
    slabs = [np.asarray(slab) for slab in planning.row_slabs(rng, n_rows)]
    assert np.array_equal(np.sort(np.concatenate(slabs)), np.arange(n_rows))
    assert max(map(len, slabs)) <= SLAB
    assert sum(len(np.unique(slab // STRIP)) for slab in slabs) == -(-n_rows // STRIP)


@given(seeds, st.integers(5000, 60_000), st.floats(0.02, 1))
def test_column_slabs_and_merged_strips_split_no_strip(rng, n_columns, share):
    old = np.flatnonzero(rng.random(n_columns) < share) // STRIP
    strips = planning.merged_strips(old)
    assert len(set(zip(old, strips, strict=True))) == len(set(old))
    assert np.bincount(strips[np.unique(old, return_index=True)[1]]).max() <= SLAB // STRIP
    slabs = planning.column_slabs(rng, strips)
    assert np.array_equal(np.sort(np.concatenate(slabs)), np.arange(len(strips)))
    assert sum(len(set(strips[slab])) for slab in slabs) == len(set(strips))
    assert max(map(len, slabs)) <= SLAB + 1.25 * STRIP


@pytest.mark.parametrize("shape", [(2000, 1_500_000), (1_500_000, 2000), (50_000, 50_000), (250_000, 1_000_000)])
def test_any_size_takes_two_more_passes_and_fits_a_small_worker(shape):
    stages = planning.Plan(shape, 4, 2).stages
    assert sum(stage.passes for stage in stages) <= 2
    assert max(stage.memory for stage in stages) < 475 * 10**6
