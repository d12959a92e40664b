import csv
import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dfs.errors import DfsError
from dfs.store.outputs import check_writable
from dfs.store.ranking_file import read_ranking, write_ranking


def test_the_top_of_a_ranking_goes_to_standard_output(capsys):
    write_ranking(None, [2, 0], ["=1+1", "unused", "a,b"], [-0.5, -1, 0.1])
    assert capsys.readouterr().out == 'rank,column,feature,score\n1,2,"a,b",0.1\n2,0,\'=1+1,-0.5\n'


def test_further_columns_stay_short_and_do_not_hinder_reading(tmp_path):
    crowd = pd.Series([tuple(f"-n{i}" for i in range(5000)), ()]).to_numpy()
    write_ranking(
        path := tmp_path / "r.csv", [1, 0], ["a", "b"], [0, 1], None, {"p": np.array([1e-9, np.nan]), "s": crowd}
    )
    _, first, second = path.read_text().splitlines()
    assert first.startswith("1,1,b,1.0,1e-09,'-n0 | -n1 | ")
    assert first.endswith("-n19 | and 4980 more")
    assert (second, read_ranking(path).names) == ("2,0,a,0.0,,", ["b", "a"])


@given(st.lists(st.text("=+-@'\",; \t\r\na1é", min_size=1, max_size=5), min_size=1, max_size=6, unique=True))
def test_any_name_stays_text_and_is_read_back(tmp_path_factory, names):
    path = tmp_path_factory.mktemp("ranking") / "r.csv"
    write_ranking(path, range(len(names)), names, range(len(names)))
    assert read_ranking(path).names == names
    with path.open(newline="", encoding="utf-8") as file:
        assert not any(re.match(r"[\t\r]|\s*[-=+@]", row[2]) for row in csv.reader(file))


@pytest.mark.parametrize("name", ["r.csv.gz", "r.csv.bz2", "R.CSV.XZ", "r.tsv", "r.tsv.gz"])
def test_the_suffix_tells_the_truth(tmp_path, name):
    write_ranking(path := tmp_path / name, [1, 0], ["é", "b"], [0.5, 2])
    frame = pd.read_csv(path, sep="\t" if ".tsv" in name else ",")
    assert frame.to_numpy().tolist() == [[1, 1, "b", 2], [2, 0, "é", 0.5]]
    assert read_ranking(path).names == ["b", "é"]
    assert b"partial" not in path.read_bytes()


@pytest.mark.parametrize("name", ["r.parquet", "r.xlsx", "r.csv.zip", "r.csv.zst"])
def test_a_suffix_that_would_lie_is_refused_before_the_run(tmp_path, name):
    with pytest.raises(DfsError, match="would hold text"):
        check_writable(tmp_path / name)


@pytest.mark.parametrize("name", ["r.csv.gz", "r.csv.bz2", "r.csv.xz"])
def test_a_truncated_ranking_is_refused(tmp_path, name):
    write_ranking(path := tmp_path / name, [1, 0], ["a", "b"], [0.5, 2])
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(DfsError, match="damaged"):
        read_ranking(path)


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffRank;Column;Feature;Score\r\n10;0;a;0,1\r\n9;5;b;0,9\r\n;;;\r\n",
        "sep=,\nBest features,,\n\nrank,column,feature\n1,5,b\n  \n2,0,a",
        'rank, column, feature\n1.0, 5, "b"\n2.0, 0, a\n',
        '"feature"\t"rank"\na\t2\nb\t1\n',
    ],
)
def test_a_ranking_as_people_save_it(tmp_path, text):
    (tmp_path / "r.csv").write_bytes(text.encode())
    assert read_ranking(tmp_path / "r.csv").names == ["b", "a"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "not a ranking"),
        (b"a,b\n1,2\n", "not a ranking"),
        (b"\xff\xfe", "UTF-8"),
        (b"title\nrank,feature\n1,a\nx,b\n", "line 4"),
        (b"rank,feature\n1\n", "line 2"),
        (b"rank,feature\n1,a\n2,a\n", "'a' twice"),
    ],
)
def test_other_files_are_refused(tmp_path, content, message):
    (tmp_path / "r.csv").write_bytes(content)
    with pytest.raises(DfsError, match=f"{message}.*dfs rank"):
        read_ranking(tmp_path / "r.csv")
