import dask.array as da
import numpy as np
import pytest
import zarr
from numcodecs import Blosc, Zlib, Zstd
from numpy.testing import assert_array_equal
from zarr.codecs import BloscCodec, BytesCodec, Crc32cCodec, GzipCodec, TransposeCodec, ZstdCodec

import dfs
from dfs.ingestion.readers.arrays import as_source
from dfs.store.blocks import BlockReader
from dfs.store.source import ZarrSource, source_of

X = np.random.default_rng(0).standard_normal((600, 700))
FOREIGN = {
    "default": {},
    "blosc": {"compressors": BloscCodec()},
    "gzip and checksum": {"compressors": [GzipCodec(level=1), Crc32cCodec()]},
    "checksum first": {"compressors": [Crc32cCodec(), ZstdCodec()]},
    "big-endian": {"serializer": BytesCodec(endian="big")},
    "transposed": {"filters": TransposeCodec(order=(1, 0))},
    "sharded": {"shards": (200, 600)},
    "version 2": {"zarr_format": 2, "compressors": Blosc()},
    "version 2, by columns": {"zarr_format": 2, "compressors": Zstd(), "order": "F"},
    "version 2, another codec": {"zarr_format": 2, "compressors": Zlib()},
}


@pytest.fixture
def reader(tmp_path):
    return BlockReader.of_chunks(dfs.ingest(X, tmp_path / "s.zarr", y=X[:, 0]).X)


def test_files_read_directly_hold_what_zarr_reads(reader):
    assert_array_equal(reader.array[:512, :512], X[:512, :512])
    assert reader.store.get_quickly("X/c/0/0")
    assert_array_equal(reader((0, 0)), X[:512, :512])
    assert_array_equal(reader((1, 1))[:88, :188], X[512:, 512:])


@pytest.mark.parametrize("options", FOREIGN.values(), ids=FOREIGN)
def test_other_writers_chunks_are_decoded_as_zarr_does(tmp_path, options):
    values = np.where(np.arange(700) < 300, 0, X)  # The first chunks are left out.
    array = zarr.create_array(tmp_path / "a", data=values, chunks=(100, 300), **options)
    rows, columns = np.array([599, 3, 250]), range(250, 700)
    assert_array_equal(source_of(array).piece(rows, columns).load(), values[rows, 250:])


def test_a_dask_array_is_read_as_its_zarr_array_only_while_it_is_unchanged(tmp_path):
    lazy = da.from_zarr(zarr.create_array(tmp_path / "a", data=X))
    assert isinstance(as_source(lazy), ZarrSource)
    lazy[0, 0] = 7
    assert as_source(lazy).gather([0])[0, 0] == 7


@pytest.mark.parametrize("damage", ["flip", "truncate", "empty", "remove"])
def test_damage_is_named(reader, damage):
    reader((0, 0))
    path = reader.store.folder / "X/c/0/1"
    data = bytearray(path.read_bytes())
    data[12345] ^= 1
    path.unlink() if damage == "remove" else path.write_bytes(
        data[: {"flip": None, "truncate": 800, "empty": 0}[damage]]
    )
    with pytest.raises(dfs.DfsError, match=r"Chunk X/c/0/1 of .* is (damaged|missing)"):
        reader((0, 1))
