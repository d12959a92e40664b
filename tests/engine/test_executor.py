import operator
import threading

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from threadpoolctl import threadpool_info

from dfs.engine import blocks
from dfs.engine.containers import ArraySource
from dfs.engine.executor import fold
from dfs.engine.session import open_executor
from dfs.engine.threads import single_blas_thread
from dfs.planning.geometry import batches


def bracket(a, b):
    return f"({a} {b})"


@given(st.integers(1, 200), st.sampled_from([1, 2, 8, 64]))
def test_folding_in_batches_builds_the_same_tree(count, size):
    assert fold((fold(run, bracket) for run in batches(range(count), size)), bracket) == fold(range(count), bracket)


@pytest.mark.parametrize("on_cluster", [False, True])
def test_reductions_keep_their_order(on_cluster, client):
    # Subtraction is not associative, so any other tree gives another result. The large group is batched.
    groups = [[(2, float(i * i)) for i in range(count)] for count in (1, 21, 2100)]
    expected = [fold([np.full(*task) for task in group], operator.sub) for group in groups]
    with open_executor(client if on_cluster else None) as executor:
        np.testing.assert_array_equal(list(executor.reduce("test", np.full, groups, operator.sub)), expected)
        handles = executor.accumulate("test", np.full, groups[:2], operator.sub)
        np.testing.assert_array_equal([executor.get(handle) for handle in handles], expected[:2])


@pytest.mark.parametrize("shape", [(30, 1100), (4200, 9)])
@pytest.mark.parametrize("memory", [1000, 10**10])
def test_gathered_tables_read_back_in_any_order(shape, memory):
    rng = np.random.default_rng(0)
    X = rng.standard_normal(shape)
    rows, columns = (rng.permutation(length)[: length // 2] for length in shape)
    with open_executor() as executor:
        executor.memory = memory
        held = blocks.gather(executor, ArraySource(X).piece, shape, X.dtype)
        assert isinstance(held, blocks.ScratchSource) == (memory == 1000)
        np.testing.assert_array_equal(held.piece(rows, columns).load(), X[rows][:, columns])
        np.testing.assert_array_equal(held.view(rows).piece(range(3, 9), range(2, 7)).load(), X[rows[3:9], 2:7])


def test_overlapping_runs_restore_the_blas_threads():
    def threads():
        return [library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"]

    with single_blas_thread():
        pass  # loads SciPy's BLAS
    before, entered, release = threads(), threading.Event(), threading.Event()

    def other():
        with single_blas_thread():
            entered.set()
            release.wait()

    thread = threading.Thread(target=other)
    with single_blas_thread():
        thread.start()
        entered.wait()
    during = threads()
    release.set()
    thread.join()
    assert (set(during), threads()) == ({1}, before)
