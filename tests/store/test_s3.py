import pickle
import traceback
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import fsspec
import numpy as np
import pytest
import zarr
from numpy.testing import assert_array_equal
from scipy import sparse

import dfs
from dfs.errors import DfsError
from dfs.ingestion.opening import open_table
from dfs.store.claim import claiming
from dfs.store.locations import Location
from dfs.store.ranking_file import read_ranking, write_ranking
from tests.races import ingests_at_once, replacement_during_ranking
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
    assert read_ranking(f"{url}/r.csv", options).names == ["b", "a"]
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


def test_a_name_is_never_a_pattern(bucket):
    url, options, fs = bucket
    for name, rows in (("run1", 3), ("run[1]", 4), ("run[1]", 5), ("run*", 6), ("run*", 7)):
        dfs.ingest(X[:rows], f"{url}/{name}.zarr", storage_options=options)
    with pytest.raises(DfsError, match="infinite"):
        dfs.ingest(X * np.inf, f"{url}/run[0-9].zarr", storage_options=options)
    for name, rows in (("run1", 3), ("run[1]", 5), ("run*", 7)):
        assert_array_equal(dfs.open_store(f"{url}/{name}.zarr", options).X[:], X[:rows])
    assert len({key.split("/")[2] for key in fs.find(url)}) == 3


def test_an_input_is_safe_under_any_of_its_names(bucket):
    url, options, _ = bucket
    store = dfs.ingest(X, f"{url}/s.zarr", y=X[:, 0], storage_options=options)
    other = store.path.replace("s3://", "s3a://")
    cases = [(store.path, other), (f"{other}/X", store.path), (store.X, other), (X, f"{other}/X/inner")]
    for source, output in cases:
        with pytest.raises(DfsError, match=r"would be lost|lies inside"):
            dfs.ingest(source, output, storage_options=options)
    store.verify()


@pytest.fixture
def short_lease(monkeypatch):
    monkeypatch.setattr("dfs.store.claim.LEASE", 3)


@pytest.mark.parametrize("is_first", [True, False])
@pytest.mark.usefixtures("short_lease")
def test_of_two_ingests_at_once_one_wins_whole(bucket, is_first):
    url, options, _ = bucket
    with ThreadPoolExecutor(2) as writers:
        assert ingests_at_once(writers, url, options, is_first) != "both failed"


def test_a_replacement_during_a_ranking_never_mixes_the_two(bucket):
    url, options, _ = bucket
    assert replacement_during_ranking(url, options, delay=0) in ("old ranking", "error")


@pytest.mark.usefixtures("short_lease")
def test_a_live_writer_keeps_its_place_and_a_killed_one_loses_it(bucket):
    url, options, fs = bucket
    with claiming(Location.of(url, options)), pytest.raises(DfsError, match="Another ingest is writing"):
        dfs.ingest(X, url, storage_options=options)
    for remains in ("dfs-unfinished", "dfs-unfinished-0123", "X/c/7/7"):
        fs.pipe_file(f"{url}/{remains}", b"")
    assert_array_equal(dfs.ingest(X, url, storage_options=options).X[:], X)
    assert not [key for key in fs.find(url) if "unfinished" in key or "7/7" in key]


def test_a_mistyped_bucket_is_not_created(bucket):
    _, options, fs = bucket
    attempts = [
        lambda: dfs.FTestSelector(checkpoint="s3://bukcet/saved", storage_options=options).fit(X, X[:, 0]),
        lambda: dfs.ingest(X, "s3://bukcet/s.zarr", storage_options=options),
        lambda: write_ranking("s3://bukcet/r.csv", [0], ["a"], [1], options),
    ]
    for attempt in attempts:
        with pytest.raises(DfsError, match="bucket s3://bukcet does not exist"):
            attempt()
    assert not fs.exists("bukcet")


def test_keys_in_a_url_work_and_are_shown_nowhere(bucket):
    url, options, _ = bucket
    with_keys = url.replace("://", f"://{options['key']}:{options['secret']}@")
    store = dfs.ingest(sparse.csr_array(X), with_keys, storage_options={"endpoint_url": options["endpoint_url"]})
    assert_array_equal(store.X[:], X)
    assert options["secret"] not in repr([store, store.X, store.path, store.source, str(store.source)])
    assert Location.of("s3://key:se/cret@b/x").options == {"key": "key", "secret": "se/cret"}


def test_an_interrupted_replacement_leaves_the_new_store_whole(bucket, monkeypatch):
    url, options, fs = bucket
    dfs.ingest(X, f"{url}/s.zarr", storage_options=options)

    def refuse(*arguments):
        raise ConnectionError

    monkeypatch.setattr(Location.of(url, options).fs, "cp_file", refuse)
    with pytest.raises(DfsError, match="Cannot write"):
        dfs.ingest(X[:3], f"{url}/s.zarr", storage_options=options)
    with pytest.raises(DfsError, match="unfinished"):
        dfs.open_store(f"{url}/s.zarr", options)
    [new] = [name for name in fs.ls(url) if "partial" in name]
    assert_array_equal(dfs.open_store(f"s3://{new}", options).X[:], X[:3])


def test_formats_of_several_files_are_read_at_a_url(bucket, tmp_path):
    url, options, fs = bucket
    counts = np.random.default_rng(0).integers(3, size=(120, 30), dtype=np.int8)
    pytest.importorskip("bed_reader").to_bed(tmp_path / "a.bed", counts)
    cells, matrix = zarr.open_group(tmp_path / "cells.zarr", mode="w"), sparse.csr_array(counts)
    cells.create_group("X", attributes={"encoding-type": "csr_matrix", "shape": counts.shape})
    for name in ("data", "indices", "indptr"):
        cells.create_array(f"X/{name}", data=getattr(matrix, name), chunks=(500,))
    for name, length in zip(("obs", "var"), counts.shape, strict=True):
        cells.create_group(name, attributes={"_index": "id", "column-order": []})["id"] = np.arange(length)
    for file in filter(Path.is_file, tmp_path.rglob("*")):
        fs.put_file(file, f"{url}/{file.relative_to(tmp_path)}")
    for name in ("a.bed", "cells.zarr"):
        table = open_table(f"{url}/{name}", need_target=False, storage_options=options)
        assert_array_equal(table.X.gather(range(30)), counts)


def test_a_pickled_store_holds_no_secret_and_opens_with_those_of_the_environment(bucket, monkeypatch):
    url, options, _ = bucket
    store = dfs.ingest(X, url, storage_options=options)
    assert_array_equal(store.X[:], X)
    pickled = pickle.dumps(store)
    assert options["secret"].encode() not in pickled
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", options["key"])
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", options["secret"])
    assert_array_equal(pickle.loads(pickled).X[:], X)
