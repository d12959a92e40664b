"""Every selector takes include, exclude and checkpoint."""

import numpy as np
import pytest
import statsmodels.api as sm

import dfs
from dfs.selectors.registry import METHODS, make_selector


def with_a_near_copy():
    """Columns 0 and 2 make the target. Column 1 nearly copies the stronger of them."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((600, 9))
    X[:, 1] = X[:, 0] + 0.05 * X[:, 1]
    return X, 1.5 * X[:, 0] + X[:, 2] + 0.3 * rng.standard_normal(600)


@pytest.mark.parametrize("method", METHODS)
def test_the_others_are_ranked_by_what_they_add_to_the_included(method, tmp_path):
    X, y = with_a_near_copy()
    selector = make_selector(method, n_features_to_select=2, include=[0], exclude=[5], checkpoint=tmp_path).fit(X, y)
    assert selector.ranking_[[0, 2, 5]].tolist() == [1, 2, 9]
    saved = {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*.npz")}
    ranking = selector.ranking_
    np.testing.assert_array_equal(selector.fit(X, y).ranking_, ranking)
    assert saved
    assert {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*.npz")} == saved


def test_the_weighted_partial_f_test_is_that_of_repeated_rows():
    X, y = with_a_near_copy()
    weights = np.arange(600) % 3 + 1
    scores = dfs.FTestSelector(include=[0]).fit(X, y, sample_weight=weights).scores_
    X, y = X.repeat(weights, axis=0), y.repeat(weights)
    expected = [sm.OLS(y, sm.add_constant(X[:, [0, j]])).fit().tvalues[2] ** 2 for j in range(1, 9)]
    np.testing.assert_allclose(scores[1:], expected, rtol=1e-6)


@pytest.mark.parametrize("method", METHODS)
def test_every_column_may_be_included(method):
    assert make_selector(method, include=list(range(9))).fit(*with_a_near_copy()).get_support().all()


@pytest.mark.parametrize("selector", [dfs.CFSSelector(), dfs.MRMRSelector(measure="f")], ids=repr)
def test_a_method_without_weights_says_that_it_ignores_a_files(selector, tmp_path, caplog):
    X, y = with_a_near_copy()
    header = "@relation r\n" + "".join(f"@attribute a{j} numeric\n" for j in range(10)) + "@data\n"
    rows = [",".join(map(str, row)) + f",{{{50 if row[3] * row[9] > 0 else 1}}}" for row in np.column_stack([X, y])]
    (tmp_path / "weighted.arff").write_text(header + "\n".join(rows))
    expected = selector.fit(X, y).ranking_
    np.testing.assert_array_equal(selector.fit(tmp_path / "weighted.arff").ranking_[:9], expected)
    assert "ranks without the table's" in caplog.text
