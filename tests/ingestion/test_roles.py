import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone

import dfs
from dfs.errors import DfsError
from dfs.ingestion.opening import open_dataset, open_table

RNG = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "f": RNG.normal(size=60),
        "batch": RNG.integers(1, 7, 60),
        "time": RNG.exponential(size=60),
        "event": RNG.random(60) < 0.6,
    }
)
SURVIVAL = {"y": "time", "event": "event"}


@pytest.mark.parametrize("covariates", ["time", ["batch", "event"], FRAME[["batch", "time"]]])
def test_the_target_is_no_covariate(covariates):
    with pytest.raises(DfsError, match="is the target or its event"):
        open_table(FRAME, SURVIVAL | {"covariates": covariates})


@pytest.mark.parametrize("task", ["regression", "classification"])
def test_an_event_contradicts_other_tasks(task):
    with pytest.raises(DfsError, match="makes the target a survival time"):
        open_table(FRAME, SURVIVAL, task=task)


def test_a_boolean_event_means_survival_by_name_too(tmp_path):
    FRAME.to_csv(tmp_path / "t.csv", index=False)
    expected = open_dataset(FRAME[["f"]], FRAME[["time", "event"]]).target
    for table in (FRAME, tmp_path / "t.csv"):
        target = open_dataset(table, ["time", "event"]).target
        assert target.task == "survival"
        assert target.values == pytest.approx(expected.values)


def test_numbered_batches_get_a_remedy_that_works_on_a_store_too(tmp_path):
    store = dfs.ingest(FRAME, tmp_path / "s.zarr", "time", covariates="batch")
    notes = open_dataset(store).notes
    assert "Covariates: 'batch' as a number" in notes
    assert any("--categorical" in note for note in notes)
    assert "Covariates: 'batch' as 6 categories" in open_dataset(open_table(store, categorical="batch")).notes


def every_way_in(frame, folder, target="label"):
    frame.to_csv(folder / "t.csv", index=False)
    frame.to_parquet(folder / "t.parquet")
    return [frame, folder / "t.csv", folder / "t.parquet", dfs.ingest(frame, folder / "s.zarr", target)]


@pytest.mark.parametrize("size", [None, 0.3])
@pytest.mark.parametrize("method", [dfs.RandomCCASelector, dfs.SLCCASelector, dfs.MRMRSelector])
def test_every_way_in_ranks_and_selects_the_same_features(tmp_path, method, size):
    rng = np.random.default_rng(1)
    features = pd.DataFrame(rng.normal(size=(200, 12))).add_prefix("f").assign(kind=rng.choice(list("pqr"), 200))
    label = (features.f3 + features.f7 + rng.normal(size=200) > 0).map({True: "yes", False: "no"}).rename("label")
    frame = pd.concat([label, pd.DataFrame({"row": range(200), "day": "2024-01-01"}), features], axis=1)
    expected = method(size).set_params(**{"random_state": 0} if "random_state" in method().get_params() else {})
    expected.fit(features, label)
    for table in every_way_in(frame, tmp_path):
        selector = clone(expected).fit(table, "label")
        assert selector.get_feature_names_out().tolist() == expected.get_feature_names_out().tolist()
        best = expected.get_support()
        assert_array_equal(selector.ranking_[-13:][best], expected.ranking_[best])


@pytest.mark.parametrize("text", [{}, {"site": ["p", "q"] * 30}], ids=["numbers", "mixed"])
@pytest.mark.parametrize(("values", "are_groups"), [(FRAME.batch, True), (FRAME.batch / 4, True), (FRAME.time, False)])
def test_a_column_called_groups_is_judged_by_its_values_and_noted(tmp_path, text, values, are_groups):
    for table in every_way_in(FRAME[["f"]].assign(groups=values, label=FRAME.event * 1, **text), tmp_path):
        data = open_dataset(table, "label")
        assert (data.groups is not None) == are_groups
        assert sum("'groups'" in note for note in data.notes) == are_groups
        if not are_groups:
            assert_array_equal(data.source.gather([1])[:, 0], values)


def test_a_kept_column_called_groups_is_a_feature_of_later_data_too(tmp_path):
    FRAME[["batch", "event"]].rename(columns={"batch": "groups"}).to_csv(path := tmp_path / "t.csv", index=False)
    assert_array_equal(dfs.FTestSelector(1, keep="groups").fit(path, "event").transform(path), FRAME[["batch"]])


def test_values_indexed_by_the_sample_names_in_another_order_are_refused(tmp_path):
    frame = FRAME.assign(sample_id=[f"s{row}" for row in range(60)])
    y = frame.set_index("sample_id").time ** 2
    for table in every_way_in(frame, tmp_path, "event"):
        assert_array_equal(open_dataset(table, y).target.values[:, 0], y)
        with pytest.raises(DfsError, match=r"sample names of .* in another order"):
            open_dataset(table, y[::-1])
