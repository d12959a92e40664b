"""Project RandomCCASelector on a 1.1 TB table and 200 workers, without running it.

    python -m benchmarks.projection

The real code plans the run and builds every task. One task per stage is run and timed, on a store whose chunks
repeat, and its result stands in for the others'. A sample of each stage's tasks goes, emptied of work, through a real
scheduler, to time what a task costs the scheduler and the client. Storage is assumed to keep up with the workers.
"""

import pickle
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import zarr

from benchmarks.harness import header, row, size
from dfs.engine.containers import ZarrSource
from dfs.engine.dataset import Dataset
from dfs.engine.executor import LocalExecutor
from dfs.engine.job import Job
from dfs.engine.session import open_executor
from dfs.engine.table import measure
from dfs.methods.random_cca import rank_columns
from dfs.planning.geometry import SLAB, STRIP, batch_size
from dfs.storage.blocks import BlockReader
from dfs.targets import encode_target
from tests.processes import Processes

SHAPE, N_WORKERS, SAMPLE = (2**18, 2**20), 200, 100
ROUND_TRIP = 0.005  # seconds allowed for each task of the small last stages


class Repeating(BlockReader):
    def __call__(self, at):
        return super().__call__(tuple(number % (SLAB // STRIP) for number in at))


def repeating_source(folder):
    codec = zarr.codecs.Crc32cCodec()
    array = zarr.create_array(folder, shape=SHAPE, chunks=(STRIP, STRIP), dtype="f4", compressors=codec)
    array[:SLAB, :SLAB] = np.random.default_rng(0).standard_normal((SLAB, SLAB))
    source = ZarrSource(array)
    source._reader = Repeating(array, array.chunks)
    return source


class Rehearsal(LocalExecutor):
    def __init__(self, cleanup):
        super().__init__(1, 2**62, False, cleanup)
        self.stages, self.working = [], 0.0

    def _batch_size(self, tasks):
        return batch_size(len(tasks))

    def _combine(self, combine, a, b):
        start = time.perf_counter()
        combined = combine(a, b)
        self.working += time.perf_counter() - start
        return combined

    def _stream(self, name, function, tasks):
        start = time.perf_counter()
        results = [function(*tasks[0])]
        seconds = time.perf_counter() - start
        if name == "gather":  # blocks differ in width
            results = [np.resize(results[0], tuple(map(len, piece.arguments[3:5]))) for (piece,) in tasks]
        elif len(tasks) < 100:
            results += [function(*task) for task in tasks[1:]]
        self.working += time.perf_counter() - start
        self.stages.append((name, len(tasks), seconds, tasks[:SAMPLE], results[0]))
        return (results[i % len(results)] for i in range(len(tasks)))


def idle(n_bytes, *task):
    return np.zeros(n_bytes, np.uint8)


def overheads(executor, tasks, n_bytes):
    """Return the CPU seconds that one such task costs the client and the scheduler."""

    def clocks():
        return np.array([time.process_time(), executor.client.run_on_scheduler(time.process_time)])

    before = clocks()
    for handle in executor.hold("rehearsal", idle, [(n_bytes, *task) for task in tasks]):
        executor.get(handle)
    return (clocks() - before) / len(tasks)


def main(folder, cleanup):
    rehearsal, source = Rehearsal(cleanup), repeating_source(folder / "X")
    data = Dataset(source, encode_target(np.random.default_rng(0).standard_normal(SHAPE[0])))
    start = time.perf_counter()
    table = measure(rehearsal, source)
    rank_columns(Job(rehearsal, data, table, np.arange(SHAPE[1]), np.arange(0), seed=0))
    planning = time.perf_counter() - start - rehearsal.working

    processes = cleanup.enter_context(Processes(folder))
    address = processes.scheduler().address
    processes.worker(address)
    executor = cleanup.enter_context(open_executor(address))
    print(f"Projection for {size(SHAPE)} float32 values on {N_WORKERS} single-threaded workers")
    header("Stage", "Tasks", "Task s", "Task MB", "Stage s", "Workers busy", "Scheduler busy", "Client busy")
    total = planning
    wide = [stage for stage in rehearsal.stages if stage[1] >= N_WORKERS]
    for name, count, seconds, tasks, result in wide:
        client, scheduler = count * overheads(executor, tasks, 0 if name == "gather" else len(pickle.dumps(result)))
        wall = max(-(-count // N_WORKERS) * seconds, client, scheduler)
        shares = (f"{share / wall:.0%}" for share in (count * seconds / N_WORKERS, scheduler, client))
        row(name, f"{count:,}", seconds, len(pickle.dumps(tasks[0])) / 1e6, wall, *shares)
        total += wall
    narrow = [stage for stage in rehearsal.stages if stage[1] < N_WORKERS]
    rest = sum(seconds + count * ROUND_TRIP for _, count, seconds, *_ in narrow)
    row("the finalists' stages", f"{sum(stage[1] for stage in narrow):,}", "", "", rest, "", "", "")
    row("building tasks, merging results", "", "", "", planning, "", "", "100%")
    row("total", f"{sum(stage[1] for stage in rehearsal.stages):,}", "", "", total + rest, "", "", "")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as place, ExitStack() as stack:
        main(Path(place), stack)
