"""Remote pieces are downloaded while the one before them is worked on."""

import threading

import numpy as np
import pytest
import zarr
from zarr.storage import LocalStore, WrapperStore

import dfs
from dfs.engine.session import open_executor
from dfs.engine.table import scaled_piece
from dfs.ingestion.opening import open_dataset
from dfs.numerics.moments import Scaling
from tests.problems import planted

N_CHUNKS = 16


class WatchedStore(WrapperStore):
    """To dfs, any store that is not a local folder is remote."""

    def __init__(self, store):
        super().__init__(store)
        self.asked = [threading.Event() for _ in range(N_CHUNKS)]

    async def get(self, key, *arguments, **options):
        if key.startswith("X/c/"):
            self.asked[int(key.rsplit("/", 1)[1])].set()
        return await super().get(key, *arguments, **options)


@pytest.fixture
def store(tmp_path):
    X, y, _ = planted(30, 512 * N_CHUNKS)
    return dfs.ingest(X, tmp_path / "s.zarr", y=y)


def remote(store):
    return zarr.open_array(WatchedStore(LocalStore(store.path, read_only=True)), path="X", mode="r")


def downloads_ahead(X, y, memory, patience):
    """Return, for each chunk, whether the next was asked for, and the one after that, during the work on it."""
    source, asked = open_dataset(X, y).source, [*X.store.asked, threading.Event(), threading.Event()]
    scaling, seen = Scaling(np.zeros(X.shape[1]), np.ones(X.shape[1])), []

    def work(piece, i):
        total = piece.load().sum(keepdims=True)
        seen.append((asked[i + 1].wait(patience if i % 4 < 3 else 0), asked[i + 2].is_set()))
        return total

    tasks = [(scaled_piece(source, scaling, range(30), range(512 * i, 512 * i + 512)), i) for i in range(N_CHUNKS)]
    with open_executor(n_jobs=1, memory=memory) as executor:
        totals = np.ravel(list(executor.map("work", work, tasks)))
    np.testing.assert_allclose(totals, X[:].reshape(30, N_CHUNKS, 512).sum(axis=(0, 2), dtype=float))
    return seen


def test_the_next_piece_of_a_batch_is_downloaded_meanwhile_and_no_more(store):
    assert downloads_ahead(remote(store), store.y, "1GB", 30) == [(i % 4 < 3, False) for i in range(N_CHUNKS)]


def test_nothing_is_downloaded_ahead_without_room_for_it(store):
    assert downloads_ahead(remote(store), store.y, "100MB", 0.02) == [(False, False)] * N_CHUNKS


def test_a_fault_in_a_piece_that_was_downloaded_ahead_is_named(store, tmp_path):
    (tmp_path / "s.zarr/X/c/0/6").unlink()
    with pytest.raises(dfs.DfsError, match=r"X/c/0/6 .* is missing") as held:  # noqa: F841
        downloads_ahead(remote(store), store.y, "1GB", 0)
    assert not [thread for thread in threading.enumerate() if "read-ahead" in thread.name]


@pytest.mark.parametrize("shape", [(20, 70_000), (70_000, 130)])
def test_a_remote_store_gives_the_same_ranking(client, tmp_path, shape):
    X, y, _ = planted(*shape)
    store = dfs.ingest(X, tmp_path / "s.zarr", y=y)
    far = zarr.open_array(WrapperStore(LocalStore(store.path, read_only=True)), path="X", mode="r")
    expected = dfs.RandomCCASelector(random_state=0).fit(X, y).ranking_
    for where in ({"n_jobs": 1}, {"scheduler": client}):
        np.testing.assert_array_equal(dfs.RandomCCASelector(random_state=0, **where).fit(far, y).ranking_, expected)
