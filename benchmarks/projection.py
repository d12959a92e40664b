"""Project a terabyte on 200 workers, without the data and without the arithmetic. Linux only.

    python -m benchmarks.projection [--shapes wide tall square] [--selectors NAME...] [--read-rate 1e9]

A real client fits a zarr array that has no chunks, through a real scheduler, on real Dask workers whose tasks only
sleep (see `benchmarks.emulation`). So the tasks, their order and what they cost the scheduler and client are measured,
and the workers' share is projected. Each worker is assumed to read 1 GB/s, unless --read-rate says otherwise.
"""

import argparse
import os
import tempfile
import time
from itertools import product
from pathlib import Path

import numpy as np
import zarr
from distributed import Client, SchedulerPlugin

import dfs
from benchmarks.harness import header, in_new_process, peak_memory, row, size
from tests.processes import Processes, wait_until

N_WORKERS, MEMORY = 200, "2GB"
# The three 12 GB shapes of `benchmarks.scale`, grown alike both ways.
SHAPES = {"wide": (18_000, 14_000_000), "tall": (14_000_000, 18_000), "square": (500_000, 500_000)}


def clocks(client):
    return np.array([time.perf_counter(), client.run_on_scheduler(time.process_time), time.process_time()])


def project(name, shape, read_rate):
    class GraphSize(SchedulerPlugin):  # nested, so that it travels by value
        most = 0

        def update_graph(self, scheduler, **_):
            self.most = max(self.most, len(scheduler.tasks))

    with tempfile.TemporaryDirectory() as folder, Processes(Path(folder), {"PYTHONPATH": os.getcwd()}) as processes:
        X = zarr.create_array(f"{folder}/X", shape=shape, chunks=(512, 512), dtype="f4")
        y, address = np.random.default_rng(0).standard_normal(shape[0]), processes.scheduler().address
        workers = processes.start("-m", "benchmarks.emulation", address, N_WORKERS, MEMORY, read_rate)
        with Client(address, set_as_default=False) as client:
            wait_until(lambda: workers.poll() is not None or len(client.nthreads()) == N_WORKERS, 300)
            assert workers.poll() is None, workers.log.read_text()
            client.register_plugin(GraphSize(), name="size")
            selector = getattr(dfs, name)(scheduler=client, random_state=0)
            before = clocks(client)
            selector.fit(X, y)
            wall, *seconds = clocks(client) - before
            one = list(client.nthreads())[:1]
            (slept,) = client.run(lambda: sum(__import__("benchmarks.emulation").emulation.slept), workers=one).values()
            counts = client.run_on_scheduler(
                lambda dask_scheduler: (dask_scheduler.n_tasks, dask_scheduler.plugins["size"].most)
            )
            peaks = client.run_on_scheduler(peak_memory), peak_memory()
    busy = [f"{part / wall:.0%}" for part in (slept / N_WORKERS, *seconds)]
    return f"{wall:.0f}", *busy, *(f"{count:,}" for count in counts), *(f"{peak / 1e9:.1f}" for peak in peaks)


def main(options):
    busy, peaks = ("Workers busy", "Scheduler busy", "Client busy"), ("Scheduler GB", "Client GB")
    header("Table", "Selector", "Seconds", *busy, "Tasks", "Largest graph", *peaks)
    for name, shape in product(options.selectors, map(SHAPES.get, options.shapes)):
        row(size(shape), name, *in_new_process(project, name, shape, options.read_rate))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--shapes", nargs="+", default=SHAPES)
    parser.add_argument("--selectors", nargs="+", default=["RandomCCASelector", "SLCCASelector"])
    parser.add_argument("--read-rate", type=float, default=1e9, help="bytes per second for each worker")
    main(parser.parse_args())
