"""A store that is replaced, altered or out of reach gives an error, and never other numbers."""

import errno
import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest
import zarr
from scipy import sparse
from zarr.storage import LocalStore, WrapperStore

import dfs
from dfs.store.blocks import BlockReader
from dfs.store.faults import Unreachable
from dfs.store.source import source_of
from tests.problems import planted

RELEASED = Path(__file__).parent / "released" / "classes.zarr"
KINDS = {"floats": np.asarray, "integers": np.rint, "sparse": sparse.csr_array}


def table(seed):
    return np.random.default_rng(seed).normal(size=(600, 9))


def everything(source):
    return source.piece(*map(range, source.shape))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "s.zarr"


@pytest.mark.parametrize("was_read", [False, True])
@pytest.mark.parametrize("kind", [*KINDS, "format 1"])
def test_an_open_store_never_reads_the_one_that_replaced_it(path, kind, was_read):
    if kind == "format 1":
        store, new = dfs.open_store(shutil.copytree(RELEASED, path)), table(1)[:40].astype(np.float32)
    else:
        store, new = dfs.ingest(KINDS[kind](table(0)), path, y=table(0)[:, 0]), KINDS[kind](table(1))
    task = pickle.dumps(everything(store.source))
    if was_read:
        pickle.loads(task).load()
    dfs.ingest(new, path, y=np.arange(new.shape[0]) / 7)
    for read in (lambda: store.X[:], lambda: store.y, lambda: store.feature_names, pickle.loads(task).load):
        with pytest.raises(dfs.DfsError, match="replaced") as caught:
            read()
        assert not isinstance(caught.value, Unreachable)


@pytest.mark.parametrize("kind", [dfs.RandomCCASelector, dfs.SLCCASelector])
def test_a_replacement_during_a_ranking_ends_it_and_leaves_the_checkpoint_sound(path, tmp_path, monkeypatch, kind):
    X, y, _ = planted(60, 9000)
    store, read, reads, last = dfs.ingest(X, path, y=y), BlockReader.__call__, [], None

    def replace_before_the_last(reader, at):
        reads.append(at)
        if len(reads) == last:
            dfs.ingest(X[::-1], path, y=y)
        return read(reader, at)

    monkeypatch.setattr(BlockReader, "__call__", replace_before_the_last)
    expected = kind(random_state=0, n_jobs=1).fit(store).ranking_
    last = 2 * len(reads)
    selector = kind(random_state=0, n_jobs=1, checkpoint=tmp_path / "saved")
    with pytest.raises(dfs.DfsError, match="replaced"):
        selector.fit(store)
    assert selector.fit(dfs.ingest(X, path, y=y)).ranking_.tolist() == expected.tolist()


@pytest.mark.parametrize(
    ("file", "origin"),
    [("X/c/0/0", "other/X/c/0/0"), ("X/c/0/0", "s.zarr/X/c/1/0"), ("y/c/0", "other/y/c/0"), ("X", "other/X")],
)
def test_files_from_another_ingest_or_another_place_are_refused(path, file, origin):
    for seed, destination in enumerate([path, path.parent / "other"]):
        dfs.ingest(table(seed), destination, y=table(seed)[:, 0])
    if file == "X":
        shutil.copytree(path.parent / origin, path / file, dirs_exist_ok=True)
    else:
        shutil.copy(path.parent / origin, path / file)
    for use in (lambda: dfs.open_store(path).verify(), lambda: dfs.FTestSelector().fit(path)):
        with pytest.raises(dfs.DfsError, match=f"{file}.* damaged"):
            use()


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize(
    ("file", "old", "new"),
    [
        ("zarr.json", '"groups":', '"groupz":'),
        ("zarr.json", '"feature_names"', '"feature_namez"'),
        ("zarr.json", '"name"', '"nome"'),
        ("zarr.json", '"classification"', '"clossification"'),
        ("X/zarr.json", "little", "big"),
        ("X/zarr.json", "float32", "int32"),
        ("X/zarr.json", '"/"', '"."'),
        ("y/zarr.json", '"codecs"', '"codecz"'),
    ],
)
def test_altered_metadata_is_an_error(path, version, file, old, new):
    shutil.copytree(RELEASED, path) if version == 1 else dfs.ingest(RELEASED, path)
    (path / file).write_text((path / file).read_text().replace(old, new))
    with pytest.raises(dfs.DfsError, match=f"{file} of .* damaged"):
        dfs.open_store(path).contents()


def test_attributes_of_the_users_own_do_no_harm(path):
    dfs.ingest(table(0), path)
    group = zarr.open_group(path, mode="r+")
    group.attrs["study"] = group["X"].attrs["unit"] = "mine"
    assert json.loads((path / "X/zarr.json").read_text())["attributes"]["unit"] == "mine"
    dfs.open_store(path).verify()


def test_a_lost_chunk_is_an_error_in_each_of_zarrs_pipelines(path):
    dfs.ingest(table(0), path)
    (path / "X/c/1/0").unlink()
    for name in dir(zarr.core.codec_pipeline):
        if name.endswith("CodecPipeline") and name != "CodecPipeline":
            pipeline = {"codec_pipeline.path": f"zarr.core.codec_pipeline.{name}"}
            with zarr.config.set(pipeline), pytest.raises(dfs.DfsError, match=r"X/c/1/0 .* is missing"):
                dfs.open_store(path).X[:]


@pytest.mark.parametrize("kind", [*KINDS, "foreign"])
def test_a_process_that_cannot_see_the_data_says_so(path, kind):
    if kind == "foreign":  # whose absent chunks would otherwise be fill values
        source = source_of(zarr.create_array(path, data=table(0)))
    else:
        source = dfs.ingest(KINDS[kind](table(0)), path).source
    task = pickle.dumps(everything(source))
    path.rename(path.with_name("elsewhere"))
    for attempt in (pickle.loads(task).load, source.stamp):
        with pytest.raises(Unreachable, match=r"cannot see .*s\.zarr.* every worker shares"):
            attempt()


class FailsOnce(WrapperStore):
    error = None

    async def get(self, key, prototype, byte_range=None):
        if "c/" in key and (error := self.error):
            self.error = None
            raise error
        return await super().get(key, prototype, byte_range)


@pytest.mark.parametrize(
    ("error", "may_pass"),
    [
        (TimeoutError(), True),
        (OSError(errno.EIO, "I/O"), True),
        (RuntimeError(), True),
        (PermissionError(), False),
    ],
)
def test_a_failed_read_is_told_from_damage(path, error, may_pass):
    dfs.ingest(table(0), path)
    store = FailsOnce(LocalStore(path, read_only=True))
    store.error = error
    piece = everything(source_of(zarr.open_array(store, path="X", mode="r")))
    with pytest.raises(dfs.DfsError, match="cannot be read") as caught:
        piece.load()
    assert isinstance(caught.value, Unreachable) == may_pass
    assert (piece.load() == table(0)).all()
