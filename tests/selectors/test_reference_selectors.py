"""What CFS, mRMR and RSFS all promise: scikit-learn's conventions, the input rules, and invariance."""

import dask.array as da
import numpy as np
import pytest
import scipy.sparse as sp
import zarr
from sklearn.base import clone
from sklearn.utils.estimator_checks import parametrize_with_checks

from dfs import CFSSelector, DfsError, MRMRSelector, RSFSSelector
from tests.problems import planted

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

SELECTORS = [CFSSelector(), MRMRSelector(8), MRMRSelector(8, measure="f"), RSFSSelector(max_rounds=1, random_state=0)]
each_selector = pytest.mark.parametrize("selector", SELECTORS, ids=repr)
each_target = pytest.mark.parametrize("classes", [0, 3])


def scores(selector, X, y, **parameters):
    return clone(selector).set_params(**parameters).fit(X, y).scores_


def ranking(selector, X, y):
    return clone(selector).fit(X, y).ranking_


@parametrize_with_checks(
    [CFSSelector(), CFSSelector(standardize=False), MRMRSelector(), MRMRSelector(measure="f"), RSFSSelector()]
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@each_selector
@pytest.mark.parametrize(("shape", "classes"), [((60, 4200), 0), ((60, 4200), 2), ((4300, 9), 3)])
def test_container_and_workers_leave_the_scores_unchanged(selector, shape, classes, client, tmp_path):
    X, y, _ = planted(*shape, classes=classes)
    X[3, 5] = np.nan
    expected = scores(selector, X, y)
    zarr.create_array(tmp_path / "X", data=X, chunks=(512, 512))
    lazy = da.from_array(X, (shape[0] // 3, shape[1] // 2))
    for container, scheduler in [(sp.csr_array(X), None), (lazy, None), (lazy, client), (tmp_path / "X", client)]:
        np.testing.assert_array_equal(scores(selector, container, y, scheduler=scheduler), expected)


@each_selector
@each_target
def test_units_offsets_and_class_names_leave_the_ranking_unchanged(selector, classes):
    X, y, _ = planted(120, 30, classes=classes)
    rng = np.random.default_rng(0)
    rescaled = (X + rng.choice([0, -7, 1e5], 30)) * rng.choice([1e13, 1e-8, 3.7], 30)
    renamed = np.array(["joy", "anger", "fear"])[y] if classes else 5 + 1000 * y
    np.testing.assert_array_equal(ranking(selector, rescaled, renamed), ranking(selector, X, y))


@each_selector
@each_target
def test_missing_values_count_as_the_mean(selector, classes):
    X, y, _ = planted(120, 20, classes=classes)
    X = np.where(np.random.default_rng(0).random(X.shape) < 0.1, np.nan, X.astype(np.float64))
    filled = np.where(np.isnan(X), np.nanmean(X, axis=0), X)
    np.testing.assert_array_equal(ranking(selector, X, y), ranking(selector, filled, y))


@each_selector
@each_target
def test_the_target_comes_first_and_unusable_columns_last(selector, classes):
    X, y, _ = planted(100, 12, classes=classes)
    X = np.column_stack([np.full(100, 0.1), np.full(100, np.nan), X, y, 3 - 2 * y])
    assert ranking(selector, X, y)[[14, 15, 0, 1]].tolist() == [1, 14, 15, 16]


@each_selector
def test_several_targets_are_ranked_against_jointly(selector):
    X, _, _ = planted(300, 20)
    Y = X[:, [4, 9]] + np.random.default_rng(1).standard_normal((300, 2)) / 3
    assert set(ranking(selector, X, Y)[[4, 9]]) == {1, 2}


@each_selector
def test_a_run_resumes_from_part_of_a_checkpoint(selector, tmp_path):
    X, y, _ = planted(100, 40, classes=3)
    expected = scores(selector, X, y, checkpoint=tmp_path)
    saved = sorted(tmp_path.rglob("*.np[yz]"))
    assert len(saved) > 1
    for path in saved[::2]:
        path.unlink()
    np.testing.assert_array_equal(scores(selector, X, y, checkpoint=tmp_path), expected)


@pytest.mark.parametrize("selector", SELECTORS[:2], ids=repr)
def test_little_memory_narrows_the_blocks_but_keeps_the_result(selector):
    X, y, _ = planted(500, 100, classes=3)
    assert clone(selector).set_params(memory="85MB").dry_run(X, y) != selector.dry_run(X, y)
    np.testing.assert_array_equal(scores(selector, X, y, memory="85MB"), scores(selector, X, y))


@pytest.mark.parametrize(
    ("shape", "message"), [((2_000_000, 2), "Binning a column of 2,000,000 rows"), ((1000, 10**6), "binned table")]
)
def test_binning_says_its_limit_before_reading(shape, message):
    X, y = zarr.full(shape, np.inf, chunks=(512, 512)), np.arange(shape[0]) % 2  # reading it is another error
    with pytest.raises(DfsError, match=message):
        CFSSelector(memory=10**8).fit(X, y)


@pytest.mark.parametrize(
    ("make", "name", "value"),
    [
        (CFSSelector, "standardize", "no"),
        (MRMRSelector, "measure", "entropy"),
        (MRMRSelector, "criterion", "sum"),
        (MRMRSelector, "n_bins", 1),
        (MRMRSelector, "n_bins", 500),
        (RSFSSelector, "subset_size", 5000),
        (RSFSSelector, "percentile", 100),
        (RSFSSelector, "max_rounds", 0),
    ],
)
def test_bad_parameters_are_named(make, name, value):
    with pytest.raises(DfsError, match=f"{name} is"):
        make(**{name: value}).fit(*planted(20, 5)[:2])
