"""Genotypes that stay in their files: PLINK's .bed, and VCF Zarr. Each variant is a column that counts alleles."""

import csv
import os
from collections.abc import Callable
from importlib import import_module
from typing import TYPE_CHECKING

import numpy as np

from dfs.data.coded import MissingCoded
from dfs.errors import DfsError
from dfs.ingestion.columns import Column
from dfs.ingestion.plink_codes import MISSING_PHENOTYPE, phenotype
from dfs.ingestion.raw_table import RawTable
from dfs.ingestion.readers.annotated import Node, checked_lengths, load, made_unique
from dfs.ingestion.request import Request
from dfs.store.contents import is_present
from dfs.store.files import BED_HEADER, BED_MISSING, BedSource, PinnedFile

if TYPE_CHECKING:
    import pandas as pd

PHENOTYPE = "PHENOTYPE"
_FAM = ("FID", "IID", "PAT", "MAT", "SEX", PHENOTYPE)
_BIM = ("chromosome", "id", "centimorgans", "position", "counted", "other")

Companion = Callable[[str], str | None]  # from the name of a file in the same folder to a local path, if it exists


def read_bed(path: str, source: str, request: Request, companion: Companion) -> RawTable:
    """Read a .bed file with the .fam and .bim beside it."""
    request.refuse_transpose(source, "a file of genotypes")
    file, stem = PinnedFile.of(path), os.path.splitext(os.path.basename(source))[0]
    with open(path, "rb") as opened:
        if opened.read(3) != BED_HEADER:
            raise DfsError(f"{source} is not a PLINK 1 .bed file by variants. Write one with `plink2 --make-bed`.")
    fam, bim = companion(f"{stem}.fam"), companion(f"{stem}.bim")
    if fam is None or bim is None:
        raise DfsError(f"{source} needs {stem}.fam and {stem}.bim in the same folder. Put them there.")
    samples, ids = _fields(fam, _FAM, _FAM), _fields(bim, _BIM, ("id",))["id"].to_numpy(object, copy=True)
    if (size := len(BED_HEADER) + len(ids) * -(-len(samples) // 4)) != os.path.getsize(path):
        raise DfsError(
            f"{source} has {os.path.getsize(path):,} bytes, but the {len(samples):,} samples of its .fam and the "
            f"{len(ids):,} variants of its .bim take {size:,}. Check that the files are whole and belong together."
        )
    if (is_unnamed := ids == ".").any():
        variants = _fields(bim, _BIM, _BIM)[is_unnamed]
        ids[is_unnamed] = _by_place(*(variants[field] for field in ("chromosome", "position", "other", "counted")))
    genotypes = BedSource(file, (len(samples), len(ids)))
    import_module("bed_reader")  # so that its lack is found here, and not in a task
    notes = ["Each feature counts a variant's first allele in the .bim file (A1)"]
    table = RawTable(source, made_unique(ids.tolist(), notes), MissingCoded(genotypes, BED_MISSING), notes=notes)
    _describe_samples(table, samples)
    return table


def _fields(path: str, names: tuple[str, ...], wanted: tuple[str, ...]) -> "pd.DataFrame":
    import pandas as pd

    as_written = {"dtype": object, "na_filter": False, "quoting": csv.QUOTE_NONE}
    return pd.read_csv(path, sep=r"\s+", names=names, usecols=wanted, index_col=False, **as_written)


def _by_place(*parts: np.ndarray) -> list[str]:
    """Name variants as chromosome:position:reference:alternative."""
    return [":".join(map(str, variant)) for variant in zip(*parts, strict=True)]


def _describe_samples(table: RawTable, samples: "pd.DataFrame") -> None:
    import pandas as pd

    ids = samples["IID"] if samples["IID"].is_unique else samples["FID"] + "_" + samples["IID"]
    table.sample_ids = ids.to_numpy(object)
    table.vectors["FID"] = Column(samples["FID"].to_numpy(object))
    table.vectors["SEX"] = Column(samples["SEX"].map({"1": 1.0, "2": 2.0}).to_numpy(np.float64))
    written = samples[PHENOTYPE].mask(samples[PHENOTYPE].str.lower().isin(["na", "nan", "none", ""]))
    numbers = pd.to_numeric(written, errors="coerce").to_numpy(np.float64)
    if np.isnan(numbers).sum() > written.isna().sum():  # PLINK 2's categories
        table.vectors[PHENOTYPE] = Column.of(written.mask(numbers == MISSING_PHENOTYPE))
    else:
        table.vectors[PHENOTYPE] = phenotype(numbers, table.notes)
    if is_present(table.vectors[PHENOTYPE].values).any():
        table.defaults["y"] = [PHENOTYPE]


def is_vcf_zarr(root: Node) -> bool:
    return "call_genotype" in root


def read_vcf_zarr(root: Node, source: str, request: Request) -> RawTable:
    """Read the root group that bio2zarr or sgkit wrote."""
    from dfs.store.blocks import BlockReader
    from dfs.store.calls import MISSING_CALL, CallsSource
    from dfs.store.chunks import checked

    request.refuse_transpose(source, "a file of genotypes")
    calls = checked(root["call_genotype"])
    if calls.ndim != 3 or calls.dtype.kind != "i":
        raise DfsError(f"call_genotype of {source} is not variants x samples x ploidy integers. Convert it again.")
    genotypes = CallsSource(BlockReader(calls, (*calls.chunks[:2], calls.shape[2])))
    notes = ["Took 'call_genotype': each feature counts a variant's alleles that are not the reference"]
    names = made_unique(_variant_names(root, genotypes.shape[1]).tolist(), notes)
    table = RawTable(source, names, MissingCoded(genotypes, MISSING_CALL), notes=notes, has_key=True)
    for name, array in sorted(root.arrays()):
        dimensions = getattr(array.metadata, "dimension_names", None) or array.attrs.get("_ARRAY_DIMENSIONS", ())
        if name == "sample_id":
            table.sample_ids = Column.of(load(array)).texts()
        elif array.shape == genotypes.shape[:1] and tuple(dimensions) in (("samples",), ()):
            table.vectors[name] = Column.of(load(array))
    return checked_lengths(table)


def _variant_names(root: Node, n_variants: int) -> np.ndarray:
    def texts(name: str) -> np.ndarray:
        return Column.of(load(root[name]).ravel()).texts().reshape(root[name].shape)

    names = texts("variant_id") if "variant_id" in root else np.full(n_variants, ".", object)
    if (is_unnamed := (names == ".") | (names == "")).any():
        contigs = load(root["variant_contig"])[is_unnamed]
        contigs = texts("contig_id")[contigs] if "contig_id" in root else contigs
        alleles = texts("variant_allele")[is_unnamed, :2].T
        names[is_unnamed] = _by_place(contigs, load(root["variant_position"])[is_unnamed], *alleles)
    return names
