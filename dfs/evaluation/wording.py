"""Figures and findings in words, the same on the terminal and in the report."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from dfs.errors import counted
from dfs.evaluation.outcome import ALL_FEATURES, COVARIATES_ALONE, INCLUDED_ALONE, Outcome
from dfs.scoring.metrics import merit
from dfs.scoring.scorer import Estimate, beats

if TYPE_CHECKING:
    from dfs.evaluation.results import Evaluation

PERCENTAGES = ("uar", "accuracy")
_LABELS = {
    "uar": "UAR",
    "accuracy": "accuracy",
    "auc": "AUC",
    "average_precision": "average precision",
    "log_loss": "log loss",
    "rmse": "RMSE",
    "mae": "MAE",
    "r2": "R²",
    "c_index": "C-index",
}
MEANINGS = {
    "uar": "unweighted average recall: the share of each class that is recognised, averaged over the classes",
    "accuracy": "the share of rows that get the right class",
    "auc": "the area under the ROC curve: how often a row of a class outscores a row of another",
    "average_precision": "the share of flagged rows that are right, averaged over the thresholds that find each case",
    "log_loss": "the mean negative log of the probability given to the true class; lower is better",
    "rmse": "the root mean square error, in the target's unit; lower is better",
    "mae": "the mean absolute error, in the target's unit; lower is better",
    "r2": "the share of the target's variance that the predictions explain",
    "c_index": "concordance: how often, of two rows, the one whose event comes first has the higher risk",
}


def label(metric: str) -> str:
    return _LABELS.get(metric, metric)


def heading(metric: str) -> str:
    """Return a metric's label as it starts a sentence or heads a column."""
    text = label(metric)
    return text[0].upper() + text[1:] if metric in _LABELS else text


def figure(metric: str, value: float) -> str:
    """Return a metric's value as people write it."""
    if not np.isfinite(value):
        return "n/a"
    if metric in PERCENTAGES:
        return f"{value:.1%}"
    if metric in ("r2", "stability"):
        return f"{value:z.2f}"
    if metric in ("auc", "average_precision", "c_index"):
        return f"{value:z.3f}"
    return f"{value:,.0f}" if 100 <= abs(value) < 1e9 else f"{value:z#.3g}"


def probability(value: float) -> str:
    return f"{value:.2g}" if value > 0 else "n/a" if np.isnan(value) else "<1e-300"


def interval(metric: str, score: Estimate) -> str:
    return f"{figure(metric, score.low)} to {figure(metric, score.high)}"


def change(metric: str, value: float) -> str:
    """Return a difference of two scores with its sign: in points, if they are percentages."""
    if not np.isfinite(value):
        return "n/a"
    if metric in PERCENTAGES:
        return f"{100 * value:+z.1f}"
    return f"{value:+z.3f}" if metric == "r2" else "+" * (value >= 0) + figure(metric, value)


def difference(metric: str, paired: Estimate) -> str:
    unit = " points" * (metric in PERCENTAGES)
    return f"{change(metric, paired.value)}{unit} ({change(metric, paired.low)} to {change(metric, paired.high)})"


def verdict(metric: str, paired: Estimate) -> str:
    """Return what a paired difference says of its first side."""
    if np.isnan(paired.error):
        return "too few rows to tell"
    if beats(metric, paired, 0):
        return "better"
    return "worse" if merit(metric, np.array([paired.low, paired.high])).max() < 0 else "no clear difference"


def features(count: int) -> str:
    return counted(count, "feature")


def kept(result: "Evaluation") -> str:
    """Return how much of the table is recommended."""
    ranking, total = result.outcome().ranking, features(result.counts["features"])
    if not result.size:
        return f"none of the {total}"
    if ranking is None or ranking.ends is None:
        return f"all {total}" if result.size == result.counts["features"] > 1 else f"{result.size:,} of {total}"
    return f"{counted(result.size, 'group')}, or {ranking.width(result.size):,} of {total}"


def basis(result: "Evaluation") -> str:
    """Return what the headline's score is the score of."""
    sizes = result.outcome().round_sizes
    source = f"From {result.settings['protocol']}, with {result.settings['learner']}."
    if len(sizes) == 1:
        return f"{source}\nThe test rows had no part in any choice."
    chosen = f"{min(sizes):,}" + f" to {max(sizes):,}" * (max(sizes) > min(sizes))
    return f"{source}\nThat scores the whole procedure, not one size: each fold chose its own features ({chosen})."


def cautions(result: "Evaluation") -> list[str]:
    """Return what the figures themselves say against trusting the recommendation."""
    metric, outcome, found = result.metric, result.outcome(), []
    n_kept = 0 if outcome.columns is None else len(outcome.columns)
    if not result.beats_chance:
        found.append(
            f"The score is not clearly better than a constant guess, which gets {label(metric)} "
            f"{figure(metric, result.chance)}. The selected features may be noise."
        )
    elif outcome.curve[1:] and result.size == outcome.curve[-1].size and n_kept < result.counts["features"]:
        found.append("The recommended size is the largest that was tried. Larger sizes may do better.")
    for name, what in ((COVARIATES_ALONE, "covariates"), (INCLUDED_ALONE, "included features")):
        if name in result.advantages and verdict(metric, result.advantages[name]) != "better":
            alone = figure(metric, result.outcomes[name].scores[metric].value)
            found.append(f"The {what} alone get {label(metric)} {alone}. The selection is not clearly better.")
    if ALL_FEATURES in result.advantages and verdict(metric, result.advantages[ALL_FEATURES]) == "worse":
        found.append("All features together score clearly better on the same rows, so selecting has a cost here.")
    return found


def overview(result: "Evaluation") -> str:
    """Return the recommendation, a line for each method, and the notes."""
    metric, score = result.metric, result.score
    others = list(result.outcome().scores)[1:3]

    def line(name: str, outcome: Outcome) -> dict[str, str]:
        own = outcome.scores[metric]
        return {
            "method": name,
            "keep": f"{outcome.size:,}",
            f"expected {label(metric)}": f"{figure(metric, own.value)} ({interval(metric, own)})",
            **{label(other): figure(other, outcome.scores[other].value) for other in others},
            "stability": figure("stability", outcome.stability),
        }

    lines = pd.DataFrame(line(name, outcome) for name, outcome in result.outcomes.items())
    headline = (
        f"Recommended: keep {kept(result)}, as ranked by {result.method}.\n"
        f"Expect {label(metric)} {figure(metric, score.value)} (95% interval {interval(metric, score)}) on "
        f"{result.settings['holds_for']}.\n{basis(result)}"
    )
    paired = [
        f"Against {name}: {difference(metric, each)}, {verdict(metric, each)}."
        for name, each in result.advantages.items()
    ]
    notes = [f"Note: {note}" for note in (*result.notes, *result.assumptions)]
    return "\n\n".join(filter(None, [headline, lines.to_string(index=False), "\n".join(paired), "\n".join(notes)]))
