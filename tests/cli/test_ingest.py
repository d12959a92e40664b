import os

import numpy as np
import pytest
from click.testing import CliRunner

import dfs
from dfs.cli import main
from dfs.cli.inputs import open_input


@pytest.fixture(autouse=True)
def table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "t.csv").write_text("name,a,b,score,mood\np,1,,0.5,sad\nq,3,4,1.5,glad\nr,5,6,2,sad\ns,7,8,3,\n")


def run(command):
    return CliRunner().invoke(main, command.split(), catch_exceptions=False)


def test_it_ends_with_a_summary_on_standard_error():
    result = run("ingest t.csv -o s.zarr --target mood --drop score")
    assert (result.exit_code, result.stdout) == (0, "")
    assert result.stderr.splitlines()[1:] == [
        "4 rows x 2 features (float32, 32 B)",
        "Target 'mood': classification, 2 classes: glad (1), sad (2)",
        "Rows without a target: 1 (stored, and left out of a fit)",
        "Missing values: 1 (each counts as its column's mean)",
        "Left out (identifier): 'name'",
        "Left out (dropped): 'score'",
    ]


def test_no_target_is_an_error_unless_asked_for():
    result = run("ingest t.csv -o s.zarr")
    assert result.exit_code == 1
    assert "Likely target columns: 'score', 'mood'" in result.stderr
    assert run("ingest t.csv -o s.zarr --no-target").exit_code == 0
    assert dfs.open_store("s.zarr").y is None


def test_a_malformed_storage_option_is_not_repeated():
    result = run("ingest t.csv -o s.zarr --storage-option hunter2")
    assert result.exit_code == 2
    assert "hunter2" not in result.output


def test_a_file_of_several_blocks_is_a_temporary_store_inside_scratch(monkeypatch):
    small = open_input(["t.csv"], {"target": ("mood",)}, scratch="scratch")
    assert not os.path.exists("scratch")
    monkeypatch.setattr("dfs.ingestion.text_file.BLOCK_CHARACTERS", 100)
    table = open_input(["t.csv"], {"target": ("mood",)}, scratch="scratch")
    np.testing.assert_array_equal(table.X.gather([0, 1, 2]), small.X.gather([0, 1, 2]))
    assert os.listdir("scratch")
    assert table.X.gather([0, 1, 2])[1].tolist() == [3, 4, 1.5]
    del table
    assert os.listdir("scratch") == []


def test_options_apply_to_a_store_as_input():
    dfs.ingest("t.csv", "s.zarr", ["score", "mood"])
    table = open_input(["s.zarr"], {"target": ("score",)})
    assert (table.task, table.values_of("y").tolist()) == ("regression", [0.5, 1.5, 2, 3])
    assert table.columns["mood"][0] == "sad"
    table = open_input(["s.zarr"], {"target": ("mood",), "drop": ("b",)})
    assert (table.feature_names.tolist(), table.values_of("y")[1]) == (["a"], "glad")
    with pytest.raises(dfs.DfsError, match="'absent'"):
        open_input(["s.zarr"], {"target": ("absent",)})
