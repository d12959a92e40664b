import numpy as np
from click.testing import CliRunner

import dfs
from dfs.cli import main


def info(*arguments):
    return CliRunner().invoke(main, ["info", *map(str, arguments)], catch_exceptions=False)


def test_it_describes_a_store(tmp_path):
    dfs.ingest(np.eye(3), tmp_path / "s", y=[0.5, 1, 4], groups=[1, 1, 2], feature_names=["a", "b", "c"])
    lines = info(tmp_path / "s").stdout.splitlines()
    assert lines[1].startswith("3 rows x 3 features")
    assert {"Target 'y': regression, from 0.5 to 4", "Groups: 2", "Features: 'a', 'b', 'c'"} <= set(lines)


def test_verify_finds_a_lost_chunk(tmp_path):
    dfs.ingest(np.eye(600), tmp_path / "s")
    assert "Every chunk is sound" in info(tmp_path / "s", "--verify").stdout
    (tmp_path / "s/X/c/1/1").unlink()
    result = info(tmp_path / "s", "--verify")
    assert result.exit_code == 1
    assert "X/c/1/1" in result.stderr


def test_a_file_is_not_a_store(tmp_path):
    (tmp_path / "t.csv").write_text("a\n1\n")
    result = info(tmp_path / "t.csv")
    assert result.exit_code == 1
    assert "dfs ingest" in result.stderr
