import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn.base import clone, is_classifier
from sklearn.linear_model import Ridge
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import dfs
from tests.problems import planted

QUICK = {"methods": "f-test", "baselines": False, "sizes": [1, 3], "cv": 3}
X, SCORE, RELEVANT = planted(150, 12)
Y = np.where(SCORE > 0.5, "yes", "no")
FRAME = pd.DataFrame(X).add_prefix("f")


@pytest.fixture(scope="module")
def result():
    return dfs.evaluate(FRAME[:100].assign(label=Y[:100]), "label", test=FRAME[100:].assign(label=Y[100:]), **QUICK)


def test_the_model_is_the_one_that_was_tested_and_needs_only_its_columns(result, tmp_path):
    expected, later = result.predictions(), FRAME[100:]
    selected = later[sorted(result.features()["feature"], reverse=True)]
    selected.to_csv(tmp_path / "later.csv", index=False)
    others_lost = np.where(np.isin(np.arange(12), RELEVANT), X[100:], np.nan)
    for table in (
        later,
        selected,
        pl.from_pandas(selected),
        tmp_path / "later.csv",
        others_lost,
        sparse.csr_array(X[100:]),
    ):
        assert list(result.model.predict(table)) == list(expected["predicted"])
        np.testing.assert_allclose(result.model.predict_proba(table), expected[["score_no", "score_yes"]], atol=1e-5)
    assert list(result.model.predict(selected[:1])) == [expected["predicted"][0]]


def test_the_model_learns_from_all_training_rows():
    tall, y, relevant = planted(26_000, 4)
    model = dfs.evaluate(tall, y, learner=Ridge(), **QUICK | {"cv": 2, "sizes": [3]}).model
    oracle = make_pipeline(StandardScaler(), Ridge()).fit(tall[:, relevant].astype(float), y)
    np.testing.assert_allclose(model.predict(tall[:50]), oracle.predict(tall[:50, relevant]), atol=1e-5)
    by_name = pd.DataFrame(tall[:50]).add_prefix("x").iloc[:, relevant]
    np.testing.assert_array_equal(model.predict(by_name), model.predict(tall[:50]))


def test_the_model_is_an_ordinary_estimator(result):
    assert is_classifier(result.model)
    assert list(result.model.classes_) == ["no", "yes"]
    refitted = clone(result.model).fit(FRAME[:100], Y[:100])
    np.testing.assert_allclose(refitted.predict_proba(FRAME), result.model.predict_proba(FRAME), atol=1e-6)
    assert cross_val_score(result.model, FRAME, Y, cv=3, scoring="roc_auc", error_score="raise").min() > 0.9


def test_a_model_from_a_cluster_predicts_in_a_fresh_process_without_one(client, tmp_path):
    model = dfs.evaluate(X, Y, scheduler=client, **QUICK).model
    (tmp_path / "model").write_bytes(pickle.dumps((model, X)))
    script = "import pickle, sys; m, X = pickle.load(open(sys.argv[1], 'rb'))\n"
    script += "print(*m.predict(X), 'distributed' in sys.modules)"
    done = subprocess.run(
        [sys.executable, "-c", script, tmp_path / "model"], capture_output=True, text=True, check=True
    )
    assert done.stdout.split() == [*model.predict(X), "False"]


def test_covariates_and_categories_are_read_as_in_training():
    sites, kinds = (
        np.array(["east", "north", "west"])[np.arange(150) % 3],
        np.array(["a", "b"])[np.arange(150) // 3 % 2],
    )
    frame = FRAME.assign(site=sites, kind=kinds)
    y = SCORE + 5 * (sites == "west") + 4 * (kinds == "b")
    model = dfs.evaluate(frame, y, covariates="site", **QUICK | {"sizes": [4]}).model
    expected, some = model.predict(frame), (sites == "west") & (kinds == "b")
    assert np.std(expected - y) < 0.4
    np.testing.assert_allclose(model.predict(frame[some]), expected[some])
    np.testing.assert_allclose(model.predict(frame.drop(columns="site"), covariates=sites), expected)
    assert np.isfinite(model.predict(frame[:10].assign(site="south", kind="c"))).all()
    with pytest.raises(dfs.DfsError, match="needs the covariates 'site'"):
        model.predict(frame.drop(columns="site"))


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (X[:, RELEVANT], "3 columns without names"),
        (FRAME.drop(columns=f"f{RELEVANT[0]}"), f"'f{RELEVANT[0]}' are missing"),
        (FRAME * np.inf, "infinity in row 0"),
    ],
)
def test_rows_that_do_not_fit_the_model_are_refused(result, table, message):
    with pytest.raises(dfs.DfsError, match=message):
        result.model.predict(table)
