import json
import shlex

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import dfs
from dfs.cli import main
from tests.problems import planted, survival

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
        ("--target label --predict other.csv", "go together"),
        ("--target label --predict absent.csv -o out.csv --json kept", "does not exist"),
        ("--target label --predict kept -o kept", "is an input"),
        ("--target label --groups clip --no-groups", "contradict"),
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


def test_predictions_are_written_for_a_file_without_labels(frame, tmp_path):
    frame = frame[::2].drop(columns=["score", "clip"]).replace({"label": {"high": "=high"}})
    frame[:30].to_csv("train.csv", index=False)
    names = [f"@clip{i}" for i in range(10)]
    frame[30:].drop(columns="label").iloc[:, ::-1].assign(name=names).to_csv("later.csv", index=False)
    done = run(f"train.csv --target label {QUICK} --metric auc --predict later.csv -o out.tsv --jobs 1 --memory 1GB")
    assert done.exit_code == 0, done.output
    found = pd.read_csv("out.tsv", sep="\t")
    model = dfs.evaluate(frame[:30], "label", metric="auc", methods="f-test", sizes=[1, 3], cv=3).model
    assert list(found["id"]) == [f"'{name}" for name in names]
    assert list(found["predicted"]) == [each.replace("=", "'=") for each in model.predict(frame[30:])]
    np.testing.assert_allclose(found[["score_=high", "score_low"]], model.predict_proba(frame[30:]), atol=1e-5)


def test_predictions_are_pooled_as_the_scores_were(frame):
    frame.drop(columns=["label", "score"]).to_csv("later.csv", index=False)
    done = run(f"'my table.csv' --target score --drop label --pool clip {QUICK} --predict later.csv -o out.csv")
    assert done.exit_code == 0, done.output
    found = pd.read_csv("out.csv", index_col="recording")["predicted"]
    assert np.std(found - frame.groupby("clip")["score"].first()) < 0.5
    assert len(found) == 40


def test_survival_with_a_covariate_in_time_order_and_a_test_file(frame, tmp_path):
    X, y, _ = survival(200, 6)
    frame = pd.DataFrame(X).add_prefix("f").assign(days=y["time"], died=1 * y["event"], site=["a", "b"] * 100)
    frame = frame.assign(seen=(np.datetime64("2020-01-01") + np.arange(200)).astype(str), w=1 + np.arange(200) % 2)
    frame[:150].to_csv("train.csv", index=False)
    frame[150:].to_csv("test.csv", index=False)
    roles = "--target days --event died --covariate site --order seen --weights w"
    done = run(f"train.csv --test test.csv {roles} {QUICK} --report a.html --predict test.csv -o out.csv")
    assert "Expect C-index 0." in done.stdout, done.output
    assert "in time order" in done.stdout
    assert "covariates alone" in done.stdout
    assert "train.csv" in (page := (tmp_path / "a.html").read_text(encoding="utf-8"))
    assert "target <code>days</code>" in page
    assert len(pd.read_csv("out.csv")) == 50


def test_no_groups_splits_by_rows(frame):
    options = f"'my table.csv' --target label --drop score {QUICK} --no-baselines"
    assert "with a new clip" in run(options).stdout
    assert "on new rows.\n" in run(f"{options} --no-groups").stdout
