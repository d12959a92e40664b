import json
import shlex

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import dfs
from dfs.cli import main
from tests.problems import planted

QUICK = "--method f-test --sizes 1,3 --folds 3"


@pytest.fixture
def frame(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X, score, _ = planted(40, 8)
    clips = np.repeat(np.arange(40), 2)
    frame = pd.DataFrame(X[clips]).add_prefix("f").assign(score=score[clips], clip=[f"c{i}" for i in clips])
    frame = frame.assign(label=np.where(frame["score"] > 0, "high", "low"))
    frame.to_csv("my table.csv", index=False)
    return frame


def run(arguments):
    return CliRunner().invoke(main, ["evaluate", *shlex.split(arguments)], catch_exceptions=False)


def test_a_file_gives_the_apis_figures_and_a_command_that_repeats_them(frame, tmp_path):
    columns = "--target label --rank-by score --pool clip --task classification"
    private = "--storage-option secret=hunter2"
    done = run(f"'my table.csv' {columns} {QUICK} --method slcca --set n_iterations=2 {private} --json a --report b")
    assert done.stdout.startswith("Recommended: "), done.output
    text = (tmp_path / "a").read_text()
    found = json.loads(text)
    expected = dfs.evaluate(frame, "label", rank_by="score", recordings="clip", methods="f-test", sizes=[1, 3], cv=3)
    assert found["score"] == expected.to_dict()["score"]
    assert found["counts"] == {"rows": 80, "features": 8, "groups": 40, "recordings": 40}
    assert "n_iterations=2," in found["settings"]["methods"]["slcca"]
    assert "hunter2" not in text + (tmp_path / "b").read_text(encoding="utf-8")
    (tmp_path / "a").unlink()
    run(found["settings"]["command"].removeprefix("dfs evaluate"))
    assert json.loads((tmp_path / "a").read_text()) == found


def test_a_store_with_dev_and_test_files(frame, tmp_path):
    dfs.ingest(frame[:40], "train.zarr", ["label", "score"], drop="clip")
    frame[40:60].drop(columns="clip").to_csv("dev.csv", index=False)
    frame[60:].drop(columns=["clip", "score"]).to_csv("test.csv", index=False)
    done = run(f"train.zarr --target label --rank-by score --dev dev.csv --test test.csv --refit {QUICK} --json a")
    assert "refitting on train plus development" in done.stdout, done.output
    assert np.sum(json.loads((tmp_path / "a").read_text())["methods"]["f-test"]["confusion"]) == 20


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--target label --report 'my table.csv'", "is an input"),
        ("--target label --json 'my table.csv/results.json'", "Cannot write"),
        ("--target label --json a --report ./a", "same file"),
        ("--target label --sizes 1,x", "whole numbers"),
        ("--target label --set depth=2 --report kept", "'depth'"),
        ("--rank-by score --report kept", "--target"),
        ("--target label --metric rmse --report kept", "'uar'"),
    ],
)
def test_a_mistake_gives_one_message_and_spoils_no_output(frame, tmp_path, arguments, message):
    (tmp_path / "kept").write_text("earlier")
    done = run(f"'my table.csv' {arguments}")
    assert done.exit_code != 0
    assert message in done.stderr
    assert (tmp_path / "kept").read_text() == "earlier"
