import numpy as np
import pytest
from sklearn.model_selection import KFold

import dfs


def test_risks_are_compared_only_within_a_fold():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(120, 4))
    time, event = rng.exponential(np.exp(-X[:, 0])), rng.random(120) < 0.7
    cv = KFold(4, shuffle=True, random_state=0)
    result = dfs.evaluate(X, (time, event), methods="f-test", baselines=False, sizes=[1, 3], cv=cv)
    risk, fold = result.predictions().sort_index().predicted.to_numpy(), np.zeros(120)
    for number, (_, held) in enumerate(cv.split(X)):
        fold[held] = number
    np.testing.assert_array_equal(result.predictions()["fold"], fold)
    comparable = event[:, None] & (time[:, None] < time) & (fold[:, None] == fold)
    assert result.score.value == pytest.approx((risk[:, None] > risk)[comparable].mean())
