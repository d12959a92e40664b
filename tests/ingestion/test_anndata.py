"""AnnData and 10x files. Most are written here by the formats' specifications; some tests need the anndata package."""

import gzip
import os
import pickle

import numpy as np
import pandas as pd
import pytest
import zarr
from click.testing import CliRunner
from numpy.testing import assert_array_equal
from scipy import io, sparse

import dfs
from dfs.cli import main
from dfs.ingestion.opening import open_dataset, open_table
from dfs.ingestion.readers.annotated import made_unique
from dfs.store.ranking_file import read_ranking

h5py = pytest.importorskip("h5py")

RNG = np.random.default_rng(0)
KIND = RNG.integers(2, size=120)
X = RNG.poisson(0.3 + 3 * np.outer(KIND, np.isin(np.arange(30), [4, 7]))).astype(np.float32)
GENES = [f"g{j}" for j in range(30)]
GENES[7] = "g4"
UNIQUE = [*GENES[:7], "g4-1", *GENES[8:]]
CELLS = [f"cell{i}" for i in range(120)]
AGE = RNG.normal(size=120)
FORMS = {"dense": np.asarray, "csr": sparse.csr_matrix, "csc": sparse.csc_matrix}


def put(group, name, value):
    """Write as anndata does, to a group of h5py or of zarr."""
    if sparse.issparse(value) or isinstance(value, dict):
        node = group.create_group(name)
        if sparse.issparse(value):
            node.attrs.update({"encoding-type": f"{value.format}_matrix", "shape": list(value.shape)})
            value = {part: getattr(value, part) for part in ("data", "indices", "indptr")}
        elif "_index" in value:
            node.attrs.update({"_index": "_index", "column-order": list(value)[1:]})
        for key, part in value.items():
            put(node, key, part)
    elif isinstance(group, zarr.Group):
        value = np.array(value, np.dtypes.StringDType()) if isinstance(value, list) else value
        group.create_array(name, data=value, chunks=(50,) * value.ndim)
    else:
        group[name] = value


def written(path, matrix):
    parts = {
        "X": matrix(X),
        "layers": {"doubled": matrix(2 * X)},
        "raw": {"X": matrix(X[:, :3]), "var": {"_index": ["a", "b", "c"]}},
        "obsm": {"X_pca": X[:, :2] + 0.5},
        "var": {"_index": GENES},
        "obs": {
            "_index": CELLS,
            "kind": {"categories": ["B", "T"], "codes": np.append(KIND[:-1], -1)},
            "donor": {"categories": np.array([10, 20, 30]), "codes": np.arange(120) % 3},
            "age": AGE,
        },
    }
    root = h5py.File(path, "w") if path.suffix == ".h5ad" else zarr.open_group(path, mode="w")
    for name, part in parts.items():
        put(root, name, part)
    getattr(root, "close", int)()
    return path


def values_of(table):
    return pickle.loads(pickle.dumps(table.X.piece(*map(range, table.X.shape)))).load()


@pytest.fixture(scope="module", params=[(suffix, form) for suffix in ("h5ad", "zarr") for form in FORMS], ids="-".join)
def path(request, tmp_path_factory):
    suffix, form = request.param
    return written(tmp_path_factory.mktemp(form) / f"cells.{suffix}", FORMS[form])


def test_X_is_read_in_place_with_its_annotations(path):
    data = open_dataset(path, "kind", groups="donor", covariates=["age"])
    assert str(path) in str(data.source.base)
    assert (data.source.n_stored is None) == path.parent.name.startswith("dense")
    rows, columns = np.array([90, 3, 3, 50]), np.array([29, 0, 7])
    assert_array_equal(data.source.piece(rows, columns).load(), X[rows][:, columns])
    assert data.schema.names.tolist() == UNIQUE
    assert_array_equal(data.target.classes[data.target.values], np.array(["B", "T"])[KIND[:-1]])
    assert list(map(str, data.groups[:3])) == ["10", "20", "30"]
    assert_array_equal(data.covariates.values[:, 0], AGE[:-1])
    assert any(note.startswith("Took the matrix 'X'") and "layers/doubled" in note for note in data.notes)


@pytest.mark.parametrize(
    ("key", "expected", "first"),
    [
        ("doubled", 2 * X, "g0"),
        ("layers/doubled", 2 * X, "g0"),
        ("raw", X[:, :3], "a"),
        ("obsm/X_pca", X[:, :2] + 0.5, "X_pca_0"),
    ],
)
def test_key_chooses_another_matrix(path, key, expected, first):
    table = open_table(path, {"y": "kind"}, key=key)
    assert_array_equal(values_of(table), expected)
    assert table.schema.names[0] == first


def test_a_wrong_key_lists_the_right_ones(path):
    with pytest.raises(dfs.DfsError, match=r"no matrix 'counts'; it has 'X', 'raw/X', 'layers/doubled'"):
        open_table(path, {"y": "kind"}, key="counts")


def test_a_store_made_of_it_keeps_every_column_of_obs(path, ingest):
    store = ingest(path, "kind")
    assert_array_equal(store.X[:], X)
    assert_array_equal(store.column("age"), AGE)
    assert (store.sample_ids.tolist(), store.column_names) == (CELLS, ["kind", "donor", "age"])


def test_workers_rank_it_as_they_do_the_array(path, client):
    selector = dfs.RandomCCASelector(2, random_state=0, scheduler=client).fit(path, "kind")
    assert selector.get_feature_names_out().tolist() == ["g4", "g4-1"]


def test_a_file_that_changes_or_is_damaged_gives_an_error(tmp_path):
    table = open_table(path := written(tmp_path / "a.h5ad", sparse.csr_matrix), {"y": "kind"})
    for name, entry, cause in (("indices", 30, "outside its shape"), ("indptr", 10**6, "out of order")):
        with h5py.File(path, "r+") as file:
            file[f"X/{name}"][5] = entry
        with pytest.raises(dfs.DfsError, match=f"damaged: .*{cause}"):
            dfs.FTestSelector().fit(path, "kind")
    os.utime(path, (0, 0))
    with pytest.raises(dfs.DfsError, match="replaced or changed"):
        values_of(table)


def test_repeated_names_never_become_another_features():
    assert made_unique(["a", "a", "a-1", "a", "a-1"], []) == ["a", "a-2", "a-1", "a-3", "a-1-1"]


def selected(path, output):
    ranking = output.with_name("ranking.csv")
    for command in (
        f"rank {path} --target kind -k 2 -o {ranking}",
        f"select {path} --ranking {ranking} -k 2 -o {output}",
    ):
        assert CliRunner().invoke(main, command.split(), catch_exceptions=False).exit_code == 0
    return [UNIQUE.index(name) for name in read_ranking(ranking).names[:2]]


def test_select_writes_h5ad(path, tmp_path):
    columns = selected(path, tmp_path / "best.h5ad")
    table = open_table(tmp_path / "best.h5ad", {"y": "kind"})
    assert sorted(columns) == [4, 7]
    assert_array_equal(values_of(table), X[:, columns])
    assert (table.X.n_stored is None) == path.parent.name.startswith("dense")
    assert (table.sample_ids.tolist(), list(table.columns), table.columns["kind"][-1]) == (
        CELLS,
        ["kind", "donor", "age"],
        "",
    )


@pytest.mark.parametrize(("key", "matrix"), [("doubled", 2 * X), ("raw", X[:, :3]), ("obsm/X_pca", X[:, :2] + 0.5)])
def test_later_data_is_read_from_the_matrix_that_was_ranked(tmp_path, monkeypatch, key, matrix):
    monkeypatch.chdir(tmp_path)
    path = written(tmp_path / "cells.h5ad", np.asarray)
    store, other = (dfs.ingest(path, name, "kind", key=each) for name, each in (("s.zarr", key), ("x.zarr", None)))
    for selector in (dfs.FTestSelector(1).fit(store), dfs.FTestSelector(1).fit(path, "kind", key=key)):
        assert_array_equal(selector.transform(path), best := matrix[:, selector.get_support()])
        with pytest.raises(dfs.DfsError, match="Training read the matrix"):
            selector.transform(other)
    with pytest.raises(dfs.DfsError, match="has no matrix"):
        dfs.FTestSelector().fit(other, key=key)
    for command in (
        "rank s.zarr --method f-test --no-summary -o r.csv",
        "select cells.h5ad --ranking r.csv -k 1 -o o.zarr",
    ):
        CliRunner().invoke(main, command.split(), catch_exceptions=False)
    assert_array_equal(dfs.open_store("o.zarr").X[:], best)


@pytest.mark.filterwarnings("ignore:Variable names are not unique")
class TestWithAnndata:
    @pytest.fixture(params=FORMS)
    def data(self, request):
        anndata, matrix = pytest.importorskip("anndata"), FORMS[request.param]
        obs = pd.DataFrame({"kind": pd.Categorical(KIND), "n": pd.array([None, *range(119)], "Int64")}, CELLS)
        data = anndata.AnnData(matrix(X), obs, pd.DataFrame(index=GENES), layers={"doubled": matrix(2 * X)})
        data.raw = data[:, :3].copy()
        return data

    @pytest.mark.parametrize("way", ["object", "backed", "h5ad", "zarr"])
    def test_every_way_in_gives_the_same_table(self, data, way, tmp_path):
        path = tmp_path / f"a.{'zarr' if way == 'zarr' else 'h5ad'}"
        data.write_zarr(path) if way == "zarr" else data.write_h5ad(path, compression="gzip")
        given = {"object": data, "h5ad": path, "zarr": path}.get(way)
        given = pytest.importorskip("anndata").read_h5ad(path, backed="r") if given is None else given
        for key, expected in ((None, X), ("raw", X[:, :3]), ("doubled", 2 * X)):
            table = open_table(given, {"y": "kind"}, key=key)
            assert_array_equal(values_of(table), expected)
        assert (table.schema.names.tolist(), table.sample_ids.tolist()) == (UNIQUE, CELLS)
        assert table.columns["kind"].tolist() == list(map(str, KIND))
        assert_array_equal(table.columns["n"], [np.nan, *range(119)])
        if way in ("object", "backed"):
            assert_array_equal(values_of(open_table(given[10:50], {"y": "kind"})), X[10:50])
            best = dfs.RandomCCASelector(2, random_state=0).fit(given, "kind").transform(given)
            assert (best.shape, best.var_names.tolist()) == ((120, 2), ["g4", "g4"])

    @pytest.mark.parametrize(("key", "matrix"), [("doubled", 2 * X), ("raw", X[:, :3])])
    def test_transform_gives_the_fitted_matrix_as_X(self, data, key, matrix):
        selector = dfs.FTestSelector(2).fit(data, "kind", key=key)
        best = selector.transform(data[10:50])
        assert_array_equal(sparse.csr_array(best.X).toarray(), matrix[10:50, selector.get_support()])
        assert (best.obs_names.tolist(), best.var_names.tolist()) == (
            CELLS[10:50],
            [GENES[j] for j in selector.get_support(indices=True)],
        )

    def test_it_reads_what_select_writes(self, data, tmp_path):
        data.write_h5ad(tmp_path / "a.h5ad")
        columns = selected(tmp_path / "a.h5ad", tmp_path / "best.h5ad")
        best = pytest.importorskip("anndata").read_h5ad(tmp_path / "best.h5ad")
        assert_array_equal(best.to_df(), X[:, columns])
        assert (best.obs_names.tolist(), best.obs["kind"].astype(int).tolist()) == (CELLS, KIND.tolist())


@pytest.mark.parametrize("version", [2, 3])
def test_10x_h5(tmp_path, version):
    counts = sparse.csc_array(X.T.astype(np.int32))
    parts = {name: getattr(counts, name) for name in ("data", "indices", "indptr")}
    parts |= {"shape": np.array(counts.shape), "barcodes": np.array(CELLS, "S")}
    names, kinds = np.array(GENES, "S"), np.array(["Gene Expression"] * 28 + ["Antibody Capture"] * 2, "S")
    parts |= {"gene_names": names} if version == 2 else {"features": {"name": names, "feature_type": kinds}}
    with h5py.File(tmp_path / "counts.h5", "w") as file:
        put(file, "GRCh38" if version == 2 else "matrix", parts)
    labels = pd.DataFrame({"barcode": CELLS, "kind": KIND})[::-1]
    table = open_table(tmp_path / "counts.h5", {"y": "kind"}, labels=labels)
    assert_array_equal(values_of(table), X)
    assert (table.schema.names.tolist(), table.columns["kind"].tolist()) == (UNIQUE, KIND.tolist())
    assert any("Antibody Capture (2)" in note for note in table.notes) == (version == 3)


@pytest.fixture
def mtx(tmp_path, monkeypatch):
    """Return the lines of a file of genes by cells, in no order, and have it read in many parts."""
    monkeypatch.setattr("dfs.ingestion.readers.tenx._TEXT_AT_ONCE", 2000)
    monkeypatch.setattr("dfs.ingestion.readers.tenx.TILE_CELLS", 300)
    io.mmwrite(tmp_path / "plain.mtx", sparse.coo_array(X.T.astype(int)))
    lines = (tmp_path / "plain.mtx").read_text().splitlines()
    return [*lines[:3], *np.random.default_rng(0).permutation(lines[3:])]


@pytest.mark.parametrize(
    ("prefix", "features", "suffix", "given"),
    [("", "features", ".gz", ""), ("", "genes", "", "matrix.mtx"), ("GSM1_", "features", ".gz", "GSM1_matrix.mtx.gz")],
)
def test_10x_mtx(mtx, tmp_path, ingest, prefix, features, suffix, given):
    (folder := tmp_path / "counts").mkdir()
    genes = [f"ENSG{j}\t{gene}" for j, gene in enumerate(GENES)]
    for name, lines in (("matrix.mtx", mtx), (f"{features}.tsv", genes), ("barcodes.tsv", CELLS)):
        content = "\n".join([*lines, ""]).encode()
        (folder / f"{prefix}{name}{suffix}").write_bytes(gzip.compress(content) if suffix else content)
    store = ingest(folder / given, y=KIND)
    assert_array_equal(store.X[:], X)
    assert (store.feature_names.tolist(), store.sample_ids.tolist()) == (UNIQUE, CELLS)
    assert store.source.n_stored == np.count_nonzero(X)


def test_other_mtx_files_are_read_as_they_stand_or_refused(mtx, tmp_path, ingest, saved):
    assert_array_equal(ingest(tmp_path / "plain.mtx", need_target=False).X[:], X.T)
    assert_array_equal(ingest(tmp_path / "plain.mtx", y=KIND, transpose=True).X[:], X)
    for matrix in (sparse.coo_array(X[:30] + X[:30].T), X[:5]):
        io.mmwrite(tmp_path / "other.mtx", matrix)
        assert_array_equal(ingest(tmp_path / "other.mtx", need_target=False).X[:], sparse.coo_array(matrix).toarray())
    with pytest.raises(dfs.DfsError, match=r"announces .* Check that it is complete"):
        ingest(saved("\n".join(mtx[:-1]), "short.mtx"), need_target=False)
    with pytest.raises(dfs.DfsError, match="no line with the matrix's size"):
        ingest(saved(mtx[0], "empty.mtx"), need_target=False)
    saved("\n".join(CELLS[1:]), "barcodes.tsv")
    with pytest.raises(dfs.DfsError, match=r"needs both features\.tsv and barcodes\.tsv"):
        ingest(path := saved("\n".join(mtx), "matrix.mtx"), y=KIND)
    saved("\n".join(GENES), "features.tsv")
    with pytest.raises(dfs.DfsError, match="119 sample names for a matrix of 120 samples"):
        ingest(path, y=KIND)
