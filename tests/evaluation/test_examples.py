import runpy
import wave
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import dfs
from tests.problems import planted

EXAMPLES = Path(__file__).parents[2] / "examples"
X, SCORE, RELEVANT = planted(60, 8)
NAMES = [f"clip{i}" for i in range(60)]
LABELS = pd.DataFrame({"name": NAMES, "label": np.where(SCORE > 0, "high", "low"), "speaker": np.arange(60) % 3})
SPLIT = np.repeat(["train", "dev", "test"], 20)


def run(example, *arguments):
    main = runpy.run_path(str(EXAMPLES / f"{example}.py"))["main"]
    done = CliRunner().invoke(main, arguments, catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return done.stdout


@pytest.fixture(autouse=True)
def features(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame = pd.DataFrame(X, pd.Index(NAMES, name="name"), [f"mfcc_sma[{j}]_amean" for j in range(8)])
    frame.to_csv("smile.csv", sep=";")
    LABELS.to_csv("labels.csv", index=False)
    return frame


def test_thesis_conflict():
    LABELS.rename(columns={"label": "class"}).assign(score=SCORE, split=SPLIT).to_csv("labels.csv", index=False)
    assert "8 features, as ranked by SLCCA-Rand.\nExpect UAR" in run("thesis_conflict", "smile.csv", "labels.csv")
    assert Path("conflict.html").exists()


def test_thesis_depression():
    LABELS.assign(score=SCORE, recording=np.arange(60) // 2, split=SPLIT).to_csv("labels.csv", index=False)
    assert "RMSE" in run("thesis_depression", "smile.csv", "labels.csv")
    assert "unseen recordings" in Path("depression.html").read_text(encoding="utf-8")


def test_wav_to_report_with_features_in_hand():
    assert "3-fold cross-validation by group" in run("wav_to_report", "clips", "labels.csv", "--features", "smile.csv")


def test_wav_to_report_from_sound():
    pytest.importorskip("opensmile")
    Path("clips").mkdir()
    noise = np.random.default_rng(0).normal(0, 300, (12, 8000))
    for i, name in enumerate(NAMES[:12]):
        with wave.open(f"clips/{name}.wav", "wb") as clip:
            clip.setparams((1, 2, 16_000, 0, "NONE", ""))
            clip.writeframes((noise[i] + 8000 * np.sin(np.arange(8000) * (0.05 + 0.05 * (i % 2)))).astype("<i2"))
    LABELS[:12].rename(columns={"name": "file"}).assign(label=["low", "high"] * 6).to_csv("labels.csv", index=False)
    assert "UAR 100.0%" in run("wav_to_report", "clips", "labels.csv")
    assert 'id="descriptors"' in Path("speech.html").read_text(encoding="utf-8")


def test_gene_table(features):
    features.set_axis([f"gene{j}" for j in range(8)], axis=1).T.rename_axis("gene").to_csv("genes.tsv", sep="\t")
    steady = run("gene_table", "genes.tsv", "labels.csv").splitlines()[-1]
    assert all(f"gene{j}" in steady for j in RELEVANT)


def test_cluster_run(client):
    dfs.ingest(X[:, RELEVANT[:2]], "s.zarr", y=SCORE)
    assert "2 features" in run("cluster_run", "s.zarr", "--folds", "3", "--scheduler", client.scheduler.address)


def test_plot_curves():
    np.savez("table.npz", X=X, y=SCORE, groups=LABELS["speaker"])
    assert "by group" in run("plot_curves", "table.npz", "curves.png")
    assert Path("curves.png").read_bytes().startswith(b"\x89PNG")
