"""Rank a PLINK .bed file in place, beside `plink2 --glm` with clumping, and print Markdown tables. Linux only.

    python -m benchmarks.genotypes FOLDER [--samples 20000] [--variants 500000] [--causal 50] [--missing 0 0.005]

FOLDER needs a quarter of a byte for each genotype. dfs runs on two workers of 750 MB, and plink2 on two threads.
Clumping is by `plink1.9`, with r2 of 0.5, and is timed apart. Each tool lists as many variants as are causal.
"Tagged" also counts a causal variant if a listed one has r2 of at least 0.8 with it.
"""

import argparse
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


def linked_block(rng, n_samples):
    """Return variants x samples. Each chromosome is one of a few founders', which are alike at near variants."""
    latent = rng.standard_normal((BLOCK, FOUNDERS))
    for variant in range(1, BLOCK):
        latent[variant] = 0.95 * latent[variant - 1] + np.sqrt(1 - 0.95**2) * latent[variant]
    n_carriers = rng.integers(2, FOUNDERS // 2, (BLOCK, 1), endpoint=True)
    haplotypes = (latent.argsort(axis=1).argsort(axis=1) < n_carriers).astype(np.int8)
    first, second = rng.integers(FOUNDERS, size=(2, n_samples))
    return haplotypes.take(first, axis=1) + haplotypes.take(second, axis=1)


def simulate(stem, options, missing):
    """Write the three files, with a trait that equal effects of a few variants explain half of. Return those."""
    rng = np.random.default_rng(options.seed)
    n_samples, n_variants = options.samples, options.variants
    causal, trait = np.sort(rng.choice(n_variants, options.causal, replace=False)), np.zeros(n_samples)
    properties = {"chromosome": ["1"] * n_variants, "bp_position": 1000 * np.arange(1, n_variants + 1)}
    properties |= {"sid": [f"v{variant}" for variant in range(n_variants)]}
    with create_bed(f"{stem}.bed", n_samples, n_variants, properties) as file:
        for start in range(0, n_variants, BLOCK):
            block = linked_block(rng, n_samples)[: n_variants - start]
            for genotypes in block[causal[(causal >= start) & (causal < start + BLOCK)] - start]:
                trait += rng.choice([-1, 1]) * (genotypes - genotypes.mean()) / genotypes.std()
            block.ravel()[rng.integers(block.size, size=round(missing * block.size))] = -127
            for genotypes in block:
                file.write(genotypes)
    trait += trait.std() * rng.standard_normal(n_samples)
    Path(f"{stem}.fam").write_text("".join(f"s{i} s{i} 0 0 0 {value:.5f}\n" for i, value in enumerate(trait)))
    return causal


def seconds_of(command):
    start = time.perf_counter()
    subprocess.run(command.split(), check=True, capture_output=True)
    return time.perf_counter() - start


def by_plink(stem, n_listed):
    """Return the leading variants of the best clumps, and the seconds of the tests and of the clumping."""
    common = f"--bfile {stem} --out {stem} --threads 2 --memory 1500"
    testing = min(seconds_of(f"plink2 {common} --glm allow-no-covars") for _ in range(2))
    results = f"--clump {stem}.PHENO1.glm.linear --clump-snp-field ID --clump-p1 1e-4 --clump-r2 0.5"
    clumping = seconds_of(f"plink1.9 {common} {results}")
    leaders = pd.read_csv(f"{stem}.clumped", sep=r"\s+")["SNP"][:n_listed]
    return leaders.str.removeprefix("v").astype(int).to_numpy(), testing, clumping


def by_dfs(stem, n_listed):
    """Return the best variants, the seconds, and a worker's peak MB."""
    with cluster() as client:
        dfs.RandomCCASelector(scheduler=client).fit(*table(50, 50))  # The workers import what they need.
        client.run(harness.reset_peak_memory)
        start = time.perf_counter()
        selector = dfs.RandomCCASelector(n_listed, scheduler=client, random_state=0).fit(f"{stem}.bed")
        seconds = time.perf_counter() - start
        return selector.get_support(indices=True), seconds, max(client.run(harness.peak_memory).values()) // 10**6


def found(stem, causal, listed):
    """Return how many causal variants are listed, and how many are tagged."""
    genotypes = pd.DataFrame(open_bed(f"{stem}.bed").read(np.s_[:, np.append(causal, listed)]))
    r2 = genotypes.corr().to_numpy()[: len(causal), len(causal) :] ** 2
    return f"{np.isin(causal, listed).sum()} of {len(causal)}", int((r2.max(axis=1) >= 0.8).sum())


def compare(options, missing):
    with tempfile.TemporaryDirectory(dir=options.folder) as place:
        causal = simulate(stem := f"{place}/study", options, missing)
        leaders, testing, clumping = by_plink(stem, len(causal))
        best, seconds, peak = by_dfs(stem, len(causal))
        titles = ("Seconds", "Times plink2's", "Clumping s", "Causal found", "Tagged", "Worker peak MB")
        header(f"{size((options.samples, options.variants))}, {missing:.1%} missing", *titles)
        row("plink2 --glm, clumped", testing, 1.0, clumping, *found(stem, causal, leaders), "")
        row("dfs", seconds, seconds / testing, "", *found(stem, causal, best), peak)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder")
    parser.add_argument("--samples", type=int, default=20_000)
    parser.add_argument("--variants", type=int, default=500_000)
    parser.add_argument("--causal", type=int, default=50)
    parser.add_argument("--missing", type=float, nargs="+", default=[0, 0.005], help="shares of uncalled genotypes")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    for share in arguments.missing:
        compare(arguments, share)
