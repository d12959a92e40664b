import csv
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dfs.errors import DfsError
from dfs.ranking_file import read_ranking, write_ranking


def test_the_top_of_a_ranking_goes_to_standard_output(capsys):
    write_ranking(None, [2, 0], ["=1+1", "unused", "a,b"], [-0.5, -1, 0.1])
    assert capsys.readouterr().out == 'rank,column,feature,score\n1,2,"a,b",0.1\n2,0,\'=1+1,-0.5\n'


@given(st.lists(st.text("=+-@'\",; \t\r\na1é", min_size=1, max_size=5), min_size=1, max_size=6))
def test_any_name_stays_text_and_is_read_back(tmp_path_factory, names):
    path = tmp_path_factory.mktemp("ranking") / "r.csv"
    write_ranking(path, range(len(names)), names, range(len(names)))
    assert read_ranking(path).features == names
    with path.open(newline="", encoding="utf-8") as file:
        assert not any(re.match(r"[\t\r]|\s*[-=+@]", row[2]) for row in csv.reader(file))


def test_a_ranking_sorted_and_saved_by_a_spreadsheet(tmp_path):
    (tmp_path / "r.csv").write_bytes("\ufeffRank;Column;Feature;Score\r\n2;0;a;0,1\r\n1;5;b;0,9\r\n;;;\r\n".encode())
    ranking = read_ranking(tmp_path / "r.csv")
    assert (ranking.columns.tolist(), ranking.features) == ([5, 0], ["b", "a"])


@pytest.mark.parametrize(
    "content",
    [b"", b"a,b\n1,2\n", b"\xff\xfe", b"rank,column,feature\n1,x,a\n", b"rank,column,feature\n1,0,a\n2,0,a\n"],
)
def test_other_files_are_refused(tmp_path, content):
    (tmp_path / "r.csv").write_bytes(content)
    with pytest.raises(DfsError, match="dfs rank"):
        read_ranking(tmp_path / "r.csv")
