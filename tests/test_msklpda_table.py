import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import dfs

main = runpy.run_path(str(Path(__file__).parents[1] / "examples" / "msklpda_table.py"))["main"]


@pytest.fixture
def corpus():
    y, groups = np.arange(48) % 3, np.arange(48) // 12
    return np.random.default_rng(0).standard_normal((48, 6)) + 6 * np.eye(3, 6)[y], y, groups


def test_a_store_a_file_and_an_archive_give_the_same_table(corpus, tmp_path):
    X, y, groups = corpus
    np.savez(tmp_path / "a.npz", X=X, y=y, groups=groups)
    dfs.ingest(X, tmp_path / "a.zarr", y=y, groups=groups)
    pd.DataFrame(X).add_prefix("f").assign(emotion=y, speaker=groups).to_csv(tmp_path / "a.csv", index=False)
    inputs = {"a.npz": [], "a.zarr": [], "a.csv": ["--target", "emotion", "--groups", "speaker"]}
    (table,) = {
        CliRunner().invoke(main, [str(tmp_path / name), "--folds", "2", *more]).stdout for name, more in inputs.items()
    }
    rows = {line.split("|")[1].strip(): float(line.split("|")[2]) for line in table.splitlines()[2:]}
    assert {name.split()[0] for name in rows} == {"PCA", "LDA", "LFDA", "kNN", "RR", "SVM", "MS-KFDA", "MS-KLPDA"}
    assert min(rows.values()) > 90


def test_a_continuous_target_is_refused(corpus, tmp_path):
    np.savez(tmp_path / "a.npz", X=corpus[0], y=corpus[0][:, 0])
    result = CliRunner().invoke(main, [str(tmp_path / "a.npz")])
    assert result.exit_code == 1
    assert "needs a target of classes" in result.stderr
