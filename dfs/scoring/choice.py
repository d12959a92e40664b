"""Choose a learner's setting, its decision rule and the size, from predictions of rows that it did not see."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dfs.scoring.learners import Learner
from dfs.scoring.metrics import Metric, merit
from dfs.scoring.predictions import Calibration, Decision, Predictions, Rule, decided
from dfs.scoring.scorer import Scorer

MOST_GIVEN_UP = 0.01  # of what the best size gains over a constant guess
_UNEVEN = 1.5  # the ratio of class sizes beyond which it matters whether decisions favour the larger


class Tuned(NamedTuple):
    """A setting by its position, the decision rule for classes, and what both make of the tuning rows."""

    setting: int
    decision: Decision | None
    predicted: Predictions


def best_of(scorer: Scorer, metric: Metric, candidates: Sequence[Predictions]) -> int:
    """Return the position of the best candidate, the earlier of equals."""
    return int(merit(metric.name, np.array([scorer.value(metric, each) for each in candidates])).argmax())


def _rules(metric: Metric, learner: Learner, shares: np.ndarray | None) -> list[Rule]:
    """Return the ways of deciding on a class that could suit the metric, the preferred one first."""
    if shares is None or shares.max() <= _UNEVEN * shares.min():
        return ["own"]
    if not learner.balances_classes:
        return ["fair", "own"]
    return ["own"] if metric.name == "uar" else ["own", "likeliest"]


def tune(
    scorer: Scorer, metric: Metric, learner: Learner, by_setting: Sequence[Predictions], shares: np.ndarray | None
) -> Tuned:
    """Choose among each setting's raw predictions. ``shares`` says how common each class is, if there are classes."""
    settings: Sequence[int] = range(len(by_setting))
    rules = _rules(metric, learner, shares)
    if rules == ["own"] and not metric.needs_scores:  # a decision would change no score, so only the best needs one
        settings = [best_of(scorer, metric, by_setting)]
    candidates = []
    for setting in settings:
        raw = by_setting[setting]
        decisions: list[Decision | None] = [None]
        if shares is not None:
            scores = scorer.pool(raw).scores.astype(np.float64)
            calibration = Calibration.of(scores, scorer.truth, scorer.weights, shifts="fair" in rules)
            decisions = [Decision(calibration, None if learner.gives_probabilities else shares, rule) for rule in rules]
        candidates += [Tuned(setting, decision, decided(decision, raw)) for decision in decisions]
    return candidates[best_of(scorer, metric, [each.predicted for each in candidates])]


def fewest_as_good(scorer: Scorer, metric: Metric, curve: Sequence[np.ndarray]) -> int:
    """Return the first size that is as good as the best, given each one's `Scorer.versions`.

    It may fall short by one standard error of their difference on the same rows, from which all that the rows or
    groups themselves differ in has cancelled. Little data detects little, so `MOST_GIVEN_UP` bounds the loss too.
    """
    merits = merit(metric.name, np.array([versions[0] for versions in curve]))
    best = int(merits.argmax())
    if not np.isfinite(merits[best]):
        return 0
    most = MOST_GIVEN_UP * np.abs(merits[best] - merit(metric.name, scorer.chance(metric)))
    errors = np.nan_to_num([scorer.symmetric(curve[best] - versions).error for versions in curve])
    return int((merits >= merits[best] - np.minimum(errors, most)).argmax())
