import operator
import pickle
import tempfile
import threading
from functools import partial
from pathlib import Path

import dask.array as da
import numpy as np
import pytest
import zarr
from hypothesis import given
from hypothesis import strategies as st
from threadpoolctl import threadpool_info

from dfs.data.arrays import ArraySource, DaskSource
from dfs.engine import blocks
from dfs.engine.executor import fold
from dfs.engine.machine import single_blas_thread
from dfs.engine.placement import place
from dfs.engine.session import open_executor
from dfs.engine.spill import spill
from dfs.numerics.geometry import batches
from dfs.selectors.random_cca.kernel import Saliency
from dfs.store.checkpoint import Checkpoint
from dfs.store.source import ZarrSource, as_dask_array
from tests.processes import wait_until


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


def load_all(*pieces):
    return tuple(piece.load() for piece in pieces)


@pytest.mark.parametrize("shape", [(30, 1100), (4200, 9)])
@pytest.mark.parametrize("memory", [1000, 10**10])
@pytest.mark.parametrize("on_cluster", [False, True])
def test_gathered_tables_read_back_in_any_order_and_leave_no_file(
    shape, memory, on_cluster, client, tmp_path, monkeypatch
):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    folders = client.run(lambda dask_worker: dask_worker.local_directory).values() if on_cluster else [tmp_path]

    def files():
        return [path for folder in folders for path in Path(folder).rglob("*.block")]

    rng = np.random.default_rng(0)
    X = rng.standard_normal(shape)
    rows, columns = (rng.permutation(length)[: length // 2] for length in shape)
    with open_executor(client if on_cluster else None) as executor:
        executor.memory = memory
        held = blocks.gather(executor, ArraySource(X).piece, shape, X.dtype)
        wait_until(lambda: len(files()) == (len(held.blocks) if memory == 1000 else 0), 20)
        pieces = held.piece(rows, columns), held.view(rows).piece(range(3, 9), range(2, 7))
        scattered, corner = next(executor.map("read", load_all, [pieces]))
    np.testing.assert_array_equal(scattered, X[rows][:, columns])
    np.testing.assert_array_equal(corner, X[rows[3:9], 2:7])
    wait_until(lambda: not files(), 20)


def test_large_sums_wait_on_the_workers_disks(client):
    folders = client.run(lambda dask_worker: dask_worker.local_directory).values()
    tasks = [(np.full((40, 50), i, np.float32), np.arange(3) * i) for i in range(5)]
    with open_executor(client) as executor:
        executor.task_memory = 100_000
        (total,) = executor.accumulate("test", Saliency, [tasks])
        square, line = executor.get(total)
        assert [path for folder in folders for path in Path(folder).rglob("*.block")]
    np.testing.assert_array_equal(square, np.full((40, 50), 10, np.float32), strict=True)
    assert line.tolist() == [0, 10, 20]


def test_ending_a_run_amid_dropped_results_keeps_the_client_connected(client):
    neighbour = client.submit(abs, -3, pure=False)
    with open_executor(client) as executor:
        kept = executor.put(np.ones(3))
        # The scheduler remembers the second result only as the third's input.
        (last,) = executor.hold("third", np.negative, [tuple(executor.hold("second", np.negative, [(kept,)]))])
        assert executor.get(last).tolist() == [1, 1, 1]
    wait_until(lambda: client.run_on_scheduler(lambda dask_scheduler: len(dask_scheduler.tasks)) <= 1)
    assert neighbour.result(10) == 3


def test_a_spooled_block_travels_to_disk_and_stays_in_memory_where_there_is_none(tmp_path):
    X = np.arange(6.0).reshape(2, 3).T
    sent = pickle.dumps(spill(X, partial(Path, tmp_path)))
    arrived = pickle.loads(sent)
    assert [X.T.tobytes() in path.read_bytes() for path in tmp_path.iterdir()] == [True]
    np.testing.assert_array_equal(arrived.map(), X)
    del arrived
    tmp_path.rmdir()
    assert pickle.loads(sent).tolist() == X.tolist()


@given(st.integers(1, 10**6), st.integers(1, 10**6), st.integers(1, 10**5), st.integers(1, 10**5))
def test_a_rechunk_decodes_each_chunk_once(n_rows, n_columns, height, width):
    array = zarr.create_array({}, shape=(n_rows, n_columns), chunks=(height, width), dtype="f4")
    for sizes, size in zip(as_dask_array(ZarrSource(array), array.dtype).chunks, array.chunks, strict=True):
        assert all(each % size == 0 for each in sizes[:-1])


@pytest.mark.parametrize("chunks", [(3, 1100), (40, 7), (40, 512)])
def test_a_large_dask_array_is_rechunked_through_disk(chunks, client):
    X = np.random.default_rng(0).standard_normal((40, 1100))
    with open_executor(client) as executor:
        executor.memory = X.nbytes
        placed = place(executor, DaskSource(da.from_array(X, chunks)))
        (read,) = next(executor.map("read", load_all, [(placed.piece(range(40), range(1100)),)]))
    np.testing.assert_array_equal(read, X)


def test_a_checkpoint_serves_any_number_of_threads(tmp_path):
    calls = []

    def counted(i):
        calls.append(i)
        return np.array(i)

    for n_threads in (1, 16):  # on their own they would batch by four and by one
        with open_executor() as executor, executor.saving_to(Checkpoint(tmp_path, "run")):
            executor.n_threads = n_threads
            assert list(executor.reduce("test", counted, [[(i,) for i in range(40)]])) == [780]
    assert calls == list(range(40))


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
