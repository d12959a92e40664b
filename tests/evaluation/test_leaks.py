"""Ways in which noise could pass for skill, or a good model for a bad one."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.model_selection import KFold, TimeSeriesSplit

import dfs
from dfs.scoring.folds import make_folds
from tests.problems import planted

F_TEST = {"methods": "f-test", "baselines": False}
SPEAKERS = np.repeat(np.arange(40), 5)


@pytest.fixture(scope="module")
def fingerprints():
    """Noise in which each speaker can be recognised, and is of one class."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((40, 50))[SPEAKERS] + 0.1 * rng.standard_normal((200, 50))
    return pd.DataFrame(X).add_prefix("f").assign(label=np.where(rng.permutation(40)[SPEAKERS] % 2, "ill", "well"))


@pytest.mark.parametrize(
    ("name", "values"), [("speaker_id", 100 + SPEAKERS), ("name", [f"clip{each}" for each in SPEAKERS])]
)
def test_rows_that_plainly_share_a_subject_are_held_out_together(fingerprints, name, values, tmp_path):
    fingerprints.assign(**{name: values}).to_csv(tmp_path / "t.csv", index=False)
    for table in (fingerprints.assign(**{name: values}), tmp_path / "t.csv"):
        result = dfs.evaluate(table, "label", sizes=[50], cv=3, **F_TEST)
        assert result.score.low < 0.5
        assert result.counts["groups"] == 40
        assert name in str(result)
    assert dfs.evaluate(table, "label", groups=False, sizes=[50], cv=3, **F_TEST).score.value > 0.9


def test_groups_that_cannot_be_compared_are_refused(fingerprints):
    train, test = fingerprints[::2].assign(who=SPEAKERS[::2]), fingerprints[1::2].assign(who=SPEAKERS[1::2])
    with pytest.raises(dfs.DfsError, match="numbers in one and text in another"):
        dfs.evaluate(train, "label", groups="who", test=test.assign(who=test["who"].map("{:03}".format)), **F_TEST)
    with pytest.raises(dfs.DfsError, match="also occur in train"):
        dfs.evaluate(train, "label", groups="who", test=test.assign(who=test["who"].astype(str)), **F_TEST)
    for first_only in (
        np.where(np.arange(200) % 5, np.nan, SPEAKERS),
        np.where(np.arange(200) % 5, "", SPEAKERS.astype(str)),
    ):
        with pytest.raises(dfs.DfsError, match="160 of 200 rows have no group"):
            dfs.evaluate(fingerprints, "label", groups=first_only, **F_TEST)
        with pytest.raises(dfs.DfsError, match="160 of 200 rows have no group"):
            dfs.FTestSelector("auto").fit(fingerprints.drop(columns="label"), fingerprints["label"], first_only)


@pytest.mark.parametrize("rounded", [lambda X: X.astype(np.float32), lambda X: X.round(6)])
def test_rounded_copies_count_once(rounded):
    X, y = np.random.default_rng(0).standard_normal((50, 200)), np.arange(50) % 2
    twice = dfs.evaluate(np.vstack([X, rounded(X)]), np.tile(y, 2), sizes=[5, 50], cv=3, **F_TEST)
    assert twice.table.equals(dfs.evaluate(X, y, sizes=[5, 50], cv=3, **F_TEST).table)
    assert twice.notes[0].startswith("Left out 50 train rows for repeating")


def test_the_headline_says_what_to_keep_and_what_its_score_is_of():
    X, y, _ = planted(90, 30, classes=2, noise=1)
    result = dfs.evaluate(X, y, groups=pd.Series(np.arange(90) % 9, name="speaker"), cv=3, methods="f-test")
    keep, expect, _, meaning = str(result).splitlines()[:4]
    assert keep == f"Recommended: keep {result.size} of 30 features, as ranked by f-test."
    assert expect.startswith(f"Expect UAR {result.score.value:.1%} (")
    assert expect.endswith("on new rows with a new speaker.")
    assert "whole procedure, not one size" in meaning


def test_methods_are_compared_on_the_same_groups():
    X, y, _ = planted(200, 150, noise=1)
    groups = np.arange(200) % 8
    y += np.linspace(0.2, 3, 8)[groups] * np.random.default_rng(1).standard_normal(200)  # some groups are far harder
    result = dfs.evaluate(X, y, groups=groups, methods="f-test", sizes=[3], cv=4)

    def rmse(method, kept):
        predictions = result.predictions(method)[kept]
        return np.sqrt(np.mean((predictions["true"] - predictions["predicted"]) ** 2))

    left_out = [rmse("f-test", groups != g) - rmse("all features", groups != g) for g in range(8)]
    paired = result.advantages["all features"]
    assert paired.error == pytest.approx(np.sqrt(2 * 7 * np.var(left_out)))
    assert result.differences.loc["all features", "difference"] == pytest.approx(-result.summary["rmse"].diff().iloc[1])
    assert paired.high < 0 < result.score.high - result.summary["rmse_low"]["all features"]
    assert result.by_group()["rmse"].to_dict() == pytest.approx({g: rmse("f-test", groups == g) for g in range(8)})


def test_intervals_in_cross_validation_cover_chance_on_noise():
    covered = 0
    for seed in range(100):
        X, y = np.random.default_rng(seed).standard_normal((60, 4)), np.arange(60) % 2
        score = dfs.evaluate(X, y, sizes=[4], learner_grid={"C": [0.01]}, cv=3, n_jobs=1, **F_TEST).score
        covered += score.low <= 0.5 <= score.high
    assert covered >= 93


@pytest.mark.parametrize("given", ["splitter", "order", "both", "dates", "groups too"])
def test_no_fold_learns_from_later_rows(given, monkeypatch):
    X, y, _ = planted(120, 5)
    times = np.arange(120) if given == "splitter" else np.random.default_rng(0).permutation(120) // 3
    options = {
        "splitter": {"cv": TimeSeriesSplit(3, gap=2)},
        "order": {"order": times},
        "both": {"order": times, "cv": TimeSeriesSplit(4)},
        "dates": {"order": np.datetime64("2024-01-01") + times},
        "groups too": {"order": times, "groups": np.arange(120) % 10},
    }[given]
    splits, predict = [], dfs.evaluation.comparison.predict_sizes

    def watched(executor, data, learner, trials):
        splits.extend(trial.split for trial in trials)
        return predict(executor, data, learner, trials)

    monkeypatch.setattr("dfs.evaluation.comparison.predict_sizes", watched)
    result = dfs.evaluate(X, y, sizes=[1, 3], **options, **F_TEST)
    assert len(splits) > 2 * len(result.outcome().round_sizes)
    assert all(times[train].max() + 2 * (given == "splitter") < times[held].min() for train, held in splits)
    assert given != "groups too" or not any(np.isin(held % 10, train % 10).any() for train, held in splits)
    assert "on later rows" in str(result)


def test_a_split_against_time_is_refused():
    X, y, _ = planted(60, 5)
    with pytest.raises(dfs.DfsError, match="later than those it predicts"):
        dfs.evaluate(X, y, order=np.arange(60), cv=KFold(3), **F_TEST)
    with pytest.raises(dfs.DfsError, match="learn from their future"):
        dfs.evaluate(X, y, order=np.arange(60), split=["test", "train"] * 30, **F_TEST)


def test_a_long_tail_in_the_target_does_not_hide_a_clear_signal():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((3000, 3))
    result = dfs.evaluate(X, 0.5 * X[:, 0] + rng.lognormal(size=3000), sizes=[1], cv=3, **F_TEST)
    assert result.score.high > result.chance  # the interval alone cannot tell
    assert "constant guess" not in str(result)


def test_subjects_who_come_and_go_are_all_predicted_in_time_order():
    rows = np.arange(120)
    folds = make_folds(dfs.data.targets.Quantities.of(rows), rows // 7, rows, 5, seed=0, order=rows)
    assert list(np.concatenate([fold.held for fold in folds])) == list(range(20, 120))
    assert not any(np.isin(held // 7, train // 7).any() for train, held in folds)


@pytest.mark.parametrize(
    "learner", [LogisticRegression(), LogisticRegression(class_weight="balanced"), RidgeClassifier(), "elm"]
)
def test_a_rare_class_gets_a_fair_threshold(learner):
    rng = np.random.default_rng(0)
    y = 1 * (np.arange(800) % 16 == 0)
    X = rng.standard_normal((800, 5)) + 0.9 * y[:, None] * (np.arange(5) < 2)
    result = dfs.evaluate(X, y, learner=learner, sizes=[2], cv=3, **F_TEST)
    assert result.score.value > 0.5 + 0.6 * (result.summary["auc"].item() - 0.5) > 0.58
    assert not result.notes
    assert result.model.predict(X)[y == 1].mean() > 0.45


def test_accuracy_keeps_the_learners_own_threshold():
    X, score, _ = planted(400, 5, noise=2)
    y = score > np.quantile(score, 0.9)
    result = dfs.evaluate(X, y, learner=LogisticRegression(), metric="accuracy", sizes=[3], cv=3, **F_TEST)
    predictions = result.predictions()
    assert list(predictions["predicted"]) == list(predictions["score_True"] > 0.5)


@pytest.mark.parametrize("as_covariate", [False, True])
def test_what_is_forced_in_is_a_candidate_and_a_baseline(as_covariate):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.standard_normal((100, 400))).add_prefix("gene").assign(age=rng.normal(60, 10, 100))
    y = frame["age"].to_numpy() + 4 * rng.standard_normal(100) > 60
    options = (
        {"covariates": "age", "methods": "f-test"} if as_covariate else {"methods": dfs.FTestSelector(include="age")}
    )
    result = dfs.evaluate(frame, y, sizes=[5, 20], cv=3, **options)
    alone = result.summary.loc["covariates alone" if as_covariate else "included alone"]
    assert result.size == alone["size"] == 1 - as_covariate
    assert result.score.value == pytest.approx(alone["uar"], abs=0.02)
    assert alone["uar"] == result.table["uar"][0] > result.table["uar"][1]
    assert "The selection is not clearly better" in result.notes[0]
    assert np.mean(result.model.predict(frame[["age"]]) == y) > 0.8


def test_a_subject_that_was_found_in_training_is_looked_for_in_the_test_table(fingerprints):
    frame = fingerprints.assign(speaker_id=100 + SPEAKERS)
    with pytest.raises(dfs.DfsError, match="also occur in train"):
        dfs.evaluate(frame[:150], "label", test=frame[147:], **F_TEST)
    unnamed = dfs.evaluate(frame[:150], "label", test=fingerprints[150:], sizes=[5], cv=2, **F_TEST)
    assert unnamed.notes[0].startswith("The test rows have no groups")
