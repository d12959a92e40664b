"""Writers and readers that race for one store. Each try returns its outcome, and raises if data was mixed."""

import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from numpy.testing import assert_array_equal

import dfs
from tests.problems import planted


def _or_none(future):
    try:
        return future.result()
    except dfs.DfsError:
        return None


def _ingest(X, url, options):
    return dfs.ingest(X, url, y=X[:, 0], task="regression", storage_options=options).identity


def ingests_at_once(writers, url, options, is_first):
    """Have a pool ingest two tables of one shape to one URL, where there is no store yet or an older one."""
    tables = [np.full((20, 4000), value) for value in (0.5, 1.5)]
    if not is_first:
        dfs.ingest(np.eye(3), url, storage_options=options)
    futures = [writers.submit(_ingest, X, url, options) for X in tables]
    winners = [X for X, future in zip(tables, futures, strict=True) if _or_none(future)]
    if not winners:
        return "both failed"
    store = dfs.open_store(url, options)
    store.verify()
    [winner] = [X for X in winners if X[0, 0] == store.y[0]]
    assert_array_equal(store.X[:], winner)
    return "both won, in turn" if winners[1:] else "one won"


def replacement_during_ranking(url, options, delay):
    """Rank a store, and start to replace it with noise once ``delay`` times an ingest's time has passed."""
    X, y, _ = planted(60, 9000)
    start = time.monotonic()
    store, selector = dfs.ingest(X, url, y=y, storage_options=options), dfs.RandomCCASelector(random_state=0)
    duration = time.monotonic() - start
    with ThreadPoolExecutor(1) as pool:
        ranking = pool.submit(selector.fit, store)
        time.sleep(delay * duration)
        assert_array_equal(dfs.ingest(X[::-1], url, y=y, storage_options=options).X[:], X[::-1])
    if isinstance(ranking.exception(), dfs.DfsError):
        assert "was replaced" in str(ranking.exception())
        return "error"
    assert_array_equal(ranking.result().ranking_, dfs.RandomCCASelector(random_state=0).fit(X, y).ranking_)
    return "old ranking"
