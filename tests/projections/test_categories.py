import numpy as np
import pandas as pd
import pytest

import dfs


@pytest.mark.parametrize("make", [dfs.LFDA, lambda: dfs.MSKLPDA(random_state=0)])
def test_categories_are_indicators_and_an_identifier_plays_no_part(make):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"a": rng.normal(size=60), "b": rng.normal(size=60), "site": rng.choice(list("pqr"), 60)})
    y, plain = np.arange(60) // 20, pd.get_dummies(frame, dtype=float)
    fitted = make().fit(frame.assign(row=range(60)), y)
    found = fitted.transform(frame[:2].assign(row=[900, 5]))
    np.testing.assert_allclose(
        np.abs(found), np.abs(make().fit(plain.assign(row=0), y).transform(plain[:2].assign(row=0))), 1e-4
    )
    assert fitted.n_features_in_ == 4
