"""Choose a learner's setting, its decision rule and the size, from predictions of rows that it did not see.

On few rows, the best of many scores is mostly the luckiest. Sizes that are near each other truly score much alike, so
each choice goes by a size's score together with its neighbours'.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dfs.scoring.learners import Learner
from dfs.scoring.metrics import Metric, merit
from dfs.scoring.predictions import Calibration, Decision, Predictions, Rule, decided
from dfs.scoring.scorer import Scorer, beats

MOST_GIVEN_UP = 0.01  # of what the best size gains over a constant guess
_NEAR = 2.5  # the largest ratio of two sizes that are neighbours
_PLAINLY = 4  # standard errors
_UNEVEN = 1.5  # the ratio of class sizes beyond which it matters whether decisions favour the larger


class Tuned(NamedTuple):
    """A setting by its position, the decision rule for classes, and the `grounds` that both give on the tuning rows."""

    setting: int
    decision: Decision | None
    grounds: Predictions


def grounds(metric: Metric, decision: Decision | None, raw: Predictions) -> Predictions:
    """Return what choices go by: probabilities if the metric takes those, and else the scores that decide."""
    return decided(decision, raw) if metric.needs_scores or decision is None else decision.grounds(raw)


def _with_neighbours(sizes: Sequence[int], by_size: np.ndarray) -> np.ndarray:
    """Return for each size the mean over itself, the size before and the size after, where those are near."""
    places, is_near = np.arange(len(sizes)), np.less_equal.outer(sizes, _NEAR * np.array(sizes))
    are_neighbours = is_near & is_near.T & (np.abs(places - places[:, None]) <= 1)
    return np.array([by_size[mask].mean(axis=0) for mask in are_neighbours])


def best_at_each_size(
    scorer: Scorer, metric: Metric, sizes: Sequence[int], candidates: Sequence[Sequence[Predictions]]
) -> list[int]:
    """Return the position of the best candidate, the earlier of equals. Each size has the same kinds of candidates."""
    values = np.array([[scorer.value(metric.graded, each) for each in of_size] for of_size in candidates])
    return _with_neighbours(sizes, merit(metric.name, values)).argmax(axis=1).tolist()


def _rules(metric: Metric, learner: Learner, shares: np.ndarray | None) -> list[Rule]:
    """Return the ways of deciding on a class that could suit the metric, the preferred one first."""
    if shares is None or shares.max() <= _UNEVEN * shares.min():
        return ["own"]
    if not learner.balances_classes:
        return ["fair", "own"]
    return ["own"] if metric.name == "uar" else ["own", "likeliest"]


def tune(
    scorer: Scorer,
    metric: Metric,
    learner: Learner,
    sizes: Sequence[int],
    by_size: Sequence[Sequence[Predictions]],
    shares: np.ndarray | None,
) -> list[Tuned]:
    """Choose among each size's raw predictions by setting. ``shares`` says how common each class is, if any."""
    rules = _rules(metric, learner, shares)

    def candidates_of(setting: int, raw: Predictions) -> list[Tuned]:
        if shares is None:
            return [Tuned(setting, None, raw)]
        scores = scorer.pool(raw).scores.astype(np.float64)
        calibration = Calibration.of(scores, scorer.truth, scorer.weights, shifts="fair" in rules)
        decisions = [Decision(calibration, None if learner.gives_probabilities else shares, rule) for rule in rules]
        return [Tuned(setting, decision, grounds(metric, decision, raw)) for decision in decisions]

    if rules == ["own"] and not metric.needs_scores:  # a decision would change no score, so only the best needs one
        settings = best_at_each_size(scorer, metric, sizes, by_size)
        return [candidates_of(i, by_setting[i])[0] for i, by_setting in zip(settings, by_size, strict=True)]
    candidates = [[each for pair in enumerate(by_setting) for each in candidates_of(*pair)] for by_setting in by_size]
    best = best_at_each_size(scorer, metric, sizes, [[each.grounds for each in of_size] for of_size in candidates])
    return [of_size[i] for i, of_size in zip(best, candidates, strict=True)]


def fewest_as_good(scorer: Scorer, metric: Metric, sizes: Sequence[int], by_size: Sequence[Predictions]) -> int:
    """Return the position of the first size that is as good as the best, given each one's `grounds`.

    It may fall short by one standard error of their difference on the same rows, from which all that the rows or
    groups themselves differ in has cancelled. Little data detects little, so `MOST_GIVEN_UP` bounds the loss too.
    """
    curve = _steadied(scorer, sizes, np.array([scorer.versions(metric.graded, each) for each in by_size]))
    merits = np.where(_clearly_beaten(scorer, metric, by_size), -np.inf, merit(metric.name, curve[:, 0]))
    best = int(merits.argmax())
    if not np.isfinite(merits[best]):
        return 0
    most = MOST_GIVEN_UP * np.abs(merits[best] - merit(metric.name, scorer.chance(metric)))
    errors = np.nan_to_num([scorer.symmetric(curve[best] - versions).error for versions in curve])
    return int((merits >= merits[best] - np.minimum(errors, most)).argmax())


def _clearly_beaten(scorer: Scorer, metric: Metric, by_size: Sequence[Predictions]) -> list[bool]:
    """Mark the sizes that the best one beats by their plain scores, which no neighbour can make up for."""
    curve = np.array([scorer.versions(metric, each) for each in by_size])
    best = curve[merit(metric.name, curve[:, 0]).argmax()]
    return [beats(metric.name, scorer.symmetric(best - versions), 0) for versions in curve]


def _steadied(scorer: Scorer, sizes: Sequence[int], curve: np.ndarray) -> np.ndarray:
    """Average each size's `Scorer.versions` with its neighbours', unless the curve plainly bends there."""
    means = _with_neighbours(sizes, curve)
    bends = map(scorer.symmetric, curve - means)
    is_chance = np.array([abs(bend.value) < _PLAINLY * bend.error for bend in bends])
    return np.where(is_chance[:, None], means, curve)
