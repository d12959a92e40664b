import numpy as np
import pytest

import dfs
from dfs.store.source import BlockReader


@pytest.fixture
def reader(tmp_path):
    X = np.random.default_rng(0).standard_normal((600, 700))
    return BlockReader(dfs.ingest(X, tmp_path / "s.zarr", y=X[:, 0]).X, (512, 512))


def test_files_read_directly_hold_what_zarr_reads(reader):
    assert reader.folder
    np.testing.assert_array_equal(reader((0, 0)), reader.array[:512, :512])
    np.testing.assert_array_equal(reader((1, 1))[:88, :188], reader.array[512:, 512:])


@pytest.mark.parametrize("damage", ["flip", "truncate", "empty", "remove"])
def test_damage_is_named(reader, damage):
    path = reader.folder / "c/0/1"
    data = bytearray(path.read_bytes())
    data[12345] ^= 1
    path.unlink() if damage == "remove" else path.write_bytes(
        data[: {"flip": None, "truncate": 800, "empty": 0}[damage]]
    )
    with pytest.raises(dfs.DfsError, match=r"Chunk X/c/0/1 of .* is (damaged|missing)"):
        reader((0, 1))
