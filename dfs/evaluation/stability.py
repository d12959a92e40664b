"""How far selections from different rows agree."""

from collections.abc import Sequence

import numpy as np
import pandas as pd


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
