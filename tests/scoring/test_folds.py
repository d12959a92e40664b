import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from dfs.ingestion.targets import encode_target
from dfs.scoring.folds import make_folds, subsample


@given(st.integers(4, 60), st.sampled_from([None, 2, 7, 30]), st.booleans(), st.integers(2, 6))
def test_folds_partition_the_rows_and_keep_groups_whole(n, n_groups, has_classes, n_folds):
    rng, rows = np.random.default_rng(n), np.arange(1, n)
    target = encode_target(np.arange(n) % 3 if has_classes else rng.random(n))
    groups = n_groups and rng.integers(n_groups, size=n).astype(str)
    folds = make_folds(target, groups, rows, n_folds, seed=0)
    assert sorted(np.concatenate([fold.held for fold in folds])) == list(rows)
    for train, held in folds:
        assert sorted([*train, *held]) == list(rows)
        assert groups is None or not set(groups[train]) & set(groups[held])


def test_classes_are_spread_evenly_and_a_sample_keeps_rare_ones():
    target, rows = encode_target(np.repeat([0, 1, 2], [900, 95, 5])), np.arange(1000)
    for fold in make_folds(target, None, rows, 5, seed=0):
        assert list(np.bincount(target.values[fold.held])) == [180, 19, 1]
    assert list(np.bincount(target.values[subsample(target, rows, 100, seed=0)])) == [86, 10, 4]
