"""Select variants by adelie's lasso, for `benchmarks.genotypes`. It runs in an environment of its own.

python adelie_peer.py STEM COUNT    reads STEM.bed and STEM.traits, and prints a line of JSON for each trait
"""

import json
import sys
import time

import adelie
import numpy as np
import pandas as pd
from bed_reader import open_bed


def converted(stem):
    """Return the standardised genotypes in adelie's own format, which suits it best."""
    file = adelie.io.snp_unphased(f"{stem}.snpdat")
    calls = open_bed(f"{stem}.bed").read(dtype="int8", order="F")
    file.write(np.maximum(calls, -9, out=calls), n_threads=2)
    del calls
    return adelie.matrix.standardize(adelie.matrix.snp_unphased(file, n_threads=2), n_threads=2)


def main(stem, count):
    X = converted(stem)
    for name, trait in pd.read_csv(f"{stem}.traits", sep="\t").iloc[:, 2:].items():
        start = time.perf_counter()
        # The largest weights of a longer path are better picks than the first to enter it.
        path = adelie.grpnet(
            X,
            adelie.glm.gaussian(trait.to_numpy(copy=True)),
            exit_cond=lambda state: state.betas[-1].nnz >= 3 * count,
            progress_bar=False,
            n_threads=2,
        )
        listed = np.argsort(-np.abs(path.betas[-1].toarray()[0]))[:count]
        print(
            json.dumps({"trait": name, "listed": listed.tolist(), "seconds": time.perf_counter() - start}), flush=True
        )


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
