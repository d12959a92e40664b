import numpy as np
import pandas as pd
import pytest

from dfs.errors import DfsError
from dfs.ingestion.opening import features_only, open_table


def features(*names):
    return "name;f\n" + "".join(f"'{name}';{row}.5\n" for row, name in enumerate(names))


@pytest.mark.parametrize(
    "names",
    [("a.wav", "b.wav"), ("corpus/a.wav", "corpus/b.wav"), (r"C:\clips\A.WAV", r"C:\clips\B.WAV"), ("a", "b")],
)
@pytest.mark.parametrize("folder", ["", "audio/"])
def test_join_ignores_order_extra_rows_and_folders(ingest, saved, names, folder):
    labels = saved(f"who\tclip\tmood\n9\t{folder}z.wav\tx\n2\t{folder}b.wav\tsad\n1\t{folder}a.wav\tglad\n", "l.tsv")
    store = ingest(saved(features(names[0], names[1], names[0])), "mood", labels=labels, groups="who")
    assert store.y.tolist() == ["glad", "sad", "glad"]
    assert store.groups.tolist() == [1, 2, 1]
    assert store.X[:, 0].tolist() == [0.5, 1.5, 2.5]


def test_unmatched_rows_are_stored_and_counted(ingest, saved):
    labels = saved("file,score\ns1/x.wav,0.5\ns2/x.wav,1.5\n", "l.csv")
    store = ingest(saved(features("all/s2/x.wav", "all/s3/x.wav", "all/s1/x.wav")), labels=labels)
    np.testing.assert_array_equal(store.y, [1.5, np.nan, 0.5])
    assert store.labelled.tolist() == [True, False, True]
    assert any(note.endswith("l.csv: 1 ('all/s3/x.wav')") for note in store.notes)


@pytest.mark.parametrize(
    ("names", "labels", "message"),
    [
        (("unknown", "unknown"), "unknown,u\nb,v", "named 'unknown'.*ambiguous"),
        (("a", "b"), "a,u\nb,v\na,v", "ambiguous: 'a' matches 2 rows"),
        (("s1/a", "s2/a"), "a,u\nb,v", "ambiguous: the samples 's1/a' and 's2/a'"),
        (("a", "b"), "s1/a,u\ns2/a,v\nb,u", "ambiguous"),
        (("a", "b"), "c,u\nd,v", "No sample name"),
    ],
)
def test_a_doubtful_join_is_refused(ingest, saved, names, labels, message):
    with pytest.raises(DfsError, match=message):
        ingest(saved(features(*names)), "y", labels=saved(f"file,y\n{labels}\n", "l.csv"))


def test_join_by_a_numbered_column_from_a_frame(ingest, saved):
    labels = pd.DataFrame({"patient": [8, 7], "ill": [True, False]})
    store = ingest(saved("patient,f\n7,1\n8,2\n7,3\n"), "ill", labels=labels, sample_ids="patient", groups="patient")
    assert store.y.tolist() == [0, 1, 0]
    assert store.groups.tolist() == [7, 8, 7]
    assert store.feature_names.tolist() == ["f"]


def test_one_file_per_clip_is_joined_by_the_files_name(ingest, saved):
    paths = [saved(features("unknown"), f"{clip}.csv") for clip in "ab"]
    assert ingest(paths, labels=saved("file,y\nb.wav,v\na.wav,u\n", "l.csv")).y.tolist() == ["u", "v"]


def test_labels_without_names_join_in_order(ingest, saved, tmp_path):
    np.save(tmp_path / "y.npy", [1, 0, 1])
    assert ingest(np.eye(3), labels=tmp_path / "y.npy").y.tolist() == [1, 0, 1]
    assert ingest(np.eye(3), labels=saved("y\nu\nv\nu\n")).y.tolist() == ["u", "v", "u"]
    with pytest.raises(DfsError, match="3 rows are not the 4"):
        ingest(np.eye(4), labels=tmp_path / "y.npy")
    with pytest.raises(DfsError, match="no sample names"):
        ingest(np.eye(2), labels=saved("file,y\na,u\nb,v\n"))


def test_labels_without_a_header_lose_no_row(ingest, saved):
    data = saved(features("a", "b", "c"))
    assert ingest(data, labels=saved("a.wav,u\nb.wav,v\nc.wav,u\n", "l.csv")).y.tolist() == ["u", "v", "u"]
    assert ingest(data, labels=saved("u\nv\nu\n", "l.csv")).y.tolist() == ["u", "v", "u"]
    with pytest.raises(DfsError, match=r"first row of .* is the sample 'a'"):
        ingest(data, labels=saved("a.wav,u\nb.wav,v\nc.wav,v\n", "l.csv"))


@pytest.mark.parametrize(("scores", "expected"), [("1,250 2,500", [1.25, 2.5]), ("0.5 1.250", [0.5, 1.25])])
def test_the_decimal_option_settles_only_ambiguous_labels(ingest, saved, scores, expected):
    labels = saved("file;y\na;{}\nb;{}\n".format(*scores.split()), "l.csv")
    assert ingest(saved("name;f\na;1\nb;2\n"), labels=labels, decimal=",").y.tolist() == expected


KEYS = {
    "text": [f"s{n}" for n in range(30)],
    "numbers": list(range(1001, 1031)),
    "numbers from 1": list(range(1, 31)),
    "padded": [f"{n:03}" for n in range(30)],
}


@pytest.mark.parametrize("keys", KEYS.values(), ids=KEYS)
@pytest.mark.parametrize("seed", range(12))
def test_no_order_of_rows_or_columns_in_the_labels_changes_a_label(saved, keys, seed):
    rng = np.random.default_rng(seed)
    name = rng.choice(["patient_id", "subject", "code", "id"])
    data = pd.DataFrame({name: keys, "f": rng.normal(size=30)})
    labels = pd.DataFrame(
        {
            name: keys,
            "matched_with": np.roll(keys, 15),
            "age": rng.permutation(60)[:30],
            "site": rng.choice(["a", "b"], 30),
            "y": rng.choice(["case", "control"], 30),
        }
    )
    shuffled = labels.iloc[rng.permutation(30), rng.permutation(5)].reset_index(drop=True)
    paths = [saved(each.to_csv(index=seed % 2 > 0), file) for each, file in ((data, "d.csv"), (shuffled, "l.csv"))]
    for X, given in (paths, (data, shuffled)):
        table = open_table(X, {"y": "y"}, labels=given)
        assert table.values_of("y").tolist() == labels["y"].tolist()
        assert any(note.endswith(f"by its '{name}' to the data's '{name}'") for note in table.notes)
        assert features_only(table).feature_names.tolist() == ["f"]


def test_keys_that_disagree_are_refused_until_one_is_named(ingest, saved):
    data, labels = saved(features("a", "b")), saved("twin,clip,y\nb,a,u\na,b,v\n", "l.csv")
    with pytest.raises(DfsError, match=r"'twin'.*'clip'.*--id"):
        ingest(data, "y", labels=labels)
    assert ingest(data, "y", labels=labels, sample_ids="clip").y.tolist() == ["u", "v"]


def test_row_numbers_join_only_where_there_are_no_names(ingest, saved):
    assert ingest(saved(",f\n0,.1\n1,.2\n2,.3\n"), labels=saved(",y\n2,w\n0,u\n1,v\n", "l.csv")).y.tolist() == list(
        "uvw"
    )
    with pytest.raises(DfsError, match="No sample name"):
        ingest(saved(",id,f\n0,a,.1\n1,b,.2\n"), "y", labels=saved(",id,y\n0,c,u\n1,d,v\n", "l.csv"))
    with pytest.raises(DfsError, match="no sample names"):
        ingest(saved(",f\n0,.1\n1,.2\n2,.3\n"), "y", labels=saved("id,y\n3,w\n1,u\n2,v\n", "l.csv"))


def test_files_in_a_shells_order_are_not_joined_in_order(ingest, saved):
    paths = sorted(saved(f"f\n{part}.5\n", f"part.{part}.csv") for part in range(11))
    with pytest.raises(DfsError, match="10 before 2"):
        ingest(paths, labels=saved("y\n" + "u\nv\n" * 5 + "u\n", "l.csv"))


def test_a_numeric_key_under_two_names_beats_row_numbers(ingest, saved):
    data = saved(",mrn,f\n0,5120,.1\n1,77,.2\n2,903,.3\n")
    assert ingest(data, "y", labels=saved(",y,record\n0,w,903\n1,u,5120\n2,v,77\n", "l.csv")).y.tolist() == list("uvw")
    with pytest.raises(DfsError, match="sample names"):
        ingest(data, "y", labels=saved(",y,record\n0,w,904\n1,u,5121\n2,v,78\n", "l.csv"))


def test_a_shared_column_that_only_numbers_each_tables_rows_does_not_win(ingest, saved):
    data = saved("row,name,f\n1,a,.1\n2,b,.2\n4,c,.3\n5,d,.4\n")
    with pytest.raises(DfsError, match="--id"):
        ingest(data, "y", labels=saved("row,clip,y\n1,b,v\n2,a,u\n3,d,u\n4,c,v\n", "l.csv"))


def test_pandas_labels_are_never_paired_against_their_index(ingest):
    X = pd.DataFrame({"f": [0.1, 0.2, 0.3]}, list("abc"))
    assert ingest(X, labels=pd.Series(list("wuu"), list("cab"), name="y")).y.tolist() == list("uuw")
    with pytest.raises(DfsError, match="index in another order"):
        ingest(X.set_axis([2, 0, 1]), labels=pd.DataFrame({"y": list("uuw")}))
