import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from dfs.numerics.geometry import STRIP, spans
from dfs.selectors.slcca.plan import Request, make_plan


@given(st.integers(1, 10**6), st.sampled_from([7, 512, 2560, 4096]))
def test_spans_cover_everything_once(length, most):
    parts = spans(length, most)
    assert [part.start for part in parts] + [length] == [0] + [part.stop for part in parts]
    assert all(0 < len(part) <= most and (most < STRIP or part.start % STRIP == 0) for part in parts)


@given(st.integers(2, 10**5), st.integers(1, 40_000), st.integers(2, 40), st.integers(1, 12), st.integers(3, 40))
def test_each_iteration_puts_each_column_in_one_block_of_equal_width(n, p, n_partitions, n_iterations, memory):
    plan = make_plan(Request((n, p), 4, 3, n_partitions, n_iterations, seed=0), memory * 10**8, 2)
    blocks = [section.columns[block] for section in plan.sections() for block in section.blocks()]
    assert len(blocks) == plan.n_iterations * plan.n_partitions
    assert plan.n_partitions >= min(p, n_partitions)
    assert np.ptp([len(block) for block in blocks]) <= 1
    assert (np.bincount(np.concatenate(blocks), minlength=p) == plan.n_iterations).all()
    assert plan.memory <= memory * 10**8


def test_passes_do_not_grow_one_for_one_with_iterations():
    def passes(shape):
        return sum(stage.passes for stage in make_plan(Request(shape, 4, 1, 2, 20, 0), 475 * 10**6, 2).stages)

    assert passes((1_500_000, 2_000)) == 1
    assert passes((2_000, 1_500_000)) <= 6
    assert passes((50_000, 50_000)) <= 6
