import json
import os
import pickle
import re
import shutil
import subprocess
from html import unescape

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from sklearn.metrics import average_precision_score, roc_auc_score
from sksurv.nonparametric import kaplan_meier_estimator

import dfs
from dfs.evaluation import plots
from dfs.evaluation.report import render
from tests.problems import planted, survival

SECTIONS = ["curves", "features", "evidence", "predictions", "groups", "descriptors", "assumptions", "settings"]
MARKUP = "<script>document.title='run'</script>$\\frac$"


@pytest.fixture(scope="module")
def result():
    X, y, relevant = planted(90, 12, classes=3)
    names = [f"mfcc_sma[{j // 3}]_{('amean', 'stddev', 'max')[j % 3]}" for j in range(12)]
    names[relevant[0]] = f"{MARKUP}_sma_<img src=x>"
    methods = {"_<b>$mine^$": dfs.SLCCASelector(storage_options={"secret": "hunter2"})}
    labels = np.array(["$a_$", "<img src=y>", "怒り"])[y]
    described = {"<img src=t>": labels, "<img src=g>": [f"<img src={i % 6}>" for i in range(90)], "<img src=c>": "same"}
    frame = pd.DataFrame(X, columns=names).assign(**described)
    return dfs.evaluate(frame, "<img src=t>", groups="<img src=g>", methods=methods, sizes=[1, 3, 6], cv=3)


@pytest.fixture(scope="module")
def page(result, tmp_path_factory):
    path = tmp_path_factory.mktemp("report") / "report.html"
    result.write_report(path)
    return path


def test_the_page_is_self_contained_and_in_order(result, page):
    html = page.read_text(encoding="utf-8")
    assert re.findall(r'<section id="(\w+)"', html) == SECTIONS
    assert html.index(f"{result.score.value:.1%}") < html.index("<section")
    assert all(link.startswith(("#", "data:")) for link in re.findall(r'(?:href|src)="([^"]*)', html))
    assert "hunter2" not in html + json.dumps(result.to_dict())
    drawn = [unescape(text) for text in re.findall(r"<text[^>]*>([^<]*)</text>", html)]
    assert {"$a_$", "<img src=y>", "怒り", "_<b>$mine^$"} <= set(drawn)


def test_chromium_shows_names_as_text(result, page, tmp_path):
    browser = shutil.which("chromium") or pytest.skip("chromium is not on PATH")
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking disable-component-update"
    flags += " disable-sync dump-dom" + " no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = [browser, *(f"--{flag}" for flag in flags.split()), f"--user-data-dir={tmp_path}", page.as_uri()]
    dom = subprocess.run(command, capture_output=True, encoding="utf-8", check=True, timeout=120).stdout
    assert f"<title>Keep {result.size} features" in dom
    assert dom.count("<svg") == 4
    assert not re.search("<(script|img)", dom)
    assert all(text in unescape(dom) for text in (MARKUP, "<img src=t>", "<img src=g>", "<img src=5>", "<img src=c>"))


def test_json_and_pickle_hold_the_figures(result, tmp_path):
    result.write_json(tmp_path / "results.json")
    found = json.loads((tmp_path / "results.json").read_text(), parse_constant=pytest.fail)
    assert (found["size"], found["score"]["value"]) == (result.size, result.score.value)
    assert [p["uar"] for method in found["methods"].values() for p in method["curve"]] == list(result.table["uar"])
    assert found["methods"]["all features"]["stability"] is None
    assert pickle.loads(pickle.dumps(result)).to_dict() == found


def test_the_plots_draw_the_tables(result):
    curves, features = Figure().subplots(2)
    assert list(plots.plot_curves(result, curves).lines[0].get_ydata()) == list(result.table["uar"][:3])
    bars = plots.plot_features(result, ax=features).patches
    assert [bar.get_width() for bar in bars] == list(result.features()["frequency"])
    features.figure.draw_without_rendering()
    assert plots.descriptor_map(result).to_numpy().sum() == pytest.approx(result.size)


def test_a_regression_without_opensmile_names_gets_a_scatter_and_no_map(tmp_path):
    X, y, _ = planted(60, 5)
    result = dfs.evaluate(X[:40], y[:40], test=(X[40:], y[40:]), methods="f-test", baselines=False)
    result.write_report(tmp_path / "report.html")
    assert 'id="descriptors"' not in (tmp_path / "report.html").read_text(encoding="utf-8")
    points = plots.plot_predictions(result, ax=Figure().subplots()).collections[0].get_offsets()
    assert sorted(map(tuple, points.tolist())) == sorted(result.predictions().itertuples(index=False))
    with pytest.raises(dfs.DfsError, match="no openSMILE names"):
        plots.plot_descriptors(result)


def test_the_evidence_is_the_selectors_summary_of_the_training_rows():
    X, y, _ = planted(120, 8)
    result = dfs.evaluate(X[:80], y[:80], test=(X[80:], y[80:]), methods="f-test", sizes=[3], cv=2, baselines=False)
    expected = dfs.FTestSelector().fit(X[:80], y[:80]).summary().drop(columns="selected")
    pd.testing.assert_frame_equal(result.evidence, expected)
    dots = plots.plot_evidence(result, Figure().subplots()).lines[0]
    np.testing.assert_allclose(dots.get_ydata(), -np.log10(expected["q_value"]))


def test_two_classes_get_curves_whose_areas_are_the_metrics():
    X, y, _ = planted(90, 6, classes=2, noise=2)
    result = dfs.evaluate(X, y, methods="f-test", sizes=[3], cv=3)
    scores = result.predictions()["score_1"]
    roc, precision = (
        plot(result, Figure().subplots()).lines[0] for plot in (plots.plot_roc, plots.plot_precision_recall)
    )
    assert np.trapezoid(roc.get_ydata(), roc.get_xdata()) == pytest.approx(roc_auc_score(y, scores))
    assert np.diff(precision.get_xdata()) @ precision.get_ydata()[1:] == pytest.approx(
        average_precision_score(y, scores)
    )
    assert 'aria-label="ROC curve"' in render(result)


def test_survival_gets_kaplan_meier_curves_by_risk():
    X, y, _ = survival(90, 6)
    result = dfs.evaluate(X, y, covariates=X[:, 0] ** 2, methods="f-test", sizes=[3], cv=3)
    riskiest = result.predictions().sort_values("predicted").groupby("fold").tail(10)
    times, expected = kaplan_meier_estimator(riskiest["event"], riskiest["time"])
    drawn = plots.plot_predictions(result, ax=Figure().subplots()).lines[2].get_xydata()[1:]
    np.testing.assert_allclose(drawn, np.column_stack([times, expected]), atol=1e-12)
    assert "Kaplan-Meier" in render(result)
