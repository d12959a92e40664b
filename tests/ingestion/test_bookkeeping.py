import numpy as np
import pandas as pd
import pytest

ROWS = np.arange(30)
SHUFFLED = ROWS * 7 % 30
FRAME = pd.DataFrame({"f": np.sin(ROWS), "label": ROWS // 15})


@pytest.mark.parametrize(
    ("name", "values", "reason"),
    [
        ("No.", ROWS + 1, "identifier"),
        ("...1", ROWS + 1001.0, "identifier"),
        ("index", SHUFFLED, "identifier"),
        ("Unnamed: 0.1", SHUFFLED, "identifier"),
        ("speaker_id", ROWS // 3, "identifier"),
        ("PatientID", SHUFFLED * 11, "identifier"),
        ("Visit date", 45_000.5 + SHUFFLED, "dates or times"),
        ("timestamp", 1_700_000_000 + ROWS * 60, "dates or times"),
        ("dose", ROWS, None),
        ("NO", SHUFFLED / 3, None),
        ("index", SHUFFLED / 7, None),
        ("row", ROWS % 4, None),
        ("has_id", ROWS % 2, None),
        ("lipid", SHUFFLED, None),
        ("days to due date", SHUFFLED, None),
    ],
)
@pytest.mark.parametrize("as_file", [False, True])
def test_numbers_that_name_or_date_rows_are_no_features(ingest, saved, as_file, name, values, reason):
    frame = FRAME.assign(**{name: values})
    store = ingest(saved(frame.to_csv(index=False)) if as_file else frame, "label")
    assert store.feature_names.tolist() == (["f"] if reason else ["f", name])
    assert store.notes == ([f"Left out ({reason}): {name!r}"] if reason else [])


def test_such_a_column_can_have_a_role_and_an_array_keeps_it(ingest):
    frame = FRAME.assign(sale_date=45_000 + SHUFFLED, site_id=ROWS % 3, room_id=ROWS % 3)
    store = ingest(frame, "sale_date", groups="site_id", categorical="room_id", task="regression")
    assert store.feature_names.tolist() == ["f", "label", "room_id"]
    assert store.schema.levels[2].tolist() == ["0", "1", "2"]
    assert (store.y[1], store.groups[1]) == (45_007, 1)
    assert ingest(np.column_stack([ROWS, SHUFFLED])).shape == (30, 2)


@pytest.mark.parametrize("target", ["label", ["label"]])
def test_a_column_given_again_as_an_argument_is_no_feature(ingest, target):
    frame = FRAME.assign(speaker=ROWS % 5)
    assert ingest(frame, y=frame[target], groups=frame["speaker"]).feature_names.tolist() == ["f"]


def test_unnamed_frames_share_no_column(ingest):
    assert ingest(pd.DataFrame(np.eye(3)), y=pd.DataFrame([0, 1, 1])).shape == (3, 3)
