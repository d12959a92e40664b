"""Categories, missingness, groups of columns, covariates and survival."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
from scipy import sparse, stats
from sksurv.linear_model import CoxPHSurvivalAnalysis
from sksurv.linear_model.coxph import BreslowEstimator
from sksurv.util import Surv

import dfs
from dfs.selectors.registry import METHODS, make_selector

LINEAR = ["random-cca", "slcca", "f-test"]


def noise(n_rows, n_columns, seed=0):
    rng = np.random.default_rng(seed)
    return rng, pd.DataFrame(rng.standard_normal((n_rows, n_columns))).add_prefix("x")


def category(rng, n_rows, n_levels):
    return pd.Categorical(np.char.add("v", rng.integers(n_levels, size=n_rows).astype(str)))


def leaders(selector, count):
    return set(selector.feature_names_in_[selector.ranking_ <= count])


def p_values(scores, n_free):
    return stats.f.sf(scores, 1, n_free)


def study(n_rows=1500):
    """A table in which a category, a column's gaps and a group of weak columns make the target."""
    rng, X = noise(n_rows, 24)
    X["shop"], X["many"] = category(rng, n_rows, 60), category(rng, n_rows, 400)
    is_missing = rng.random(n_rows) < 0.3
    y = rng.standard_normal(60)[X["shop"].cat.codes] + 1.5 * is_missing + X.iloc[:, 10:20].sum(axis=1) / 4
    X["x0"] = X["x0"].mask(is_missing)
    return X, y + rng.standard_normal(n_rows), {"weak": list(X.columns[10:20]), "idle": list(X.columns[1:10])}


@pytest.mark.parametrize("method", METHODS)
def test_each_feature_is_found_whole_and_sizes_count_features(method):
    X, y, together = study()
    selector = make_selector(method, n_features_to_select=3, keep_together=together).fit(X, y)
    assert set(selector.get_feature_names_out()) == {"shop", "x0", *together["weak"]}
    assert sorted(selector.ranking_) == list(range(1, 27))
    assert [np.ptp(selector.ranking_[columns]) for columns in (range(10, 20), range(1, 10))] == [9, 8]


@pytest.mark.parametrize("method", LINEAR)
@pytest.mark.parametrize("n_rows", [1500, 9000])
def test_a_cluster_and_a_store_give_the_same_ranking(method, n_rows, client, tmp_path):
    X, y, together = study(n_rows)
    options = {"keep_together": together}
    expected = make_selector(method, **options).fit(X, y).ranking_
    store = dfs.ingest(X, tmp_path / "study.zarr", y=y)
    for table in (X, store):
        found = make_selector(method, scheduler=client, **options).fit(table, y)
        np.testing.assert_array_equal(found.ranking_, expected)


@pytest.mark.parametrize("method", ["random-cca", "f-test"])
@pytest.mark.parametrize("target", ["quantity", "skewed", "rare cases"])
def test_noise_gains_nothing_from_many_levels_rare_levels_or_many_columns(method, target):
    """Half of the features are large, so they should take about half of the leading places."""
    shares = []
    for seed in range(12):
        rng, X = noise(400, 20 + 5 * 12, seed)
        rare = {f"rare{j}": pd.Categorical(np.minimum(rng.geometric(0.4, 400), 9)) for j in range(5)}
        X = X.assign(**rare, **{f"many{j}": category(rng, 400, 150) for j in range(10)})
        y = rng.standard_normal(400)
        y = {"quantity": y, "skewed": np.exp(y), "rare cases": y > 1.7}[target]
        labels = np.r_[:20, 20 + np.arange(60) // 12, 25:40]
        selector = make_selector(method, seed, keep_together=labels).fit(X, y)
        shares.append(np.mean(pd.unique(labels[np.argsort(selector.ranking_)])[:4] >= 20))
    assert 0.25 < np.mean(shares) < 0.7


def test_a_level_that_names_a_group_of_rows_is_no_predictor():
    rng, X = noise(600, 30)
    subject = np.arange(600) // 10
    X["ward"], y = pd.Categorical(subject), rng.standard_normal(60)[subject] + 0.8 * X["x3"]
    assert leaders(dfs.RandomCCASelector(keep="ward", random_state=0).fit(X, y, groups=subject), 1) == {"x3"}


def test_the_names_and_order_of_levels_do_not_matter():
    X, y, _ = study()
    renamed = X.assign(**{name: X[name].astype(str).str[::-1] for name in ("shop", "many")})
    first, second = (dfs.RandomCCASelector(random_state=0).fit(table, y).ranking_ for table in (X, renamed))
    np.testing.assert_array_equal(first, second)


@pytest.mark.parametrize("n_levels", [128, 256])
def test_levels_that_fill_a_stores_small_integers(n_levels, tmp_path):
    rng = np.random.default_rng(0)
    codes = rng.permutation(np.arange(3000) % n_levels)
    X = pd.DataFrame({"count": rng.integers(3, size=3000, dtype=np.uint8), "shop": pd.Categorical(codes)})
    store = dfs.ingest(X, tmp_path / "s.zarr", y=rng.standard_normal(n_levels)[codes] + rng.standard_normal(3000))
    assert leaders(dfs.RandomCCASelector(random_state=0).fit(store), 1) == {"shop"}


def test_a_million_levels():
    rng = np.random.default_rng(0)
    codes = rng.integers(10**6, size=(2, 2 * 10**6))
    X = pd.DataFrame({name: pd.Categorical.from_codes(c, range(10**6)) for name, c in zip("ab", codes, strict=True)})
    y = rng.standard_normal(10**6)[codes[1]] + rng.standard_normal(len(X))
    assert dfs.FTestSelector().fit(X, y).ranking_.tolist() == [2, 1]


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_a_column_that_is_one_or_missing_is_ranked_by_its_gaps(container):
    rng, X = noise(300, 5)
    y = rng.integers(2, size=300)
    X["ticked"] = np.where(rng.random(300) < 0.2 + 0.6 * y, 1, np.nan)
    assert dfs.RandomCCASelector(random_state=0).fit(container(X.to_numpy()), y).ranking_[-1] == 1


@pytest.mark.parametrize("layout", ["C", "F"])
@pytest.mark.parametrize("is_coded", [False, True])
def test_a_few_missing_genotypes_count_where_they_go_with_the_target(layout, is_coded):
    rng = np.random.default_rng(0)
    X, y = rng.binomial(2, 0.3, (600, 40)).astype(np.int8, order=layout), rng.standard_normal(600)
    X[rng.random(X.shape) < 0.02] = X[y > 1.5, 7] = -127
    table = X if is_coded else np.where(X < 0, np.nan, X)
    assert dfs.RandomCCASelector(random_state=0).fit(table, y).ranking_[7] == 1


def test_a_group_with_a_curved_effect_is_found():
    rng, X = noise(800, 60)
    y = np.square(X.iloc[:, 20:24]).sum(axis=1) + rng.standard_normal(800)
    selector = dfs.RandomCCASelector(1, keep_together=np.arange(60) // 4, random_state=0).fit(X, y)
    assert selector.get_support(indices=True).tolist() == [20, 21, 22, 23]


def test_every_way_to_name_groups(tmp_path):
    rng, X = noise(200, 4)
    X.columns = ["pcm_sma_amean", "f0_sma_amean", "pcm_sma_stddev", "f0_sma_stddev"]
    y, labels = X.iloc[:, 3] + rng.standard_normal(200), ["pcm", "f0", "pcm", "f0"]
    by_name = dict(zip(X.columns, labels, strict=True))
    pd.Series(by_name).to_csv(tmp_path / "header.csv", encoding="utf-8-sig", index_label="feature")
    pd.Series(by_name).to_csv(tmp_path / "bare.tsv", sep="\t", header=False)
    ways = [labels, by_name, pd.Series(by_name)[::-1], "descriptor", tmp_path / "header.csv", tmp_path / "bare.tsv"]
    for way, expected in [*((way, [1, 3]) for way in ways), ("functional", [2, 3])]:
        assert dfs.FTestSelector(1, keep_together=way).fit(X, y).get_support(indices=True).tolist() == expected


@pytest.mark.parametrize(
    ("together", "message"),
    [
        ([0, 0], "one label for each of the 3 columns"),
        ({"a": ["x0", "x1"], "b": ["x1", "x2"]}, "'x1' in several groups"),
        ({"y0": "a"}, "names none of X's columns"),
        ("descriptors", "descriptors"),
    ],
)
def test_groups_that_cannot_be_meant_are_refused(together, message):
    _, X = noise(20, 3)
    with pytest.raises(dfs.DfsError, match=message):
        dfs.FTestSelector(keep_together=together).fit(X, X["x0"] ** 3)


def test_including_one_column_includes_its_group_and_excluding_one_does_not():
    X, y, together = study(300)
    selector = dfs.FTestSelector(1, keep_together=together, include="x1", exclude="x2").fit(X, y)
    assert set(selector.get_feature_names_out()) == set(together["idle"]) - {"x2"}


def confounded(n_rows=300):
    """Batch and age move the target, and the columns x0 and x1. Only x2 tells more."""
    rng, X = noise(n_rows, 12)
    covariates = pd.DataFrame({"batch": category(rng, n_rows, 4), "age": rng.normal(60, 10, n_rows)})
    shift = np.array([0, 3, -2, 1])[covariates["batch"].cat.codes]
    X["x0"] += shift
    X["x1"] += covariates["age"] / 5
    return rng, X, 2 * shift + covariates["age"] / 3 + 0.5 * X["x2"] + rng.standard_normal(n_rows), covariates


@pytest.mark.parametrize("method", LINEAR)
def test_covariates_are_adjusted_for(method):
    _, X, y, covariates = confounded()
    assert leaders(make_selector(method).fit(X, y), 2) == {"x0", "x1"}
    assert leaders(make_selector(method).fit(X, y, covariates=covariates), 1) == {"x2"}


def test_the_adjusted_f_test_is_that_of_statsmodels_for_columns_categories_and_groups():
    rng, X, y, covariates = confounded()
    X["colour"] = pd.Categorical(rng.permutation(np.arange(300) % 5))
    selector = dfs.FTestSelector(keep_together={"pair": ["x10", "x11"]}).fit(X, y, covariates=covariates)
    given = sm.add_constant(pd.get_dummies(covariates, drop_first=True, dtype=float))
    features = [X[[f"x{j}"]] for j in range(10)] + 2 * [X[["x10", "x11"]]]
    features.append(pd.get_dummies(X["colour"], drop_first=True, dtype=float))
    base = sm.OLS(y, given).fit()
    expected = [sm.OLS(y, np.hstack([given, columns])).fit().compare_f_test(base)[1] for columns in features]
    found = p_values(selector.scores_, base.df_resid - 1)
    np.testing.assert_allclose(found[:10], expected[:10], rtol=1e-6)
    np.testing.assert_allclose(found[10:], expected[10:], rtol=0.02)


def lifetimes():
    """x0 drives the hazard, x1 only the length of follow-up, and x2 follows age, which drives the hazard too."""
    rng, X = noise(500, 15)
    age = rng.standard_normal(500)
    X["x2"] += 2 * age
    lifetime, followed = rng.exponential(np.exp(-0.6 * X["x0"] - age)), np.exp(X["x1"])
    return X, Surv.from_arrays(lifetime <= followed, np.floor(8 * np.minimum(lifetime, followed))), age[:, None]


@pytest.mark.parametrize("method", LINEAR)
def test_survival_ranks_by_the_hazard_and_not_by_follow_up(method):
    X, y, age = lifetimes()
    selector = make_selector(method).fit(X, y)
    assert (selector.task_, leaders(selector, 2)) == ("survival", {"x0", "x2"})
    assert leaders(selector.fit(X, y, covariates=age), 1) == {"x0"}


@pytest.mark.parametrize("adjusted", [False, True])
def test_survival_scores_come_from_scikit_survivals_martingale_residuals(adjusted):
    X, y, age = lifetimes()
    risk = CoxPHSurvivalAnalysis().fit(age, y).predict(age) if adjusted else np.zeros(len(y))
    hazard = BreslowEstimator().fit(risk, y["event"], y["time"]).cum_baseline_hazard_(y["time"])
    given = np.column_stack([np.ones(len(y)), *age.T[: int(adjusted)]])
    residuals = y["event"] - hazard * np.exp(risk)
    expected = [sm.OLS(residuals, np.column_stack([given, X[name]])).fit().tvalues[-1] ** 2 for name in X]
    found = dfs.FTestSelector().fit(X, y, covariates=age if adjusted else None).scores_
    np.testing.assert_allclose(found, expected, rtol=1e-2 if adjusted else 1e-8, atol=1e-3 * adjusted)


@pytest.mark.parametrize("method", sorted(METHODS.keys() - set(LINEAR)))
def test_other_methods_refuse_covariates_and_survival(method):
    X, y, age = lifetimes()
    with pytest.raises(dfs.DfsError, match="cannot rank by survival"):
        make_selector(method).fit(X, y)
    with pytest.raises(dfs.DfsError, match="cannot adjust for covariates"):
        make_selector(method).fit(X, y["event"], covariates=age)


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_transform_returns_the_columns_as_they_came_from_later_data_with_other_levels(library):
    X, y, _ = study()
    X = X.assign(flag=y > 1, when=pd.Timestamp("2020-01-01") + pd.to_timedelta(np.arange(len(X)) % 90, "D"))
    later = X[:50].assign(shop=pd.Categorical(["new", "v1"] * 25))
    X, later = (X, later) if library == "pandas" else (pl.from_pandas(X), pl.from_pandas(later))
    selector = dfs.RandomCCASelector(3, random_state=0).fit(X, y)
    assert selector.status_[-1] == "excluded"
    assert selector.transform(later).equals(later[["x0", "shop", "flag"]])


def test_later_data_need_not_have_the_target():
    X, y, _ = study(300)
    selector = dfs.FTestSelector(1).fit(X.assign(y=y)[["y", *X]], y.rename("y"))
    assert selector.transform(X).equals(selector.transform(X.assign(y=y)[["y", *X]]))
    assert list(selector.transform(X)) == list(selector.get_feature_names_out())


def test_a_store_gives_its_categories_back(tmp_path):
    X, y, _ = study()
    store = dfs.ingest(X, tmp_path / "study.zarr", y=y)
    selected = dfs.RandomCCASelector(2, random_state=0).fit(store).transform(store)
    assert selected["shop"].tolist() == X["shop"].tolist()
    np.testing.assert_array_equal(selected["x0"], X["x0"])


def test_numbered_columns_in_another_order_are_refused():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.standard_normal((30, 4)))
    selector = dfs.FTestSelector(1).fit(X, X[0] + rng.random(30))
    with pytest.raises(dfs.DfsError, match="in the same order"):
        selector.transform(X[[3, 2, 1, 0]])


def test_a_category_ranks_by_its_own_effect_and_its_crossing_together():
    rng, X = noise(8000, 10)
    X["room"], X["agent"] = category(rng, 8000, 4), category(rng, 8000, 6)
    room, agent = X["room"].cat.codes, X["agent"].cat.codes
    own, crossed = 0.5 * (-1.0) ** (agent // 3), 0.5 * (-1.0) ** (room + agent)
    y = 2 * room + own + crossed + 0.6 * X.iloc[:, 0] + rng.standard_normal(8000)
    assert leaders(dfs.RandomCCASelector(random_state=0).fit(X, y), 2) == {"room", "agent"}


@pytest.mark.parametrize("method", [dfs.RandomCCASelector, dfs.SLCCASelector])
def test_a_checkpoint_resumes_with_crossings_gaps_and_groups(method, tmp_path):
    rng, X = noise(3000, 10)
    X["month"] = category(rng, 3000, 4)
    month = X["month"].cat.codes
    y = month + (-1.0) ** month * X["x0"] + rng.standard_normal(3000)
    X.loc[y > 3, "x1"] = np.nan
    options = {"random_state": 0, "keep_together": {"pair": ["x2", "x3"]}}
    plain = method(**options).fit(X, y).ranking_
    for _ in range(2):
        np.testing.assert_array_equal(method(checkpoint=tmp_path, **options).fit(X, y).ranking_, plain)


def test_an_effect_that_differs_between_a_categorys_levels_is_found():
    rng, X = noise(6000, 40)
    X["month"], X["day"] = category(rng, 6000, 12), rng.integers(28, size=6000)
    month = X["month"].cat.codes
    y = rng.standard_normal(12)[month] + np.sin(X["day"] / 2 + month * np.pi / 3) / 2 + X.iloc[:, :4].sum(axis=1) / 8
    assert leaders(dfs.RandomCCASelector(random_state=0).fit(X, y + rng.standard_normal(6000)), 2) == {"month", "day"}


@pytest.mark.parametrize("layout", ["csr", "csc"])
def test_a_wide_sparse_table_with_gaps_and_groups_leads_with_the_same_features_as_its_dense_copy(layout):
    rng = np.random.default_rng(0)
    X = sparse.random_array((600, 3000), density=0.02, rng=rng).toarray()
    y = 3 * X[:, 10:40].sum(axis=1) + 0.3 * rng.standard_normal(600)
    y[:30], X[:30, 7] = y[:30] + 3, np.nan
    selector = dfs.RandomCCASelector(
        2, keep_together=[0 if 10 <= j < 40 else None for j in range(3000)], random_state=0
    )
    for table in (X, sparse.csr_array(X).asformat(layout)):
        assert selector.fit(table, y).get_support(indices=True).tolist() == [7, *range(10, 40)]


def test_nullable_integers_are_returned_as_floats_with_nan():
    X = pd.DataFrame({"a": pd.array([1, None, 3, 4, 4, 9], "Int64"), "b": [0.5, 0.1, 0.2, 0.9, 0.3, 0.4]})
    selected = dfs.FTestSelector(2).fit(X, [0, 0, 0, 1, 1, 1]).transform(X)
    np.testing.assert_array_equal(selected, X.to_numpy(float, na_value=np.nan), strict=True)
