import pickle
import traceback

import fsspec
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import dfs
from dfs.errors import DfsError
from dfs.store.locations import Location
from dfs.store.ranking_file import read_ranking, write_ranking
from tests.s3 import s3  # noqa: F401

X = np.random.default_rng(0).normal(size=(520, 6))


@pytest.fixture
def bucket(s3, request):  # noqa: F811
    url, options = s3
    return f"{url}/{request.node.name}", options, fsspec.filesystem("s3", use_listings_cache=False, **options)


def test_a_store_is_written_kept_through_failure_and_replaced(bucket):
    url, options, fs = bucket
    store = dfs.ingest(X, f"{url}/s.zarr", y=np.arange(520) % 2, storage_options=options)
    with pytest.raises(DfsError, match="infinite"):
        dfs.ingest(X * np.inf, f"{url}/s.zarr", storage_options=options)
    assert_array_equal(pickle.loads(pickle.dumps(store.X))[:], X)
    assert options["secret"] not in repr([store, store.X, vars(store)])

    assert_array_equal(dfs.ingest(X[:3], f"{url}/s.zarr", storage_options=options).X[:], X[:3])
    keys = {key.partition(f"{url[5:]}/s.zarr/")[2] for key in fs.find(url)}
    described = {f"{array}/{file}" for array in ("X", "feature_names") for file in ("zarr.json", "checksums")}
    assert keys == {"zarr.json", "X/c/0/0", "feature_names/c/0", *described}


def test_bad_chunks_are_named(bucket):
    url, options, fs = bucket
    store = dfs.ingest(X, url, storage_options=options)
    fs.rm_file(f"{url}/X/c/0/0")
    fs.pipe_file(f"{url}/X/c/1/0", b"damaged")
    with pytest.raises(DfsError, match=r"X/c/0/0 .* is missing"):
        store.X[0]
    with pytest.raises(DfsError, match=r"X/c/1/0 .* is damaged"):
        store.X[-1]


def test_files_are_read_and_written_but_never_overwritten_by_a_store(bucket, tmp_path):
    url, options, fs = bucket
    fs.pipe_file(f"{url}/t.csv", b"a,y\n1.5,u\n2,v\n")
    assert dfs.ingest(f"{url}/t.csv", tmp_path / "s", "y", storage_options=options).X[:, 0].tolist() == [1.5, 2]
    write_ranking(f"{url}/r.csv", [1, 0], ["a", "b"], [0.1, 0.2], options)
    assert read_ranking(f"{url}/r.csv", options) == ["b", "a"]
    with pytest.raises(DfsError, match="not a dfs store"):
        dfs.ingest(X, url, storage_options=options)


def test_a_wrong_secret_is_a_clear_error_that_does_not_repeat_it(bucket):
    url, options, _ = bucket
    wrong = options | {"secret": "a-wrong-" + "secret"}
    for attempt in (lambda: dfs.open_store(url, wrong), lambda: dfs.ingest(X, url, storage_options=wrong)):
        with pytest.raises(DfsError, match="storage options") as caught:
            attempt()
        assert wrong["secret"] not in "".join(traceback.format_exception(caught.value))


def test_credentials_in_a_url_are_not_shown():
    assert str(Location.of("sftp://me:secret@127.0.0.1/s.zarr?signature=secret")) == "sftp://127.0.0.1/s.zarr"
