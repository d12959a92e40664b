import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from click.testing import CliRunner
from numpy.testing import assert_array_equal
from scipy import sparse

import dfs
from dfs.cli import main
from dfs.data.source import Stacked
from dfs.ingestion.later import with_indicators
from dfs.ingestion.opening import features_only, open_dataset, open_table

X = np.arange(24.0).reshape(4, 6) * (np.arange(6) % 2) ** 0.5


@pytest.mark.parametrize("wrap", [np.asarray, lambda X: pd.DataFrame(X, copy=False)])
def test_floats_are_opened_without_a_copy(wrap):
    assert np.shares_memory(open_table(wrap(X)).X.piece(range(4), range(6)).load(), X)


def test_sparse_input_stays_sparse_through_views_stacks_and_columns_with_a_role():
    source = open_table(sparse.coo_array(X), {"y": "x1"}).X
    stacked = Stacked([source, source.view(range(2))])
    block = stacked.piece(np.array([5, 3]), range(6)).as_stored()
    assert_array_equal(block.toarray(), X[[1, 3]] * (np.arange(6) != 1))
    assert (source.n_stored, stacked.n_stored, open_table(X).X.n_stored) == (12, 18, None)


def random_table(seed):
    rng = np.random.default_rng(seed)
    n = int(rng.integers(40, 90))

    def with_gaps(values):
        return pd.Series(values).mask(rng.random(n) < rng.choice([0, 0.2]))

    columns = {
        "real": with_gaps(rng.normal(size=n)),
        "count": with_gaps(pd.array(rng.poisson(4, n), "Int64")),
        "colour": with_gaps(rng.choice(["red", "green", "dark, blue"], n)),
        "flag": with_gaps(pd.array(rng.random(n) < 0.5, "boolean")),
        "no": np.arange(n) + rng.integers(100),
        "id": rng.permutation(5000)[:n],
        "remark": [f"remark {row}" for row in range(n)],
        "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 9, n), "D"),
    }
    targets = [rng.choice(["u", "v", "w"], n), rng.integers(0, 3, n), rng.normal(size=n), rng.integers(18, 90, n)]
    chosen = ["real", *rng.permutation(list(columns)[1:])[: rng.integers(1, 8)]]
    frame = pd.DataFrame({name: columns[name] for name in chosen}).assign(y=targets[seed % 4])
    return frame.iloc[:, rng.permutation(frame.shape[1])]


def described(table):
    table = features_only(open_table(table, {"y": "y"}))
    return {
        "names": table.feature_names.tolist(),
        "levels": {column: levels.tolist() for column, levels in table.schema.levels.items()},
        "values": table.X.gather(range(table.X.shape[1])),
        "y": table.values_of("y").tolist(),
        "task": table.task,
    }


@pytest.mark.parametrize("seed", range(12))
def test_a_table_is_the_same_in_every_container(seed, ingest, tmp_path):
    frame = random_table(seed)
    frame.to_csv(tmp_path / "t.csv", index=False)
    frame.to_parquet(tmp_path / "t.parquet")
    others = [pl.from_pandas(frame), pa.table(frame), dd.from_pandas(frame, 2), ingest(frame, "y")]
    for table in (*others, tmp_path / "t.csv", tmp_path / "t.parquet"):
        np.testing.assert_equal(described(table), described(frame))


TRAIN = pd.DataFrame(
    {"a": [0.5, 1.5, 0.2, 3], "site": list("pqrp"), "n": [4, 1, 1, 7], "ok": [True, False] * 2, "y": list("uvvu")}
)


def test_per_row_columns_by_name_or_by_values(saved):
    frame = TRAIN.assign(site=list("pqqp"), day=pd.to_datetime(["2024-01-03", "2024-01-01"] * 2))
    named = {"covariates": ["site", "a"], "order": "day", "sample_weight": "n"}
    given = {role: frame[names] for role, names in named.items()}
    for X, roles in ((frame, named), (frame, given), (saved(frame.to_csv(index=False)), named)):
        data = open_dataset(X, "y", **roles)
        assert sorted(data.schema.passed_over) == [0, 1, 2, 4, 5]
        assert data.covariates.values.tolist() == [[0, 0.5], [1, 1.5], [1, 0.2], [0, 3]]
        assert (data.weights.tolist(), data.order[0] - data.order[1]) == ([4, 1, 1, 7], 2 * 86_400)


def test_later_data_gets_the_training_tables_columns_and_codes(saved):
    schema = open_table(TRAIN, {"y": "y"}).schema
    later = pd.DataFrame({"more": [1, 2], "ok": True, "n": [1, 2], "site": ["r", "new"], "a": [0.1, 0.2]})
    for X in (later, saved(later.to_csv(index=False))):
        table = open_table(X, like=schema, need_target=False)
        assert_array_equal(table.X.gather(range(5)), [[0.1, 2, 1, 1, 0], [0.2, np.nan, 2, 1, 0]])
        assert table.notes == ["Categories of 'site' that are new, and count as missing: 'new'"]
    with pytest.raises(dfs.DfsError, match="'a' are missing"):
        open_table(later.drop(columns="a"), like=schema)
    with pytest.raises(dfs.DfsError, match=r"'a' .* is text"):
        open_table(later.assign(a="x"), like=schema)


def select(source, features, output, *options):
    ranking = source.with_name("ranking.csv")
    ranking.write_text("rank,feature\n" + "".join(f"{rank},{name}\n" for rank, name in enumerate(features, 1)))
    arguments = ["select", source, "--ranking", ranking, "-o", source.with_name(output), *options]
    result = CliRunner().invoke(main, list(map(str, arguments)))
    assert result.exit_code == 0, result.output
    return source.with_name(output)


def test_select_writes_columns_with_their_types(tmp_path):
    TRAIN.to_parquet(tmp_path / "t.parquet")
    written = pd.read_parquet(select(tmp_path / "t.parquet", ["ok", "site", "n", "a"], "o.parquet"))
    assert written.to_dict("list") == TRAIN[["ok", "site", "n", "a"]].to_dict("list")
    assert [dtype.kind for dtype in written.dtypes] == list("bOif")


def test_select_from_a_file_that_lacks_an_index_or_an_indicators_category(saved):
    assert select(saved("0 1:2\n1 2:3\n", "t.svm"), [6, 2], "o.csv").read_text() == "6,2,label\n0,0,0\n0,3,1\n"
    path = select(saved("f,c\n1,p\n2,q\n3,p\n"), ["c=q", "c=r"], "o.csv")
    assert path.read_text() == "c=q,c=r\n0,0\n1,0\n0,0\n"


@pytest.mark.parametrize("output", ["o.csv", "o.arff", "o.parquet"])
def test_labels_and_groups_that_look_alike_survive_select(output, tmp_path):
    y, groups = ["01", "1", "01", "1"], ["NA", "1", "1.0", "NA"]
    dfs.ingest(TRAIN[["a"]], tmp_path / "s.zarr", y=y, groups=groups)
    table = open_table(select(tmp_path / "s.zarr", ["a"], output), {"y": "y"})
    assert (table.values_of("y").tolist(), table.groups.tolist()) == (y, groups)


def test_a_fit_on_a_file_transforms_rows_that_would_be_guessed_at(saved):
    selector = dfs.FTestSelector(1).fit(saved("a,b\n1,0.5\n1,0.1\n9,0.2\n8,0.6\n"), [0, 0, 1, 1])
    later = saved("a,b\n" + "".join(f"{row},0.5\n" for row in range(10)), "later.csv")
    assert np.asarray(selector.transform(later))[:, 0].tolist() == list(range(10))


def test_the_limit_on_cells_spares_sparse_tables(ingest, monkeypatch):
    monkeypatch.setattr("dfs.ingestion.limits.MAX_CELLS", 23)
    assert ingest(sparse.csr_array(X)).shape == (4, 6)
    with pytest.raises(dfs.DfsError, match="limit of a dense table is 23"):
        ingest(X)


def test_svmlight_that_never_uses_the_last_index_fits_training_also_as_a_store(ingest, saved):
    schema, test = open_table(saved("0 1:2\n1 3:1\n", "train.svm")).schema, saved("0 1:5\n1 2:4\n", "test.svm")
    for X in (test, ingest(test)):
        assert open_table(X, like=schema).X.gather(range(3)).tolist() == [[5, 0, 0], [0, 4, 0]]


def test_numpys_booleans_are_booleans():
    assert dfs.LFDA(standardize=np.True_).fit(X, [0, 1, 0, 1]).transform(X).shape == (4, 1)


def test_categories_as_indicators():
    table = open_table(TRAIN[["site", "a", "ok"]])
    expected = pd.get_dummies(TRAIN["site"]).assign(a=TRAIN["a"], ok=TRAIN["ok"]).astype(float)
    assert_array_equal(with_indicators(table.X, table.schema).gather(range(5)), expected)


@pytest.mark.parametrize("shape", [(60, 3000), (3000, 60)])
@pytest.mark.parametrize("form", [sparse.csr_matrix, sparse.csc_array])
def test_a_sparse_matrix_is_read_where_it_is_and_left_as_it_was(shape, form):
    matrix, y = form(sparse.random_array(shape, density=0.02, rng=0)), np.arange(shape[0]) % 2
    assert np.shares_memory(open_dataset(matrix, y).source.array.data, matrix.data)
    for part in (matrix.data, matrix.indices, matrix.indptr):
        part.flags.writeable = False
    found, expected = (dfs.FTestSelector().fit(each, y).scores_ for each in (matrix, matrix.toarray()))
    np.testing.assert_allclose(found, expected, atol=1e-9)


@pytest.mark.parametrize("output", ["pandas", "polars"])
@pytest.mark.parametrize("library", [pd.DataFrame, pl.DataFrame, pa.table])
def test_set_output_converts_between_libraries(library, output):
    columns = {"size": [0.5, 1.5, 2.5, 0.25], "kind": ["p", "q", "q", "p"]}
    selected = dfs.FTestSelector(2).set_output(transform=output).fit_transform(library(columns), [0, 1, 1, 0])
    assert type(selected).__module__.startswith(output)
    assert {name: list(selected[name]) for name in selected.columns} == columns
