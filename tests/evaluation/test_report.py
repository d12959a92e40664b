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

import dfs
from dfs.evaluation import plots
from tests.problems import planted

MARKUP = "<script>document.title='run'</script>$\\frac$"


@pytest.fixture(scope="module")
def result():
    X, y, relevant = planted(90, 12, classes=3)
    names = [f"mfcc_sma[{j // 3}]_{('amean', 'stddev', 'max')[j % 3]}" for j in range(12)]
    names[relevant[0]] = f"{MARKUP}_sma_<img src=x>"
    methods = {"_<b>$mine^$": dfs.SLCCASelector(storage_options={"secret": "hunter2"})}
    labels = np.array(["$a_$", "<img src=y>", "怒り"])[y]
    return dfs.evaluate(pd.DataFrame(X, columns=names), labels, methods=methods, sizes=[1, 3, 6], cv=3)


@pytest.fixture(scope="module")
def page(result, tmp_path_factory):
    path = tmp_path_factory.mktemp("report") / "report.html"
    result.write_report(path)
    return path


def test_the_page_is_self_contained_and_in_order(result, page):
    html = page.read_text(encoding="utf-8")
    assert re.findall(r'<section id="(\w+)"', html) == ["curves", "features", "predictions", "descriptors", "settings"]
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
    assert dom.count("<svg") == 3
    assert not re.search("<(script|img)", dom)
    assert MARKUP in unescape(dom)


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
