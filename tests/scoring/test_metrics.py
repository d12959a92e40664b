import numpy as np
import pandas as pd
import pytest
from scipy.stats import binomtest
from sklearn import metrics
from sksurv.metrics import concordance_index_censored

from dfs.data.dataset import RowData
from dfs.data.targets import Classes, Quantities, Survival
from dfs.scoring.curves import size_grid
from dfs.scoring.metrics import BY_NAME
from dfs.scoring.predictions import Calibration, Decision, Predictions
from dfs.scoring.scorer import Scorer

ROWS = np.arange(120)


def scorer_of(y, recordings=None, **described):
    y = np.asarray(y)
    target = Quantities.of(y) if y.dtype.kind == "f" else Classes(y, np.arange(y.max() + 1))
    return Scorer(RowData(target=target, **described), np.arange(len(y)), recordings)


def said(values):
    return Predictions(values, np.empty((len(values), 0)))


def estimate(scorer, name, predicted):
    return scorer.estimate(BY_NAME[name], scorer.versions(BY_NAME[name], predicted))


def of_values(function):
    return lambda y, predicted, weights: function(y, predicted.values, sample_weight=weights)


def of_scores(function, **options):
    def oracle(y, predicted, weights):
        scores = predicted.scores[:, 1] if predicted.scores.shape[1] == 2 else predicted.scores
        return function(y, scores, sample_weight=weights, **options)

    return oracle


CLASS_ORACLES = {
    "uar": of_values(metrics.balanced_accuracy_score),
    "accuracy": of_values(metrics.accuracy_score),
    "auc": of_scores(metrics.roc_auc_score, multi_class="ovr"),
    "average_precision": of_scores(metrics.average_precision_score),
    "log_loss": of_scores(metrics.log_loss),
}
QUANTITY_ORACLES = {
    "rmse": of_values(metrics.root_mean_squared_error),
    "mae": of_values(metrics.mean_absolute_error),
    "r2": of_values(metrics.r2_score),
}


@pytest.mark.parametrize(
    ("metric", "n_classes"), [*((m, n) for m in CLASS_ORACLES for n in (2, 3)), *((m, 0) for m in QUANTITY_ORACLES)]
)
def test_values_and_errors_match_a_naive_jackknife_over_groups(metric, n_classes):
    rng = np.random.default_rng(0)
    if n_classes:
        y = np.minimum(rng.choice(3, 120, p=[0.6, 0.3, 0.1]), n_classes - 1)
        scores = rng.integers(1, 4, (120, n_classes)) + np.eye(n_classes)[y]  # with many ties
        predicted = Predictions(scores.argmax(axis=1), scores / scores.sum(axis=1, keepdims=True))
    else:
        y = 1e6 + rng.standard_normal((120, 2))
        predicted = said(y + rng.standard_normal((120, 2)))
    groups, weights = rng.choice(8, 120), rng.uniform(1, 3, 120)

    def naive(kept):
        return (CLASS_ORACLES | QUANTITY_ORACLES)[metric](y[kept], predicted.take(kept), weights[kept])

    scorer = scorer_of(y, groups=groups, weights=weights)
    found = estimate(scorer, metric, predicted)
    assert (found.value, scorer.value(BY_NAME[metric], predicted)) == pytest.approx((naive(ROWS),) * 2)
    assert found.error == pytest.approx(np.sqrt(7 * np.var([naive(groups != g) for g in range(8)])))
    assert found.low < found.value < found.high


@pytest.mark.parametrize("n_rows", [37, 64, 200])
def test_concordance_is_scikit_survivals_with_ties_and_times_of_0_and_weights_count_as_copies(n_rows):
    rng, rows = np.random.default_rng(n_rows), np.arange(n_rows)
    time, event, groups = 1.0 * rng.integers(8, size=n_rows), rng.random(n_rows) < 0.6, rows % 5
    risk, weights = rng.integers(6, size=n_rows) - time // 3, rng.integers(1, 4, n_rows)

    def naive(kept):
        copies = np.repeat(rows[kept], weights[kept])
        return concordance_index_censored(event[copies], time[copies], risk[copies])[0]

    scorer = Scorer(RowData(target=Survival.of(time, event), groups=groups, weights=1.0 * weights), rows)
    expected = [naive(rows), *(naive(groups != g) for g in range(5))]
    np.testing.assert_allclose(scorer.versions(BY_NAME["c_index"], said(risk[:, None])), expected)
    assert scorer.chance(BY_NAME["c_index"]) == 0.5


def test_chance_is_the_best_constant_guess():
    y, quantity = 1 * (ROWS < 30), 1.0 * ROWS**2
    found = {name: scorer_of(y).chance(BY_NAME[name]) for name in CLASS_ORACLES}
    entropy = metrics.log_loss(y, np.full(120, 0.25))
    assert found == pytest.approx(
        {"uar": 0.5, "accuracy": 0.75, "auc": 0.5, "average_precision": 0.25, "log_loss": entropy}
    )
    found = {name: scorer_of(quantity).chance(BY_NAME[name]) for name in QUANTITY_ORACLES}
    assert found == pytest.approx(
        {"rmse": quantity.std(), "mae": np.abs(quantity - np.median(quantity)).mean(), "r2": 0}
    )


@pytest.mark.parametrize("alike", ["groups", "order"])
def test_intervals_cover_the_truth_when_groups_or_periods_differ(alike):
    rng, units, covered = np.random.default_rng(0), ROWS // (10 if alike == "groups" else 6), []
    scorer = scorer_of(ROWS % 2, **{alike: units})
    for _ in range(300):
        right = rng.random(120) < rng.beta(3.5, 1.5, 20)[units]
        found = estimate(scorer, "uar", said(np.where(right, ROWS % 2, 1 - ROWS % 2)))
        covered.append(found.low <= 0.7 <= found.high)
    assert 0.92 <= np.mean(covered) < 1


def test_a_perfect_score_still_has_an_interval():
    wilson = binomtest(60, 60).proportion_ci(method="wilson").low
    assert scorer_of(ROWS % 2).recalls(said(ROWS % 2))[0].low == pytest.approx(wilson, abs=0.002)


def test_a_label_with_one_positive_row_leaves_r2_a_sane_interval():
    rows = np.arange(978)
    y = np.column_stack([rows % 2, *(rows == i for i in range(9))]) * 1.0
    found = estimate(scorer_of(y), "r2", said(0.8 * y + 0.001))
    assert 0.8 < found.low < found.value


def test_recordings_are_pooled_by_majority_and_by_mean():
    recordings = np.array(list("aaabbbc"))
    votes = scorer_of([0, 0, 0, 1, 1, 1, 1], recordings)
    assert votes.value(BY_NAME["accuracy"], said(np.array([0, 1, 0, 0, 0, 1, 1]))) == pytest.approx(2 / 3)
    y, predicted = np.array([0.5, 0.5, 0.5, 2, 2, 2, 4]), np.arange(7.0)
    errors = pd.Series(predicted - y).groupby(recordings).mean()
    assert scorer_of(y, recordings).value(BY_NAME["mae"], said(predicted[:, None])) == pytest.approx(
        errors.abs().mean()
    )


def test_calibration_recovers_probabilities_from_shifted_and_scaled_scores():
    rng = np.random.default_rng(0)
    y = 1 * (rng.random(20_000) < 0.1)
    x = rng.standard_normal(20_000) + y
    raw = Predictions.of_classes(0 * y, 40 * x[:, None] - 70, np.arange(2), 2)
    calibration = Calibration.of(raw.scores.astype(float), y, np.ones(20_000), shifts=True)
    found = Decision(calibration, np.array([0.9, 0.1]), "fair").apply(raw)
    np.testing.assert_allclose(found.scores[:, 1], 1 / (1 + 9 * np.exp(0.5 - x)), atol=0.03)
    assert np.mean(found.values == (x > 0.5)) > 0.98


def test_a_grid_ends_at_all_features_or_at_its_limit():
    assert size_grid(1) == [1]
    assert size_grid(30) == [1, 2, 5, 10, 20, 30]
    assert size_grid(10**6)[-2:] == [500, 1000]


def test_groups_of_one_class_count_once_each():
    patients = estimate(scorer_of(ROWS % 2, groups=ROWS % 6), "uar", said(ROWS % 2))
    speakers = estimate(scorer_of(ROWS // 60, groups=ROWS % 6), "uar", said(ROWS // 60))
    assert patients.low < binomtest(6, 6).proportion_ci().low < 0.9 < speakers.low


def test_a_class_in_one_group_adds_no_error_of_its_own():
    found = estimate(scorer_of(np.where(ROWS == 119, 2, ROWS % 2), groups=ROWS // 10), "uar", said(ROWS % 2))
    assert (found.value, found.error) == pytest.approx((2 / 3, 0))
    assert found.low < 0.5
