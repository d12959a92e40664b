import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.linear_model import LinearRegression

import dfs
from dfs import DfsError, FTestSelector, RandomCCASelector
from dfs.selectors.registry import METHODS, make_selector
from tests.problems import planted


def by_column(selector, *arguments):
    return selector.summary(*arguments).set_index("column").sort_index()


@pytest.mark.parametrize("method", METHODS)
def test_every_method_has_scipys_p_values(method):
    X, y, _ = planted(90, 12, classes=3, noise=2)
    X = X.astype(np.float64)
    selector = make_selector(method, n_features_to_select=4).fit(X, y)
    summary, expected = selector.summary(), stats.f_oneway(*(X[y == k] for k in range(3))).pvalue
    assert summary["rank"].tolist() == list(range(1, 13))
    assert summary.selected.tolist() == [True] * 4 + [False] * 8
    np.testing.assert_allclose(summary.p_value, expected[summary.column], rtol=1e-6)
    np.testing.assert_allclose(summary.q_value, stats.false_discovery_control(expected)[summary.column], rtol=1e-6)
    assert summary.q_given_others.isna().all()


def test_f_tests_p_values_cover_copies_and_constants():
    X, y, _ = planted(50, 8, noise=2)
    X = np.column_stack([X, -2 * X[:, 0], np.ones(50)]).astype(np.float64)
    selector, expected = FTestSelector().fit(X, y), [*stats.pearsonr(X[:, :9], y[:, None]).pvalue, np.nan]
    np.testing.assert_allclose(selector.pvalues_, expected, rtol=1e-6)
    np.testing.assert_allclose(by_column(selector).p_value, expected, rtol=1e-6)


def test_covariates_are_taken_out_of_p_values_and_gains():
    X, y, _ = planted(200, 6, noise=1)
    age = X[:, :2].sum(axis=1, keepdims=True) + np.random.default_rng(1).standard_normal((200, 1))
    summary = FTestSelector().fit(X, y, covariates=age).summary()
    designs = [np.column_stack([age, X[:, summary.column[:k]]]) for k in range(7)]
    fits = [LinearRegression().fit(design, y).score(design, y) for design in designs]
    np.testing.assert_allclose(summary.adds, np.diff(fits), atol=1e-6)
    f_value = (fits[1] - fits[0]) / (1 - fits[1]) * 197
    assert np.log(summary.p_value[0]) == pytest.approx(stats.f.logsf(f_value, 1, 197), rel=1e-5)


def test_directions_are_words():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((600, 4))
    y = X[:, 0] - X[:, 1] + X[:, 2] ** 2 - X[:, 3] ** 2
    survival = np.rec.fromarrays([np.ones(600, bool), rng.exponential(np.exp(-y))], names="event,time")
    for target, expected in (
        (y, ["positive", "negative", "U-shaped", "inverted U"]),
        (np.where(y > 0, "ill", "well"), ["high in ill", "high in well", "spread out in ill", "spread out in well"]),
        (survival, ["higher risk", "lower risk", "U-shaped risk", "inverted U of risk"]),
    ):
        assert by_column(FTestSelector().fit(X, target)).direction.tolist() == expected
    several = by_column(FTestSelector().fit(X, X[:, :2] * [1, -1] + rng.standard_normal((600, 2))))
    assert several.direction[:2].tolist() == ["positive for target 0", "negative for target 1"]


def test_a_feature_without_any_correlation_has_no_direction():
    y = np.arange(40) % 2
    X = np.column_stack([np.arange(40) // 2 % 5, y + np.arange(40) % 3])
    assert by_column(FTestSelector().fit(X, y)).direction.tolist() == ["", "high in 1"]


def test_a_category_of_two_levels_has_the_direction_of_its_second():
    rng = np.random.default_rng(0)
    treated, smokes, left, right, sex = rng.random((5, 400)) < 0.5
    arm = pd.Categorical(np.where(treated, "drug", "placebo"), ["placebo", "drug"])
    X = pd.DataFrame({"arm": arm, "smokes": smokes, "left": left, "right": right, "sex": np.where(sex, "f", "m")})
    X.loc[:20, "arm"] = None
    y = 1.0 * smokes - treated + left + sex + rng.standard_normal(400)
    selector = FTestSelector(keep_together={"sides": ["left", "right"]}).fit(X, y)
    assert by_column(selector).direction.tolist() == ["drug: negative", "True: positive", "", "", "m: negative"]


def test_a_summary_that_does_not_fit_is_refused_and_a_shorter_one_is_given():
    X, y, relevant = planted(20_000, 200)
    selector = FTestSelector(memory="80MB").fit(X, y)
    with pytest.raises(DfsError, match=r"The summary, which holds 20,000 rows .* n_leading"):
        selector.summary(200)
    assert sorted(selector.summary(10).column[:3]) == relevant.tolist()


def test_stand_ins_come_from_the_whole_table_closest_first():
    X, _, _ = planted(400, 3000)
    y = X[:, 10] + 0.1 * X[:, 11]
    X[:, 2900], X[:, 2000] = -3 * X[:, 10], X[:, 10] + 0.3 * X[:, 2000]
    X[:, 50], X[:, 60], X[:, 70] = X[:, 10] + 0.8 * X[:, 50], X[:, 10] + 1.5 * X[:, 60], X[:, 10]
    summary = by_column(RandomCCASelector(exclude=[70], random_state=0).fit(X, y), 1)
    assert summary.stand_ins[10] == ("x2900", "x2000", "x50")
    assert summary.loc[2900, ["status", "direction", "stand_ins"]].tolist() == ["copy", "negative", ("x10",)]
    assert summary.adds.notna().sum() == 1


def test_categories_gaps_and_groups_are_one_feature_each():
    rng = np.random.default_rng(0)
    site, (a, b, lab, noise) = rng.choice(list("wxyz"), 400), rng.standard_normal((4, 400))
    y = 1.0 * (site == "x") + a + b + noise
    lab[y + rng.standard_normal(400) > 1.5] = np.nan
    X = pd.DataFrame({"site": site, "a": a, "b": b, "lab": lab})
    selector = FTestSelector(keep_together={"a": "ab", "b": "ab"}).fit(X, y)
    summary = by_column(selector)
    assert np.log(summary.p_value[0]) == pytest.approx(np.log(stats.f_oneway(*(y[site == s] for s in "wxyz"))[1]), 0.02)
    assert summary.direction.tolist() == ["", "", "", "missing: positive"]
    assert summary.adds[1] == summary.adds[2] > 0.3
    np.testing.assert_allclose(selector.pvalues_, summary.p_value, rtol=1e-6)


def test_included_features_may_leave_nothing_to_explain():
    X, _, _ = planted(40, 3)
    for method, include in (("mrmr", [0]), ("f-test", [0, 1, 2])):
        summary = make_selector(method, include=include).fit(X, X[:, 0]).summary()
        assert summary.adds[0] == pytest.approx(1)
        assert summary.p_value.isna().all()


def test_changed_data_is_refused(tmp_path):
    X, y, _ = planted(200, 20)
    dfs.ingest(X, store := tmp_path / "X.zarr", y=y)
    in_memory, stored = FTestSelector().fit(X, y), FTestSelector().fit(store)
    X[[3, 4], 5] = X[[4, 3], 5]
    with pytest.raises(DfsError, match="changed since the fit"):
        in_memory.summary()
    dfs.ingest(X, store, y=y)
    with pytest.raises(DfsError):
        stored.summary()


def test_later_changes_to_targets_and_parameters_do_not_reach_it():
    X, y, _ = planted(200, 20)
    groups, age = np.arange(200) // 2, np.arange(200.0)[:, None] % 7
    selector, twin = (FTestSelector().fit(X, y, groups=groups, covariates=age) for _ in range(2))
    expected = twin.summary()
    y[:], groups[:], age[:] = y[::-1].copy(), 0, X[:, :1]
    pd.testing.assert_frame_equal(selector.set_params(include=[0]).summary(), expected)


def test_a_pickle_carries_a_summary_but_never_the_table():
    X, y, _ = planted(5000, 20)
    selector = FTestSelector().fit(X, y)
    with pytest.raises(DfsError, match="before saving"):
        pickle.loads(pickle.dumps(selector)).summary()
    summary, saved = selector.summary(), pickle.dumps(selector)
    assert len(saved) < 5000
    pd.testing.assert_frame_equal(pickle.loads(saved).summary(), summary)
    assert not selector.fit(X, -y).summary().direction.equals(summary.direction)


@pytest.mark.parametrize("n_leading", [0, 1001, 2.0, True])
def test_the_number_of_leading_features_is_checked(n_leading):
    with pytest.raises(DfsError, match="n_leading"):
        FTestSelector().fit_summary(*planted(20, 4)[:2], n_leading)


@pytest.mark.parametrize("fdr", [None, 0.1])
def test_one_gene_marks_the_megakaryocytes_and_two_stand_in(data_folder, fdr):
    data, markers = np.load(data_folder / "cells/pbmc3k.npz"), {"PPBP", "PF4", "GNG11"}
    X = pd.DataFrame(data["X"], columns=data["feature_names"])
    summary = RandomCCASelector(fdr=fdr, random_state=0).fit_summary(X, data["y"])
    first = summary[summary.feature.isin(markers)].iloc[0]
    assert (first.direction, first.selected) == ("high in Megakaryocytes", True)
    assert markers - {first.feature} <= set(first.stand_ins)
