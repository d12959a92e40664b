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
_FAR_BELOW = 0.25  # likewise
_PLAINLY_BELOW = 4  # standard errors
_NEAR = 2.5  # the largest ratio of two sizes that are neighbours
_UNEVEN = 1.5  # the ratio of class sizes beyond which it matters whether decisions favour the larger


class Tuned(NamedTuple):
    """A setting by its position, the decision rule for classes, and what both give `to_judge` on the tuning rows."""

    setting: int
    decision: Decision | None
    judged: Predictions


def to_judge(metric: Metric, learner: Learner, decision: Decision | None, raw: Predictions) -> Predictions:
    """Return what choices go by: probabilities if the metric takes those, and else the classes with their margins."""
    if metric.needs_scores:
        return decided(decision, raw)
    judged = raw if decision is None else decision.with_margins(raw)
    # A setting whose probabilities are all or nothing would escape the grading that its rivals get.
    return judged.without_scores() if learner.gives_probabilities else judged


def _with_neighbours(sizes: Sequence[int] | np.ndarray, by_size: np.ndarray) -> np.ndarray:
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
        return [Tuned(setting, decision, to_judge(metric, learner, decision, raw)) for decision in decisions]

    if rules == ["own"] and not metric.needs_scores:  # a decision would change no score, so only the best needs one
        judged = [[to_judge(metric, learner, None, raw) for raw in by_setting] for by_setting in by_size]
        settings = best_at_each_size(scorer, metric, sizes, judged)
        return [candidates_of(i, by_setting[i])[0] for i, by_setting in zip(settings, by_size, strict=True)]
    candidates = [[each for pair in enumerate(by_setting) for each in candidates_of(*pair)] for by_setting in by_size]
    best = best_at_each_size(scorer, metric, sizes, [[each.judged for each in of_size] for of_size in candidates])
    return [of_size[i] for i, of_size in zip(best, candidates, strict=True)]


def fewest_as_good(scorer: Scorer, metric: Metric, sizes: Sequence[int], by_size: Sequence[Predictions]) -> int:
    """Return the position of the first size that is as good as the best, given each one's `to_judge`.

    Each counts by its graded score, averaged with its neighbours'. It may fall short of the best by one standard error
    of their difference on the same rows, from which all that the rows or groups themselves differ in has cancelled.
    Little data detects little, so `MOST_GIVEN_UP` bounds the loss too.
    """
    plain = np.array([scorer.versions(metric, each) for each in by_size])
    graded = np.array([scorer.versions(metric.graded, each) for each in by_size] if metric.graded_formula else plain)
    merits = merit(metric.name, plain[:, 0])
    if not np.isfinite(merits.max()):
        return 0
    gain = np.abs(merits.max() - merit(metric.name, scorer.chance(metric)))
    leads = [scorer.symmetric(plain[merits.argmax()] - versions) for versions in plain]

    # A size that lacks part of the signal would drag down the next, which may be the very one that has it all.
    is_low = np.array([abs(lead.value) > min(_FAR_BELOW * gain, _PLAINLY_BELOW * lead.error) for lead in leads])
    is_low |= np.isinf(merits)
    graded[~is_low] = _with_neighbours(np.array(sizes)[~is_low], graded[~is_low])

    is_beaten = [beats(metric.name, lead, 0) for lead in leads]  # which no neighbour makes up for
    steadied = np.where(is_low | is_beaten, -np.inf, merit(metric.name, graded[:, 0]))
    if len(sizes) > 1 and merits[-2] >= merits[-1] and not is_beaten[-2]:
        steadied[-2] = max(steadied[-2:])  # the largest has no other neighbour, and must not win on this one's score
    errors = np.nan_to_num([scorer.symmetric(graded[steadied.argmax()] - versions).error for versions in graded])
    chosen = np.argmax(steadied >= steadied.max() - np.minimum(errors, MOST_GIVEN_UP * gain))
    # Wider margins are no reason for more features, where fewer get just the same rows right.
    return next(i for i, versions in enumerate(plain) if np.array_equal(versions, plain[chosen], equal_nan=True))
