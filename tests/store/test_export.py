import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from dfs.data.arrays import ArraySource
from dfs.data.dataset import Schema
from dfs.ingestion.opening import open_table
from dfs.store.contents import Contents
from dfs.store.export import export
from dfs.store.locations import Location

X = np.array([[0, 3, 1, 0.5], [1, np.nan, 0, 1], [np.nan, 5, np.nan, 2], [0, 5, 1, 2.5], [1, 4, 0, 2]])
LEVELS = {0: np.array(["=red", "NA"], object), 2: np.array(["False", "True"], object)}
CONTENTS = Contents(
    ArraySource(X),
    Schema(np.array(["colour", "count", "flag", "size"], object), LEVELS, integers=frozenset([1])),
    {"time": np.array([1.5, 2, 3, 4, 0.5]), "died": np.array([1, 0, 1, 1, 0]), "unused": np.arange(5)},
    {"y": ["time"], "event": ["died"]},
    {"time": "regression"},
)


@pytest.mark.parametrize("suffix", ["csv", "arff", "parquet", "zarr"])
def test_categories_and_events_survive_a_file(tmp_path, suffix):
    export(CONTENTS, Location.of(path := tmp_path / f"t.{suffix}"))
    found = open_table(path, {"y": "time", "event": "died"}, like=CONTENTS.schema)
    assert_array_equal(found.X.gather(range(4)), X)
    assert_array_equal(found.values_of("event"), CONTENTS.columns["died"])


def test_parquet_gives_each_column_its_type_back(tmp_path):
    export(CONTENTS, Location.of(tmp_path / "t.parquet"))
    frame = pd.read_parquet(tmp_path / "t.parquet", dtype_backend="numpy_nullable")
    expected = {"colour": "category", "count": "Int64", "flag": "boolean", "size": "Float64"}
    assert frame.dtypes.astype(str).to_dict() == expected | {"died": "Int64", "time": "Float64"}
