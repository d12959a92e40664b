"""What Dask gets to see of a run, and what a run does when storage is away for a moment."""

import errno
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import dfs
from dfs.engine import retries
from dfs.engine.session import open_executor
from tests.processes import wait_until


def on_scheduler(client, question):
    return client.run_on_scheduler(lambda dask_scheduler: question(dask_scheduler))


@pytest.fixture
def stage(tmp_path):
    """Return a task that leaves a file, takes so many seconds, and then waits for a file if it is told to."""

    def task(number, seconds, waits, n_bytes=8):
        (tmp_path / f"started-{number}").touch()
        time.sleep(seconds)
        while waits and not (tmp_path / "go").exists():
            time.sleep(0.01)
        return np.full(n_bytes // 8, number)

    return task


@pytest.mark.parametrize("operation", ["map", "accumulate"])
def test_dask_sees_a_whole_stage_by_its_name_and_asks_for_more_workers(operation, stage, client, tmp_path):
    def states(scheduler):
        return dict(getattr(scheduler.task_prefixes.get(f"dfs-{operation}-something"), "states", {}))

    def run(executor):
        if operation == "map":
            return sum(executor.map("map something", stage, tasks))
        return executor.get(executor.accumulate("accumulate something", stage, [tasks])[0])

    tasks = [(i, 0.5 * (i < 2), i >= 2) for i in range(60)]
    with open_executor(client) as executor, ThreadPoolExecutor(1) as pool:
        executor.n_threads = 100  # so that no tasks are batched
        total = pool.submit(run, executor)
        try:
            wait_until(lambda: on_scheduler(client, states).get("queued", 0) > 50, 30)
            wait_until(lambda: on_scheduler(client, lambda scheduler: scheduler.adaptive_target()) > 2, 30)
            wait_until(lambda: sum(map(on_scheduler(client, states).get, ("memory", "released"))) == 2, 30)
        finally:
            (tmp_path / "go").touch()
        assert total.result(60) == sum(range(60))


@pytest.mark.parametrize(("n_bytes", "n_ahead"), [(8, 40), (15 * 10**6, 8)])
def test_a_slow_task_holds_up_only_those_whose_results_would_not_fit(n_bytes, n_ahead, stage, client, tmp_path):
    def n_known():
        return on_scheduler(client, lambda scheduler: len(scheduler.tasks))

    tasks = [(i, 0, i == 0, n_bytes) for i in range(min(40, 2 * n_ahead))]
    with open_executor(client) as executor, ThreadPoolExecutor(1) as pool:
        executor.n_threads = 100
        firsts = pool.submit(lambda: [values[0] for values in executor.map("test", stage, tasks)])
        try:
            # Dask may have put one task behind the slow one, on its worker.
            wait_until(lambda: len(list(tmp_path.glob("started-*"))) >= n_ahead - 2, 30)
            time.sleep(0.3)
            assert n_known() <= n_ahead
            assert len(list(tmp_path.glob("started-*"))) <= n_ahead
        finally:
            (tmp_path / "go").touch()
        assert firsts.result(60) == list(range(len(tasks)))


def test_tasks_with_shared_inputs_are_batched_and_queued_as_if_they_had_none(stage, client, tmp_path):
    def states(scheduler):
        return dict(getattr(scheduler.task_prefixes.get("dfs-add-up"), "states", {}))

    with open_executor(client) as executor, ThreadPoolExecutor(1) as pool:
        numbers = [executor.share(i) for i in range(8)]
        tasks = [(number, 0, True) for number in numbers * 40]
        total = pool.submit(lambda: executor.get(executor.accumulate("add up", stage, [tasks], most=4)[0]))
        try:
            wait_until(lambda: on_scheduler(client, states).get("queued", 0) == 80 - 4, 30)
        finally:
            (tmp_path / "go").touch()
        assert total.result(60) == 40 * sum(range(8))


@pytest.mark.parametrize("on_cluster", [False, True])
@pytest.mark.parametrize(
    ("error", "n_calls"),
    [
        (ConnectionResetError(), 3),
        (OSError(errno.EIO, "Input/output error"), 3),
        (FileNotFoundError("gone"), 1),
        (OSError(errno.ENOSPC, "full"), 1),
        (dfs.DfsError("damaged"), 1),
    ],
)
def test_only_failures_that_may_pass_are_tried_again(error, n_calls, on_cluster, client, tmp_path):
    def fail_twice(calls: Path):
        with calls.open("a") as file:
            file.write(".")
        if calls.stat().st_size < 3:
            raise error
        return np.array(7)

    with open_executor(client if on_cluster else None) as executor:
        results = executor.map("test", fail_twice, [(tmp_path / "calls",)])
        if n_calls == 3:
            assert list(results) == [7]
        else:
            with pytest.raises((type(error), dfs.DfsError), match=error.args[-1]):
                list(results)
    assert (tmp_path / "calls").stat().st_size == n_calls


def test_retries_end_and_do_not_multiply(monkeypatch):
    def fail():
        calls.append(1)
        raise TimeoutError

    calls = []
    monkeypatch.setattr(retries, "PAUSES", (0, 0))
    with pytest.raises(TimeoutError):
        retries.retried(retries.retried, fail)
    assert len(calls) == 3
    (stop := threading.Event()).set()
    with pytest.raises(TimeoutError):
        retries.retried(fail, stop=stop)
    assert len(calls) == 4
