"""Later data is read as the training table was."""

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from numpy.testing import assert_array_equal

import dfs
from dfs.cli import main
from dfs.errors import DfsError
from dfs.store.ranking_file import write_ranking

QUICK = {"methods": "f-test", "baselines": False, "sizes": [2], "cv": 3}
OPTIONS = ["--method", "f-test", "--no-baselines", "--sizes", "2", "--folds", "3"]
RNG = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "town": RNG.choice(["north", "south"], 120),
        "code": RNG.choice(["A1", "02", "B3"], 120),
        "flag": RNG.random(120) < 0.5,
        "noise": RNG.normal(size=120),
    }
)
Y = np.where(FRAME.flag & (FRAME.code != "B3"), "yes", "no")


def run(*words):
    result = CliRunner().invoke(main, list(map(str, words)))
    assert result.exit_code == 0, result.output


@pytest.fixture(scope="module")
def model():
    return dfs.evaluate(FRAME, Y, **QUICK).model


def test_anndata_is_read_from_the_matrix_of_training(tmp_path):
    pytest.importorskip("h5py")
    from tests.ingestion.test_anndata import UNIQUE, X, written

    path = written(tmp_path / "cells.h5ad", np.asarray)
    store = dfs.ingest(path, tmp_path / "doubled.zarr", "kind", key="doubled")
    model = dfs.evaluate(store, **QUICK).model
    expected = model.predict_proba(pd.DataFrame(2 * X, columns=UNIQUE))
    assert_array_equal(model.predict_proba(path), expected)
    run("evaluate", store.path, *OPTIONS, "--predict", path, "-o", tmp_path / "p.csv")
    assert pd.read_csv(tmp_path / "p.csv").score_T.to_numpy() == pytest.approx(expected[:, 1])
    plain = dfs.ingest(path, tmp_path / "plain.zarr", "kind")
    with pytest.raises(DfsError, match="Training read the matrix 'layers/doubled'"):
        model.predict(plain)
    with pytest.raises(DfsError, match="Training read the matrix 'layers/doubled'"):
        dfs.evaluate(store, test=plain, **QUICK)


def test_a_key_chooses_the_array_of_every_table(tmp_path):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(2, 90, 4)), np.arange(90) % 2
    X[..., 3] += 4 * y
    for name, values in zip(("train", "test"), X, strict=True):
        np.savez(tmp_path / name, X=rng.normal(size=(90, 4)), other=values, y=y)
    result = dfs.evaluate(tmp_path / "train.npz", test=tmp_path / "test.npz", key="other", **QUICK)
    expected = dfs.evaluate(X[0], y, test=(X[1], y), **QUICK)
    pd.testing.assert_frame_equal(result.predictions(), expected.predictions(), check_dtype=False)
    assert_array_equal(result.model.predict_proba(tmp_path / "test.npz"), expected.model.predict_proba(X[1]))


@pytest.mark.parametrize("name", ["t.csv", "t.parquet", "t.zarr", "frame"])
def test_every_way_in_refuses_a_key_that_has_nothing_to_choose(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame = FRAME.assign(y=Y)
    frame.to_csv("t.csv", index=False)
    frame.to_parquet("t.parquet")
    dfs.ingest(frame, "t.zarr", "y")
    table, message = frame if name == "frame" else name, "The key 'raw' names an array, layer or sheet"
    with pytest.raises(DfsError, match=message):
        dfs.FTestSelector(1).fit(table, "y", key="raw")
    with pytest.raises(DfsError, match=message):
        dfs.evaluate(table, "y", key="raw", **QUICK)
    with pytest.raises(DfsError, match=message):
        dfs.ingest(table, "other.zarr", "y", key="raw")
    if name != "frame":
        CliRunner().invoke(main, f"rank {name} --target y --method f-test -o r.csv", catch_exceptions=False)
        for command in ("rank", "evaluate", "select --ranking r.csv -k 1 -o s.csv"):
            result = CliRunner().invoke(main, f"{command} {name} --target y --key raw")
            assert result.exit_code != 0
            assert message in " ".join(result.output.split())


def test_a_key_chooses_the_sheet_of_every_table(tmp_path):
    pytest.importorskip("openpyxl")
    paths = tmp_path / "train.xlsx", tmp_path / "test.xlsx"
    for path, rows in zip(paths, (slice(80), slice(80, None)), strict=True):
        with pd.ExcelWriter(path) as book:
            FRAME.assign(y=Y, flag=~FRAME.flag)[rows].to_excel(book, sheet_name="draft", index=False)
            FRAME.assign(y=Y)[rows].to_excel(book, sheet_name="final", index=False)
    result = dfs.evaluate(paths[0], "y", test=paths[1], key="final", **QUICK)
    assert_array_equal(result.predictions().predicted, Y[80:])
    assert_array_equal(result.model.predict(paths[1]), Y[80:])
    selected = dfs.FTestSelector(2).fit(paths[0], "y", key="final").transform(paths[1])
    assert_array_equal(selected.flag == "True", FRAME.flag[80:])

    FRAME.assign(y=Y)[80:].to_excel(tmp_path / "new.xlsx", sheet_name="new", index=False)
    with pytest.raises(DfsError, match="has no sheet 'final'; it has 'new'"):
        result.model.predict(tmp_path / "new.xlsx")

    FRAME.assign(y=Y)[:80].to_csv(plain := tmp_path / "train.csv", index=False)
    mixed = dfs.evaluate(plain, "y", test=paths[1], key="final", **QUICK)
    assert_array_equal(mixed.predictions().predicted, Y[80:])
    command = ["evaluate", str(plain), "--target", "y", "--test", str(paths[1]), "--key", "final", *OPTIONS]
    assert "for the other tables alone" in " ".join(CliRunner().invoke(main, command).output.split())


def test_a_selector_fitted_on_a_store_takes_the_frame_that_the_store_was_made_of(tmp_path):
    frame = FRAME.assign(outcome=Y, site=np.arange(120) % 6)
    selector = dfs.FTestSelector(2).fit(dfs.ingest(frame, tmp_path / "s.zarr", "outcome", groups="site"))
    pd.testing.assert_frame_equal(selector.transform(frame), FRAME[["code", "flag"]])
    with pytest.raises(DfsError, match="X has 5 features"):
        selector.transform(frame.assign(stranger=1))


def test_a_projection_transforms_the_matrix_that_it_fitted(tmp_path):
    pytest.importorskip("h5py")
    from tests.ingestion.test_anndata import written

    path = written(tmp_path / "cells.h5ad", np.asarray)
    store = dfs.ingest(path, tmp_path / "doubled.zarr", "kind", key="doubled")
    projection = dfs.LFDA().fit(store)
    np.testing.assert_allclose(projection.transform(path), projection.transform(store))


def test_booleans_may_come_as_numbers(model):
    assert set(model.feature_names_in_) == {"code", "flag"}
    for kind in (int, float):
        assert_array_equal(model.predict_proba(FRAME.astype({"flag": kind})), model.predict_proba(FRAME))


def test_new_levels_are_logged_and_a_wholly_new_column_is_refused(model, caplog):
    model.predict(FRAME[:5].assign(code="zzz"))
    assert [record.levelname for record in caplog.records if "zzz" in record.message] == ["WARNING"]
    with pytest.raises(DfsError, match="none of its categories in training"):
        model.predictions(FRAME.assign(code="zzz"))


def test_an_array_may_hold_unselected_text(model):
    of_array = dfs.evaluate(FRAME.to_numpy(), Y, **QUICK).model
    assert_array_equal(of_array.predict(FRAME.to_numpy()), model.predict(FRAME))
    with pytest.raises(DfsError, match="columns"):
        of_array.predict(FRAME.to_numpy()[:, :2])


def test_few_rows_are_not_named_by_a_category(model, tmp_path):
    FRAME[:1].to_csv(tmp_path / "one.csv", index=False)
    assert model.predictions(tmp_path / "one.csv").index.tolist() == [0]
    FRAME[:1].assign(patient_id="p7").to_csv(tmp_path / "one.csv", index=False)
    assert model.predictions(tmp_path / "one.csv").index.tolist() == ["p7"]


def test_select_keeps_a_spelling_and_takes_no_label_for_names(tmp_path):
    (tmp_path / "later.csv").write_text("code,size,label\n02,1.50,yes\n06,2,no\n")
    write_ranking(tmp_path / "r.csv", [0, 1], ["code", "size"], [0.2, 0.1], None)
    run("select", tmp_path / "later.csv", "--ranking", tmp_path / "r.csv", "-o", tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text() == "code,size\n02,1.5\n06,2\n"


def test_an_evaluation_says_how_covariates_are_read():
    result = dfs.evaluate(FRAME.assign(batch=np.arange(120) % 6), Y, covariates=["batch", "town"], **QUICK)
    assert any("'batch' as a number, 'town' as 2 categories" in note for note in result.assumptions)


def test_transform_keeps_a_spelling(tmp_path):
    FRAME.assign(y=Y).to_csv(tmp_path / "train.csv", index=False)
    FRAME[:2].assign(code=["02", "06"]).to_csv(tmp_path / "later.csv", index=False)
    selector = dfs.FTestSelector(2).fit(tmp_path / "train.csv", "y")
    assert selector.transform(tmp_path / "later.csv").code.tolist() == ["02", "06"]
