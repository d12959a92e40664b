"""The plans' estimates of tasks, memory and reads, against what tasks really use."""

import tracemalloc

import numpy as np
import pytest
import zarr

import dfs
from dfs.engine.session import open_executor
from dfs.ingestion.opening import open_dataset
from dfs.store.source import BlockReader
from tests.problems import planted

PUBLISHED = {"ridge": 0, "standardize": False}


def size_of(value):
    if isinstance(value, tuple | list):
        return sum(map(size_of, value))
    return value.nbytes if isinstance(value, np.ndarray) else 0


@pytest.mark.parametrize(
    ("name", "parameters", "shape"),
    [
        ("RandomCCASelector", {}, (600, 20_000)),
        ("RandomCCASelector", {}, (8200, 1000)),
        ("RandomCCASelector", {}, (4200, 2600)),
        ("SLCCASelector", {"n_iterations": 4}, (900, 9000)),
        ("SLCCASelector", {"n_iterations": 2, "n_partitions": 8}, (700, 16_000)),
        ("SLCCASelector", {"n_iterations": 2}, (8200, 1200)),
        ("SLCCASelector", {"n_iterations": 1, **PUBLISHED}, (8200, 700)),
        ("SLCCASelector", {"n_iterations": 1, **PUBLISHED}, (400, 9000)),
    ],
)
def test_estimates_bound_the_peak_and_the_reads(name, parameters, shape, tmp_path, monkeypatch):
    X, y, _ = planted(*shape)
    store, reads, read = dfs.ingest(X, tmp_path / "s.zarr", y=y), [], BlockReader.__call__
    monkeypatch.setattr(BlockReader, "__call__", lambda reader, at: reads.append(at) or read(reader, at))
    with open_executor() as executor:
        executor.n_threads, peaks, stream = 1, [], executor._stream

        def measured(stage, function, tasks, fetch):
            def run(*task):
                tracemalloc.start()
                result = function(*task)
                peaks.append(tracemalloc.get_traced_memory()[1] + size_of(task))
                tracemalloc.stop()
                return result

            return stream(stage, run, tasks, fetch)

        executor._stream = measured
        selector = getattr(dfs, name)(random_state=0, **parameters)
        stages = selector._checked_stages(executor, open_dataset(store))
        selector.fit_on(executor, open_dataset(store))
    assert 1 <= max(stage.memory for stage in stages) / max(peaks) <= 3
    assert len(reads) / store.X.nchunks == pytest.approx(sum(stage.passes for stage in stages), abs=0.25)


@pytest.mark.parametrize("shape", [(20, 70_000), (4200, 2100), (140_000, 6)])
@pytest.mark.parametrize("where", ["threads", "cluster", "sent to a cluster"])
def test_the_planned_tasks_are_those_that_run(shape, where, client, tmp_path):
    X, y, _ = planted(*shape)
    data = open_dataset(X if where == "sent to a cluster" else dfs.ingest(X, tmp_path / "s.zarr", y=y), y)
    with open_executor(None if where == "threads" else client) as executor:
        counts, stream, put = [], executor._stream, executor.put
        executor._stream = lambda *stage: counts.append(len(stage[2])) or stream(*stage)
        executor.put = lambda value: counts.append(1) or put(value)
        selector = dfs.RandomCCASelector(random_state=0)
        planned = [stage.tasks for stage in selector._checked_stages(executor, data)]
        selector.fit_on(executor, data)
    assert sum(planned) == sum(counts)


@pytest.mark.parametrize("chunks", [(1, 3000), (700, 1), (350, 1000)])
def test_a_rechunk_is_planned_as_the_only_read(chunks, tmp_path):
    X, y, _ = planted(700, 3000)
    lines = dfs.RandomCCASelector().dry_run(zarr.create_array(tmp_path, data=X, chunks=chunks), y).splitlines()
    assert lines[1].startswith("rechunk")
    assert [line.split()[-5:-2] for line in (lines[1], lines[-1])] == [["1", "8.4", "MB"]] * 2


def test_a_chunk_too_large_to_read_is_refused(tmp_path):
    array = zarr.create_array(tmp_path, shape=(2000, 10**8), chunks=(2000, 10**8), dtype="f4")
    with pytest.raises(dfs.DfsError, match=r"'rechunk.* needs 1.6 TB of memory.* smaller chunks"):
        dfs.RandomCCASelector().fit(array, np.arange(2000) % 2)
