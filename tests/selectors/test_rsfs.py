import numpy as np
import pytest
from scipy.stats import norm

from dfs import RSFSSelector
from tests.problems import planted


@pytest.mark.parametrize("classes", [0, 3])
def test_planted_features_beat_the_dummies_and_the_run_settles(classes):
    X, y, relevant = planted(300, 60, classes=classes)
    fitted = RSFSSelector(max_rounds=10, random_state=0).fit(X, y)
    assert set(fitted.ranking_[relevant]) == {1, 2, 3}
    assert 3 <= fitted.n_features_ <= 6
    np.testing.assert_array_equal(fitted.get_support(), fitted.scores_ > fitted.threshold_)
    assert fitted.n_rounds_ < fitted.max_rounds


def test_a_tall_table_sorted_by_class_is_sampled_across_its_classes():
    X, y, relevant = planted(9000, 9, classes=2)
    order = np.argsort(y)
    assert set(RSFSSelector(max_rounds=1, random_state=0).fit(X[order], y[order]).ranking_[relevant]) == {1, 2, 3}


def test_tied_neighbours_do_not_favour_the_class_that_comes_first():
    rng = np.random.default_rng(0)
    y = np.arange(400) // 200
    X = rng.random((400, 9)) < 0.5
    X[:, 4] = rng.random(400) < 0.2 + 0.6 * y
    fitted = RSFSSelector(subset_size=1, random_state=0).fit(X, y)
    assert fitted.scores_[4] > 0.15  # its recall is near 0.75, and that of the others 0.5


def test_the_run_goes_on_until_chance_is_a_small_part_of_the_credits():
    X, y, _ = planted(60, 100, classes=2)
    fitted = RSFSSelector(max_rounds=50, random_state=0).fit(X, y)
    shorter = RSFSSelector(max_rounds=fitted.n_rounds_ - 1, random_state=0).fit(X, y)
    shares = [(run.threshold_ / norm.ppf(0.99)) ** 2 / run.scores_.var() for run in (fitted, shorter)]
    assert shares[0] <= 0.05 < shares[1]


def test_groups_keep_a_speakers_fingerprint_from_scoring():
    rng = np.random.default_rng(0)
    speakers = np.arange(400) // 20
    y = speakers % 2
    X = rng.standard_normal((400, 6))
    X[:, 0], X[:, 1] = speakers + X[:, 0] / 100, 1.5 * y + X[:, 1]
    selector = RSFSSelector(subset_size=1, max_rounds=2, random_state=0)
    assert selector.fit(X, y).ranking_[0] == 1
    assert selector.fit(X, y, groups=speakers.astype(str)).ranking_[[0, 1]].tolist() == [6, 1]


def test_the_seed_decides_the_draws():
    X, y, _ = planted(60, 30, classes=2)
    first, again, other = (RSFSSelector(max_rounds=1, random_state=seed).fit(X, y).scores_ for seed in (1, 1, 2))
    assert (first == again).all()
    assert (first != other).any()
