"""A run does its work where it is told to, says how much that is, and leaves its process as it was."""

import os
import threading
import time
import warnings
from concurrent.futures import ThreadPoolExecutor

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import dfs
from tests.problems import planted

X, y, _ = planted(60, 8, classes=2, n_relevant=2)
FRAME = pd.DataFrame(X).add_prefix("f")

RUNS = {
    "selector": lambda frame, client: dfs.RandomCCASelector(scheduler=client).fit(frame, y),
    "projection": lambda frame, client: dfs.LFDA(scheduler=client).fit(frame, y).transform(frame),
    "evaluate": lambda frame, client: dfs.evaluate(frame, y, sizes=[2], cv=2, scheduler=client),
}


@pytest.mark.parametrize("run", RUNS)
def test_a_dask_frame_is_computed_on_the_cluster_alone(run, client, tmp_path):
    def noted(part):
        (tmp_path / str(os.getpid())).touch()
        return part

    RUNS[run](dd.from_pandas(FRAME, npartitions=3).map_partitions(noted, meta=FRAME[:0]), client)
    pids = {int(path.name) for path in tmp_path.iterdir()}
    assert pids
    assert pids <= set(client.run(os.getpid).values())


def test_a_dry_run_counts_the_rankings_that_choose_the_size():
    def n_tasks(size):
        total = dfs.RandomCCASelector(size).dry_run(X, y).splitlines()[-1]
        return int(total.split()[1])

    assert n_tasks("auto") >= 6 * n_tasks(3)


def test_fits_and_transforms_change_no_global_setting(client):
    def settings():
        return list(warnings.filters), dask.config.merge(dask.config.config), dict(os.environ), np.geterr()

    def use():
        for scheduler in (None, client):
            dfs.RandomCCASelector(3, scheduler=scheduler).fit(FRAME, y).transform(FRAME)

    use()  # Libraries add filters as they are imported.
    before = settings()
    use()
    assert settings() == before


@pytest.mark.parametrize("table", [X, FRAME, FRAME.assign(town=["a", "b", "c"] * 20)], ids=["array", "frame", "mixed"])
def test_threads_never_swap_the_warning_filters_at_once(table, monkeypatch):
    """pandas swaps them for a moment, and two such moments that overlap leave them changed."""
    inside, overlaps = [], []

    class Lingering(warnings.catch_warnings):
        def __enter__(self):
            inside.append(threading.get_ident())
            time.sleep(0.002)
            overlaps.append(len(set(inside)) > 1)
            return super().__enter__()

        def __exit__(self, *error):
            super().__exit__(*error)
            inside.remove(threading.get_ident())

    fitted = dfs.RandomCCASelector(3).fit(table, y)
    fitted.transform(table)
    monkeypatch.setattr(warnings, "catch_warnings", Lingering)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: dfs.RandomCCASelector(3).fit(table, y), range(4)))
        list(pool.map(fitted.transform, [table] * 8))
    assert not any(overlaps)
