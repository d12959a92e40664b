"""Figures and findings in words, the same on the terminal and in the report."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from dfs.validation.metrics import METRICS, Estimate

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


def chance(result: "Evaluation") -> float:
    """Return the score of the best constant guess."""
    truth = result.truth
    if result.classes is not None:
        counts = np.unique(truth, return_counts=True)[1]
        return 1 / len(counts) if result.metric == "uar" else counts.max() / len(truth)
    mae = np.abs(truth - np.median(truth, axis=0)).mean()
    return {"rmse": truth.std(axis=0).mean(), "mae": mae, "r2": 0.0}[result.metric]


def beats_chance(result: "Evaluation") -> bool:
    """Return whether the whole interval is on the good side of a constant guess."""
    return result.score.high < chance(result) if result.metric in ("rmse", "mae") else result.score.low > chance(result)


def cautions(result: "Evaluation") -> list[str]:
    """Return what the figures themselves say against trusting the recommendation."""
    if not beats_chance(result):
        return [
            f"The score is not clearly better than a constant guess, which gets {LABELS[result.metric]} "
            f"{figure(result.metric, chance(result))}. The selected features may be noise."
        ]
    sizes = result.settings["sizes"]
    if len(sizes) > 1 and result.size == sizes[-1] < result.counts["features"]:
        return ["The recommended size is the largest that was tried. Larger sizes may do better."]
    return []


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
