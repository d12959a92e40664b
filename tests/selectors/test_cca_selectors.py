"""What both CCA selectors promise: scikit-learn's conventions, the input rules, and invariance."""

import logging
import pickle
from decimal import Decimal

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
import xarray
import zarr
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

import dfs
from dfs.ingestion.opening import open_dataset
from tests.problems import planted

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


@pytest.fixture(params=["RandomCCASelector", "SLCCASelector"], scope="module")
def make(request):
    return lambda **parameters: getattr(dfs, request.param)(**{"random_state": 0, **parameters})


@parametrize_with_checks([dfs.RandomCCASelector(), dfs.SLCCASelector(), dfs.FTestSelector()])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def containers(X, y, folder):
    frame = pd.DataFrame(X).add_prefix("f")
    np.save(folder / "X.npy", X)
    n, p = X.shape
    yield from (X.astype(np.float64), np.asfortranarray(X), frame, pl.from_pandas(frame))
    yield from (sp.csr_array(X), sp.coo_matrix(X), np.load(folder / "X.npy", mmap_mode="r"))
    yield from (dd.from_pandas(frame, 3), da.from_array(X, (n // 3, p // 2 + 1)), zarr.array(X, chunks=(n, 64)))
    yield da.from_array(X, (n // 2, p))[da.ones(n, chunks=n // 2, dtype=bool)]  # unknown chunk sizes
    yield zarr.create_array(folder / "rows", data=X, chunks=(n // 9, p), zarr_format=2)
    yield zarr.create_array(folder / "shards", data=X, chunks=(128, 128), shards=(256, 512))
    yield str(folder / "rows")
    yield dfs.ingest(X, folder / "store", y=y).path


@pytest.mark.filterwarnings("ignore:Sending large graph")
@pytest.mark.parametrize("shape", [(60, 4700), (4300, 12)])
@pytest.mark.parametrize("on_cluster", [False, True])
def test_container_chunking_and_workers_leave_the_ranking_unchanged(make, shape, on_cluster, client, tmp_path):
    X, y, _ = planted(*shape, classes=3)
    X[3, 5] = np.nan
    expected = make().fit(X, y)
    for container in containers(X, y, tmp_path):
        fitted = make(scheduler=client if on_cluster else None).fit(container, y)
        np.testing.assert_array_equal(fitted.ranking_, expected.ranking_, err_msg=repr(container))
        np.testing.assert_array_equal(fitted.scores_, expected.scores_)


shapes = st.tuples(st.integers(20, 90), st.integers(4, 120), st.integers(0, 2**16))


@settings(max_examples=10)
@given(shapes, st.integers(1, 70), st.integers(4, 70), st.integers(1, 3))
def test_any_chunking_and_thread_count_give_the_same_ranking(make, shape, rows, columns, n_threads):
    X, y, _ = planted(*shape)
    expected = make().fit(X, y).ranking_
    with dfs.engine.session.open_executor() as executor:
        executor.n_threads = n_threads
        ranking = make().fit_on(executor, open_dataset(zarr.array(X, chunks=(rows, columns)), y)).ranking_
    np.testing.assert_array_equal(ranking, expected)


@given(shapes, st.sampled_from([0, 2, 4]))
def test_units_offsets_and_class_names_leave_the_ranking_unchanged(make, shape, classes):
    X, y, _ = planted(*shape, classes=classes)
    rng = np.random.default_rng(shape[2])
    units = rng.choice([-1e13, 1e13, 1e-8, 3.7, -1], X.shape[1])
    renamed = rng.permutation(["anger", "joy", "fear", "calm"])[y] if classes else 5 - 1000 * y
    rescaled = (X + rng.choice([0, -7, 1e5], X.shape[1])) * units
    np.testing.assert_array_equal(make().fit(rescaled, renamed).ranking_, make().fit(X, y).ranking_)


def test_the_order_of_targets_does_not_matter(make):
    X, _, _ = planted(80, 200)
    Y = X[:, :3] + np.random.default_rng(0).standard_normal((80, 3)) / 3
    ranking = make().fit(X, Y).ranking_
    assert set(ranking[:3]) == {1, 2, 3}
    np.testing.assert_array_equal(make().fit(X, Y[:, [2, 0, 1]]).ranking_, ranking)


@given(shapes)
def test_scores_are_finite_and_never_contradict_the_ranking(make, shape):
    X, y, _ = planted(*shape, classes=2)
    X[:, 2], X[:, 3] = X[:, 0] + X[:, 1], 0.1
    fitted = make().fit(X, y)
    assert sorted(fitted.ranking_) == list(range(1, X.shape[1] + 1))
    assert np.isfinite(fitted.scores_).all()
    assert (np.diff(fitted.scores_[np.argsort(fitted.ranking_)]) <= 0).all()


def test_unusable_columns_come_last_and_say_why(make):
    X, y, relevant = planted(50, 50, n_relevant=1)
    X = np.column_stack([X[:, relevant], np.delete(X, relevant, axis=1)]).astype(np.float64)
    X[:, 1], X[:, 2], X[:, 3], X[:, 5] = 0.1, np.nan, 7 - 3 * X[:, 0], 2 * X[:, 4]
    fitted = make(exclude=[4], include=[9]).fit(X, y)
    assert fitted.ranking_[[9, 0, 3, 1, 2, 4]].tolist() == [1, 2, 47, 48, 49, 50]
    assert fitted.status_[:6].tolist() == ["ranked", "constant", "constant", "copy", "excluded", "ranked"]
    assert fitted.copy_of_.tolist() == [-1, -1, -1, 0] + [-1] * 46
    assert not fitted.set_params(n_features_to_select=50).get_support()[4]


def test_included_features_take_the_credit_from_their_stand_ins(make):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.standard_normal((300, 30))).add_prefix("f")
    frame["f1"] = frame.f0 + 0.2 * rng.standard_normal(300)
    y = 4 * frame.f0 + frame.f2 + 0.3 * rng.standard_normal(300)
    assert make(include=["f0"]).fit(frame, y).ranking_[[0, 2]].tolist() == [1, 2]


def test_weights_decide_which_rows_count(make):
    X = np.random.default_rng(0).standard_normal((400, 40))
    first = np.arange(400) < 200
    y = np.where(first, X[:, 3], X[:, 8])
    assert make().fit(X, y, sample_weight=np.where(first, 1, 0.02)).ranking_[3] == 1
    assert make().fit(X, y, sample_weight=np.where(first, 0.02, 1)).ranking_[8] == 1
    without = make().fit(X[first], y[first]).ranking_
    np.testing.assert_array_equal(make().fit(X, y, sample_weight=first).ranking_, without)


def test_missing_values_count_as_the_mean_and_are_reported(make, caplog):
    X, y, _ = planted(120, 40)
    X = X.astype(np.float64)
    X[np.random.default_rng(0).random(X.shape) < 0.1] = np.nan
    X[0] = np.nan
    with caplog.at_level(logging.INFO, "dfs"):
        fitted = make().fit(X, y)
    assert fitted.n_missing_ == np.isnan(X).sum()
    assert f"{fitted.n_missing_} missing values" in caplog.text
    filled = np.where(np.isnan(X), np.nanmean(X, axis=0), X)
    np.testing.assert_array_equal(fitted.ranking_, make().fit(filled, y).ranking_)


@pytest.mark.parametrize(
    ("labels", "task"),
    [
        (lambda k: np.array([b"a", b"b"])[k % 2], "classification"),
        (lambda k: k % 2 == 0, "classification"),
        (lambda k: (k % 20).astype(float), "classification"),
        (lambda k: k % 25, "classification"),
        (lambda k: pd.Series(k % 30 / 2, dtype="category"), "classification"),
        (lambda k: (k % 25).astype(float), "classification"),
        (lambda k: list(k % 3 / 2), "regression"),
        (lambda k: [Decimal(int(i)) / 7 for i in k], "regression"),
        (lambda k: pl.Series(k / 8).cast(pl.Decimal(10, 4)), "regression"),
        (lambda k: pd.to_timedelta(k, "ms"), "regression"),
        (lambda k: pd.DataFrame({"a": k % 2 == 0, "b": k / 7 - 1}), "regression"),
        (lambda k: np.array(["\u00e4".encode(), b"b"], object)[k % 2], "classification"),
    ],
)
def test_the_kind_of_target_is_inferred(make, labels, task):
    assert make().fit(planted(60, 5)[0], labels(np.arange(60))).task_ == task


def test_every_way_of_marking_a_gap_counts_as_missing(make):
    X, y, _ = planted(50, 6)
    X[4:9, 2], X[:, 5] = np.nan, np.nan
    masked, frame = np.ma.masked_equal(np.nan_to_num(X, nan=-999), -999), pd.DataFrame(X).add_prefix("f")
    expected = make(n_features_to_select=6).fit(X, y)
    for marked in (
        masked,
        da.ma.masked_equal(da.from_array(masked.data, 20), -999),
        da.from_array(X, 20).map_blocks(sp.csr_array),
        xarray.DataArray(da.from_array(X, 20)),
        frame.astype(object).where(frame.notna(), pd.NA),
        frame.astype(pd.SparseDtype("float32", np.nan)),
        pl.from_pandas(frame).with_columns(f5=None),
    ):
        fitted = make().fit(marked, y)
        assert (fitted.n_missing_, fitted.ranking_.tolist()) == (55, expected.ranking_.tolist())
    np.testing.assert_array_equal(expected.transform(masked), X)


def test_a_mask_costs_no_more_than_the_columns_that_it_includes(make):
    X, y = np.broadcast_to(np.float32(0), (9000, 3000)), np.arange(9000) % 2
    assert make(include=np.arange(3000) == 1).dry_run(X, y) == make(include=[1]).dry_run(X, y)


def with_infinity(X):
    X = X.copy()
    X[7, 2] = -np.inf
    return X


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda X, y: (with_infinity(X), y), "infinity in row 7, column 2"),
        (lambda X, y: (X, y[1:]), "X has 40 rows but y has 39"),
        (lambda X, y: (X, np.array(["a"] * 40)), "only one class"),
        (lambda X, y: (X, np.where(y > 0, y, np.nan)), "y is NaN"),
        (lambda X, y: (X, y.astype(str)), "numbers written as text"),
        (lambda X, y: (X, pd.date_range("2020", periods=40)), "'y' holds dates"),
        (lambda X, y: (X, ["a", "b", np.nan, "a"] * 10), "missing in row 2"),
        (lambda X, y: (X, np.ma.masked_equal(np.arange(40) % 5, 3)), "missing in row 3"),
        (lambda X, y: (X * 0, y), "no usable column"),
        (lambda X, y: (pd.DataFrame(X, columns=list("abcdb")), y), "duplicate column names: 'b'"),
        (lambda X, y: ("no-such.zarr", None), "does not exist"),
    ],
)
def test_bad_input_is_named(make, change, message):
    with pytest.raises(dfs.DfsError, match=message):
        make().fit(*change(*planted(40, 5)[:2]))


def test_size_changes_without_a_refit(make):
    X, y, _ = planted(40, 300)
    fitted = make().fit(X, y)
    assert fitted.transform(X).shape == (40, 100)
    for wanted, size in [(7, 7), (0.1, 30)]:
        chosen = fitted.set_params(n_features_to_select=wanted).transform(X)
        np.testing.assert_array_equal(chosen, X[:, fitted.ranking_ <= size])
    assert make().fit(X[:, :9], y).get_support().sum() == 4


def test_a_store_gives_its_names_and_target_and_stays_lazy(make, tmp_path):
    X, y, _ = planted(60, 20)
    y[:5] = np.nan
    store = dfs.ingest(pd.DataFrame(X).add_prefix("f").assign(score=y), tmp_path / "s.zarr", target="score")
    fitted = make(n_features_to_select=4).fit(tmp_path / "s.zarr")
    np.testing.assert_array_equal(fitted.ranking_, make().fit(X[5:], y[5:]).ranking_)
    columns = fitted.get_support(indices=True)
    assert fitted.get_feature_names_out().tolist() == [f"f{j}" for j in columns]
    for lazy in (store, store.path, store.X, da.from_array(X), dd.from_pandas(pd.DataFrame(X).add_prefix("f"))):
        np.testing.assert_array_equal(fitted.transform(lazy).compute(), X[:, columns])
    with pytest.raises(dfs.DfsError, match="expecting 20 features"):
        fitted.transform(da.ones((3, 19)))


def test_grid_search_clone_pickle_and_set_output_with_a_client(make, client):
    X, y, relevant = planted(90, 30, classes=2, n_relevant=2)
    frame = pd.DataFrame(X).add_prefix("f")
    selector = make(scheduler=client)
    assert clone(selector).scheduler is client
    pipeline = make_pipeline(selector, LogisticRegression()).set_output(transform="pandas")
    grid = {f"{pipeline.steps[0][0]}__n_features_to_select": [1, 2]}
    best = pickle.loads(pickle.dumps(GridSearchCV(pipeline, grid, cv=2).fit(frame, y).best_estimator_))
    assert best[0].transform(frame).columns.tolist() == [f"f{j}" for j in relevant]
    assert best[0].scheduler == client.scheduler.address
    np.testing.assert_array_equal(clone(best[0]).fit(frame, y).ranking_, best[0].ranking_)


@pytest.mark.parametrize(("output", "kind"), [("pandas", pd.DataFrame), ("polars", pl.DataFrame)])
def test_set_output_makes_a_frame_of_lazy_input(make, output, kind, tmp_path):
    X, y, _ = planted(30, 12)
    frame = pd.DataFrame(X).add_prefix("f")
    for lazy in (dfs.ingest(frame, tmp_path / "s.zarr", y=y).path, dd.from_pandas(frame, 2)):
        selector = make(n_features_to_select=3).set_output(transform=output)
        selected = selector.fit_transform(lazy, y)
        assert isinstance(selected, kind)
        assert list(selected.columns) == selector.get_feature_names_out().tolist()
        np.testing.assert_array_equal(selected.to_numpy(), X[:, selector.get_support()])
