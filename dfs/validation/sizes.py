"""Grids of sizes, and the choice among them."""

from collections.abc import Sequence

import numpy as np

from dfs.validation.metrics import Estimate, Scorer, merit

MOST_FEATURES = 1000


def size_grid(n_features: int, steps: Sequence[float] = (1, 2, 5)) -> list[int]:
    """Return round sizes, ``steps`` in each decade, that end at `MOST_FEATURES` or at all the features."""
    largest = min(n_features, MOST_FEATURES)
    sizes = {int(step * 10**decade) for decade in range(len(str(largest))) for step in steps}
    return [*sorted(size for size in sizes if size < largest), largest]


def tune(scorer: Scorer, metric: str, predictions: np.ndarray) -> tuple[np.ndarray, list[Estimate]]:
    """Return each size's best setting, the earlier of equals, and its score.

    ``predictions`` has shape (n_sizes, n_settings, n_rows, ...).
    """
    values = np.array([[scorer.value(metric, predicted) for predicted in settings] for settings in predictions])
    best = merit(metric, values).argmax(axis=1)
    return best, [scorer.estimate(metric, settings[i]) for settings, i in zip(predictions, best, strict=True)]


def within_one_error(metric: str, curve: Sequence[Estimate]) -> int:
    """Return the first position on ``curve`` whose score is within one standard error of the best."""
    merits = merit(metric, np.array([point.value for point in curve]))
    best = int(merits.argmax())
    return int((merits >= merits[best] - np.nan_to_num(curve[best].error)).argmax())
