import os
import signal
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import zarr

import dfs
from dfs.data.arrays import ArraySource
from dfs.errors import DfsError
from dfs.store.contents import Contents
from dfs.store.locations import Location
from dfs.store.outputs import atomic_output, check_harmless
from dfs.store.writer import write_store
from tests.races import ingests_at_once

OLD = [[1, 2], [3, 4]]

# The second read is the first of the writing itself, when the new store is half built.
KILLED_INGEST = """
import os, signal, numpy as np, dfs
class Fatal:
    shape, dtype = (9, 9), np.dtype(float)
    reads = 0
    def __getitem__(self, key):
        Fatal.reads += 1
        if Fatal.reads == 2:
            os.kill(os.getpid(), signal.SIGKILL)
        return np.eye(9)[key]
dfs.ingest(Fatal(), "s.zarr")
"""
# With a limit on the size of files, the kernel fails a write as it does on a full disk.
FULL_DISK = """
import resource, numpy as np, dfs
from dfs.store.contents import Contents
from dfs.store.locations import Location
from dfs.store.outputs import atomic_output
resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))
def write_output():
    with atomic_output("out.csv") as file:
        file.write("x" * 200_000)
X = np.full((600, 3000), 0.1)
sources = [X, X[:50].tolist(), "in.npz"]
for write in [*(lambda X=X: dfs.ingest(X, "s.zarr", need_target=False) for X in sources), write_output]:
    try:
        write()
    except dfs.DfsError as error:
        print(error)
"""


@pytest.fixture
def path(tmp_path):
    dfs.ingest(np.array(OLD), tmp_path / "s.zarr", y=[0, 1])
    return tmp_path / "s.zarr"


def test_a_store_is_replaced_whole(path):
    old = dfs.open_store(path)
    new = dfs.ingest(np.eye(3), path)
    assert (new.shape, new.y) == ((3, 3), None)
    assert new.identity != old.identity
    assert os.listdir(path.parent) == ["s.zarr"]
    assert not (path / "y").exists()


def test_a_store_survives_bad_data(path):
    with pytest.raises(DfsError, match="infinite"):
        dfs.ingest(np.full((2, 2), np.inf), path)
    assert dfs.open_store(path).X[:].tolist() == OLD
    assert os.listdir(path.parent) == ["s.zarr"]


def test_a_store_survives_a_killed_ingest_whose_remains_never_look_complete(path):
    assert subprocess.run([sys.executable, "-c", KILLED_INGEST], cwd=path.parent).returncode == -signal.SIGKILL
    assert dfs.open_store(path).X[:].tolist() == OLD
    (remains,) = path.parent.glob("*.partial-*")
    with pytest.raises(DfsError, match="interrupted"):
        dfs.open_store(remains)


def test_a_store_and_an_output_survive_a_full_disk(path):
    (path.parent / "out.csv").write_text("old")
    np.savez(path.parent / "in.npz", X=np.ones((200, 200)))
    messages = subprocess.check_output([sys.executable, "-c", FULL_DISK], cwd=path.parent, text=True).splitlines()
    assert [message.startswith("Cannot write") and "free space" in message for message in messages] == [True] * 4
    assert dfs.open_store(path).X[:].tolist() == OLD
    assert (path.parent / "out.csv").read_text() == "old"
    assert sorted(os.listdir(path.parent)) == ["in.npz", "out.csv", "s.zarr"]


def test_nothing_but_a_store_is_ever_overwritten(path, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    (path / "ranking.csv").write_text("mine")
    zarr.open_group(tmp_path / "other.zarr", mode="w")["X"] = np.eye(2)
    before = sorted(tmp_path.rglob("*"))
    for destination in (tmp_path, tmp_path / "notes.txt", tmp_path / "other.zarr", path):
        with pytest.raises(DfsError, match=r"not a dfs store|would delete 'ranking\.csv'"):
            dfs.ingest(np.eye(2), destination)
    assert sorted(tmp_path.rglob("*")) == before


def test_a_store_is_not_written_over_or_inside_its_source(path):
    with pytest.raises(DfsError, match="is an input"):
        dfs.ingest(path, path, drop="x0")
    for inner in (path / "X", zarr.open_array(path / "X", mode="r")):
        with pytest.raises(DfsError, match="holds the input"):
            dfs.ingest(inner, path, y=[1, 0])
    with pytest.raises(DfsError, match="lies inside"):
        dfs.ingest(np.eye(2), path / "X" / "inner")
    assert dfs.open_store(path).X[:].tolist() == OLD


@pytest.mark.parametrize(
    ("given", "output"),
    [("a.bed", "a.fam"), ("matrix.mtx.gz", "features.tsv.gz"), (".", "barcodes.tsv"), (".", "part.0.parquet")],
)
def test_a_file_that_is_read_with_an_input_is_an_input(tmp_path, given, output):
    for name in (output, "ranking.tsv"):
        (tmp_path / name).touch()
    check_harmless(Location.of(tmp_path / "ranking.tsv"), [tmp_path / given])
    with pytest.raises(DfsError, match="is an input"):
        check_harmless(Location.of(tmp_path / output), [tmp_path / given])


@pytest.mark.parametrize("mode", [0o700, 0o750])
def test_a_store_is_as_private_as_the_one_it_replaces_even_while_it_is_built(path, mode):
    class Watching(np.ndarray):
        def __getitem__(self, key):
            modes.update(stat.S_IMODE(each.stat().st_mode) for each in path.parent.glob("*.partial-*"))
            return np.asarray(self)[key]

    modes = set()
    path.chmod(mode)
    write_store(Contents(ArraySource(np.eye(3).view(Watching))), Location.of(path))
    assert (modes, stat.S_IMODE(path.stat().st_mode)) == ({0o700}, mode)


def test_of_two_ingests_at_once_one_wins_whole(tmp_path):
    with ThreadPoolExecutor(2) as writers:
        for attempt in range(4):
            assert ingests_at_once(writers, tmp_path / str(attempt), None, is_first=attempt < 2) != "both failed"
    assert len(os.listdir(tmp_path)) == 4


def test_an_empty_folder_and_a_link_can_be_written_to(tmp_path):
    (tmp_path / "real").mkdir()
    (tmp_path / "link").symlink_to("real")
    for size in (2, 3):
        dfs.ingest(np.eye(size), tmp_path / "link")
        assert dfs.open_store(tmp_path / "real").shape == (size, size)
    assert (tmp_path / "link").is_symlink()


def test_an_output_appears_only_when_complete_and_keeps_its_permissions(tmp_path):
    (path := tmp_path / "out.csv").write_text("old")
    path.chmod(0o600)
    with atomic_output(path) as file:
        file.write("new é")
        file.flush()
        assert path.read_text() == "old"
        assert {stat.S_IMODE(each.stat().st_mode) for each in tmp_path.iterdir()} == {0o600}
    assert path.read_bytes() == "new é".encode()
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert os.listdir(tmp_path) == ["out.csv"]
