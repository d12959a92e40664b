import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline

import dfs
from benchmarks import discoveries
from dfs import DfsError, RandomCCASelector
from dfs.selectors.discovery import run, sample
from tests.problems import planted

pytestmark = pytest.mark.filterwarnings("ignore:No feature can be claimed")


def found(X, y, *, fdr=0.01, parameters=None, **row_data):
    selector = RandomCCASelector(fdr=fdr, random_state=0, **parameters or {}).fit(X, y, **row_data)
    return selector.get_support(indices=True).tolist()


def test_lines_and_curves_are_found_and_a_bystander_is_not():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((500, 300))
    X[:, 3] = X[:, 0] + X[:, 1] + 2 * X[:, 3]
    y = X[:, 0] + X[:, 1] + X[:, 2] ** 2 + rng.standard_normal(500)
    selector = RandomCCASelector(fdr=0.01, random_state=0).fit(X, y)
    summary = selector.summary().set_index("column")
    assert sorted(summary.index[:3]) == selector.get_support(indices=True).tolist() == [0, 1, 2]
    assert (summary.selected == (summary.q_given_others <= 0.01)).all()
    assert summary.q_value[3] < 1e-6 < summary.q_given_others[3]
    assert selector.transform(X).shape == (500, 3)


@pytest.mark.parametrize("make", discoveries.STUDIES, ids=lambda make: make.__name__)
def test_each_kind_of_study_gives_mostly_true_discoveries(make):
    study = next(discoveries.draws(make, 1))
    false, power = discoveries.outcome(study, discoveries.select(study, 0.05))
    assert false <= 0.2
    assert power >= 0.5


def test_skewed_noise_seldom_gives_anything():
    rngs = map(np.random.default_rng, range(30))
    assert sum(bool(found(rng.lognormal(size=(80, 100)), rng.lognormal(size=80), fdr=0.1)) for rng in rngs) <= 4


def test_repeated_measures_are_not_independent_evidence():
    rng, subjects = np.random.default_rng(0), np.arange(800) // 20
    X, y = rng.standard_normal((40, 60))[subjects] + rng.standard_normal((800, 60)), subjects % 2
    assert len(found(X, y, fdr=0.1)) > 3
    assert found(X, y, fdr=0.1, groups=subjects) == []
    summary = RandomCCASelector(random_state=0).fit(X, y, groups=subjects).summary(20)
    assert summary.q_value[:20].min() > 0.1
    assert summary.p_value[20:].isna().all()


def test_copies_of_rows_are_not_more_evidence():
    X, y, relevant = planted(100, 300, n_relevant=2)
    rows = np.arange(500) % 100
    assert found(X[rows], y[rows]) == relevant.tolist()
    assert found(X[rows], y[::-1][rows]) == []


def test_rows_that_coincide_by_chance_all_count():
    rng = np.random.default_rng(0)
    X = rng.integers(2, size=(4000, 5))
    assert found(X, rng.random(4000) < 0.4 + 0.1 * X[:, 2]) == [2]


def test_few_groups_are_named_as_the_cause():
    X, y, _ = planted(90, 20, noise=3)
    with pytest.warns(UserWarning, match="only 3 groups.*covariates"):
        assert RandomCCASelector(fdr=0.1).fit(X, y, groups=np.arange(90) % 3).n_features_ == 0
    with pytest.raises(DfsError, match="at least 7 independent groups, but there are 4"):
        found(X, np.arange(90) % 2, groups=np.arange(90) % 4)


def test_weights_are_not_more_evidence():
    rng = np.random.default_rng(0)
    X, y = rng.standard_normal((300, 100)), np.arange(300) < 30
    assert found(X, y, fdr=0.1, sample_weight=np.where(y, 900, 100)) == []
    X[y, 4] += 2
    assert found(X, y, sample_weight=np.where(y, 900, 100)) == [4]


def test_noise_selects_nothing_says_so_and_stops_a_pipeline():
    X, y = np.random.default_rng(1).standard_normal((100, 30)), np.random.default_rng(3).standard_normal(100)
    selector = RandomCCASelector(fdr=0.05)
    with pytest.warns(UserWarning, match="No feature can be claimed at a false discovery rate of 0.05"):
        selector.fit(X, y)
    assert (selector.n_features_, selector.own_size_, selector.get_support().any()) == (0, 0, False)
    with pytest.raises(DfsError, match="No feature can be claimed"):
        make_pipeline(selector, LinearRegression()).fit(X, y)


def test_included_features_are_kept_and_a_group_is_one_discovery():
    X, y, (a, b, c) = planted(300, 40)
    labels = np.arange(40) // 2
    assert found(X, y, parameters={"include": [a], "exclude": [b]}) == [a, c]
    assert (
        found(X, y, parameters={"keep_together": labels}) == np.flatnonzero(np.isin(labels, labels[[a, b, c]])).tolist()
    )


def test_a_category_of_two_levels_is_tested_as_its_indicator_is():
    rng = np.random.default_rng(0)
    numbers = pd.DataFrame({"treated": rng.integers(2, size=400), "age": rng.standard_normal(400)})
    y = 0.8 * numbers.treated + numbers.age + rng.standard_normal(400)
    text = numbers.assign(treated=np.where(numbers.treated, "yes", "no"))
    expected, summary = (RandomCCASelector(fdr=0.01, random_state=0).fit_summary(X, y) for X in (numbers, text))
    assert summary.selected.all()
    np.testing.assert_allclose(np.log(summary.q_given_others), np.log(expected.q_given_others), rtol=1e-4)


def test_an_exact_fit_ends_the_search():
    X, y, relevant = planted(200, 300, noise=0)
    assert found(X, y) == relevant.tolist()
    assert found(X, X[:, 7] > 0) == [7]


def test_scans_find_what_the_ranking_did_not_offer(monkeypatch):
    monkeypatch.setattr(run, "_NEWCOMERS", 3)
    monkeypatch.setattr(run, "_MOST_HELD", 0)
    X, y, relevant = planted(400, 200, n_relevant=8)
    assert found(X, y) == relevant.tolist()


def test_a_tall_table_is_sampled_and_keeps_its_rare_cases(monkeypatch):
    monkeypatch.setattr(sample, "MOST_ROWS", 300)
    X, y = np.random.default_rng(0).standard_normal((5000, 150)), np.arange(5000) % 100 == 0
    X[y, 9] += 1.5
    X[:, 10] = X[:, 9] + 0.7 * X[:, 10]
    summary = RandomCCASelector(fdr=0.01, random_state=0).fit_summary(X, y)
    assert summary[summary.selected][["feature", "stand_ins"]].to_numpy().tolist() == [["x9", ("x10",)]]


@pytest.mark.parametrize("groups", [None, np.arange(30_000) // 2], ids=["independent", "grouped"])
def test_the_leading_features_are_held_within_memory_or_refused(groups):
    rng = np.random.default_rng(0)
    X = rng.lognormal(0, 0.5, (30_000, 128)).astype(np.float32)  # skewed, so each column has all three terms
    y = X[:, 7] + rng.standard_normal(30_000)
    with pytest.raises(DfsError, match=r"fdr, which holds 30,000 rows .* 171 MB, but .* 160 MB.* Raise `memory`"):
        RandomCCASelector(fdr=0.01, memory="160MB", random_state=0).fit(X, y, groups)
    tracemalloc.start()
    try:
        summary = RandomCCASelector(fdr=0.01, memory="175MB", n_jobs=1, random_state=0).fit_summary(X, y, groups=groups)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert summary.column[summary.selected].tolist() == [7]
    assert peak < 175e6


def test_container_cluster_and_checkpoint_change_nothing(tmp_path, client):
    X, _, _ = planted(300, 700)
    X *= np.random.default_rng(1).random(X.shape) < 0.2
    y = X[:, [5, 600]].sum(axis=1) + 0.3 * np.random.default_rng(2).standard_normal(300)
    dfs.ingest(X, store := tmp_path / "X.zarr", y=y)
    expected = RandomCCASelector(fdr=0.01, random_state=0).fit(X, y).summary().head(2)
    assert sorted(expected.column) == [5, 600]
    saving = {"checkpoint": tmp_path / "saved"}
    for table, parameters in ((sparse.csr_array(X), {}), (store, {"scheduler": client}), (X, saving), (X, saving)):
        summary = RandomCCASelector(fdr=0.01, random_state=0, **parameters).fit(table, y).summary()
        pd.testing.assert_frame_equal(summary[summary.selected], expected, rtol=1e-3)


@pytest.mark.parametrize("fdr", [0, 1, 10, -0.1, "0.1", True, float("nan")])
def test_a_rate_is_a_share(fdr):
    with pytest.raises(DfsError, match="above 0 and below 1"):
        found(*planted(30, 5)[:2], fdr=fdr)


@pytest.mark.parametrize("size", [3, "auto"])
def test_a_rate_and_a_size_exclude_each_other(size):
    with pytest.raises(DfsError, match="Give one"):
        RandomCCASelector(size, fdr=0.1).fit(*planted(30, 5)[:2])
