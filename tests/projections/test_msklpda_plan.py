import tracemalloc

import numpy as np
import pytest

from dfs import MSKLPDA
from dfs.projections.msklpda.plan import client_memory, task_memory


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
