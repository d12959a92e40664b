import bz2
import csv
import gzip
import io
import os
import re
import threading

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import dfs
from dfs.errors import DfsError
from dfs.ingestion import limits

HEADER = "name,pitch,energy,label\n"
BODY = "a.wav,0.1,-1250.5,joy\nb.wav,2.25,3,anger\nc.wav,,4e-3,joy\nd.wav,7.5,1,anger\n"
CLEAN = HEADER + BODY
VALUES = [[0.1, -1250.5], [2.25, 3], [np.nan, 4e-3], [7.5, 1]]
SEMICOLONS = CLEAN.replace(",", ";")
DECIMAL_COMMAS = re.sub(r"(\d)\.(\d)", r"\1,\2", SEMICOLONS)
UNTIDY = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "semicolons": SEMICOLONS,
    "bars": CLEAN.replace(",", "|"),
    "aligned with spaces": CLEAN.replace(",,", ",NA,").replace(",", "   "),
    "decimal commas": DECIMAL_COMMAS,
    "quoted decimal commas": re.sub(r"(-?\d+)\.(\d+)", r'"\1,\2"', CLEAN),
    "thousands": CLEAN.replace("-1250.5", '"-1,250.5"'),
    "thousands with decimal commas": DECIMAL_COMMAS.replace("-1250,5", "-1.250,5"),
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "empty rows": CLEAN.replace("\n", "\n\n,,,\n  \n"),
    "trailing separators": CLEAN.replace("\n", ",,\n"),
    "trailing separator in the rows": HEADER + BODY.replace("\n", ",\n"),
    "trailing separator in the header": HEADER.replace("\n", ",\n") + BODY,
    "title": "Voice features, spring\n\n" + CLEAN,
    "padded title": "Voice features,,,\nExported,2024-01-05,,\n" + CLEAN,
    "sep line": "sep=;\n" + SEMICOLONS,
    "comment": "# exported\n" + CLEAN,
    "row of dashes": HEADER + ",-,-,\n" + BODY,
    "repeated header": CLEAN.replace("c.wav", "\ufeff" + HEADER + "c.wav"),
    "spaces": CLEAN.replace(",", " , "),
    "all quoted": re.sub(r"[^,\n]+", r'"\g<0>"', CLEAN),
    "openSMILE's quotes": re.sub(r"\w\.wav", r"'\g<0>'", SEMICOLONS),
    "case of the target's name": CLEAN.replace("label", " LABEL"),
    "minus sign": CLEAN.replace("-1250", "\u22121250"),
    "pandas' index": "," + HEADER + "".join(f"{n},{row}\n" for n, row in enumerate(BODY.split())),
    "R's row names": HEADER + "".join(f'"{n + 1}",{row}\n' for n, row in enumerate(BODY.split())),
    **{
        f"missing as {word}": CLEAN.replace(",,", f",{word},")
        for word in ("NA", "nan", "-nan", "N/A", "?", "null", "None", "-", ".", "#N/A", "#DIV/0!", " ")
    },
}


def assert_is_the_clean_table(store):
    assert_array_equal(store.X[:], VALUES)
    assert store.feature_names.tolist() == ["pitch", "energy"]
    assert store.y.tolist() == ["joy", "anger", "joy", "anger"]
    assert store.sample_ids.tolist() == ["a.wav", "b.wav", "c.wav", "d.wav"]
    assert store.n_missing == 1


@pytest.mark.parametrize("text", UNTIDY.values(), ids=UNTIDY)
def test_a_table_as_people_save_it_equals_the_clean_one(ingest, saved, text):
    assert_is_the_clean_table(ingest(saved(text), "label"))


@pytest.mark.parametrize(("suffix", "compress"), [(".gz", gzip.compress), (".bz2", bz2.compress)])
def test_compressed_text(ingest, saved, suffix, compress):
    assert_is_the_clean_table(ingest(saved(compress(CLEAN.encode()), "t.csv" + suffix), "label"))
    with pytest.raises(DfsError, match="complete"):
        ingest(saved(compress(CLEAN.encode())[:-12], "t.csv" + suffix), "label")


def test_a_pipe(ingest, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_text, args=[CLEAN], daemon=True).start()
    assert_is_the_clean_table(ingest(pipe, "label"))


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_excels_encodings_are_named_in_the_error_and_then_read(ingest, saved, encoding):
    path = saved(CLEAN.replace("pitch", "Tonhöhe").encode(encoding))
    with pytest.raises(DfsError, match=f"--encoding {encoding}"):
        ingest(path, "label")
    assert ingest(path, "label", encoding=encoding).feature_names[0] == "Tonhöhe"


REFUSED = {
    "mistyped": (CLEAN.replace("2.25", "2.2S"), r"table\.csv, line 3, column 2 \('pitch'\): '2\.2S'"),
    "mistyped in the first row": (CLEAN.replace("0.1", "O.1"), r"line 2, column 2 \('pitch'\)"),
    "mistyped target": ("a,label\n1,0.5\n2,1.S\n3,2.5\n", r"line 3, column 2 \('label'\)"),
    "point among decimal commas": (DECIMAL_COMMAS.replace("7,5", "7.500"), r"line 5, column 2.*--decimal"),
    "fused rows": (CLEAN.replace("anger\nc", "angerc"), r"table\.csv, line 3: 7 values .* 4 columns"),
    "cut short": (CLEAN[:-9], "line 5: 2 values"),
    "infinity": (CLEAN.replace("7.5", "-inf"), r"line 5, column 2.*infinite"),
    "overflow": (CLEAN.replace("7.5", "1e999"), "infinite"),
    "one name twice": (CLEAN.replace("energy", "pitch"), "duplicate column names: 'pitch'"),
    "unclosed quote": (CLEAN.replace("b.wav", '"b.wav'), "line 3: a quote is never closed"),
    "totals": (CLEAN + "Total,9.85,-1246.496,\n", "line 6: the last row, 'Total'"),
    "percentages": ("p,x,label\n5%,1,a\n6%,2,b\n7%,3,a\n", "'p' .* numbers written as text"),
    "decimals or thousands": ("x;label\n1,250;a\n2,500;b\n", "decimals or thousands"),
    "points among semicolons": ("x;label\n1.200;a\n15.000;b\n3;a\n", "decimals or thousands"),
    "one comma in a whole number": (CLEAN.replace("7.5", '"7,500"'), r"line 5, column 2.*--decimal"),
    "decimal comma among points": (CLEAN.replace("7.5", '"0,500"'), "line 5, column 2"),
    "no such target": (CLEAN.replace("label", "lable"), "Did you mean 'lable'"),
    "header only": (HEADER, "no rows"),
    "empty": ("", "is empty"),
    "binary": (bytes(range(256)), "binary"),
}


@pytest.mark.parametrize(("content", "message"), REFUSED.values(), ids=REFUSED)
@pytest.mark.usefixtures("tiny_blocks")
def test_what_cannot_be_trusted_is_refused_and_leaves_nothing(ingest, saved, tmp_path, content, message):
    with pytest.raises(DfsError, match=message):
        ingest(saved(content), "label")
    assert os.listdir(tmp_path) == ["table.csv"]


@pytest.mark.parametrize(("decimal", "expected"), [(",", [1.25, 2.5]), (".", [1250, 2500])])
def test_the_decimal_option_settles_ambiguity(ingest, saved, decimal, expected):
    assert ingest(saved("x;y\n1,250;a\n2,500;b\n"), "y", decimal=decimal).X[:, 0].tolist() == expected


def test_a_missing_target_lists_the_likely_columns(ingest, saved):
    with pytest.raises(DfsError, match=r"--target.*Likely target columns: 'label'"):
        ingest(saved(CLEAN))


def test_uneven_labels_are_one_class_unless_declared(ingest, saved):
    path = saved("x,gene,y\n1,Aa,joy\n2,aa,Joy \n3,AA,joy\n4,Aa,\n5,aa,fear\n6,AA,NA\n")
    store = ingest(path, "y")
    assert store.y.tolist() == ["joy", "joy", "joy", "", "fear", ""]
    assert store.labelled.tolist() == [True, True, True, False, True, False]
    assert store.feature_names.tolist() == ["x", "gene"]
    assert store.schema.levels[1].tolist() == ["AA", "Aa", "aa"]
    assert any("Joy as joy" in note for note in store.notes)
    assert ingest(path, "y", categorical="y").y.tolist() == ["joy", "Joy", "joy", "", "fear", "NA"]


@pytest.mark.usefixtures("tiny_blocks")
def test_text_becomes_categories_or_is_listed_however_late_it_starts(ingest, saved):
    pains = ["none", "none", "", "mild", "bad", "mild", "bad", "bad"]
    rows = [f"00{n},{pain},{'FM'[n % 2]},remark {n},2024-01-0{n % 2 + 1},{n / 2}" for n, pain in enumerate(pains)]
    store = ingest(saved("\n".join(["id,pain,sex,note,day,y", *rows])), "y")
    assert store.feature_names.tolist() == ["pain", "sex"]
    assert store.schema.levels[0].tolist() == ["bad", "mild", "none"]
    assert_array_equal(store.X[1:5], [[2, 1], [np.nan, 0], [1, 1], [0, 0]])
    assert store.sample_ids[7] == "007"
    assert store.task == "regression"
    assert {"Left out (free text): 'note'", "Left out (dates or times): 'day'"} <= set(store.notes)


@pytest.mark.parametrize("form", ["Jan {}, 2024", "{} March 2024 10:30", "Tuesday, May {}th, 2024", "0{}/02/24"])
def test_dates_that_repeat_are_no_categories(ingest, saved, form):
    rows = "".join(f"{row / 2}\t{form.format(4 + row % 2)}\t{row % 2}\n" for row in range(6))
    assert ingest(saved("f\tday\ty\n" + rows), "y").notes == ["Left out (dates or times): 'day'"]


def test_a_file_without_a_header_loses_no_row(ingest, saved):
    store = ingest(saved("5.1,3.5,setosa\n4.9,3,setosa\n7,3.2,other\n"), "x2")
    assert store.X[:].tolist() == [[5.1, 3.5], [4.9, 3], [7, 3.2]]


def test_a_first_row_that_is_mostly_missing_is_no_title(ingest, saved):
    store = ingest(saved("Flowers\n,,,,other\n5.1,3.5,1,2,setosa\n7,3.2,2,1,other\n"), "x4")
    assert store.y.tolist() == ["other", "setosa", "other"]


@pytest.mark.parametrize("header", ["", "x0,x1,x2\n", "a,b,c\n"])
def test_a_first_row_of_categories_is_no_header(ingest, saved, header):
    store = ingest(saved(f"{header}red,flat,edible\nblue,flat,toxic\n{header}red,round,toxic\n"), y=[0, 1, 1])
    assert store.X[:].tolist() == [[1, 0, 0], [0, 0, 1], [1, 1, 1]]


def test_marks_that_can_only_be_between_thousands(ingest, saved):
    store = ingest(saved("x\ty\n1\u00a0200\ta\n1'300\tb\n1,234,567\ta\n0.5\tb\n"), "y")
    assert store.X[:, 0].tolist() == [1200, 1300, 1234567, 0.5]


@pytest.mark.parametrize("names", [[str(n) for n in range(10)], [str(1100 + 2 * n) for n in range(10)]])
def test_names_that_are_numbers(ingest, saved, names):
    store = ingest(saved(",".join(names) + "\n3,1,4,1,5,9,2,6,5,0\n2,7,1,8,2,8,1,8,2,1\n"), names[-1])
    assert store.feature_names.tolist() == names[:-1]
    assert store.y.tolist() == [0, 1]


def test_patterns_groups_and_targets_of_several_kinds(ingest, saved):
    path = saved("m[1],m[2],junk1,junk2,who,score,split\n1,2,x,1,10,0.5,train\n3,4,2,inf,11,1.5,test\n")
    store = ingest(path, ["score", "split"], drop="junk*", groups="WHO")
    assert store.feature_names.tolist() == ["m[1]", "m[2]"]
    assert store.groups.tolist() == [10, 11]
    assert store.column("score").tolist() == [0.5, 1.5]
    assert store.column("split").tolist() == ["train", "test"]
    with pytest.raises(DfsError, match="not all numeric"):
        _ = store.y
    assert ingest(path, "m[*]", drop=["junk?", "split"]).y.tolist() == [[1, 2], [3, 4]]


def test_features_in_rows(ingest, saved):
    path = saved("gene\tabout\ts1\ts2\ts3\nkind\t\tALL\tAML\tALL\n7157\tp53\t1\t2\t3\nNA\tan enzyme\t4\t\t6.1\n")
    store = ingest(path, "kind", transpose=True)
    assert_array_equal(store.X[:], [[1, 4], [2, np.nan], [3, 6.1]])
    assert store.feature_names.tolist() == ["7157", "NA"]
    assert store.sample_ids.tolist() == ["s1", "s2", "s3"]
    assert store.y.tolist() == ["ALL", "AML", "ALL"]
    store = ingest(path, "kind", transpose=True, sample_ids="about", drop=["s2", "an enzyme"])
    assert (store.feature_names.tolist(), store.X[:].tolist()) == (["p53"], [[1], [3]])


def test_a_row_of_text_among_features_in_rows_can_be_dropped(ingest, saved):
    path = saved("gene,s1,s2\nkind,ALL,AML\nsex,F,M\ng1,1,2\ng2,3,4\ng3,5,6\n")
    with pytest.raises(DfsError, match=r"line 3.*If the line holds labels"):
        ingest(path, "kind", transpose=True)
    store = ingest(path, "kind", transpose=True, drop=["sex", "g2"])
    assert (store.feature_names.tolist(), store.X[:].tolist()) == (["g1", "g3"], [[1, 5], [2, 6]])
    assert store.notes == ["Left out (dropped): 'sex', 'g2'"]


def test_a_group_is_one_whether_or_not_a_file_writes_it_with_a_point(ingest, saved):
    paths = [saved("who,f,y\n7,1,u\n8,2,v\n", "a.csv"), saved("who,f,y\n7.0,3,u\n10.0,4,v\n", "b.csv")]
    assert ingest(paths, "y", groups="who").groups.tolist() == [7, 8, 7, 10]


def test_a_gct_file_with_blank_descriptions(ingest, saved):
    path = saved("#1.2\n2\t3\nName\tDescription\ts1\ts2\ts3\ng1\tna\t1\t2\t3\ng2\tna\t4\t5\t6\n", "t.gct")
    assert ingest(path, y=[0, 1, 0], transpose=True).X[:].tolist() == [[1, 4], [2, 5], [3, 6]]


def test_categories_of_a_small_table_are_not_taken_for_names(ingest, saved):
    store = ingest(saved("c,y\nu,0\nv,1\nw,0\nu,1\n"), "y")
    assert (store.feature_names.tolist(), store.sample_ids) == (["c"], None)


def test_files_append_by_column_name(ingest, saved):
    first = saved("id,a,b,colour,y\nr1,1,2,red,u\nr2,3,4,red,v\n", "first.csv")
    second = saved("Y;colour;B;a;id\nv;blue;6,5;5;r3\nu;red;8;7;r4\n", "second.csv")
    store = ingest([first, second], "y")
    assert store.feature_names.tolist() == ["a", "b", "colour"]
    assert store.X[:].tolist() == [[1, 2, 1], [3, 4, 1], [5, 6.5, 0], [7, 8, 1]]
    assert store.y.tolist() == list("uvvu")
    assert store.sample_ids.tolist() == ["r1", "r2", "r3", "r4"]
    with pytest.raises(DfsError, match=r"third\.csv lacks 'b' and adds 'c'"):
        ingest([first, saved("id,a,c,colour,y\nr5,1,2,red,u\n", "third.csv")], "y")
    with pytest.raises(DfsError, match=r"'b' holds numbers in .*first\.csv but text"):
        ingest([first, saved("id,a,b,colour,y\nr5,1,x2,red,u\n", "third.csv")], "y")


@pytest.mark.parametrize(
    ("limit", "content", "message"),
    [
        ("MAX_LINE_LENGTH", "x" * 100, "line 1: the line is longer"),
        ("MAX_COLUMNS", CLEAN, "4 columns; the limit is 3"),
        ("MAX_CATEGORIES", "c,label\n" + "".join(f"{c},a\n" for c in "pqrs"), "4 categories; the limit is 3"),
    ],
)
def test_limits(ingest, saved, monkeypatch, limit, content, message):
    monkeypatch.setattr(limits, limit, 3)
    with pytest.raises(DfsError, match=message):
        ingest(saved(content), "label", categorical="c")


def test_a_file_that_expands_beyond_the_limit_is_refused(ingest, saved, monkeypatch):
    monkeypatch.setattr(limits, "EXPANSION_ALWAYS_ALLOWED", 1000)
    with pytest.raises(DfsError, match="the limit is 300 times"):
        ingest(saved(gzip.compress(b"\n" * 10**7), "t.csv.gz"), "label")


numbers = st.floats(allow_infinity=False)
labels = st.text("ab ,;\t\"'é\n", max_size=6).map(lambda text: f"L{text}.x".replace("\n", "\nn"))


@given(
    rows=st.lists(st.tuples(numbers, labels, numbers, numbers), min_size=1, max_size=8),
    separator=st.sampled_from(",;\t"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL, csv.QUOTE_NONNUMERIC]),
)
def test_whatever_the_csv_module_writes_is_read_back_exactly(tmp_path_factory, rows, separator, quoting):
    text = io.StringIO()
    csv.writer(text, delimiter=separator, quoting=quoting).writerows([("a", "y", "b", "c"), *rows])
    path = tmp_path_factory.mktemp("fuzz") / "t.csv"
    path.write_bytes(text.getvalue().encode())
    store = dfs.ingest(path, path.with_suffix(".zarr"), "y", categorical="y")
    assert_array_equal(store.X[:], [[a, b, c] for a, _, b, c in rows])
    assert store.y.tolist() == [row[1] for row in rows]
