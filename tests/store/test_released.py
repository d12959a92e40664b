"""What 0.1.0 stored still opens whole, and ranks as it did. That release wrote everything in `released/`."""

import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import dfs
from dfs.store.ranking_file import read_ranking

RELEASED = Path(__file__).parent / "released"
CONTENTS = json.loads((RELEASED / "contents.json").read_text())


@pytest.mark.parametrize("name", CONTENTS)
def test_a_released_store_opens_whole(name):
    store, expected = dfs.open_store(RELEASED / f"{name}.zarr"), CONTENTS[name]
    assert_array_equal(store.X[:], expected["X"])
    for attribute in ("y", "feature_names", "groups", "sample_ids", "task", "target_names"):
        assert_array_equal(getattr(store, attribute), expected[attribute])


@pytest.mark.parametrize("name", CONTENTS)
def test_a_released_store_ranks_as_before(name):
    store, expected = RELEASED / f"{name}.zarr", CONTENTS[name]
    scores = dfs.FTestSelector().fit(store).scores_
    assert (np.diff(scores[np.argsort(expected["f_test"])]) < 1e-9).all()  # Rounding may break a tie either way.
    assert dfs.SLCCASelector(random_state=0).fit(store).ranking_.tolist() == expected["slcca"]


def test_a_released_ranking_file_opens():
    expected = ["e", "b", "colour=red", "colour=blue", "a", "f", "=d", "größe", "colour=green"]
    assert read_ranking(RELEASED / "ranking.csv").names == expected
