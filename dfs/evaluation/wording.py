"""Figures and findings in words, the same on the terminal and in the report."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from dfs.evaluation.comparison import ALL_FEATURES
from dfs.scoring.metrics import Estimate, merit
from dfs.scoring.names import METRICS

if TYPE_CHECKING:
    from dfs.evaluation.results import Evaluation

LABELS = {"uar": "UAR", "accuracy": "Accuracy", "rmse": "RMSE", "mae": "MAE", "r2": "R²"}
PERCENTAGES = METRICS["classification"]


def figure(metric: str, value: float) -> str:
    """Return a metric's value as people write it."""
    if not np.isfinite(value):
        return "n/a"
    if metric in PERCENTAGES:
        return f"{value:.1%}"
    if metric in ("r2", "stability"):
        return f"{value:.2f}"
    return f"{value:,.0f}" if 100 <= value < 1e9 else f"{value:#.3g}"


def interval(metric: str, score: Estimate) -> str:
    return f"{figure(metric, score.low)} to {figure(metric, score.high)}"


def features(count: int) -> str:
    return f"{count:,} feature" + "s" * (count != 1)


def beats_chance(result: "Evaluation") -> bool:
    """Return whether the whole interval is on the good side of a constant guess."""
    return bool(_interval_merits(result).min() > merit(result.metric, np.array(result.chance)))


def _interval_merits(result: "Evaluation") -> np.ndarray:
    return merit(result.metric, np.array([result.score.low, result.score.high]))


def cautions(result: "Evaluation") -> list[str]:
    """Return what the figures themselves say against trusting the recommendation."""
    metric, sizes, found = result.metric, result.settings["sizes"], []
    if not beats_chance(result):
        found.append(
            f"The score is not clearly better than a constant guess, which gets {LABELS[metric]} "
            f"{figure(metric, result.chance)}. The selected features may be noise."
        )
    elif len(sizes) > 1 and result.size == sizes[-1] < result.counts["features"]:
        found.append("The recommended size is the largest that was tried. Larger sizes may do better.")
    baseline = result.outcomes.get(ALL_FEATURES)
    if baseline and merit(metric, np.array(baseline.scores[metric].value)) > _interval_merits(result).max():
        found.append("All features together score beyond the selection's interval, so selecting has a cost here.")
    return found


def overview(result: "Evaluation") -> str:
    """Return the recommendation, a line for each method, and the notes."""
    lines = pd.DataFrame(
        {
            "method": name,
            "features": f"{outcome.size:,}",
            **{LABELS[m]: f"{figure(m, s.value)} ({interval(m, s)})" for m, s in outcome.scores.items()},
            "stability": figure("stability", outcome.stability),
        }
        for name, outcome in result.outcomes.items()
    )
    headline = (
        f"Recommended: {features(result.size)} by {result.method}. {LABELS[result.metric]} "
        f"{figure(result.metric, result.score.value)} (95% interval {interval(result.metric, result.score)}), with "
        f"{result.settings['learner']}, from {result.settings['protocol']}."
    )
    notes = "".join(f"\nNote: {note}" for note in result.notes)
    return "\n\n".join([headline, lines.to_string(index=False)]) + (notes and "\n" + notes)
