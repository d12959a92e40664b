import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import zarr
from numpy.testing import assert_array_equal

import dfs
from dfs.ingestion.opening import open_dataset, open_table

bed_reader = pytest.importorskip("bed_reader")

RNG = np.random.default_rng(0)
COMPLETE = RNG.binomial(2, 0.4, (203, 40)).astype(np.float32)
G = np.where((RNG.random(COMPLETE.shape) < 0.05) & (np.arange(40) < 20), np.nan, COMPLETE)
TRAIT = (COMPLETE[:, 3] - COMPLETE[:, 30] + 0.3 * RNG.normal(size=203)).round(3)
STATUS = 1 + (TRAIT > 0)
VARIANTS, SAMPLES = [f"rs{j}" for j in range(40)], [f"s{i}" for i in range(203)]


@pytest.fixture
def bed(tmp_path):
    def write(phenotype=TRAIT, **properties):
        properties = {"sid": VARIANTS, "iid": SAMPLES, "pheno": list(map(str, phenotype))} | properties
        bed_reader.to_bed(tmp_path / "study.v1.bed", G, properties)
        return tmp_path / "study.v1.bed"

    return write


def values_of(source):
    return source.piece(*map(range, source.shape)).load()


def test_a_bed_file_is_read_in_place_with_its_phenotype(bed):
    data = open_dataset(path := bed(sex=[1, 2] * 101 + [1]), covariates=["SEX"])
    assert str(data.source.base) == str(path)
    assert_array_equal(values_of(data.source), G)
    rows, columns = np.array([202, 0, 7]), np.array([39, 25, 30])
    assert_array_equal(data.source.piece(rows, columns).as_stored(), G[rows][:, columns].astype(np.int8), strict=True)
    assert_array_equal(data.target.values[:, 0], TRAIT)
    assert (data.schema.names.tolist(), data.covariates.values[:2, 0].tolist()) == (VARIANTS, [1, 2])


@pytest.mark.parametrize("rows", [range(5, 6), range(3, 202), np.delete(np.arange(203), 9)[:0:-1], np.array([200, 1])])
def test_any_piece_of_a_bed_file_is_what_bed_reader_reads(bed, rows):
    columns, path = np.array([39, 0, 1, 17]), bed()
    expected = bed_reader.open_bed(path).read((np.asarray(rows), columns))
    assert_array_equal(open_table(path).X.piece(rows, columns).load(), expected)


def test_workers_rank_a_bed_file_as_they_do_its_array(bed, client):
    selector = dfs.RandomCCASelector(2, random_state=0, scheduler=client).fit(bed())
    assert selector.get_feature_names_out().tolist() == ["rs3", "rs30"]
    assert_array_equal(selector.ranking_, dfs.RandomCCASelector(2, random_state=0).fit(G, TRAIT).ranking_)


@pytest.mark.parametrize(
    ("first", "rest", "n_missing", "task"),
    [
        (["-9", "0", "NA"], STATUS, 3, "classification"),
        (["-9", "0", "1"], STATUS - 1, 1, "classification"),
        (["-9", "0", "nan"], TRAIT, 2, "regression"),
        (["-9", "NONE", "low"], np.where(TRAIT > 0, "high", "low"), 2, "classification"),
    ],
)
def test_missing_phenotypes_are_plinks(bed, first, rest, n_missing, task):
    target = open_dataset(bed([*first, *rest[3:]])).target
    assert (len(target.values), target.task) == (203 - n_missing, task)
    assert task == "regression" or len(target.classes) == 2


def test_without_phenotypes_a_bed_file_takes_labels(bed):
    with pytest.raises(dfs.DfsError, match="target"):
        open_dataset(path := bed([-9] * 203))
    labels = pd.DataFrame({"FID": 0, "IID": SAMPLES, "height": [-9, *TRAIT[1:]]})[::-1]
    assert_array_equal(open_table(path, {"y": "height"}, labels=labels).columns["height"], [np.nan, *TRAIT[1:]])


def test_variants_and_samples_get_names_of_their_own(bed):
    places = {"chromosome": ["X"] * 40, "bp_position": range(40), "allele_1": ["A"] * 40, "allele_2": ["G"] * 40}
    table = open_table(bed(sid=["NA", ".", "NA", *VARIANTS[3:]], fid=SAMPLES, iid=["1"] * 203, **places))
    assert (table.schema.names[:3].tolist(), table.sample_ids[1]) == (["NA", "X:1:G:A", "NA-1"], "s1_1")


def test_further_phenotypes_in_a_fam_file_shift_nothing(bed):
    fam = bed().with_suffix(".fam")
    fam.write_text(fam.read_text().replace("\n", " 7 8\r\n"))
    table = open_table(fam.with_suffix(".bed"))
    assert (table.sample_ids.tolist(), table.columns["PHENOTYPE"].tolist()) == (SAMPLES, TRAIT.tolist())


def test_files_that_do_not_belong_together_are_refused(bed):
    path = bed()
    path.write_bytes(path.read_bytes()[:-51])
    with pytest.raises(dfs.DfsError, match=r"203 samples .* 40 variants .* belong together"):
        open_table(path)
    path.with_suffix(".fam").unlink()
    with pytest.raises(dfs.DfsError, match=r"needs study\.v1\.fam"):
        open_table(path)


@pytest.mark.skipif(not shutil.which("plink2"), reason="plink2 is not on PATH")
def test_plink2_counts_the_same_alleles(tmp_path):
    for arguments in ("--dummy 50 30 0.1 --seed 1 --make-bed", "--bfile p --export A include-alt"):
        subprocess.run(["plink2", *arguments.split(), "--out", "p"], cwd=tmp_path, check=True, capture_output=True)
    raw = pd.read_csv(tmp_path / "p.raw", sep="\t")
    table = open_table(tmp_path / "p.bed")
    assert_array_equal(values_of(table.X), 2 - raw.iloc[:, 6:])  # It exports the count of the second allele.
    assert_array_equal(table.columns["PHENOTYPE"], raw["PHENOTYPE"])


@pytest.mark.parametrize("container", ["int8", "float32", "zarr"])
def test_bed_readers_code_is_missing_in_an_array(bed, tmp_path, container):
    coded = bed_reader.open_bed(bed()).read(dtype="int8")
    given = zarr.create_array(tmp_path / "a", data=coded) if container == "zarr" else coded.astype(container)
    table = open_table(given)
    assert_array_equal(values_of(table.X), G)
    assert any("-127 is missing" in note for note in table.notes)
    coded[-1, -1] = 5  # Now they are not genotypes.
    assert_array_equal(values_of(open_table(coded).X), coded)


def test_minus_nine_is_never_a_class_beside_cases_and_controls(saved):
    status = np.array([-9, *STATUS[1:]])
    for y in (status, status.astype(str)):
        with pytest.raises(dfs.DfsError, match=r"-9 .* PLINK"):
            open_dataset(G, y)
    frame = pd.DataFrame({"rs1": COMPLETE[:, 1], "status": status, "change": [-9, *TRAIT[1:]]})
    path = saved(frame.to_csv(index=False))
    assert sorted(open_dataset(path, "status").target.classes) == [1, 2]
    assert open_dataset(path, "change").target.values[0, 0] == -9


def test_vcf_zarr_counts_the_alleles_that_are_not_the_reference(tmp_path, client):
    calls = np.stack([G.T > 0, 2 * (G.T > 1)], axis=2).astype(np.int8)
    calls[np.isnan(G.T), 1] = -1
    calls[39, :, 1] = -2  # haploid
    root = zarr.open_group(tmp_path / "a.vcz", mode="w", zarr_format=2)
    root.create_array("call_genotype", data=calls, chunks=(16, 100, 1))
    root.create_array("sample_height", data=TRAIT, attributes={"_ARRAY_DIMENSIONS": ["samples"]})
    for name, texts in (("variant_id", VARIANTS), ("sample_id", SAMPLES)):
        root.create_array(name, data=np.array(texts, np.dtypes.StringDType()))
    table = open_table(tmp_path / "a.vcz", {"y": "sample_height"})
    assert_array_equal(values_of(table.X), np.column_stack([G[:, :39], G[:, 39] > 0]))
    assert table.sample_ids.tolist() == SAMPLES
    selector = dfs.FTestSelector(2, scheduler=client).fit(tmp_path / "a.vcz", "sample_height")
    assert selector.get_feature_names_out().tolist() == ["rs3", "rs30"]


def test_what_bio2zarr_writes(saved, tmp_path):
    pytest.importorskip("bio2zarr")
    pytest.importorskip("cyvcf2")
    head = '##fileformat=VCFv4.2\n##contig=<ID=chr1>\n##FORMAT=<ID=GT,Number=1,Type=String,Description="">\n'
    rows = ["#CHROM POS ID REF ALT QUAL FILTER INFO FORMAT a b c", "chr1 5 rs1 A C . . . GT 0/1 ./. 1|1"]
    rows.append("chr1 9 . A C,G . . . GT 1/2 1 0/.")
    vcf = saved(head + "\n".join([*rows, ""]).replace(" ", "\t"), "a.vcf")
    subprocess.run([sys.executable, "-m", "bio2zarr", "vcf2zarr", "convert", "-Q", vcf, tmp_path / "a.vcz"], check=True)
    table = open_table(tmp_path / "a.vcz", need_target=False)
    assert_array_equal(values_of(table.X), [[1, 2], [np.nan, 1], [2, np.nan]])
    assert (table.schema.names.tolist(), table.sample_ids.tolist()) == (["rs1", "chr1:9:A:C"], ["a", "b", "c"])
