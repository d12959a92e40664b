import pytest

import dfs


@pytest.fixture
def ingest(tmp_path):
    """Ingest any source into a store of this test's own."""
    return lambda source, *args, **options: dfs.ingest(source, tmp_path / "store.zarr", *args, **options)


@pytest.fixture
def saved(tmp_path):
    """Save text or bytes, unchanged, and return the path."""

    def save(content, name="table.csv"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


@pytest.fixture
def tiny_blocks(monkeypatch):
    """Make every line a block, as the lines of a very wide file are."""
    monkeypatch.setattr("dfs.ingestion.text_file.BLOCK_CHARACTERS", 1)
