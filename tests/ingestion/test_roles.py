import numpy as np
import pandas as pd
import pytest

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
