from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from numpy.testing import assert_array_equal

import dfs
from dfs.cli.rank import rank
from dfs.cli.tables import select
from dfs.store.ranking_file import write_ranking

NAMES = ["=1+1", "unused", "it's, 5%"]
X = np.array([[0.1, 9, 1e-300], [np.nan, 9, -2], [1 / 3, 9, 3]])
Y = ["@calm", "very, angry", ""]


@pytest.fixture(autouse=True)
def store(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_ranking("r.csv", [2, 0, 1], NAMES, [2, 1, 3])
    return dfs.ingest(X, "s.zarr", y=Y, feature_names=NAMES, sample_ids=["007", "-b", "c"], groups=[1, 1, 2])


def run(arguments):
    return CliRunner().invoke(select, arguments.split(), catch_exceptions=False)


@pytest.mark.parametrize("output", ["o.zarr", "o.csv", "o.tsv.gz", "o.arff", "o.arff.xz", "o.parquet"])
def test_every_output_reads_back_as_the_selection(output):
    run(f"s.zarr --ranking r.csv -k 2 -o {output}")
    again = dfs.ingest(output, "again.zarr", "y", groups="groups")
    assert_array_equal(again.X[:], X[:, [2, 0]])
    assert again.feature_names.tolist() == ["it's, 5%", "=1+1"]
    assert (again.y.tolist(), again.groups.tolist(), again.sample_ids.tolist()) == (Y, [1, 1, 2], ["007", "-b", "c"])


def test_text_stays_text_in_a_spreadsheet():
    run("s.zarr --ranking r.csv -k 2 -o o.csv")
    assert Path("o.csv").read_text().splitlines()[:3] == [
        "name,\"it's, 5%\",'=1+1,groups,y",
        "007,1e-300,0.1,1,'@calm",
        '\'-b,-2,NA,1,"very, angry"',
    ]


def test_a_file_needs_no_target_and_may_have_another_column_order():
    Path("test.csv").write_text('unused,"it\'s, 5%",=1+1\n1,2,3\n4,5,6\n')
    run("test.csv --ranking r.csv -k 1 -o o.csv")
    assert Path("o.csv").read_text() == '"it\'s, 5%"\n2\n5\n'


@pytest.mark.parametrize("output", ["o.csv", "o.parquet"])
def test_many_blocks(monkeypatch, output):
    monkeypatch.setattr("dfs.store.export._BLOCK_CELLS", 700)
    tall = np.random.default_rng(0).normal(size=(600, 3)).astype(np.float32)
    dfs.ingest(tall, "s.zarr", y=tall[:, :2], feature_names=NAMES)
    run(f"s.zarr --ranking r.csv -o {output}")
    again = dfs.ingest(output, "again.zarr", "y?")
    assert_array_equal(again.X[:], tall[:, [2, 0, 1]])
    assert_array_equal(again.y, tall[:, :2])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--ranking other.csv -k 1 -o o.csv", "'foreign' are missing"),
        ("--ranking r.csv -k 4 -o o.csv", "lists only 3"),
        ("--ranking r.csv -o o.docx", r"\.parquet"),
        ("--ranking r.csv -o o.parquet.gz", "Cannot tell"),
        ("--ranking r.csv -o s.zarr", "is an input"),
        ("--ranking r.csv -o r.csv", "is an input"),
    ],
)
def test_refusals(arguments, message):
    write_ranking("other.csv", [0, 1], ["=1+1", "foreign"], [2, 1])
    with pytest.raises(dfs.DfsError, match=message):
        run(f"s.zarr {arguments}")


def test_an_earlier_output_survives_a_damaged_input():
    Path("o.csv").write_text("old")
    Path("s.zarr/X/c/0/0").write_bytes(b"damaged")
    with pytest.raises(dfs.DfsError, match="X/c/0/0"):
        run("s.zarr --ranking r.csv -o o.csv")
    assert Path("o.csv").read_text() == "old"


def test_a_feature_called_y_and_an_unnamed_target_get_distinct_columns():
    dfs.ingest(np.eye(2), "s.zarr", y=["u", "v"], feature_names=["x", "y"])
    write_ranking("r.csv", [1], ["x", "y"], [1, 2])
    run("s.zarr --ranking r.csv -o o.csv")
    assert Path("o.csv").read_text() == "y,y_\n0,u\n1,v\n"


@pytest.mark.parametrize("output", ["o.zarr", "o.csv", "o.arff", "o.parquet"])
def test_a_category_stays_one_where_later_values_all_look_like_numbers(output):
    rows = [f"{code},{n % 7:02},{'ab'[code == 'A1']}" for n, code in enumerate(["A1", "B3", "02", "C4"] * 10)]
    Path("train.csv").write_text("\n".join(["code,month,y", *rows]))
    Path("later.csv").write_text("month,code,y\n01,02,a\n06,06,b\n")
    CliRunner().invoke(rank, "train.csv --target y -o r.csv", catch_exceptions=False)
    run(f"later.csv --target y --ranking r.csv -o {output}")
    again = dfs.ingest(output, "again.zarr", "y", categorical=["code"] * (output == "o.csv"))
    assert {column: levels.tolist() for column, levels in again.schema.levels.items()} == {0: ["02", "06"]}
    assert_array_equal(again.X[:], [[0, 1], [1, 6]])


def test_later_data_is_read_from_the_array_that_was_ranked():
    usual, other = np.random.default_rng(0).normal(size=(2, 30, 3))
    np.savez("two.npz", X=usual, other=other, y=np.arange(30) % 2)
    selector = dfs.FTestSelector(1).fit(dfs.ingest("two.npz", "s.zarr", key="other"))
    assert_array_equal(selector.transform("two.npz"), best := other[:, selector.get_support()])
    CliRunner().invoke(rank, "two.npz --key other --method f-test -k 1 -o r.csv", catch_exceptions=False)
    run("two.npz --ranking r.csv -o o.zarr")
    assert_array_equal(dfs.open_store("o.zarr").X[:], best)
    with pytest.raises(dfs.DfsError, match="the data is a single table"):
        selector.fit(usual, np.arange(30) % 2, key="other")
