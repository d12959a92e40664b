"""What one method achieves, and how well its selections agree between folds."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from dfs.scoring.predictions import Decision, Predictions
from dfs.scoring.rankings import Selection
from dfs.scoring.scorer import Estimate

ALL_FEATURES, COVARIATES_ALONE, INCLUDED_ALONE = "all features", "covariates alone", "included alone"
UNRANKED = (ALL_FEATURES, COVARIATES_ALONE, INCLUDED_ALONE)


@dataclass(frozen=True)
class Point:
    """One size on a method's curve."""

    size: int
    scores: dict[str, Estimate]
    difference: Estimate  # its score less that of the recommended size, on the same rows
    tuning: float | None  # in a hold-out protocol, the score on the rows that chose: optimistic
    stability: float = np.nan


@dataclass(frozen=True, eq=False)
class Outcome:
    """What one method achieves when it chooses its own size and setting."""

    size: int
    setting: dict[str, Any]
    setting_number: int
    decision: Decision | None
    scores: dict[str, Estimate]
    versions: np.ndarray  # the chosen metric on all rows and then without each block, for paired comparisons
    recalls: dict[int, Estimate]
    predictions: Predictions
    round_sizes: list[int]  # the size that each round chose, and was scored at
    curve: list[Point]
    ranking: Selection | None = None  # on all training rows; a baseline has none
    selections: list[np.ndarray] = field(default_factory=list)  # the recommended columns of each resample
    stability: float = np.nan

    @property
    def columns(self) -> np.ndarray | None:
        """The recommended features, best first."""
        return None if self.ranking is None else self.ranking.top(self.size)


def frequencies(selections: Sequence[np.ndarray]) -> pd.Series:
    """Return, by column, the share of the selections that hold it. Columns that none holds are left out."""
    return pd.Series(np.concatenate([np.empty(0, np.int64), *selections])).value_counts() / len(selections)


def nogueira_index(selections: Sequence[np.ndarray], n_features: int) -> float:
    """Return Nogueira's stability index: 1 if the selections are the same, and about 0 if they are random.

    It is ``1 - mean_f s_f^2 / (q (1 - q))``, where ``s_f^2`` is the sample variance of whether feature f is
    selected and q the mean share of features selected. NaN for a single selection, or if all features are kept.
    """
    count = len(selections)
    share = sum(map(len, selections)) / max(1, count * n_features)
    if count < 2 or share in (0, 1):
        return np.nan
    chosen = frequencies(selections)
    return float(1 - count / (count - 1) * (chosen * (1 - chosen)).sum() / n_features / (share * (1 - share)))
