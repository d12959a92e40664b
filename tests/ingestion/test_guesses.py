import logging

import numpy as np
import pandas as pd
import pytest

import dfs
from dfs.ingestion.opening import open_dataset, open_table

RNG = np.random.default_rng(0)
ROWS = np.arange(60)
SHUFFLED = ROWS * 7 % 60
FRAME = pd.DataFrame({"f": np.sin(ROWS), "label": ROWS // 30})


@pytest.fixture(params=["frame", "text", "parquet"])
def written(request, tmp_path):
    def write(frame):
        if request.param == "frame":
            return frame
        path = tmp_path / ("t.csv" if request.param == "text" else "t.parquet")
        (frame.to_csv if request.param == "text" else frame.to_parquet)(path, index=False)
        return path

    return write


@pytest.mark.parametrize(
    ("name", "values", "reason"),
    [
        ("x0", ROWS + 1, "identifier"),
        ("subject", ROWS[::-1] * 10.0, "identifier"),
        ("FID", np.delete(np.arange(63), [4, 20, 21]), "identifier"),
        ("__index_level_0__", SHUFFLED, "identifier"),
        ("anything", RNG.permutation(80)[:60], "identifier"),
        ("id", RNG.permutation(10**6)[:60], "identifier"),
        ("PatientID", SHUFFLED**2 * 11, "identifier"),
        ("frameTime", ROWS % 20 * 0.01, "identifier"),
        ("file", [f"clip{row // 20}.wav" for row in ROWS], "identifier"),
        ("Visit date", 45_000.5 + SHUFFLED, "dates or times"),
        ("timestamp", 1_700_000_000 + SHUFFLED**2 * 60, "dates or times"),
        ("spacing", [f"(0.5, 0.5, {row % 3}.0)" for row in ROWS], "lists"),
        ("end", RNG.normal(size=60), None),
        ("name", RNG.choice(["oak", "ash", "elm"], 60), None),
        ("NO", RNG.permutation(900)[:60], None),
        ("LV_ID", RNG.integers(35, 65, 60), None),
        ("salary_year_to_date", RNG.uniform(20_000, 90_000, 60), None),
        ("store_id", ROWS % 8, None),
        ("hour", ROWS % 24, None),
        ("dose", np.linspace(0, 1, 60), None),
    ],
)
def test_columns_are_known_by_their_values_and_keep_overrides_it(written, name, values, reason):
    table = written(FRAME.assign(**{name: values}))
    data = open_dataset(table, "label")
    assert data.schema.passed_over.get(2) == reason
    assert (f"Left out ({reason}): {name!r}" in data.notes) == bool(reason)
    kept = open_dataset(table, "label", keep=name)
    assert list(kept.schema.passed_over) == [1]
    if 2 not in kept.schema.levels:
        np.testing.assert_array_equal(kept.source.gather([2])[:, 0], values)


def test_a_counter_is_found_in_the_middle_of_a_wide_frame_but_not_in_an_array_or_among_ranks():
    wide = pd.DataFrame(RNG.normal(size=(60, 3000)))
    wide[1500] = ROWS
    assert open_table(wide).schema.passed_over == {1500: "identifier"}
    assert not open_table(wide.to_numpy()).schema.passed_over
    assert not open_table(wide.iloc[:, :20].rank()).schema.passed_over


def test_fit_ingest_and_evaluate_report_in_the_same_words(ingest, caplog):
    frame, note = FRAME.assign(g=np.cos(ROWS), row=ROWS), "Left out (identifier): 'row'"
    with caplog.at_level(logging.INFO, "dfs"):
        selector = dfs.FTestSelector().fit(frame, "label")
    assert selector.status_[3] == "identifier"
    assert note in caplog.text
    assert note in ingest(frame, "label").notes
    assert note in dfs.evaluate(frame, "label", methods="f-test", sizes=1, cv=2).assumptions


@pytest.mark.parametrize("labels", [ROWS // 30, np.where(ROWS < 30, "a", "b")])
def test_the_target_is_no_feature_but_a_column_that_only_shares_its_name_is(labels):
    frame = FRAME.assign(label=labels)
    for y in (frame["label"], frame[["label"]], labels):
        assert list(open_dataset(frame, y).schema.passed_over) == [1]
    assert not open_dataset(frame, pd.Series(ROWS % 2, name="label")).schema.passed_over
    assert not open_dataset(pd.DataFrame(np.eye(3)), pd.DataFrame([0, 1, 1])).schema.passed_over


def test_a_column_with_a_role_is_not_guessed_at(ingest):
    frame = FRAME.assign(sale_date=45_000 + SHUFFLED, site_id=ROWS % 3, room_id=ROWS % 3)
    store = ingest(frame, "sale_date", groups="site_id", categorical="room_id")
    assert store.feature_names.tolist() == ["f", "label", "room_id"]
    assert (store.y[1], store.groups[1], store.schema.levels[2].tolist()) == (45_007, 1, ["0", "1", "2"])


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("speaker_id", ROWS // 10),
        ("who", ROWS // 5),
        ("who", RNG.permutation(900)[ROWS // 2]),
        ("who", [f"p{row // 5}" for row in ROWS]),
    ],
)
def test_rows_that_share_a_subject_of_one_class_are_grouped(written, name, values):
    table = written(FRAME.assign(**{name: values}))
    data = open_dataset(table, "label")
    assert (data.groups_name, data.groups.tolist(), data.schema.passed_over[2]) == (name, list(values), "identifier")
    assert any("held out together" in note for note in data.notes)
    assert open_dataset(table, "label", groups=False).groups is None
    assert open_dataset(table, "label", keep=name).groups is None


@pytest.mark.parametrize(
    "values",
    [np.where(ROWS < 30, 20, 50) + ROWS % 12, np.array(list("abcd"))[ROWS // 30 * 2 + ROWS % 2], ROWS % 12],
    ids=["a measurement that settles the class", "a category that does", "one of all classes"],
)
def test_a_feature_is_no_subject(values):
    data = open_dataset(FRAME.assign(x=values), "label")
    assert (data.groups, list(data.schema.passed_over)) == (None, [1])


def test_repeated_sample_names_in_an_index_are_subjects():
    frame = FRAME.set_index(pd.Index([f"{row // 6}.wav" for row in ROWS], name="file"))
    assert open_dataset(frame, "label").groups_name == "file"


@pytest.mark.parametrize("text", ["<LOD", "max() arg is an empty sequence"])
@pytest.mark.parametrize("n_numbers", [4, 20, 50])
def test_measurements_among_text_are_refused_however_few(written, text, n_numbers):
    cells = [f"{row / 7:.2f}" if row < n_numbers else text for row in ROWS]
    with pytest.raises(dfs.DfsError, match=r"'level'.*(not a number|numbers written as text)"):
        open_table(written(FRAME.assign(level=cells)), {"y": "label"})


def test_postcodes_in_a_frame_are_categories():
    schema = open_table(FRAME.assign(zip=[f"0{2100 + row % 25}" for row in ROWS])).schema
    assert schema.levels[2][0] == "02100"


def test_a_target_with_the_index_of_x_in_another_order_is_refused():
    X, y = FRAME[["f"]], FRAME["label"].iloc[SHUFFLED]
    with pytest.raises(dfs.DfsError, match=r"y\.loc\[X\.index\]"):
        open_dataset(X, y)
    assert open_dataset(X, y.loc[X.index]).target.values.tolist() == FRAME["label"].tolist()
    assert len(open_dataset(X.iloc[:30], y.iloc[:30]).target.values) == 30
