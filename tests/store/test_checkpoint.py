import stat

import numpy as np
import pytest

import dfs
from tests.problems import planted


@pytest.fixture(params=["RandomCCASelector", "SLCCASelector"])
def fit(request, tmp_path):
    def fit(X, y, checkpoint=tmp_path, sample_weight=None, **parameters):
        selector = getattr(dfs, request.param)(checkpoint=checkpoint, **{"random_state": 0, **parameters})
        return selector.fit(X, y, sample_weight=sample_weight).scores_

    return fit


@pytest.mark.parametrize("shape", [(40, 5000), (4500, 20)])
def test_lost_and_damaged_results_are_recomputed_and_the_rest_reused(fit, tmp_path, shape):
    X, y, _ = planted(*shape)
    expected = fit(X, y, checkpoint=None)
    np.testing.assert_array_equal(fit(X, y), expected)
    first, *whole, last = sorted(tmp_path.rglob("*.npz"))
    for path in whole:
        with np.load(path, allow_pickle=False) as arrays:
            assert all(arrays[name].dtype.kind in "biufU" for name in arrays)
    flipped = bytearray(first.read_bytes())
    flipped[200] ^= 1
    first.write_bytes(flipped)
    last.write_bytes(last.read_bytes()[:100])
    written = [path.stat().st_mtime_ns for path in whole]
    np.testing.assert_array_equal(fit(X, y), expected)
    assert [path.stat().st_mtime_ns for path in whole] == written


def test_other_data_or_settings_never_share_a_checkpoint(fit, tmp_path):
    X, y, _ = planted(40, 50)
    edited, swapped = X.copy(), X.copy()
    edited[37, 7] += 0.5
    swapped[[35, 39], 3] = X[[39, 35], 3]  # the column's mean and spread stay as they were
    runs = [(X, y, {}), (edited, y, {}), (swapped, y, {}), (X, y[::-1], {})]
    runs += [(X, y, other) for other in ({"random_state": 1}, {"exclude": [0]}, {"sample_weight": np.arange(1, 41)})]
    for count, (features, target, settings) in enumerate(runs, 1):
        np.testing.assert_array_equal(fit(features, target, **settings), fit(features, target, None, **settings))
        assert len(list(tmp_path.iterdir())) == count
    fit(X, y, n_features_to_select=3, random_state=None)
    assert len(list(tmp_path.iterdir())) == len(runs)


def test_an_unwritable_folder_is_named(fit, tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(dfs.DfsError, match=r"Cannot write .*file"):
        fit(*planted(20, 5)[:2], checkpoint=tmp_path / "file")


def test_only_its_owner_can_read_a_checkpoint(fit, tmp_path):
    fit(*planted(20, 5)[:2])
    assert [stat.S_IMODE(run.stat().st_mode) for run in tmp_path.iterdir()] == [0o700]
