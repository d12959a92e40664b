"""Tables as the tools of a field write them."""

import http.server
import threading

import h5py
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest
import xarray
from numpy.testing import assert_allclose, assert_array_equal

from dfs.cli.inputs import _storage_options, open_input
from dfs.errors import DfsError
from dfs.ingestion.opening import open_dataset

GENES = [[1.5, 4.5], [2.5, 0.5], [3.5, 6.5]]
BODY = "g1\t1.5\t2.5\t3.5\ng2\t4.5\t0.5\t6.5\n"
IN_ROWS = {
    "annotations around": '!Title\t"x"\n' * 300 + '!Kind\t"a"\t"b"\t"a"\n!begin\nID\ts1\ts2\ts3\n' + BODY + "!end\n",
    "a header that looks like a comment": "# From a file\n#OTU ID\ts1\ts2\ts3\n" + BODY,
    "a description first": "about\tID\ts1\ts2\ts3\n" + BODY.replace("g", "kinase\tg"),
    "annotation columns": "ID\ts1\ts2\ts3\tcounts\n" + BODY.replace("3.5", "3.5\t4;3").replace("6.5", "6.5\t2"),
}


@pytest.mark.parametrize("text", IN_ROWS.values(), ids=IN_ROWS)
def test_what_surrounds_features_in_rows_is_skipped(ingest, saved, text):
    labels = saved("sample-id\tsite\tyear\n#q2:types\tcategorical\tnumeric\ns3\ta\t1\ns1\ta\t2\ns2\tb\t2\n", "l.tsv")
    store = ingest(saved(text), "site", labels=labels, transpose=True)
    assert (store.feature_names.tolist(), store.X[:].tolist(), store.y.tolist()) == (["g1", "g2"], GENES, list("aba"))


def test_an_annotation_can_be_the_target(ingest, saved):
    assert ingest(saved(IN_ROWS["annotations around"]), "!Kind", transpose=True).y.tolist() == list("aba")


@pytest.mark.parametrize("header", ["", "id,f,y\n", "#id,f,y\n"])
def test_samples_whose_names_start_like_comments_are_kept(ingest, saved, header):
    assert ingest(saved(f"{header}#1,0.5,u\n#2,0.7,v\nx3,0.1,u\n#4,0.2,v\n"), y=list("uvuv")).shape[0] == 4


@pytest.mark.parametrize(
    "text",
    [BODY, "s1\ts2\ts3\n1.5\t2.5\t3.5\n4.5\t0.5\t6.5\n", "1.5\t2.5\t3.5\n4.5\t0.5\t6.5\n", "gene\t7\t3\t5\n" + BODY],
    ids=["no header", "no names", "neither", "numbered samples"],
)
def test_transposing_loses_no_sample_and_no_feature(ingest, saved, text):
    assert ingest(saved(text), y=[0, 1, 0], transpose=True).X[:].tolist() == GENES


@pytest.mark.parametrize(
    ("text", "option"), [("TP53,7,3,5\nEGFR,1,2,2\n", "--header"), ("a,liver,lung\n7157,3,5\n1956,2,2\n", "--id")]
)
def test_whole_numbers_that_could_be_names_or_counts_are_refused(ingest, saved, text, option):
    with pytest.raises(DfsError, match=option):
        ingest(saved(text), transpose=True, need_target=False)


def test_a_second_header_row_is_no_sample(ingest, saved):
    values = np.random.default_rng(0).normal(size=(5, 8))
    frame = pd.DataFrame(values, pd.Index(list("pqrst"), name="id"))
    for upper, lower, names in (
        (list("abcdefgh"), ["mg"] * 8, ["a", "b"]),
        (range(900, 100, -100), range(11, 19), ["900", "800"]),
        (list("aaaabbbb"), list("wxyzwxyz"), ["a w", "a x"]),
    ):
        frame.columns = pd.MultiIndex.from_arrays([upper, lower])
        store = ingest(saved(frame.to_csv()), y=[0, 1, 0, 1, 0])
        assert_array_equal(store.X[:], values)
        assert (store.feature_names[:2].tolist(), store.sample_ids[0]) == (names, "p")


def test_svmlight_with_several_labels_says_so(ingest, saved):
    with pytest.raises(DfsError, match="several labels"):
        ingest(saved("1,3 1:0.5 4:1\n2 2:1\n"))


def test_arff_instance_weights_are_sample_weights(ingest, saved):
    path = saved("@relation r\n@attribute f numeric\n@attribute c {u,v}\n@data\n1,u,{3}\n2,v\n{0 5},{2}\n")
    assert open_dataset(path).weights.tolist() == open_dataset(ingest(path)).weights.tolist() == [3, 1, 2]


@pytest.mark.parametrize("zarr_format", [2, 3])
@pytest.mark.parametrize("encoding", [{"_FillValue": -9999.0}, {"dtype": "i2", "scale_factor": 0.5, "_FillValue": -9}])
@pytest.mark.filterwarnings("ignore:Consolidated metadata")
def test_what_xarray_packs_is_unpacked(ingest, tmp_path, zarr_format, encoding):
    values, y = np.array([[1.5, np.nan], [0, 4], [2, 7]]), [0.5, np.nan, 1]
    dataset = xarray.Dataset({"X": (("i", "j"), values), "y": ("i", y)})
    dataset.to_zarr(tmp_path / "x.zarr", encoding={"X": encoding, "y": encoding}, zarr_format=zarr_format)
    store = ingest(tmp_path / "x.zarr")
    assert_array_equal(store.X[:], values)
    assert_array_equal(store.y, y)
    assert "is missing" in store.notes[0]


def test_hdf5_is_unpacked_and_the_array_that_was_taken_is_named(ingest, tmp_path):
    with h5py.File(tmp_path / "t.h5", "w") as file:
        file["X"], file["pca"] = np.int16([[1, -9999], [2, 3]]), np.eye(2)
        file["X"].attrs.update({"_FillValue": np.int16([-9999]), "scale_factor": 0.1, "add_offset": 10})
    store = ingest(tmp_path / "t.h5", y=[0, 1])
    assert_allclose(store.X[:], [[10.1, np.nan], [10.2, 10.3]])
    assert store.notes[1].startswith("Took the array 'X'")


def test_a_folder_of_parts_is_read_in_natural_order(ingest, saved, tmp_path):
    (folder := tmp_path / "parts").mkdir()
    for part in range(12):
        pd.DataFrame({"f": [part + 0.5] * (part != 4)}).to_parquet(folder / f"part.{part}.parquet")
    (folder / "_SUCCESS").touch()
    store = ingest(folder, labels=saved("y\n" + "u\nv\n" * 5 + "u\n"))
    assert store.X[:, 0].tolist() == [part + 0.5 for part in range(12) if part != 4]
    pd.DataFrame({"f": [1.0], "g": [2.0]}).to_parquet(folder / "part.12.parquet")
    with pytest.raises(DfsError, match="adds 'g'"):
        ingest(folder, need_target=False)


def test_partitions_are_columns_of_a_folder_and_of_its_files(ingest, tmp_path):
    frame = pd.DataFrame({"f": [0.1, 0.7, 0.3, 0.9], "kind": ["a b", "a b", "c", "c"], "year": [9, 10, 9, 10]})
    frame.to_parquet(folder := tmp_path / "run=1" / "table", partition_cols=["kind", "year"])
    for source in (folder, sorted(folder.rglob("*.parquet"))):
        store = ingest(source, "kind")
        assert sorted(zip(store.y, *store.X[:].T, strict=True)) == list(frame[["kind", "f", "year"]].itertuples(False))


def test_parquet_whose_first_batch_has_only_nulls(ingest, tmp_path, monkeypatch):
    monkeypatch.setattr("dfs.ingestion.readers.frames.TILE_CELLS", 1)
    columns = {"n": pa.array([None] * 200 + [5, 7]), "b": pa.array([None] * 200 + [True, False])}
    pyarrow.parquet.write_table(pa.table(columns), tmp_path / "t.parquet")
    assert ingest(tmp_path / "t.parquet", need_target=False).X[200:].tolist() == [[5, 1], [7, 0]]


def test_parquet_with_a_footer_beyond_the_default_limit(ingest, tmp_path):
    table = pa.table({"f": [0.5, 1.5]})
    with pyarrow.parquet.ParquetWriter(tmp_path / "t.parquet", table.schema) as writer:
        writer.write_table(table)
        writer.add_key_value_metadata({"schema of a very wide table": "x" * 101_000_000})
    assert ingest(tmp_path / "t.parquet", y=[0, 1]).shape == (2, 1)
    (tmp_path / "t.parquet").unlink()


def test_a_server_that_has_no_ranges_and_forbids_what_it_lacks(ingest, tmp_path):
    (tmp_path / "t.csv").write_text("f,y\n0.5,u\n1.5,v\n")
    ingest(tmp_path / "t.csv", "y")

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            path = tmp_path / self.path.lstrip("/")
            self.send_response(200 if path.is_file() else 403)
            self.end_headers()
            self.wfile.write(path.read_bytes() if path.is_file() else b"")

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        try:
            for name in ("t.csv", "store.zarr"):
                assert open_input([f"{url}/{name}"], {"target": ("y",)}).X.gather([0]).tolist() == [[0.5], [1.5]]
            assert ingest(f"{url}/t.csv", "y").y.tolist() == ["u", "v"]
        finally:
            server.shutdown()


def test_storage_options_take_booleans_in_any_case():
    assert _storage_options(None, None, ("anon=False", "ssl=TRUE", "key=No")) == {
        "anon": False,
        "ssl": True,
        "key": "No",
    }


def test_a_last_row_of_totals_is_no_feature(ingest, saved):
    path = saved(f"ID\ts1\ts2\ts3\n{BODY}Total\t6\t3\t10\n")
    with pytest.raises(DfsError, match="summary of the others"):
        ingest(path, y=[0, 1, 0], transpose=True)
    assert ingest(path, y=[0, 1, 0], transpose=True, drop="Total").X[:].tolist() == GENES


def test_prose_around_a_table_is_skipped_but_not_within_it(ingest, saved):
    rows = "".join(f"{row}.5\t1\t{row % 2}\n" for row in range(40))
    store = ingest(saved("Setting: on, off\n" * 60 + f"a\tb\ty\n{rows}#end\tof table\nExported by the lab\n"), "y")
    assert store.shape == (40, 2)
    assert [note.partition(" the table")[0] for note in store.notes] == [
        "Skipped 60 line(s) above",
        "Skipped 1 line(s) below",
    ]
    with pytest.raises(DfsError, match="line 42: 1 values"):
        ingest(saved(f"a\tb\ty\n{rows}Second batch\n{rows}"), "y")
