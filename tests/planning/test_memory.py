"""The plans' estimates of memory and reads, against what tasks really use."""

import tracemalloc

import numpy as np
import pytest

import dfs
from dfs.engine.dataset import open_dataset
from dfs.engine.session import open_executor
from dfs.storage.blocks import BlockReader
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

        def measured(stage, function, tasks):
            def run(*task):
                tracemalloc.start()
                result = function(*task)
                peaks.append(tracemalloc.get_traced_memory()[1] + size_of(task))
                tracemalloc.stop()
                return result

            return stream(stage, run, tasks)

        executor._stream = measured
        selector = getattr(dfs, name)(scheduler=executor, random_state=0, **parameters)
        stages = selector._checked_stages(executor, open_dataset(store))
        selector.fit(store)
    assert 1 <= max(stage.memory for stage in stages) / max(peaks) <= 3
    assert len(reads) / store.X.nchunks == pytest.approx(sum(stage.passes for stage in stages), abs=0.25)
