import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dfs import CFSSelector
from tests import naive_reference as naive
from tests.problems import planted


def assert_selects(expected, X, y, **parameters):
    subset, merit, extended = expected
    for locally_predictive, columns in ((False, subset), (True, extended)):
        fitted = CFSSelector(locally_predictive=locally_predictive, **parameters).fit(X, y)
        assert fitted.get_support(indices=True).tolist() == sorted(columns)
        assert fitted.merit_ == pytest.approx(merit, rel=1e-6)


@settings(max_examples=10)
@given(st.integers(0, 2**16), st.booleans())
def test_quantities_match_the_definition(seed, standardize):
    X, y, _ = planted(60, 14, seed, n_relevant=5)
    X = (X + X[:, ::-1] / 2 + np.roll(X, 1, axis=1) / 3) * np.linspace(0.5, 3, 14)
    relevance = [naive.correlation(x, y) for x in X.T]
    weights = np.ones(14) if standardize else X.std(axis=0)
    expected = naive.cfs(relevance, lambda i, j: naive.correlation(X[:, i], X[:, j]), weights)
    assert_selects(expected, X, y, standardize=standardize)


@pytest.mark.parametrize("seed", range(4))
def test_classes_match_the_definition(seed):
    rng = np.random.default_rng(seed)
    y = rng.integers(3, size=150)
    X = (rng.standard_normal((3, 12))[y] + rng.standard_normal((150, 12))).round(1)
    bins = [np.digitize(x, naive.mdl_thresholds(x, y)[0]) for x in X.T]
    relevance = [naive.symmetrical_uncertainty(codes, y) for codes in bins]
    expected = naive.cfs(relevance, lambda i, j: naive.symmetrical_uncertainty(bins[i], bins[j]) or 1, np.ones(12))
    assert_selects(expected, X, y)


@pytest.mark.parametrize("name", ["lsvt", "pd_speech", "madelon", "meltingpoint", "nirsoil", "warpAR10P"])
def test_selects_what_weka_does(name, data_folder):
    weka = json.loads((data_folder / "weka_cfs.json").read_text())[name]
    data = np.load(data_folder / "sets" / f"{name}.npz")
    fitted = CFSSelector(standardize=False).fit(data["X"], data["y"])
    assert fitted.get_support(indices=True).tolist() == weka["columns"]
    assert round(fitted.merit_, 3) == weka["merit"]


@pytest.mark.parametrize("classes", [0, 2])
def test_as_in_weka_copies_are_candidates_but_constants_are_never_selected(classes):
    X, y, _ = planted(200, 8, classes=classes)
    X = np.column_stack([np.full(200, 0.1), np.full(200, np.nan), X, X]) * 1000
    fitted = CFSSelector(standardize=False).fit(X, y)
    assert fitted.status_.tolist() == ["constant"] * 2 + ["ranked"] * 16
    assert not fitted.get_support()[:2].any()


@pytest.mark.parametrize("standardize", [True, False])
def test_without_a_relevant_column_the_first_usable_one_stands_in(standardize):
    X = np.column_stack([np.zeros(40), np.arange(40), np.arange(40) // 2])
    fitted = CFSSelector(standardize=standardize).fit(X, np.arange(40) % 2)
    assert (fitted.get_support(indices=True).tolist(), fitted.merit_) == ([1], 0)
