"""Metrics, survival, categories, covariates, weights and other libraries' selectors, against those libraries."""

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMRegressor
from scipy import sparse
from sklearn import metrics
from sklearn.feature_selection import RFE, SelectFromModel, SelectKBest, VarianceThreshold, f_regression
from sklearn.linear_model import Lasso, LinearRegression, LogisticRegression, Ridge
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sksurv.linear_model import CoxPHSurvivalAnalysis
from sksurv.metrics import concordance_index_censored

import dfs
from tests.problems import planted, survival

F_TEST = {"methods": "f-test", "baselines": False}
FOLDS = KFold(3, shuffle=True, random_state=0)


@pytest.mark.parametrize(("metric", "n_classes"), [("auc", 2), ("average_precision", 2), ("log_loss", 3)])
def test_metrics_from_scores_are_scikit_learns_on_the_same_predictions(metric, n_classes):
    X, y, _ = planted(120, 10, classes=n_classes, noise=1)
    y, weights = np.array(["c", "a", "b"])[y], 1.0 + np.arange(120) % 3
    result = dfs.evaluate(X, y, metric=metric, sample_weight=weights, sizes=[1, 3], cv=3, **F_TEST)
    scores = result.predictions().filter(like="score_")
    assert list(scores.columns) == [f"score_{each}" for each in np.unique(y)]
    truth, ranked = (y == "c", scores["score_c"]) if n_classes == 2 else (y, scores)
    expected = {
        "auc": metrics.roc_auc_score(truth, ranked, sample_weight=weights, multi_class="ovr"),
        "average_precision": metrics.average_precision_score(truth, ranked, sample_weight=weights),
        "log_loss": metrics.log_loss(y, scores, sample_weight=weights),
    }
    assert result.summary[list(expected)].iloc[0].to_dict() == pytest.approx(expected)
    assert (result.size, result.score.value, result.notes) == (3, pytest.approx(expected[metric]), result.notes[:1])
    assert "constant guess" not in str(result)


def test_for_accuracy_a_rare_class_is_predicted_only_where_it_is_likeliest():
    rng = np.random.default_rng(0)
    y = 1 * (rng.random(1500) < 0.1)
    X = rng.standard_normal((1500, 3)) + y[:, None]
    bayes = X.sum(axis=1) - 1.5 > np.log(9)
    result = dfs.evaluate(X, y, metric="accuracy", sizes=[3], cv=3, **F_TEST)
    assert result.score.value == pytest.approx(np.mean(bayes == y), abs=0.01)
    assert np.mean(result.model.predict(X) == bayes) > 0.98


def test_with_even_classes_the_predicted_one_has_the_highest_score():
    X, y, _ = planted(60, 6, classes=4, noise=2)
    predictions = dfs.evaluate(X, y, sizes=[3], cv=3, **F_TEST).predictions()
    assert list(predictions["predicted"]) == list(predictions.filter(like="score_").to_numpy().argmax(axis=1))


def test_a_learners_own_probabilities_stand():
    X, y, _ = planted(90, 4, classes=3)
    result = dfs.evaluate(X.astype(float), y, learner=LogisticRegression(), sizes=[4], cv=FOLDS, **F_TEST)
    oracle = make_pipeline(StandardScaler(), LogisticRegression())
    expected = cross_val_predict(oracle, X.astype(float), y, cv=FOLDS, method="predict_proba")
    np.testing.assert_allclose(result.predictions().filter(like="score_"), expected, atol=1e-6)


@pytest.mark.parametrize(
    ("metric", "name", "oracle"),
    [
        ("f1", "f1", lambda p: metrics.f1_score(p["true"], p["predicted"], pos_label="case")),
        (metrics.get_scorer("roc_auc"), "roc_auc_score", lambda p: metrics.roc_auc_score(p["true"], p["score_well"])),
        (lambda model, X, y: np.mean(model.predict(X) == y), "lambda", lambda p: np.mean(p["true"] == p["predicted"])),
    ],
)
def test_any_scorer_chooses_and_gets_an_interval(metric, name, oracle):
    X, score, _ = planted(90, 6, noise=1)
    y, options = np.where(score > 1, "case", "well"), {"learner_grid": {"C": [1]}, "sizes": [1, 3], "cv": 2}
    result = dfs.evaluate(X, y, metric=metric, positive="case", **options, **F_TEST)
    assert (result.metric, result.score.value) == (name, pytest.approx(oracle(result.predictions())))
    assert result.score.low < result.score.value < result.score.high


def test_a_scorer_of_quantities_counts_higher_as_better():
    X, y, _ = planted(90, 6)
    scorer = metrics.make_scorer(metrics.mean_absolute_error, greater_is_better=False)
    result = dfs.evaluate(X, y, metric=scorer, learner=Ridge(), sizes=[1, 3], cv=2, **F_TEST)
    assert (result.size, result.score.value) == (3, pytest.approx(-result.summary["mae"].item()))


@pytest.mark.parametrize("learner", [None, CoxPHSurvivalAnalysis(alpha=10, tol=1e-14)])
def test_survival_matches_scikit_survival(learner):
    X, y, _ = survival(150, 4)
    options = {"learner": learner} if learner else {"learner_grid": {"alpha": [10]}}
    result = dfs.evaluate(X, y, sizes=[4], cv=FOLDS, **options, **F_TEST)
    oracle = make_pipeline(StandardScaler(), CoxPHSurvivalAnalysis(alpha=10, tol=1e-14))
    risks = cross_val_predict(oracle, X, y, cv=FOLDS)
    np.testing.assert_allclose(result.predictions()["predicted"], risks, atol=1e-4)
    by_fold = [concordance_index_censored(y["event"][i], y["time"][i], risks[i])[1:3] for _, i in FOLDS.split(X)]
    concordant, discordant = np.sum(by_fold, axis=0)
    assert result.score.value == pytest.approx(concordant / (concordant + discordant), abs=1e-3)
    assert (result.metric, result.chance) == ("c_index", 0.5)
    assert result.model.score(X, y) == pytest.approx(oracle.fit(X, y).score(X, y), abs=1e-3)


def test_survival_finds_the_planted_features_with_a_test_set_and_all_features_of_a_wide_table():
    X, y, relevant = survival(200, 300)
    result = dfs.evaluate(X[:140], y[:140], test=(X[140:], y[140:]), sizes=[1, 3, 30], cv=3, methods="f-test")
    assert sorted(result.features()["column"]) == list(relevant)
    assert result.advantages["all features"].low > 0


@pytest.fixture(scope="module")
def shops():
    """A category of many levels, one of few, and gaps that tell, beside noise and an identifier."""
    rng = np.random.default_rng(0)
    town, kind, is_blank = rng.integers(60, size=900), rng.integers(3, size=900), rng.random(900) < 0.3
    frame = (
        pd.DataFrame(rng.standard_normal((900, 3)))
        .add_prefix("noise")
        .assign(
            town=pd.Categorical([f"t{each}" for each in town]),
            kind=np.array(["a", "b", "c"])[kind],
            income=np.where(is_blank, np.nan, rng.standard_normal(900)),
        )
    )
    y = rng.standard_normal(60)[town] + 2 * (kind == 1) + 2 * is_blank + 0.3 * rng.standard_normal(900)
    return frame, y


def test_own_learners_use_categories_and_telling_gaps(shops):
    result = dfs.evaluate(*shops, sizes=[1, 3], cv=3, metric="r2", methods="f-test")
    assert set(result.features()["feature"]) == {"town", "kind", "income"}
    assert result.summary["r2"].min() > 0.88


def test_categories_are_encoded_on_training_rows_alone(shops):
    frame, y = shops
    other = frame[600:].assign(kind=np.where(np.arange(300) < 100, frame["kind"][600:], "new"))
    a, b = (
        dfs.evaluate(frame[:600], y[:600], test=test, sizes=[3], cv=2, **F_TEST).predictions()["predicted"]
        for test in ((frame[600:], y[600:]), (other, -y[600:]))
    )
    assert a[:100].equals(b[:100])
    assert not a[100:].equals(b[100:])


def test_a_category_of_mostly_single_rows_does_not_drown_a_real_feature():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.standard_normal(400), "code": pd.Categorical(rng.integers(150, size=400))})
    y = frame["x"].to_numpy() + rng.standard_normal(400)
    result = dfs.evaluate(
        frame, y, groups=False, sizes=[1], cv=3, metric="r2", methods="f-test", learner=LinearRegression()
    )
    assert result.summary["r2"]["all features"] == pytest.approx(result.score.value, abs=0.02)


def test_a_learner_that_takes_categories_and_gaps_gets_them_as_they_are(shops):
    frame, y = shops
    learner = LGBMRegressor(n_estimators=10, min_data_per_group=5, verbose=-1, n_jobs=1, random_state=0)
    result = dfs.evaluate(frame[:600], y[:600], test=(frame[600:], y[600:]), learner=learner, sizes=[3], cv=2, **F_TEST)
    chosen = frame.astype({"kind": "category"})[result.features()["feature"]]
    expected = learner.fit(chosen[:600], y[:600]).predict(chosen[600:])
    np.testing.assert_allclose(result.predictions()["predicted"], expected)
    np.testing.assert_allclose(result.model.predict(chosen[600:]), expected)


@pytest.mark.parametrize("n_columns", [5, 100])
def test_an_identifier_reaches_no_model(n_columns):
    frame = pd.DataFrame(planted(80, n_columns)[0]).add_prefix("f").assign(row=np.arange(80))
    result = dfs.evaluate(frame, np.arange(80) >= 40, cv=3, methods=["f-test", SelectKBest(k=1)], sizes=[1, 1000])
    assert result.summary["size"]["all features"] == result.table["size"].max() == n_columns
    assert result.table["uar"].max() < 0.75
    assert any("'row'" in note for note in result.assumptions)
    assert dfs.evaluate(frame, np.arange(80) >= 40, keep="row", cv=3, sizes=[1], **F_TEST).score.value > 0.9


@pytest.mark.parametrize("n_columns", [4, 100])
def test_covariates_enter_every_model(n_columns):
    X, y, _ = planted(80, n_columns)
    X, age = X.astype(float), np.random.default_rng(1).normal(50, 10, 80)
    result = dfs.evaluate(
        X, y + age, covariates=age, methods="f-test", sizes=[n_columns], learner_grid={"C": [1]}, cv=FOLDS
    )
    oracle = make_pipeline(StandardScaler(), Ridge(alpha=0.5))
    for method, columns in (("all features", np.column_stack([X, age])), ("covariates alone", age[:, None])):
        expected = cross_val_predict(oracle, columns, y + age, cv=FOLDS)
        np.testing.assert_allclose(result.predictions(method)["predicted"], expected, atol=1e-5)
    np.testing.assert_allclose(result.table["rmse"][:2], result.summary["rmse"][1:], rtol=1e-6)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("n_rows", [200, 400])
def test_a_heavy_tail_is_clipped_in_every_model(container, n_rows):
    rng = np.random.default_rng(0)
    X = (rng.random((n_rows, 300)) < 0.02) * rng.lognormal(0, 0.2, (n_rows, 300))
    X[:, 0] = rng.lognormal(0, 1.5, n_rows)
    y = np.log1p(X[:, 0]) + 0.1 * rng.standard_normal(n_rows)
    result = dfs.evaluate(container(X), y, methods="f-test", sizes=[1, 300], cv=FOLDS)
    assert result.outcome().setting["clip"] == 3
    assert np.ptp(result.model.predict(X[:2] + np.array([[1e3], [1e6]]))) < 1e-9
    by_size = result.table.set_index("size", append=True)["rmse"]
    assert result.summary["rmse"]["all features"] == pytest.approx(by_size.iloc[1], rel=1e-5)
    plain = dfs.evaluate(X, y, sizes=[1], cv=FOLDS, learner_grid={"C": [1, 100]}, **F_TEST)
    assert result.score.value < 0.9 * plain.score.value
    again = dfs.evaluate(X, y, sizes=[1], cv=FOLDS, learner_grid=result.outcome().setting, **F_TEST)
    np.testing.assert_allclose(again.model.predict(X), result.model.predict(X))


def test_a_straight_line_is_followed_beyond_the_training_rows():
    X = np.random.default_rng(0).standard_t(3, (300, 2))
    model = dfs.evaluate(X, X[:, 0], sizes=[1], **F_TEST).model
    assert model.predict(np.array([[100.0, 0]])).item() == pytest.approx(100, rel=1e-3)


def test_weights_reach_the_learner_and_the_score():
    X, y, _ = planted(90, 3, noise=2)
    X, weights = X.astype(float), 1.0 + 4 * (np.arange(90) % 3)
    result = dfs.evaluate(X, y, sample_weight=weights, learner=LinearRegression(), sizes=[3], cv=FOLDS, **F_TEST)
    expected = cross_val_predict(LinearRegression(), X, y, cv=FOLDS, params={"sample_weight": weights})
    assert result.score.value == pytest.approx(metrics.root_mean_squared_error(y, expected, sample_weight=weights))
    unweighted = dfs.evaluate(X, y, sample_weight=weights, methods=SelectKBest(f_regression, k=1), sizes=[3], cv=2)
    assert unweighted.notes[0].startswith("SelectKBest ranks without the weights")
    with pytest.raises(dfs.DfsError, match="takes no sample_weight"):
        dfs.evaluate(X, y, sample_weight=weights, learner=KNeighborsRegressor(), **F_TEST)


def test_sizes_count_groups_of_columns():
    X, _, _ = planted(120, 24)
    sensors = np.repeat(np.arange(8), [2, 4] * 4)
    y = X[:, np.isin(sensors, [1, 4])].sum(axis=1)
    result = dfs.evaluate(X, y, methods=dfs.FTestSelector(keep_together=sensors), cv=3, baselines=False)
    assert (list(result.table["size"]), result.size) == ([1, 2, 5, 8], 2)
    assert sorted(result.features()["column"]) == list(np.flatnonzero(np.isin(sensors, [1, 4])))
    assert "keep 2 groups, or 6 of 24 features" in str(result)


@pytest.mark.filterwarnings("ignore:Features", "ignore:invalid value")
def test_a_sparse_table_is_never_dense_beyond_the_chosen_columns(monkeypatch):
    X = sparse.random_array((120, 3000), density=0.05, rng=0, format="csr")
    y, options = np.arange(120) % 2, {"sizes": [2, 10], "cv": 3, "methods": ["f-test", SelectKBest()]}
    expected = dfs.evaluate(X.toarray(), y, **options)
    widths = []
    for kind in (sparse.csr_array, sparse.csc_array):
        monkeypatch.setattr(kind, "toarray", lambda a, dense=kind.toarray, **k: widths.append(a.shape) or dense(a, **k))
    pd.testing.assert_frame_equal(dfs.evaluate(X, y, **options).table, expected.table, atol=1e-4)
    assert all(columns <= 200 for rows, columns in widths if rows >= 40)  # those chosen or described, or rows
    assert "would need them dense" in dfs.evaluate(X, y, learner=LogisticRegression(), **options).notes[0]


@pytest.mark.parametrize(
    "selector",
    [
        SelectKBest(f_regression, k=7),
        RFE(Ridge(), n_features_to_select=7),
        make_pipeline(StandardScaler(), SelectFromModel(Lasso(0.01), max_features=7)),
    ],
)
def test_a_scikit_learn_selector_is_ranked_at_every_size(selector):
    X, y, relevant = planted(90, 12)
    X[0, 0] = np.nan
    result = dfs.evaluate(X, y, methods={"theirs": selector}, sizes=[1, 3], cv=3)
    assert sorted(result.features()["column"]) == list(relevant)
    assert result.advantages["f-test"].value == pytest.approx(0, abs=1e-6)


@pytest.mark.parametrize("selector", [SelectFromModel(Lasso(0.2)), VarianceThreshold(1.05)])
def test_a_scikit_learn_selector_that_finds_its_own_size_keeps_it(selector):
    X, y, _ = planted(90, 12)
    result = dfs.evaluate(X.astype(float), y, methods=selector, learner=LinearRegression(), cv=FOLDS, baselines=False)
    expected = cross_val_predict(make_pipeline(selector, LinearRegression()), X.astype(float), y, cv=FOLDS)
    np.testing.assert_allclose(result.predictions()["predicted"], expected)
    assert sorted(result.features()["column"]) == list(selector.fit(X, y).get_support(indices=True))


def test_a_cluster_gives_the_same_figures_with_categories_covariates_and_other_selectors(shops, client):
    frame, y = shops
    options = {"covariates": "kind", "methods": ["f-test", SelectKBest(f_regression, k=1)], "sizes": [2], "cv": 2}
    local, remote = (dfs.evaluate(frame, y, scheduler=each, **options) for each in (None, client))
    pd.testing.assert_frame_equal(remote.table, local.table)
    np.testing.assert_allclose(remote.model.predict(frame), local.model.predict(frame))
