"""Project a terabyte on 200 workers, without the data and without the arithmetic. Linux only.

    python -m benchmarks.projection [--shapes wide tall square] [--selectors NAME...] [--stages]

A real client fits a zarr array that has no chunks, through a real scheduler, on real Dask workers whose tasks only
sleep (see `benchmarks.emulation`). So the tasks, their order and what they cost the scheduler and client are measured,
and the workers' share is projected. Each worker is assumed to read 1 GB/s; slower storage leaves the scheduler idler.
"""

import argparse
import os
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import numpy as np
import zarr
from distributed import Client, SchedulerPlugin

import dfs
from benchmarks.harness import header, in_new_process, peak_memory, row, size
from dfs.engine.session import open_executor
from tests.processes import Processes

N_WORKERS, MEMORY, BYTES_PER_SECOND = 200, "2GB", 1e9
# The three 12 GB shapes of `benchmarks.scale`, grown alike both ways.
SHAPES = {"wide": (18_000, 14_000_000), "tall": (14_000_000, 18_000), "square": (500_000, 500_000)}


class Watch:
    """Adds up each kind of stage's tasks, and its seconds of wall clock, scheduler and client."""

    def __init__(self, executor):
        self.client, self.totals = executor.client, defaultdict(lambda: np.zeros(4))
        self.stage, self.clocks, self._submit = "client alone", self._clocks(), executor._submit
        executor._submit = self.submit

    def _clocks(self):
        return np.array([0, time.perf_counter(), self.client.run_on_scheduler(time.process_time), time.process_time()])

    def enter(self, stage):
        if stage != self.stage:
            clocks = self._clocks()
            self.totals[self.stage] += clocks - self.clocks
            self.stage, self.clocks = stage, clocks

    def submit(self, name, function, tasks, **options):
        if name != "combine":
            self.enter("the finalists" if name.split()[0] in ("condition", "count", "refine", "order") else name)
        self.totals[self.stage][0] += len(tasks)
        return self._submit(name, function, tasks, **options)


def project(name, shape):
    class GraphSize(SchedulerPlugin):  # nested, so that it travels by value
        most = 0

        def update_graph(self, scheduler, **_):
            self.most = max(self.most, len(scheduler.tasks))

    with tempfile.TemporaryDirectory() as folder, Processes(Path(folder), {"PYTHONPATH": os.getcwd()}) as processes:
        X = zarr.create_array(f"{folder}/X", shape=shape, chunks=(512, 512), dtype="f4")
        y, address = np.random.default_rng(0).standard_normal(shape[0]), processes.scheduler().address
        processes.start("-m", "benchmarks.emulation", address, N_WORKERS, MEMORY, BYTES_PER_SECOND)
        with Client(address, set_as_default=False) as client:
            client.wait_for_workers(N_WORKERS, 300)
            client.register_plugin(GraphSize(), name="size")
            with open_executor(client) as executor:
                selector = getattr(dfs, name)(scheduler=executor, random_state=0)
                watch = Watch(executor)
                selector.fit(X, y)
                watch.enter("")
            one = list(client.nthreads())[:1]
            (busy,) = client.run(lambda: __import__("benchmarks.emulation").emulation.busy, workers=one).values()
            graph = client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.plugins["size"].most)
            peaks = client.run_on_scheduler(peak_memory) // 10**6, peak_memory() // 10**6
    return dict(watch.totals), busy, graph, peaks


def shares(totals, busy):
    tasks, wall, scheduler, client = totals
    return (
        f"{tasks:,.0f}",
        f"{wall:.1f}",
        *(f"{seconds / wall:.0%}" for seconds in (busy / N_WORKERS, scheduler, client)),
    )


def main(options):
    columns = ("Tasks", "Seconds", "Workers busy", "Scheduler busy", "Client busy")
    header("Table", "Selector", *columns, "Most tasks known at once", "Scheduler MB", "Client MB")
    for name in options.selectors:
        for shape in map(SHAPES.get, options.shapes):
            stages, busy, graph, peaks = in_new_process(project, name, shape)
            row(size(shape), name, *shares(sum(stages.values()), busy.total()), f"{graph:,}", *peaks)
            for stage, totals in stages.items() if options.stages else ():
                row("", stage, *shares(totals, busy[f"dfs_{stage.replace(' ', '_')}"]), "", "", "")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--shapes", nargs="+", default=SHAPES)
    parser.add_argument("--selectors", nargs="+", default=["RandomCCASelector", "SLCCASelector"])
    parser.add_argument("--stages", action="store_true", help="add a row for each stage, up to the next one's start")
    main(parser.parse_args())
