import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from dfs.numerics.sampling import halves, sample_rows


@given(st.lists(st.integers(1, 60), min_size=2, max_size=6), st.floats(0, 1))
def test_every_class_has_about_its_share_of_distinct_rows(sizes, share):
    rng, sizes = np.random.default_rng(0), np.array(sizes)
    codes = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    count = max(len(sizes), int(share * len(codes)))
    rows = sample_rows(codes, count, rng)
    drawn = np.bincount(codes[rows], minlength=len(sizes))
    assert len(set(rows)) == count
    assert drawn.min() >= 1
    assert np.abs(drawn - count * sizes / len(codes)).max() <= len(sizes)


def test_an_even_sample_of_sorted_rows_keeps_the_rare_class():
    classes = np.repeat([0, 1, 2], [5000, 5000, 4])
    rows = sample_rows(classes, 100, np.random.default_rng(0), even_share=1)
    assert np.bincount(classes[np.unique(rows)]).tolist() == [48, 48, 4]


def test_each_class_is_halved():
    classes = np.repeat([0, 1, 2], [20, 8, 2])
    train, test = halves(classes, None, np.random.default_rng(0))
    assert sorted([*train, *test]) == list(range(30))
    assert np.bincount(classes[test]).tolist() == [10, 4, 1]


def test_groups_are_held_out_whole():
    groups = np.arange(70) % 7
    train, test = halves(np.arange(70) % 2, groups, np.random.default_rng(0))
    assert sorted([len(train), len(test)]) == [30, 40]
    assert not set(groups[train]) & set(groups[test])
