"""Files written by openSMILE, WEKA, Mulan and others, compared with what plainer readers find in them."""

import gzip
import json
import re

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from numpy.testing import assert_array_equal

import dfs
from dfs.cli.tables import ingest


def plain_arff(path):
    text = (gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()).decode()
    head, body = re.split(r"(?im)^@data\s*$", text)
    names = [name.strip("'") for name in re.findall(r"(?im)^@attribute\s+('[^']*'|\S+)", head)]
    lines = [line.strip() for line in body.splitlines() if line.strip() and line[0] != "%"]
    if lines[0][0] == "{":
        rows = [dict(entry.split() for entry in line[1:-1].split(",")) for line in lines]
        return pd.DataFrame([[row.get(str(n), "0") for n in range(len(names))] for row in rows], columns=names)
    return pd.DataFrame([[cell.strip(" '") for cell in line.split(",")] for line in lines], columns=names)


def plain_table(path):
    """Return the file's cells as text."""
    if ".arff" in path.name:
        return plain_arff(path)
    if path.name == "heart_scale":
        rows = [line.split() for line in path.read_text().splitlines()]
        return pd.DataFrame([{"label": row[0]} | dict(cell.split(":") for cell in row[1:]) for row in rows]).fillna("0")
    frame = pd.read_csv(path, sep=None, engine="python", dtype=str)
    return frame.set_index("Name").T.drop("Description", errors="ignore") if "genes" in path.name else frame


def expected_feature(cells, name, levels=None):
    number = float if levels is None else levels.tolist().index
    return [np.nan if cell == "?" else number(cell) for cell in cells[name]]


def test_every_listed_file(data_folder, tmp_path, monkeypatch):
    monkeypatch.chdir(data_folder / "files")
    for case in json.loads((data_folder / "files.json").read_text()):
        arguments = [case["file"], "-o", str(tmp_path / "s.zarr"), *case["options"]]
        if "error" in case:
            with pytest.raises(dfs.DfsError, match=case["error"]):
                CliRunner().invoke(ingest, arguments, catch_exceptions=False)
            continue
        CliRunner().invoke(ingest, arguments, catch_exceptions=False)
        store = dfs.open_store(tmp_path / "s.zarr")
        assert store.shape == (case["rows"], case["features"] or store.shape[1]), case
        frame = plain_table(data_folder / "files" / case["file"])
        cells = dict(zip(frame.columns, frame.to_numpy().T, strict=True))
        expected = [
            expected_feature(cells, name, store.schema.levels.get(j)) for j, name in enumerate(store.feature_names)
        ]
        assert_array_equal(store.X[:].T, expected, str(case))
        if "--labels" in case["options"]:
            labels = plain_table(data_folder / "files" / case["options"][case["options"].index("--labels") + 1])
            by_name = dict(zip(labels.iloc[:, 0], labels["label"], strict=True))
            names = frame.index if "--transpose" in case["options"] else frame.iloc[:, 0]
            cells["label"] = [by_name[name.strip("'").removeprefix("wav/")] for name in names]
        for target in store.target_names:
            is_text = store.column(target).dtype.kind == "U"
            expected = [cell.strip("?") for cell in cells[target]] if is_text else expected_feature(cells, target)
            assert_array_equal(store.column(target), expected, str(case))
