import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dfs import MSKLPDA
from dfs.planning.landmarks import choose_landmarks, client_memory, task_memory


@given(st.lists(st.integers(1, 60), min_size=2, max_size=6), st.floats(0, 1))
def test_every_class_has_about_its_share_of_distinct_landmarks(sizes, share):
    rng, sizes = np.random.default_rng(0), np.array(sizes)
    codes = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    count = max(len(sizes), int(share * len(codes)))
    rows = choose_landmarks(codes, count, rng.permutation(len(codes)))
    drawn = np.bincount(codes[rows], minlength=len(sizes))
    assert len(set(rows)) == count
    assert drawn.min() >= 1
    assert np.abs(drawn - count * sizes / len(codes)).max() <= len(sizes)


@pytest.mark.parametrize("n_rows", [600, 12_000])
def test_memory_stays_within_the_estimates_however_many_rows(n_rows, monkeypatch):
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")
    X = np.random.default_rng(0).standard_normal((n_rows, 10))
    model = MSKLPDA(n_landmarks=600, max_iter=2, tol=1, widths=[1, 2, 4])
    tracemalloc.start()
    model.fit(X, X[:, 0] > 0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak <= client_memory(600, 3) + (task_memory(n_rows, 10, 600, with_sums=True) if n_rows > 600 else 0)
