from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binomtest
from sklearn import metrics

from dfs.ingestion.targets import encode_target
from dfs.scoring.curves import size_grid, within_one_error
from dfs.scoring.metrics import Estimate, Scorer

ORACLES = {
    "uar": metrics.balanced_accuracy_score,
    "accuracy": metrics.accuracy_score,
    "rmse": metrics.root_mean_squared_error,
    "mae": metrics.mean_absolute_error,
    "r2": metrics.r2_score,
}
ROWS = np.arange(120)


@pytest.mark.parametrize("metric", ORACLES)
def test_values_and_errors_match_a_naive_jackknife_over_groups(metric):
    rng = np.random.default_rng(0)
    if metric in ("uar", "accuracy"):
        target = encode_target(rng.choice(3, 120, p=[0.6, 0.3, 0.1]))
        predicted = np.where(rng.random(120) < 0.6, target.values, 0)
    else:
        target = encode_target(1e6 + rng.standard_normal((120, 2)))
        predicted = target.values + rng.standard_normal((120, 2))
    groups, weights = rng.choice(8, 120), rng.uniform(1, 3, 120)

    def naive(kept):
        return partial(ORACLES[metric], sample_weight=weights[kept])(target.values[kept], predicted[kept])

    found = Scorer(target, ROWS, groups, weights).estimate(metric, predicted)
    assert found.value == pytest.approx(naive(ROWS))
    assert found.error == pytest.approx(np.sqrt(7 * np.var([naive(groups != g) for g in range(8)])))
    assert found.low < found.value < found.high


def test_intervals_cover_the_truth_when_groups_differ():
    rng, groups, covered = np.random.default_rng(0), ROWS // 10, []
    scorer = Scorer(encode_target(ROWS % 2), ROWS, groups)
    for _ in range(300):
        right = rng.random(120) < rng.beta(3.5, 1.5, 12)[groups]
        found = scorer.estimate("uar", np.where(right, ROWS % 2, 1 - ROWS % 2))
        covered.append(found.low <= 0.7 <= found.high)
    assert 0.92 <= np.mean(covered) < 1


def test_a_perfect_score_still_has_an_interval():
    scorer = Scorer(encode_target(ROWS % 2), ROWS)
    wilson = binomtest(60, 60).proportion_ci(method="wilson").low
    assert scorer.recalls(ROWS % 2)[0].low == pytest.approx(wilson, abs=0.002)


def test_a_label_with_one_positive_row_leaves_r2_a_sane_interval():
    rows = np.arange(978)
    y = np.column_stack([rows % 2, *(rows == i for i in range(9))]) * 1.0
    found = Scorer(encode_target(y), rows).estimate("r2", 0.8 * y + 0.001)
    assert 0.8 < found.low < found.value


def test_recordings_are_pooled_by_majority_and_by_mean():
    recordings, rows = np.array(list("aaabbbc")), np.arange(7)
    votes = Scorer(encode_target([0, 0, 0, 1, 1, 1, 1]), rows, recordings=recordings)
    assert votes.value("accuracy", np.array([0, 1, 0, 0, 0, 1, 1])) == pytest.approx(2 / 3)
    y, predicted = np.array([0.5, 0.5, 0.5, 2, 2, 2, 4]), np.arange(7.0)
    errors = pd.Series(predicted - y).groupby(recordings).mean()
    means = Scorer(encode_target(y), rows, recordings=recordings)
    assert means.value("mae", predicted[:, None]) == pytest.approx(errors.abs().mean())


@pytest.mark.parametrize(("metric", "values"), [("uar", [0.5, 0.72, 0.76, 0.8, 0.7]), ("rmse", [3, 1.1, 1.04, 1, 2])])
def test_the_first_size_within_one_error_of_the_best_wins(metric, values):
    assert within_one_error(metric, [Estimate(value, 0.05, 0, 1) for value in values]) == 2


def test_a_grid_ends_at_all_features_or_at_its_limit():
    assert size_grid(1) == [1]
    assert size_grid(30) == [1, 2, 5, 10, 20, 30]
    assert size_grid(10**6)[-2:] == [500, 1000]


def test_groups_of_one_class_count_once_each():
    groups = ROWS % 6
    patients = Scorer(encode_target(ROWS % 2), ROWS, groups).estimate("uar", ROWS % 2)
    speakers = Scorer(encode_target(ROWS // 60), ROWS, groups).estimate("uar", ROWS // 60)
    assert patients.low < binomtest(6, 6).proportion_ci().low < 0.9 < speakers.low


def test_a_class_in_one_group_adds_no_error_of_its_own():
    y = np.where(ROWS == 119, 2, ROWS % 2)
    found = Scorer(encode_target(y), ROWS, ROWS // 10).estimate("uar", ROWS % 2)
    assert (found.value, found.error) == pytest.approx((2 / 3, 0))
    assert found.low < 0.5
