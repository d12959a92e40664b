import numpy as np
import pytest

from dfs import FTestSelector, SLCCASelector
from dfs.ingestion.opening import open_dataset
from tests.problems import planted, survival


@pytest.mark.parametrize(("shape", "classes"), [((200, 60), 0), ((300, 60), 2), ((150, 3000), 0), ((22_000, 8), 0)])
def test_auto_keeps_the_planted_features_and_little_else(shape, classes):
    X, y, relevant = planted(*shape, classes=classes)
    kept = FTestSelector("auto").fit(X, y).get_support(indices=True)
    assert set(relevant) <= set(kept)
    assert len(kept) <= 5


def test_auto_does_not_reward_recognising_groups():
    rng, groups = np.random.default_rng(0), np.repeat(np.arange(40), 6)
    y = rng.standard_normal(40)[groups]
    X = rng.standard_normal((40, 60))[groups] + 0.1 * rng.standard_normal((240, 60))
    X[:, 0] = y + 0.5 * rng.standard_normal(240)
    assert FTestSelector("auto").fit(X, y, groups).n_features_ <= 2
    assert FTestSelector("auto").fit(X, y).n_features_ >= 15


def test_auto_does_not_reward_remembering_repeated_rows():
    X, y, _ = planted(80, 300, n_relevant=1, noise=1)
    assert FTestSelector("auto").fit(np.tile(X, (3, 1)), np.tile(y, 3)).n_features_ == 1


def test_auto_follows_the_weights():
    X = np.random.default_rng(0).standard_normal((400, 10))
    simple = np.arange(400) < 200
    y = np.where(simple, 3 * X[:, 0], X[:, 1:7].sum(axis=1))
    y += 0.3 * np.random.default_rng(1).standard_normal(400)
    sizes = [SLCCASelector("auto").fit(X, y, sample_weight=np.where(m, 1e4, 1)).n_features_ for m in (simple, ~simple)]
    assert sizes == [1, 7]


def test_folds_have_checkpoints_of_their_own_and_a_cluster_agrees(tmp_path, client):
    X, y, _ = planted(80, 12)
    SLCCASelector(3, checkpoint=tmp_path / "fixed", random_state=0).fit(X, y)
    local = SLCCASelector("auto", checkpoint=tmp_path / "auto", random_state=0).fit(X, y)
    assert len(list((tmp_path / "auto").iterdir())) == 6 * len(list((tmp_path / "fixed").iterdir()))
    assert SLCCASelector("auto", scheduler=client, random_state=0).fit(X, y).n_features_ == local.n_features_ == 3


@pytest.mark.parametrize(("y", "groups"), [([0, 1], None), ([0, 1, 1], None), ([0, 1, 0, 1], list("aaaa"))])
def test_tiny_data_still_gets_a_size(y, groups):
    X = np.random.default_rng(0).standard_normal((len(y), 6))
    assert 1 <= FTestSelector("auto").fit(X, y, groups).n_features_ <= 6


def test_a_tall_table_with_a_rare_class_uses_every_fold(tmp_path):
    X, y, _ = planted(22_000, 4)
    for name, cut in (("even", 0.5), ("rare", 0.999)):
        SLCCASelector("auto", checkpoint=tmp_path / name).fit(X, y > np.quantile(y, cut))
    assert [len(list((tmp_path / name).iterdir())) for name in ("even", "rare")] == [2, 6]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("task", ["classification", "regression"])
def test_auto_says_when_nothing_beats_chance(task, seed, caplog):
    X, y, _ = planted(80, 30, seed, classes=2)
    FTestSelector("auto", task=task).fit(X, y)
    assert "chance" not in caplog.text
    FTestSelector("auto", task=task).fit(X, np.random.default_rng(seed).permutation(y))
    assert "No number of features clearly beats chance" in caplog.text


def test_auto_follows_survival():
    X, y, relevant = survival(200, 40, seed=1)
    kept = FTestSelector("auto").fit(X, y).get_support(indices=True)
    assert set(relevant) <= set(kept)
    assert len(kept) <= 5


def test_auto_counts_only_what_adds_to_the_covariates(caplog):
    X, y, _ = planted(150, 20, n_relevant=1)
    age = np.random.default_rng(1).standard_normal(150)
    assert FTestSelector("auto").fit(X, y + age, covariates=age).n_features_ == 1
    assert "covariates alone" not in caplog.text
    FTestSelector("auto").fit(X, age + 0.3 * y[::-1], covariates=age)
    assert "beats the covariates alone" in caplog.text


def test_auto_counts_groups_of_columns():
    X, _, _ = planted(150, 24)
    kept = (
        FTestSelector("auto", keep_together=np.arange(24) // 3).fit(X, X[:, 6:12].sum(axis=1)).get_support(indices=True)
    )
    assert list(kept) == list(range(6, 12))


def test_auto_does_not_reward_recognising_neighbours_in_time(caplog):
    rng = np.random.default_rng(0)
    X, y = rng.standard_normal((300, 40)).cumsum(axis=0), np.arange(300) // 10 % 2
    FTestSelector("auto").fit(X, y)
    assert "chance" not in caplog.text
    FTestSelector("auto").fit(open_dataset(X, y, order=np.arange(300)))
    assert "clearly beats chance" in caplog.text
