import numpy as np
import pandas as pd
import pytest
from sklearn.feature_selection import f_classif, f_regression

from dfs import DfsError, MRMRSelector
from dfs.engine.session import open_executor
from dfs.ingestion.opening import open_dataset
from tests import naive_reference as naive
from tests.problems import planted

criteria = pytest.mark.parametrize("criterion", ["difference", "quotient"])
targets = pytest.mark.parametrize("classes", [0, 3])


def picks(selector, X, y):
    return np.argsort(selector.fit(X, y).ranking_)[: selector.n_features_].tolist()


def information_picks(bins, target, criterion):
    relevance = [naive.mutual_information(codes, target) for codes in bins]
    return naive.mrmr(relevance, lambda i, j: naive.mutual_information(bins[i], bins[j]), 12, criterion == "quotient")


@criteria
@targets
def test_mutual_information_matches_the_definition(criterion, classes):
    X, y, _ = planted(200, 30, classes=classes)
    bins = [pd.qcut(x, 4, labels=False) for x in X.T]
    expected = information_picks(bins, y if classes else pd.qcut(y, 4, labels=False), criterion)
    assert picks(MRMRSelector(12, criterion=criterion, n_bins=4), X, y) == expected


def test_discrete_columns_keep_their_values_by_default():
    X, y, _ = planted(300, 30, classes=3)
    X = (2 * X).round().astype(np.int8)
    assert picks(MRMRSelector(12), X, y) == information_picks(X.T, y, "difference")


@criteria
@targets
def test_f_and_correlation_match_the_definition(criterion, classes):
    X, y, _ = planted(80, 300, classes=classes)
    X = X.astype(np.float64)
    relevance, redundancy = (f_classif if classes else f_regression)(X, y)[0], abs(np.corrcoef(X.T)).clip(1e-3)
    expected = naive.mrmr(relevance, lambda i, j: redundancy[i, j], 25, criterion == "quotient")
    assert picks(MRMRSelector(25, measure="f", criterion=criterion), X, y) == expected


@targets
def test_f_form_picks_what_mrmr_selection_does(classes):
    mrmr = pytest.importorskip("mrmr")
    X, y, _ = planted(80, 40, classes=classes)
    peer = mrmr.mrmr_classif if classes else mrmr.mrmr_regression
    expected = peer(pd.DataFrame(X, dtype=float), pd.Series(y), 15, n_jobs=1, show_progress=False)
    assert picks(MRMRSelector(15, measure="f"), X, y) == expected


def test_one_pass_serves_many_picks():
    X, y, _ = planted(100, 3000)
    with open_executor() as executor:
        MRMRSelector(100, measure="f").fit_on(executor, open_dataset(X, y))
        assert executor._n_stages < 20


def test_the_size_can_fall_without_a_refit_but_not_pass_the_search():
    X, y, _ = planted(100, 60, classes=2)
    fitted = MRMRSelector(0.5).fit(X, y).set_params(n_features_to_select=5)
    np.testing.assert_array_equal(fitted.get_support(), MRMRSelector(5).fit(X, y).get_support())
    for size in (31, 0.6):
        with pytest.raises(DfsError, match="the fit picked 30"):
            fitted.set_params(n_features_to_select=size).transform(X)


def test_a_search_through_all_usable_columns_serves_any_size():
    X, y, _ = planted(100, 6, classes=2)
    fitted = MRMRSelector(6).fit(np.hstack([X, X]), y)
    assert fitted.set_params(n_features_to_select=12).get_support().all()
