import numpy as np
import pytest
from scipy import stats
from sklearn.neighbors import KNeighborsClassifier

import dfs
from dfs.scoring.choice import best_at_each_size, fewest_as_good, to_judge
from dfs.scoring.learners import LinearSvm
from dfs.scoring.metrics import BY_NAME
from dfs.scoring.predictions import Calibration, Decision, Predictions
from tests.scoring.test_metrics import said, scorer_of

UAR = BY_NAME["uar"]


def right_where(is_right, y):
    return said(np.where(is_right, y, 1 - y))


def of_accuracies(accuracies, n_rows):
    """Return a scorer, and predictions that are right just so often, on rows that differ at random."""
    rng, y = np.random.default_rng(0), np.arange(n_rows) % 2
    hits = [np.repeat(rng.permutation(n_rows // 2) < round(share * n_rows / 2), 2) for share in accuracies]
    return scorer_of(y), [right_where(each, y) for each in hits]


def test_sizes_are_compared_on_the_same_rows_and_not_by_the_spread_between_groups():
    rng, rows = np.random.default_rng(0), np.arange(4000)
    y, groups, luck = rows % 2, rows // 400, rng.random(4000)
    scorer, skill = scorer_of(y, groups=groups), np.linspace(0.55, 0.95, 10)[groups]
    best, worse = right_where(luck < skill, y), right_where(luck < skill - 0.02, y)
    gap = scorer.value(UAR, best) - scorer.value(UAR, worse)
    assert gap < scorer.symmetric(scorer.versions(UAR, best)).error  # the unpaired rule would settle for it
    one_row_worse = right_where(rng.permuted((luck < skill).reshape(10, 400), axis=1).ravel() & (rows != 3999), y)
    assert fewest_as_good(scorer, UAR, [1, 10], [worse, best]) == 1
    assert fewest_as_good(scorer, UAR, [1, 10, 100], [worse, one_row_worse, best]) == 1


def test_a_lone_peak_on_few_rows_loses_to_a_high_stretch_of_near_sizes():
    scorer, by_size = of_accuracies([0.78, 0.86, 0.78, 0.82, 0.84, 0.82, 0.80], 100)
    assert fewest_as_good(scorer, UAR, [1, 2, 5, 10, 20, 50, 100], by_size) == 4
    assert fewest_as_good(scorer, UAR, 10 ** np.arange(7), by_size) == 1  # sizes so far apart say nothing of each other


def test_the_largest_size_does_not_win_on_the_score_of_the_one_before():
    scorer, by_size = of_accuracies([0.80, 0.86, 0.84], 100)
    assert fewest_as_good(scorer, UAR, [5, 10, 20], by_size) == 1


def test_a_corner_on_many_rows_is_the_size():
    scorer, by_size = of_accuracies([0.6, 0.7, 0.9, 0.895, 0.89], 4000)
    assert fewest_as_good(scorer, UAR, [1, 2, 5, 10, 20], by_size) == 2


def test_neighbours_never_carry_a_size_that_is_clearly_worse_than_another():
    y, luck = np.arange(400) % 2, np.random.default_rng(0).random(400)
    by_size = [right_where(luck < share, y) for share in (0.80, 0.85, 0.82, 0.83, 0.82)]
    assert fewest_as_good(scorer_of(y), UAR, [1, 2, 5, 10, 20], by_size) == 1


def test_a_setting_is_chosen_with_the_near_sizes():
    scorer, (a, b, c, d) = of_accuracies([0.8, 0.7, 0.78, 0.8], 100)
    candidates = [[a, b], [c, d], [a, b]]
    assert best_at_each_size(scorer, UAR, [5, 10, 20], candidates) == [0, 0, 0]
    assert best_at_each_size(scorer, UAR, [1, 10, 100], candidates) == [0, 1, 0]


@pytest.mark.parametrize("name", ["uar", "accuracy"])
def test_choices_count_a_close_call_as_partly_right(name):
    rng, y = np.random.default_rng(0), np.repeat([0, 1, 2], [50, 30, 20])
    scores = rng.standard_normal((100, 3)) + np.eye(3)[y]
    margins = np.array([row[code] - np.delete(row, code).max() for row, code in zip(scores, y, strict=True)])
    hits = stats.norm.cdf(margins, scale=0.9 * stats.median_abs_deviation(margins))
    expected = hits.mean() if name == "accuracy" else np.mean([hits[y == code].mean() for code in range(3)])
    scorer, metric = scorer_of(y), BY_NAME[name]
    assert scorer.value(metric.graded, Predictions(scores.argmax(axis=1), scores)) == pytest.approx(expected)
    assert scorer.value(metric.graded, said(scores.argmax(axis=1))) == scorer.value(metric, said(scores.argmax(axis=1)))


@pytest.mark.parametrize("rule", ["own", "fair", "likeliest"])
def test_the_margins_of_a_decision_are_highest_for_its_class(rule):
    scores = np.random.default_rng(0).standard_normal((200, 3))
    raw = Predictions(scores.argmax(axis=1), scores)
    decision = Decision(Calibration(2.0, np.array([0, 1, -1])), np.array([0.8, 0.1, 0.1]), rule)
    np.testing.assert_array_equal(
        to_judge(UAR, LinearSvm(), decision, raw).scores.argmax(axis=1), decision.apply(raw).values
    )
    np.testing.assert_array_equal(
        to_judge(BY_NAME["auc"], LinearSvm(), decision, raw).scores, decision.apply(raw).scores
    )


def test_a_size_that_lacks_much_of_the_signal_does_not_drag_down_the_next():
    rng = np.random.default_rng(7)
    X = rng.normal(size=(60, 50))
    y = X[:, 0] + X[:, 1] + 0.7 * rng.normal(size=60)
    assert dfs.evaluate(X, y, methods="f-test", baselines=False).size == 2


def test_of_sizes_that_get_every_row_right_the_smallest_is_kept():
    y = np.arange(60) % 2
    X = np.random.default_rng(0).normal(size=(60, 50)) + 7 * np.outer(y, np.arange(50) < 20)
    assert dfs.evaluate(X, y, methods="f-test", baselines=False).size == 1


def test_a_setting_gains_nothing_from_probabilities_that_are_all_or_nothing():
    y, options = np.arange(60) % 2, {"learner": KNeighborsClassifier(), "learner_grid": {"n_neighbors": [1, 15]}}
    tables = [np.random.default_rng(seed).normal(size=(60, 2)) + 1.6 * y[:, None] for seed in range(12)]
    results = [dfs.evaluate(X, y, methods="f-test", baselines=False, sizes=[2], cv=3, **options) for X in tables]
    assert sum(result.outcome().setting["n_neighbors"] == 15 for result in results) >= 8
