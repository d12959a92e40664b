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


def start_workers(processes, client, read_rate):
    """Start a process of workers for each core, and return one worker of each."""
    hosts = []
    for share in np.array_split(range(N_WORKERS), len(os.sched_getaffinity(0))):
        # In turn, since each first times the real tasks.
        earlier, address = set(client.nthreads()), client.scheduler.address
        started = processes.start("-m", "benchmarks.emulation", address, len(share), MEMORY, read_rate)
        wait_until(lambda: started.poll() is not None or len(client.nthreads()) > share[-1], 300)  # noqa: B023
        assert started.poll() is None, started.log.read_text()
        hosts.append(min(set(client.nthreads()) - earlier))
    return hosts


def project(name, shape, read_rate):
    class GraphSize(SchedulerPlugin):  # nested, so that it travels by value
        most = 0

        def update_graph(self, scheduler, **_):
            self.most = max(self.most, len(scheduler.tasks))

    with tempfile.TemporaryDirectory() as folder, Processes(Path(folder), {"PYTHONPATH": os.getcwd()}) as processes:
        X = zarr.create_array(f"{folder}/X", shape=shape, chunks=(512, 512), dtype="f4")
        y, address = np.random.default_rng(0).standard_normal(shape[0]), processes.scheduler().address
        with Client(address, set_as_default=False) as client:
            hosts = start_workers(processes, client, read_rate)
            client.register_plugin(GraphSize(), name="size")
            selector = getattr(dfs, name)(scheduler=client, random_state=0)
            before = clocks(client)
            selector.fit(X, y)
            wall, *seconds = clocks(client) - before
            slept = sum(
                client.run(lambda: sum(__import__("benchmarks.emulation").emulation.slept), workers=hosts).values()
            )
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
