"""Rank a PLINK .bed file in place, beside `plink2 --glm` with clumping, and print Markdown tables. Linux only.

    python -m benchmarks.genotypes FOLDER [--samples 20000] [--variants 500000] [--missing 0] [--adelie PYTHON]

FOLDER needs a quarter of a byte for each genotype. dfs runs on two workers of 750 MB, and the peers on two threads.
Each tool lists as many variants as are causal. Clumping is by `plink1.9`, is not timed, and takes whichever limit on
r2 finds the most. A causal variant counts as found if it or an exact copy is listed, since nothing tells them apart.
PYTHON has adelie, bed-reader and pandas, and room for a byte for each genotype. Its conversion is not timed.
"""

import argparse
import json
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from bed_reader import create_bed, open_bed

import dfs
from benchmarks import harness
from benchmarks.harness import cluster, header, row, size, table

BLOCK = 50  # variants that are in linkage
FOUNDERS = 30  # haplotypes in each block
TRAITS = {
    "equal": "Equal effects, far apart",
    "normal": "Normal effects, far apart",
    "close": "Normal effects, in twos",
}


def linked_block(rng, n_samples):
    """Return variants x samples. Each chromosome is one of a few founders', which are alike at near variants."""
    latent = rng.standard_normal((BLOCK, FOUNDERS))
    for variant in range(1, BLOCK):
        latent[variant] = 0.95 * latent[variant - 1] + np.sqrt(1 - 0.95**2) * latent[variant]
    n_carriers = rng.integers(2, FOUNDERS // 2, (BLOCK, 1), endpoint=True)
    haplotypes = (latent.argsort(axis=1).argsort(axis=1) < n_carriers).astype(np.int8)
    first, second = rng.integers(FOUNDERS, size=(2, n_samples))
    return haplotypes.take(first, axis=1) + haplotypes.take(second, axis=1)


def write_genotypes(stem, options, rng):
    n_samples, n_variants = options.samples, options.variants
    properties = {"chromosome": ["1"] * n_variants, "bp_position": 1000 * np.arange(1, n_variants + 1)}
    properties |= {"sid": [f"v{variant}" for variant in range(n_variants)]}
    properties |= {role: [f"s{sample}" for sample in range(n_samples)] for role in ("fid", "iid")}
    with create_bed(f"{stem}.bed", n_samples, n_variants, properties) as file:
        for start in range(0, n_variants, BLOCK):
            block = linked_block(rng, n_samples)[: n_variants - start]
            block.ravel()[rng.integers(block.size, size=round(options.missing * block.size))] = -127
            for genotypes in block:
                file.write(genotypes)


def read_scores(stem, variants):
    genotypes = open_bed(f"{stem}.bed").read(np.s_[:, variants], "float64")
    return np.nan_to_num((genotypes - np.nanmean(genotypes, axis=0)) / np.nanstd(genotypes, axis=0))


def write_traits(stem, options, rng):
    """Write traits that a few variants explain half of. Return the traits, and their causal variants."""
    count, samples = options.causal, open_bed(f"{stem}.bed").iid
    blocks = rng.choice(options.variants // BLOCK, count // 2, replace=False)
    causal = {name: rng.choice(options.variants, count, replace=False) for name in ("equal", "normal")}
    causal["close"] = np.concatenate([BLOCK * block + rng.choice(BLOCK, 2, replace=False) for block in blocks])
    traits = pd.DataFrame({"#FID": samples, "IID": samples})
    for name, variants in causal.items():
        effects = rng.standard_normal(len(variants))
        signal = read_scores(stem, variants) @ (np.sign(effects) if name == "equal" else effects)
        traits[name] = signal + signal.std() * rng.standard_normal(len(signal))
    traits.to_csv(f"{stem}.traits", sep="\t", index=False)
    return traits, causal


def seconds_of(command):
    start = time.perf_counter()
    subprocess.run(command.split(), check=True, capture_output=True)
    return time.perf_counter() - start


def by_plink(stem, trait, causal):
    """Return how many causal variants lead a clump, and the seconds of the tests."""
    common = f"--bfile {stem} --out {stem} --threads 2 --memory 1500"
    seconds = seconds_of(f"plink2 {common} --pheno {stem}.traits --pheno-name {trait} --glm allow-no-covars")
    counts = []
    for r2 in (0.01, 0.1, 0.2, 0.5):
        results = f"--clump {stem}.{trait}.glm.linear --clump-snp-field ID --clump-p1 1e-4 --clump-r2 {r2}"
        seconds_of(f"plink1.9 {common} {results}")
        leaders = pd.read_csv(f"{stem}.clumped", sep=r"\s+")["SNP"][: len(causal)]
        counts.append(count_found(stem, causal, leaders.str.removeprefix("v").astype(int)))
    return max(counts), seconds


def by_dfs(stem, y, causal):
    """Return how many causal variants are selected, the seconds, and a worker's peak MB."""
    with cluster() as client:
        dfs.RandomCCASelector(scheduler=client).fit(*table(50, 50))  # The workers import what they need.
        client.run(harness.reset_peak_memory)
        start = time.perf_counter()
        selector = dfs.RandomCCASelector(len(causal), scheduler=client, random_state=0).fit(f"{stem}.bed", y)
        seconds, peak = time.perf_counter() - start, max(client.run(harness.peak_memory).values()) // 10**6
    return count_found(stem, causal, selector.get_support(indices=True)), seconds, peak


def by_adelie(python, stem, causal):
    """Return for each trait how many causal variants have the largest weights, and the seconds."""
    command = [python, Path(__file__).with_name("adelie_peer.py"), stem, str(len(causal["equal"]))]
    lines = map(json.loads, subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout.splitlines())
    return {
        each["trait"]: (count_found(stem, causal[each["trait"]], each["listed"]), each["seconds"]) for each in lines
    }


def count_found(stem, causal, listed):
    correlations = read_scores(stem, causal).T @ read_scores(stem, list(listed)) / open_bed(f"{stem}.bed").iid_count
    return int((np.abs(correlations).max(axis=1) > 0.99).sum())


def main(options):
    rng = np.random.default_rng(options.seed)
    with tempfile.TemporaryDirectory(dir=options.folder) as place:
        write_genotypes(stem := f"{place}/study", options, rng)
        traits, causal = write_traits(stem, options, rng)
        lasso = by_adelie(options.adelie, stem, causal) if options.adelie else {}
        title = f"{size((options.samples, options.variants))}, {options.missing:.1%} missing, {options.causal} causal"
        header(title, "dfs", "s", "Worker MB", "plink2", "s", *["adelie", "s"] * bool(lasso))
        for name in options.traits:
            ours = by_dfs(stem, traits[name].to_numpy(), causal[name])
            row(TRAITS[name], *ours, *by_plink(stem, name, causal[name]), *lasso.get(name, ()))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder")
    parser.add_argument("--samples", type=int, default=20_000)
    parser.add_argument("--variants", type=int, default=500_000)
    parser.add_argument("--causal", type=int, default=50)
    parser.add_argument("--missing", type=float, default=0, help="the share of uncalled genotypes")
    parser.add_argument("--traits", nargs="+", choices=TRAITS, default=list(TRAITS))
    parser.add_argument("--adelie", metavar="PYTHON")
    parser.add_argument("--seed", type=int, default=0)
    main(parser.parse_args())
