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


@given(st.integers(2, 10**5), st.integers(1, 40_000), st.integers(2, 40), st.integers(1, 12), st.integers(5, 40))
def test_each_iteration_puts_each_column_in_one_block_of_equal_width(n, p, n_partitions, n_iterations, memory):
    plan = make_plan(
        Request((n, p), 4, 3, n_partitions, n_iterations, seed=0, may_raise_partitions=True), memory * 10**8, 2
    )
    blocks = [section.columns[block] for section in plan.sections() for block in section.blocks()]
    assert len(blocks) == plan.n_iterations * plan.n_partitions
    assert plan.n_partitions >= min(p, n_partitions)
    assert np.ptp([len(block) for block in blocks]) <= 1
    assert (np.bincount(np.concatenate(blocks), minlength=p) == plan.n_iterations).all()
    assert plan.memory <= memory * 10**8


@given(st.integers(2, 10**6), st.integers(1, 10**5), st.integers(2, 60), st.booleans())
def test_the_blocks_depend_on_neither_the_workers_nor_the_type_of_the_values(n, p, n_partitions, may_raise):
    def layout(itemsize, memory, n_threads):
        request = Request((n, p), itemsize, 1, n_partitions, 20, 0, may_raise_partitions=may_raise)
        plan = make_plan(request, memory, n_threads)
        return plan.n_partitions, plan.n_sections

    assert layout(4, 10**8, 200) == layout(8, 10**12, 1)
    assert may_raise or layout(4, 10**8, 2)[0] == min(p, n_partitions)


def test_passes_do_not_grow_one_for_one_with_iterations():
    def passes(shape):
        return sum(
            stage.passes
            for stage in make_plan(Request(shape, 4, 1, 2, 20, 0, may_raise_partitions=True), 475 * 10**6, 2).stages
        )

    assert passes((1_500_000, 2_000)) == 1
    assert passes((2_000, 1_500_000)) <= 6
    assert passes((50_000, 50_000)) <= 6
