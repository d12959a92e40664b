"""`evaluate` against naive scikit-learn versions of each protocol, and on noise."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.feature_selection import SelectKBest, f_classif, f_regression
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Ridge
from sklearn.metrics import balanced_accuracy_score, root_mean_squared_error
from sklearn.model_selection import GroupKFold, KFold, LeaveOneGroupOut, ShuffleSplit, cross_val_predict
from sklearn.neighbors import NearestCentroid
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import dfs
from dfs.evaluation.comparison import nogueira_index
from dfs.evaluation.report import render
from dfs.scoring.learners import C_GRID
from tests.problems import planted

F_TEST = {"methods": "f-test", "baselines": False}


def naive(size, learner, score=f_regression):
    return make_pipeline(SimpleImputer(), StandardScaler(), SelectKBest(score, k=size), learner)


def test_nested_figures_match_a_naive_loop_for_sizes_and_for_all_features():
    X, y, _ = planted(60, 90, noise=1)
    X, groups, sizes, grid = X.astype(float) * np.arange(1, 91) + 50, np.arange(60) % 3, [2, 10, 90], C_GRID[2:6:3]
    X[::7, ::5] = np.nan
    result = dfs.evaluate(X, y, groups=groups, methods="f-test", sizes=sizes, learner_grid={"C": grid})

    expected, honest, chosen = np.empty((3, 60)), np.empty(60), []
    for train, test in LeaveOneGroupOut().split(X, y, groups):
        inner = []
        for i, size in enumerate(sizes):
            models = [naive(size, Ridge(alpha=0.5 / C)) for C in grid]
            folds = {"groups": groups[train], "cv": LeaveOneGroupOut()}
            errors = [cross_val_predict(model, X[train], y[train], **folds) - y[train] for model in models]
            best = np.argmin([np.mean(each**2) for each in errors])
            expected[i, test] = models[best].fit(X[train], y[train]).predict(X[test])
            inner.append(errors[best])
        rmse = np.sqrt(np.mean(np.square(inner), axis=1))
        by_group = np.sqrt([[np.mean(each[groups[train] == g] ** 2) for g in set(groups[train])] for each in inner])
        paired_errors = np.sqrt(np.var(by_group - by_group[rmse.argmin()], axis=1))
        choice = np.argmax(rmse <= rmse.min() + np.minimum(paired_errors, 0.01 * abs(y[train].std() - rmse.min())))
        honest[test] = expected[choice, test]
        chosen.append(sizes[choice])
    curve = [root_mean_squared_error(y, predicted) for predicted in expected]
    np.testing.assert_allclose(result.table["rmse"], [*curve, curve[-1]], rtol=1e-6)
    np.testing.assert_allclose(result.predictions()["predicted"], honest, atol=1e-6)
    assert result.outcome().round_sizes == chosen


def test_any_estimator_and_splitter_match_cross_val_predict():
    X, y, _ = planted(90, 30, classes=3)
    y, cv = np.array(["low", "mid", "high"])[y], KFold(3, shuffle=True, random_state=0)
    result = dfs.evaluate(X, y, sizes=[4], learner=NearestCentroid(), cv=cv, **F_TEST)
    expected = cross_val_predict(naive(4, NearestCentroid(), f_classif), X, y, cv=cv)
    assert list(result.predictions()["predicted"]) == list(expected)
    assert result.score.value == pytest.approx(balanced_accuracy_score(y, expected))
    assert result.recall()["recall"].mean() == pytest.approx(result.score.value)
    assert np.trace(result.confusion()) == (y == expected).sum()


@pytest.mark.parametrize("refit", [False, True])
def test_train_dev_and_test_match_the_naive_protocol(refit):
    X, y, _ = planted(150, 40)
    X, options = X.astype(float), {"sizes": [1, 3, 40], "learner": Ridge(), "refit": refit, **F_TEST}
    result = dfs.evaluate(X[:60], y[:60], dev=(X[60:100], y[60:100]), test=(X[100:], y[100:]), **options)
    end = 100 if refit else 60
    assert result.size == 3
    expected = naive(3, Ridge()).fit(X[:end], y[:end]).predict(X[100:])
    np.testing.assert_allclose(result.predictions()["predicted"], expected, atol=1e-8)
    on_dev = naive(3, Ridge()).fit(X[:60], y[:60]).predict(X[60:100])
    assert result.table["tuning"][1] == pytest.approx(root_mean_squared_error(y[60:100], on_dev))
    by_column = dfs.evaluate(X, y, split=np.repeat(["Train", "devel", "test"], [60, 40, 50]), **options)
    assert by_column.score == pytest.approx(result.score)


def test_shuffled_labels_on_wide_noise_score_at_chance():
    rng = np.random.default_rng(0)
    X, y = rng.standard_normal((100, 10_000), dtype=np.float32), rng.permutation(100) % 2
    result = dfs.evaluate(X, y, cv=4)
    figures = np.concatenate(
        [frame[["uar", "accuracy"]].to_numpy().ravel() for frame in (result.table, result.summary)]
    )
    assert np.abs(figures - 0.5).max() < 0.19  # three times the spread of cross-validation on 100 rows
    assert abs(figures.mean() - 0.5) < 0.1
    assert "constant guess" in result.notes[0]
    assert "<h1>No clear signal" in render(result)


def test_changing_test_rows_changes_no_choice_and_no_other_prediction():
    X, y, _ = planted(100, 300, classes=2, noise=1)
    other_X, other_y = X[70:].copy(), 1 - y[70:]
    other_X[10:] = 1e6
    a, b = (
        dfs.evaluate(X[:70], y[:70], test=test, methods="f-test", sizes=[2, 20])
        for test in ((X[70:], y[70:]), (other_X, other_y))
    )
    assert a.features().equals(b.features())
    for method in a.outcomes:
        assert (a.outcome(method).size, a.outcome(method).setting) == (
            b.outcome(method).size,
            b.outcome(method).setting,
        )
        assert a.predictions(method)["predicted"][:10].equals(b.predictions(method)["predicted"][:10])


def test_a_speakers_fingerprint_does_not_pass_for_skill():
    rng, speakers = np.random.default_rng(0), np.repeat(np.arange(40), 5)
    X, y = rng.standard_normal((40, 50))[speakers] + 0.1 * rng.standard_normal((200, 50)), speakers % 2
    assert dfs.evaluate(X, y, sizes=[50], **F_TEST).score.value > 0.95
    assert dfs.evaluate(X, y, sizes=[50], groups=speakers, **F_TEST).score.low < 0.5
    pooled = dfs.evaluate(X, y, sizes=[50], recordings=speakers, **F_TEST)
    assert pooled.score.low < 0.5
    assert list(pooled.predictions().index) == list(range(0, 200, 5))


@pytest.mark.parametrize("groups", [None, np.arange(120) // 5])
def test_repeated_rows_count_once(groups):
    X, y = planted(40, 200)[0], np.arange(40) % 2
    once = dfs.evaluate(X, y, groups=None if groups is None else groups[:40], sizes=[5, 50], **F_TEST)
    thrice = dfs.evaluate(np.tile(X, (3, 1)), np.tile(y, 3), groups=groups, sizes=[5, 50], **F_TEST)
    assert thrice.table.equals(once.table)
    assert thrice.notes[0].startswith("Left out 80 train rows for repeating")


def test_test_rows_that_repeat_training_rows_are_not_scored():
    X, y, _ = planted(60, 20, classes=2)
    rows, split = np.r_[30:60, :40], np.repeat(["test", "train"], [30, 40])
    result = dfs.evaluate(X[rows], y[rows], split=split, groups=rows // 2, shared_groups=True, **F_TEST)
    assert list(result.predictions().index) == list(range(10, 30))


def test_each_set_of_training_rows_is_ranked_once_whatever_the_sizes():
    seen = []

    class Counting(dfs.FTestSelector):
        def _rank(self, job):
            seen.append(job.table.shape[0])
            return super()._rank(job)

    dfs.evaluate(*planted(50, 20)[:2], methods=Counting(), baselines=False)
    assert sorted(seen) == [30] * 10 + [40] * 5 + [50]


def test_ranking_can_follow_another_target():
    X = np.random.default_rng(0).standard_normal((80, 10))
    result = dfs.evaluate(X, X[:, 2] > 0, rank_by=X[:, 7] * 2, sizes=1, **F_TEST)
    assert result.features().to_dict("records") == [{"rank": 1, "column": 7, "feature": "x7", "frequency": 1.0}]
    assert (result.metric, result.summary["stability"].item()) == ("uar", 1)


def test_a_method_with_its_own_size_is_scored_at_it():
    X, y, _ = planted(150, 12, classes=2)
    result = dfs.evaluate(X, y, methods="cfs", sizes=[1], cv=3, baselines=False)
    assert sorted(result.features()["column"]) == list(dfs.CFSSelector().fit(X, y).get_support(indices=True))
    assert result.score.value > result.table["uar"].item()


def test_sizes_keep_included_columns_and_stop_at_excluded_ones():
    X, y, _ = planted(60, 12, n_relevant=1)
    selector = dfs.SLCCASelector(include=[0, 1, 2], exclude=[3, 4, 5, 6])
    result = dfs.evaluate(X, y, methods=selector, cv=3, baselines=False)
    assert list(result.table["size"]) == [3, 5, 8]
    assert list(result.features()["column"][:3]) == [0, 1, 2]


def test_learners_sample_a_tall_table_and_say_so():
    X, y, relevant = planted(9000, 6)
    result = dfs.evaluate(X, np.column_stack([y, 1000 * y]), max_rows=500, sizes=[1, 3], cv=3, methods="f-test")
    assert (len(result.predictions()), result.metric) == (500, "r2")
    assert sorted(result.features()["column"]) == list(relevant)
    assert "500 of the 9,000" in result.notes[0]


def test_a_sample_keeps_a_rare_class_and_accuracy_keeps_its_true_share():
    X, score, _ = planted(9000, 4)
    y, options = score > np.sort(score)[-13], {"max_rows": 500, "sizes": [3], **F_TEST}
    result = dfs.evaluate(X, y, **options)
    assert result.predictions()["true"].sum() == 12
    assert result.score.value > 0.85
    guess = dfs.evaluate(X, y, learner=DummyClassifier(), metric="accuracy", **options)
    assert (guess.score.value, guess.chance) == pytest.approx((1 - y.mean(),) * 2)


def test_a_class_that_the_test_rows_lack_is_named():
    X, y, _ = planted(90, 5, classes=3)
    result = dfs.evaluate(X[:60], y[:60], test=(X[60:][y[60:] < 2], y[60:][y[60:] < 2]), **F_TEST)
    assert result.notes[0] == "No test row has the class '2', so no score covers it."
    assert result.chance == 0.5


def test_sizes_beyond_a_tasks_memory_are_dropped_by_default_and_refused_if_asked_for():
    X, y, _ = planted(2000, 600)
    limits = {"memory": "38MB", "n_jobs": 1}
    result = dfs.evaluate(X, y, cv=3, methods="f-test", **limits)
    with pytest.raises(dfs.DfsError, match="600 features needs"):
        dfs.evaluate(X, y, sizes=[5, 600], **limits, **F_TEST)
    assert result.table["size"].max() == 200
    assert "Sizes above 200" in result.notes[0]
    assert "all features is left out" in result.notes[1]


def test_a_baseline_past_its_limit_is_left_out_with_a_note():
    X = sparse.random_array((4200, 4200), density=1e-3, rng=0, dtype=np.float32)
    y = np.random.default_rng(0).random(4200)
    split = np.repeat(["train", "dev", "test"], [20, 20, 4160])
    result = dfs.evaluate(X, y, split=split, methods="f-test", sizes=[2], learner=DummyRegressor())
    assert list(result.outcomes) == ["f-test"]
    assert "limit of 4,096" in result.notes[0]


@pytest.mark.parametrize(
    ("learner", "classes"),
    [("elm", 2), ("elm", 0), ("elm-linear", 0), ("trees", 2), ("trees", 0), ("msklpda-knn", 2), ("msklpda-ridge", 2)],
)
def test_every_learner_learns(learner, classes):
    X, y, _ = planted(200, 8, classes=classes)
    split = np.repeat(["train", "dev", "test"], [110, 30, 60])
    result = dfs.evaluate(X, y + 500, split=split, sizes=[1, 3], learner=learner, methods="f-test", cv=2)
    assert result.summary["uar" if classes else "r2"]["f-test"] > (0.75 if classes else 0.6)


def test_nogueiras_index_matches_its_definition():
    chosen = np.random.default_rng(0).random((6, 40)) < np.linspace(0, 0.8, 40)
    expected = 1 - chosen.var(axis=0, ddof=1).mean() / (chosen.mean() * (1 - chosen.mean()))
    assert nogueira_index([np.flatnonzero(row) for row in chosen], 40) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"groups": np.arange(30) % 2}, "30 rows in 2 groups"),
        ({"groups": np.zeros(30)}, "1 groups"),
        ({"groups": np.arange(30) % 5, "cv": KFold(3)}, "both sides"),
        ({"cv": ShuffleSplit(20, random_state=0)}, "once at most"),
        ({"cv": GroupKFold(3)}, "cannot split"),
        ({"cv": 1}, "at least 2"),
        ({"refit": True}, "Give dev"),
        ({"split": ["train", "train", "dev"] * 10}, "give it as test"),
        ({"split": ["train", "spare"] * 15}, "'spare'"),
        ({"split": ["test"] * 30}, "No train row"),
        ({"recordings": np.arange(30) // 10}, "several classes"),
        ({"recordings": np.arange(30) % 10, "groups": np.arange(30) // 3}, "several groups"),
        ({"metric": "rmse"}, "'uar'"),
        ({"metric": balanced_accuracy_score}, "make_scorer"),
        ({"metric": "auc", "split": ["train"] * 29 + ["test"]}, "vary too little"),
        ({"positive": "ill"}, "one of the classes"),
        ({"learner": "cox"}, "does not do"),
        ({"sizes": [0]}, "at least 1"),
        ({"sizes": []}, "empty"),
        ({"methods": ["f-test", "f-test"]}, "Two methods"),
        ({"methods": Ridge()}, "selectors of dfs"),
        ({"learner": "magic"}, "'svm'"),
        ({"learner": Ridge()}, "task is classification"),
        ({"learner": NearestCentroid(metric="none")}, "learner failed"),
        ({"learner": "elm", "learner_grid": {"depth": [1]}}, "no parameter 'depth'"),
        ({"learner_grid": {"gamma": [1]}}, "only C"),
    ],
)
@pytest.mark.filterwarnings("ignore:The groups parameter")
def test_mistakes_are_named(options, message):
    with pytest.raises(dfs.DfsError, match=message):
        dfs.evaluate(planted(30, 4)[0], np.arange(30) % 2, **F_TEST | options)
