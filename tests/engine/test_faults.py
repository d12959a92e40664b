"""Faults, each brought about in real processes at a known point of a run."""

import os
import re
import signal
import socket
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import dask
import joblib
import numpy as np
import pandas as pd
import psutil
import pytest
import zarr
from distributed import Client

import dfs
from dfs.engine.session import open_executor
from dfs.ingestion.opening import open_dataset
from tests.problems import planted
from tests.processes import Processes, kill, wait_until

METHODS = {"random-cca": "RandomCCASelector", "slcca": "SLCCASelector"}

# Workers load this. While the file `gate` exists, each lets a stage begin, and then holds one of its tasks.
GATE = """
import collections, os, time
from dfs.engine.cluster import worker
from dfs.engine import machine
from distributed import get_worker

seen = collections.Counter()

def gated():
    stage = get_worker().get_current_task()[0].rsplit("-", 1)[0]
    seen[stage] += 1
    is_saved = stage not in ("dfs-column-statistics", "dfs-gather")
    while is_saved and seen[stage] > (1 if "screen" in stage else 2) and os.path.exists("gate"):
        open("held", "w").close()
        time.sleep(0.02)
    return machine.single_blas_thread()

worker.single_blas_thread = gated
"""


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    X, y, _ = planted(60, 30_000)
    return dfs.ingest(X, tmp_path_factory.mktemp("faults") / "s.zarr", y=y)


def expected(store, method="random-cca"):
    return getattr(dfs, METHODS[method])(random_state=0).fit(store).ranking_


def written(path):
    return np.argsort(pd.read_csv(path).column.to_numpy()) + 1


@pytest.fixture
def processes(tmp_path):
    (tmp_path / "gate.py").write_text(GATE)
    (tmp_path / "gate").touch()
    with Processes(tmp_path, {"DASK_DFS__TIMEOUT": "60s"}) as started:
        yield started


def held_run(processes, store, *options):
    """Start a cluster and `dfs rank`, and return all three processes once the run is stuck in its first round."""
    scheduler = processes.scheduler()
    worker = processes.worker(scheduler.address, "--no-nanny", "--preload", "gate.py")
    run = processes.dfs("rank", store.path, "--scheduler", scheduler.address, "-o", "r.csv", *options)
    wait_until(lambda: (processes.folder / "held").exists() or run.poll() is not None)
    assert run.poll() is None, run.log.read_text()
    return scheduler, worker, run


@pytest.mark.parametrize("method", METHODS)
def test_the_only_worker_is_killed_and_others_join(processes, store, method):
    scheduler, worker, run = held_run(processes, store, "--method", method)
    kill(worker)
    for _ in range(2):
        processes.worker(scheduler.address, "--no-nanny")
    assert run.wait(120) == 0, run.log.read_text()
    np.testing.assert_array_equal(written(processes.folder / "r.csv"), expected(store, method))


def test_a_frozen_worker_is_named_and_worked_around_until_it_thaws(processes, store, caplog):
    scheduler = processes.scheduler()
    frozen = processes.worker(scheduler.address, "--no-nanny", "--preload", "gate.py")
    with (
        Client(scheduler.address, set_as_default=False) as client,
        dask.config.set({"dfs.timeout": "4s"}),
        ThreadPoolExecutor(1) as pool,
    ):

        def status():
            return client.scheduler_info(n_workers=-1)["workers"][address]["status"]

        client.wait_for_workers(1, 60)
        (address,), theirs = client.nthreads(), client.scatter(42)
        selector = dfs.RandomCCASelector(scheduler=client, random_state=0)
        try:
            fitted = pool.submit(selector.fit, store.X[:], store.y)  # its blocks are then on that worker alone
            wait_until(lambda: (processes.folder / "held").exists() or fitted.done())
            frozen.send_signal(signal.SIGSTOP)
            processes.worker(scheduler.address, "--no-nanny")
            np.testing.assert_array_equal(fitted.result(60).ranking_, expected(store))
            assert f"The worker {address} has not answered" in caplog.text
            np.testing.assert_array_equal(pool.submit(selector.fit, store).result(60).ranking_, expected(store))
        finally:
            (processes.folder / "gate").unlink()
            frozen.send_signal(signal.SIGCONT)
        wait_until(lambda: status() == "running")
        assert theirs.result(60) == 42
        np.testing.assert_array_equal(selector.fit(store).ranking_, expected(store))
        wait_until(lambda: not any(client.run(lambda dask_worker: set(dask_worker.data) - {theirs.key}).values()), 20)


SLOW_TO_FETCH = """
import asyncio

def dask_setup(worker):
    fetch = worker.gather_dep

    async def fetch_later(*arguments, **options):
        await asyncio.sleep(5)
        return await fetch(*arguments, **options)

    worker.gather_dep = fetch_later
"""


@pytest.mark.parametrize("hardship", ["late transfer", "paused by another run", "direct fetch"])
def test_a_value_on_a_frozen_worker_is_made_again(processes, hardship):
    (processes.folder / "slow.py").write_text(SLOW_TO_FETCH)
    scheduler = processes.scheduler()
    frozen = processes.worker(scheduler.address, "--no-nanny")
    with (
        ThreadPoolExecutor(1) as pool,
        Client(scheduler.address, set_as_default=False, direct_to_workers=hardship == "direct fetch") as client,
        dask.config.set({"dfs.timeout": "4s"}),
    ):
        client.wait_for_workers(1, 60)
        (address,) = client.nthreads()
        with open_executor(client) as executor:
            value = executor.put(-3)
            assert value.result(60) == -3
            processes.worker(scheduler.address, "--no-nanny", "--preload", "slow.py")
            client.wait_for_workers(2, 60)
            frozen.send_signal(signal.SIGSTOP)
            if hardship == "late transfer":
                value = client.submit(int, value, workers=list(client.nthreads().keys() - {address}))
            if hardship == "paused by another run":
                client.run_on_scheduler(
                    lambda dask_scheduler: dask_scheduler.handle_worker_status_change("paused", address, "test")
                )
            assert pool.submit(executor.get, value).result(30) == -3


def test_a_late_worker_that_cannot_see_the_store_is_named(processes, store, tmp_path):
    if not psutil.LINUX:
        pytest.skip("needs a path that differs between processes")
    (tmp_path / "here.zarr").symlink_to(store.path)
    (tmp_path / "elsewhere").mkdir()
    scheduler, worker, run = held_run(processes, SimpleNamespace(path="/proc/self/cwd/here.zarr"))
    kill(worker)
    processes.worker(scheduler.address, "--no-nanny", cwd=tmp_path / "elsewhere")
    assert run.wait(120) == 1
    log = run.log.read_text()
    assert re.search(r"worker tcp://127.0.0.1:\d+ .*cannot see .*here\.zarr", log.splitlines()[-1])
    assert "Traceback" not in log


def other_python():
    """Return the Python of an environment with Dask and another version of Python."""
    found = os.environ.get("DFS_OTHER_PYTHON")
    return found or pytest.skip("set DFS_OTHER_PYTHON to another version of Python that has dfs")


@pytest.mark.parametrize("stranger", ["scheduler", "worker"])
def test_another_python_is_refused_and_survives(processes, store, stranger):
    pythons = {stranger: {"program": other_python()}}
    scheduler = processes.scheduler(**pythons.get("scheduler", {}))
    worker = processes.worker(scheduler.address, "--no-nanny", **pythons.get("worker", {}))
    wait_until(lambda: "Registered to" in worker.log.read_text())
    run = processes.dfs("rank", store.path, "--scheduler", scheduler.address)
    assert run.wait(60) == 1
    assert re.search(rf"This client has Python 3\.\d+, but (the )?{stranger} .*has Python 3", run.log.read_text())
    assert (scheduler.poll(), worker.poll()) == (None, None)


def test_an_array_outlives_the_worker_that_held_it(processes, store):
    scheduler = processes.scheduler()
    worker = processes.worker(scheduler.address, "--no-nanny", "--preload", "gate.py")
    selector = dfs.RandomCCASelector(scheduler=scheduler.address, random_state=0)
    with dask.config.set({"dfs.timeout": "60s"}), ThreadPoolExecutor(1) as pool:
        fitted = pool.submit(selector.fit, store.X[:], store.y)
        wait_until(lambda: (processes.folder / "held").exists() or fitted.done())
        kill(worker)
        processes.worker(scheduler.address, "--no-nanny")
        np.testing.assert_array_equal(fitted.result(120).ranking_, expected(store))


def test_a_large_array_that_others_chunked_is_rechunked_again_for_a_new_worker(processes, store, tmp_path):
    array, scheduler = zarr.create_array(tmp_path / "rows", data=store.X[:], chunks=(1, 30_000)), processes.scheduler()
    worker = processes.worker(scheduler.address, "--no-nanny", "--preload", "gate.py")
    with (
        dask.config.set({"dfs.timeout": "60s"}),
        open_executor(scheduler.address) as executor,
        ThreadPoolExecutor(1) as pool,
    ):
        executor.memory = array.nbytes  # so that it counts as large
        fitted = pool.submit(dfs.RandomCCASelector(random_state=0).fit_on, executor, open_dataset(array, store.y))
        wait_until(lambda: (processes.folder / "held").exists() or fitted.done())
        kill(worker)
        processes.worker(scheduler.address, "--no-nanny")
        np.testing.assert_array_equal(fitted.result(120).ranking_, expected(store))


@pytest.mark.parametrize("victim", ["client", "scheduler"])
def test_a_killed_run_resumes_within_its_first_round(processes, store, victim):
    scheduler, _, run = held_run(processes, store, "--checkpoint", "saved")
    saved = wait_until(lambda: [path for path in processes.folder.glob("saved/*/*/*.npz") if zipfile.is_zipfile(path)])
    kill(run if victim == "client" else scheduler)
    assert run.wait(120) != 0
    if victim == "scheduler":
        *_, message = log = run.log.read_text().splitlines()
        assert "connection to the Dask scheduler was lost" in message
        assert len(log) == 1, log
    before = {path: path.stat().st_mtime_ns for path in saved}
    rerun = processes.dfs("rank", store.path, "--checkpoint", "saved", "-o", "r.csv")
    assert rerun.wait(120) == 0
    assert "Resuming" in rerun.log.read_text()
    assert before == {path: path.stat().st_mtime_ns for path in saved}
    assert len(list(saved[-1].parent.iterdir())) > len(saved)
    np.testing.assert_array_equal(written(processes.folder / "r.csv"), expected(store))


def test_ctrl_c_leaves_a_shared_cluster_clean(processes, store):
    scheduler, _, run = held_run(processes, store)
    with Client(scheduler.address, set_as_default=False) as neighbour:
        theirs = neighbour.submit(abs, -3, key="theirs")
        run.send_signal(signal.SIGINT)
        assert run.wait(60) != 0
        (processes.folder / "gate").unlink()
        wait_until(lambda: neighbour.run_on_scheduler(lambda dask_scheduler: list(dask_scheduler.tasks)) == ["theirs"])
        assert theirs.result(60) == 3
    assert "Traceback" not in run.log.read_text()
    assert not (processes.folder / "r.csv").exists()


@pytest.mark.parametrize("needs_tls", [False, True])
def test_an_unreachable_scheduler_is_named(processes, store, needs_tls):
    env = {"DASK_DFS__TIMEOUT": "0.3s", "DASK_DISTRIBUTED__COMM__REQUIRE_ENCRYPTION": str(needs_tls)}
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{reserved.getsockname()[1]}"
        run = processes.dfs("rank", store.path, "--scheduler", address, env=env)
        assert run.wait(60) != 0
    (message,) = run.log.read_text().splitlines()
    assert f"Cannot reach a Dask scheduler at {address}" in message


def test_unfit_workers_are_named(processes, store, tmp_path):
    with Client(processes.scheduler().address, set_as_default=False) as client:
        address = client.scheduler.address
        selector = dfs.RandomCCASelector(scheduler=client)
        with dask.config.set({"dfs.timeout": "0.3s"}), pytest.raises(dfs.DfsError, match="has no workers"):
            selector.fit(store)
        for change, message in [
            ("import sys; sys.modules['dfs'] = None", "has no dfs"),
            ("import dfs; dfs.__version__ = '0.0.1'", r"has dfs 0\.0\.1"),
        ]:
            (tmp_path / "change.py").write_text(change)
            worker = processes.worker(address, "--no-nanny", "--preload", "change.py")
            client.wait_for_workers(1, 60)
            with pytest.raises(dfs.DfsError, match=message):
                selector.fit(store)
            kill(worker)
            wait_until(lambda: not client.nthreads())
        processes.worker(address, "--no-nanny", "--memory-limit", "230MB")
        client.wait_for_workers(1, 60)
        with pytest.raises(dfs.DfsError, match=r"needs [\d.]+ MB of memory per task, but each task has 7 MB"):
            selector.fit(store)


def test_a_path_that_workers_cannot_see_is_named(client, store, tmp_path, monkeypatch):
    if not psutil.LINUX:
        pytest.skip("needs a path that differs between processes")
    (tmp_path / "here.zarr").symlink_to(store.path)
    monkeypatch.chdir(tmp_path)
    with pytest.raises(dfs.DfsError, match=r"cannot see .*here\.zarr"):
        dfs.RandomCCASelector(scheduler=client).fit("/proc/self/cwd/here.zarr")


def test_a_damaged_chunk_on_a_worker_is_named(client, tmp_path):
    X, y, _ = planted(30, 1200)
    dfs.ingest(X, tmp_path / "s.zarr", y=y)
    (tmp_path / "s.zarr/X/c/0/1").unlink()
    with pytest.raises(dfs.DfsError, match=r"X/c/0/1 .* is missing"):
        dfs.SLCCASelector(scheduler=client).fit(tmp_path / "s.zarr")


def test_two_runs_on_one_cluster_do_not_mix(client):
    problems = [planted(50, 700, seed)[:2] for seed in (1, 2)]
    start = threading.Barrier(2)

    def fit(problem):
        start.wait()
        return dfs.RandomCCASelector(scheduler=client, random_state=0).fit(*problem).ranking_

    with ThreadPoolExecutor(2) as pool:
        for problem, ranking in zip(problems, pool.map(fit, problems), strict=True):
            np.testing.assert_array_equal(ranking, dfs.RandomCCASelector(random_state=0).fit(*problem).ranking_)
    wait_until(lambda: not client.run_on_scheduler(lambda dask_scheduler: len(dask_scheduler.tasks)))


@pytest.mark.parametrize("names_scheduler", [False, True])
def test_fitting_inside_tasks_that_fill_the_cluster(client, names_scheduler):
    X, y, _ = planted(40, 30)
    selector = dfs.RandomCCASelector(scheduler=client if names_scheduler else None, random_state=0)
    futures = [client.submit(lambda s: s.fit(X, y).ranking_, selector, pure=False) for _ in range(2)]
    for future in futures:
        np.testing.assert_array_equal(future.result(120), selector.fit(X, y).ranking_)


def test_fitting_under_joblib(client):
    X, y, _ = planted(40, 30)
    selectors = [dfs.RandomCCASelector(scheduler=scheduler, random_state=0) for scheduler in (None, client)]
    first, second = joblib.Parallel(2, timeout=120)(joblib.delayed(s.fit)(X, y) for s in selectors)
    np.testing.assert_array_equal(first.ranking_, second.ranking_)


def test_the_active_client_is_used_and_a_local_run_opens_no_port(client):
    def tasks_run():
        return client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.n_tasks)

    def ports():
        return {c.laddr for c in psutil.Process().net_connections() if c.status == psutil.CONN_LISTEN}

    X, y, _ = planted(40, 30)
    count, listening = tasks_run(), ports()
    with open_executor() as executor:
        dfs.RandomCCASelector().fit_on(executor, open_dataset(X, y))
        assert (tasks_run(), ports()) == (count, listening)
    with Client(client.scheduler.address):
        dfs.RandomCCASelector().fit(X, y)
    assert tasks_run() > count
