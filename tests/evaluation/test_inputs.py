import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pytest
import zarr
from distributed import get_task_stream
from scipy import sparse

import dfs
from tests.problems import planted

QUICK = {"methods": "f-test", "sizes": [2, 5], "cv": 3}
X, SCORE, _ = planted(60, 70)
Y, GROUPS = np.where(SCORE > 0, "high", "low"), np.arange(60) % 6
FRAME = pd.DataFrame(X).add_prefix("x").assign(label=Y, speaker=GROUPS)
NAMED = {"y": "label", "groups": "speaker"}


@pytest.fixture(scope="module")
def expected():
    return dfs.evaluate(X, Y, groups=GROUPS, **QUICK).table


@pytest.mark.parametrize("kind", ["sparse", "dask", "zarr", "pandas", "polars", "file", "store"])
def test_every_container_gives_the_same_figures(kind, expected, tmp_path):
    if kind in ("sparse", "dask", "zarr"):
        zarr.save_array(tmp_path / "X.zarr", X)
        table = {"sparse": sparse.csr_array(X), "dask": da.from_array(X, (7, 9)), "zarr": tmp_path / "X.zarr"}[kind]
        result = dfs.evaluate(table, Y, groups=GROUPS, **QUICK)
    elif kind == "store":
        result = dfs.evaluate(dfs.ingest(FRAME, tmp_path / "s.zarr", "label", groups="speaker").path, **QUICK)
    else:
        FRAME.to_csv(tmp_path / "t.csv", index=False)
        table = {"pandas": FRAME, "polars": pl.from_pandas(FRAME), "file": tmp_path / "t.csv"}[kind]
        result = dfs.evaluate(table, **NAMED, **QUICK)
    pd.testing.assert_frame_equal(result.table, expected)


def test_a_cluster_gives_the_same_figures(client, tmp_path):
    train = dfs.ingest(X[:30], tmp_path / "train.zarr", y=Y[:30])
    options = {"dev": (X[30:45], Y[30:45]), "test": (da.from_array(X[45:]), Y[45:]), "refit": True, **QUICK}
    pd.testing.assert_frame_equal(
        dfs.evaluate(train, scheduler=client, **options).table, dfs.evaluate(X[:30], Y[:30], **options).table
    )


@pytest.mark.parametrize("method", ["random-cca", "slcca", "cfs", "mrmr", "rsfs"])
def test_a_small_table_takes_one_task_per_ranking_and_gives_the_same_figures(method, client):
    options = QUICK | {"methods": method, "groups": GROUPS, "baselines": False}
    with get_task_stream(client) as stream:
        result = dfs.evaluate(X, Y, scheduler=client, **options)
    assert sum("dfs-rank-" in str(task["key"]) for task in stream.data) == 7
    pd.testing.assert_frame_equal(result.table, dfs.evaluate(X, Y, **options).table, check_exact=True)


def test_a_table_too_large_for_one_task_gives_the_same_figures(client):
    wide, y, _ = planted(1000, 8400)
    with get_task_stream(client) as stream:
        result = dfs.evaluate(wide, y, scheduler=client, **QUICK)
    assert not any("dfs-rank-" in str(task["key"]) for task in stream.data)
    pd.testing.assert_frame_equal(result.table, dfs.evaluate(wide, y, **QUICK).table, check_exact=True)


def test_columns_from_many_slabs_come_together_in_order():
    wide, y, relevant = planted(150, 9000)
    result = dfs.evaluate(wide, y, methods="f-test", sizes=[3, 30], cv=3, baselines=False)
    assert sorted(result.features()["column"]) == list(relevant)
    assert result.summary["r2"].item() > 0.9


def test_test_columns_are_matched_by_name_and_shared_groups_must_be_asked_for():
    train, test = FRAME[:40].assign(score=SCORE[:40]), FRAME[40:]
    options = {"rank_by": "score", **NAMED, **QUICK}
    with pytest.raises(dfs.DfsError, match=r"6 of the test rows' groups.*shared_groups"):
        dfs.evaluate(train, test=test, **options)
    a, b = (dfs.evaluate(train, test=t, shared_groups=True, **options) for t in (test, test.iloc[:, ::-1]))
    assert a.score == b.score
    assert "6 of the test rows' groups" in a.notes[0]


@pytest.mark.parametrize("frame", [FRAME, pl.from_pandas(FRAME)])
def test_columns_given_as_series_are_not_features_too(frame, expected):
    result = dfs.evaluate(frame, frame["label"], groups=frame["speaker"], **QUICK)
    assert result.counts["features"] == 70
    pd.testing.assert_frame_equal(result.table, expected)


@pytest.mark.parametrize("y", [[np.nan] * 5 + Y[5:].tolist(), np.ma.array(Y, mask=np.arange(60) < 5)])
def test_a_missing_label_is_no_class(y):
    result = dfs.evaluate(X, y, **QUICK)
    assert list(result.predictions()["true"]) == list(Y[5:])


def test_unlabelled_rows_of_a_store_are_left_out(tmp_path):
    frame = FRAME.assign(label=FRAME["label"].where(np.arange(60) >= 5), score=SCORE)
    result = dfs.evaluate(dfs.ingest(frame, tmp_path / "s.zarr", ["label", "score"]), rank_by="score", **QUICK)
    assert list(result.predictions().index) == list(range(5, 60))
    assert list(result.predictions()["true"]) == list(Y[5:])
    assert result.notes[0].startswith("Left out 5 rows")


@pytest.mark.parametrize(
    ("test", "message"),
    [
        (FRAME.drop(columns="x3"), "In test: .*'x3'.* missing"),
        ((X[:, :5], Y), "5 features"),
        ((X, Y[:5]), "60 rows"),
        (X, "no target"),
        ((X, SCORE > 0), "different kinds"),
        ((X, np.char.upper(Y)), "No training row has the class"),
        ((X, np.full(60, np.nan)), "No test row has a target"),
        ((np.where(np.arange(60)[:, None] == 4, np.inf, X), Y), "In test: .*infinity in row 4"),
        ((X, Y), "Every test row repeats"),
        ({"features": X}, "dict with 'X'"),
    ],
)
def test_a_test_set_that_does_not_fit_is_refused(test, message):
    with pytest.raises(dfs.DfsError, match=message):
        dfs.evaluate(FRAME, **NAMED, test=test, **QUICK)
