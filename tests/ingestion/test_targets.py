import tracemalloc

import numpy as np
import pandas as pd
import pytest
import scipy.io
from numpy.testing import assert_array_equal

import dfs
from dfs.ingestion.opening import open_dataset

WHOLE = {
    "age": lambda z: np.round(50 + 12 * z),
    "price": lambda z: np.round(20_000 + 3000 * z),
    "score": lambda z: np.clip(np.round(9 + 3.5 * z), 0, 18),
    "score in equal shares": lambda z: np.argsort(np.argsort(z)) * 19 // len(z),
}


def planted(seed, make):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((300, 1000))
    return X, make((X[:, :10].sum(axis=1) + rng.standard_normal(300)) / np.sqrt(11)).astype(int)


@pytest.mark.parametrize("make", WHOLE.values(), ids=WHOLE)
def test_whole_numbers_that_are_a_quantity_rank_as_floats_do(make):
    X, y = planted(0, make)
    selector = dfs.RandomCCASelector(10, random_state=0).fit(X, y)
    assert selector.task_ == "regression"
    assert selector.get_support()[:10].sum() >= 9


@pytest.mark.parametrize("n_classes", [12, 40])
def test_class_codes_of_any_type_are_classes(n_classes):
    rng = np.random.default_rng(0)
    y = rng.integers(1, n_classes + 1, 400)
    X = rng.standard_normal((400, 300))
    X[:, :10] += rng.standard_normal((n_classes + 1, 10))[y]
    assert {open_dataset(X, y.astype(kind)).target.task for kind in ("u1", "i8", "f8")} == {"classification"}


def test_every_container_has_the_same_rule_and_says_what_it_decided(ingest, tmp_path):
    X, y = planted(1, WHOLE["score"])
    frame = pd.DataFrame(X[:, :50]).add_prefix("x").assign(y=y)
    frame.to_csv(tmp_path / "t.csv", index=False)
    scipy.io.savemat(tmp_path / "t.mat", {"X": X[:, :50], "y": y.astype(np.uint8)})
    for table in (frame, frame.astype(float), tmp_path / "t.csv", tmp_path / "t.mat"):
        store = ingest(table, "y")
        assert store.task == "regression"
        assert "Took the whole numbers of 'y' for a quantity (--task says otherwise)" in store.notes
    assert ingest(frame, "y", task="classification").task == "classification"


def test_what_cannot_be_told_names_the_task():
    rng = np.random.default_rng(0)
    with pytest.raises(dfs.DfsError, match="Set task"):
        open_dataset(rng.standard_normal((300, 20)), rng.integers(0, 30, 300))


TIME, EVENT, X = np.array([3.0, 1, 4, 2]), np.array([True, False, True, True]), np.eye(4)


@pytest.mark.parametrize(
    "y",
    [(TIME, EVENT), np.rec.fromarrays([EVENT, TIME], names="dead,days"), pd.DataFrame({"t": TIME, "e": EVENT})],
    ids=["tuple", "scikit-survival", "frame"],
)
def test_a_time_and_a_boolean_are_survival_also_after_a_store(ingest, y):
    for data in (open_dataset(X, y), open_dataset(ingest(X, y=y))):
        assert data.target.task == "survival"
        assert_array_equal(data.target.values, np.column_stack([TIME, EVENT]))


def test_an_event_in_numbers_needs_the_task_or_its_name(ingest, saved):
    with pytest.raises(dfs.DfsError, match="'survival' or 'regression'"):
        open_dataset(X, np.column_stack([TIME, EVENT]))
    for task in ("survival", "regression"):
        assert open_dataset(X, np.column_stack([TIME, EVENT]), task=task).target.task == task
    path = saved("f,days,dead,status\n0.1,3,TRUE,2\n0.7,1,FALSE,1\n0.2,4,,2\n")
    assert open_dataset(ingest(path, "days", event="dead")).target.values.tolist() == [[3, 1], [1, 0]]
    with pytest.raises(dfs.DfsError, match="'status' holds '1', '2'"):
        ingest(path, "days", event="status")


def test_one_long_label_takes_no_more_memory_than_its_text():
    y = ["a", "b"] * 10_000 + ["c" * 20_000]
    tracemalloc.start()
    target = open_dataset(np.zeros((len(y), 1)), y).target
    target.take(np.arange(len(y)))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (target.n_columns, peak < 2e7) == (3, True)


def test_too_many_classes_are_refused():
    with pytest.raises(dfs.DfsError, match="30,000 classes"):
        dfs.FTestSelector().fit(np.zeros((30_000, 2)), [f"L{row}" for row in range(30_000)])


@pytest.mark.usefixtures("tiny_blocks")
def test_01_and_1_are_two_classes_but_01_alone_is_a_number(ingest, saved):
    assert ingest(saved("f,y\n0.5,1\n0.7,01\n0.2,1\n"), "y").y.tolist() == ["1", "01", "1"]
    assert ingest(saved("f,y\n0.5,10\n0.7,01\n0.2,10\n"), "y").y.tolist() == [10, 1, 10]
