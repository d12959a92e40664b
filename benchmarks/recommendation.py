"""Compare the default evaluation's recommended size with the best single size in hindsight.

    python -m benchmarks.recommendation DATA [--rows 10000] [--seed N]... [--only SET]

DATA/sets and DATA/field hold .npz files with X, y and perhaps groups. Each figure is a loss in points of UAR or R^2,
averaged over seeds of the folds. docs/evaluation.md says what each one compares, under Checks.
"""

from pathlib import Path

import click
import numpy as np
import pandas as pd

import dfs
from benchmarks.harness import header, row, size

LOSSES = ("Best size", "Each run's peak", "Same curve", "Largest size")


def losses(X, y, groups, seeds):
    """Return the `LOSSES`, and the recommendation's median share of the largest size."""
    task, metric = ("regression", "r2") if y.dtype.kind == "f" else ("classification", "uar")
    curves, runs = [], []
    for seed in seeds:
        result = dfs.evaluate(X, y, groups=groups, task=task, baselines=False, random_state=seed)
        curves.append(curve := result.table.set_index("size")[metric])
        runs.append([result.summary[metric].item(), curve[result.size], result.size])
    expected, at_size, sizes = np.transpose(runs)
    curves = pd.DataFrame(curves)
    peaks, mean_curve = curves.max(axis=1).to_numpy(), curves.mean()
    gaps = [mean_curve.max() - expected, peaks - expected, peaks - at_size, peaks - mean_curve.iloc[-1]]
    return [*(100 * np.mean(gap) for gap in gaps), np.median(sizes) / mean_curve.index[-1]]


@click.command(help=__doc__)
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--rows", default=10_000, show_default=True, help="Use a random sample of larger sets.")
@click.option("--seed", "seeds", multiple=True, default=(10, 11, 12), help="The size rule was designed on 0 to 8.")
@click.option("--only", multiple=True, help="A set's name.")
def main(data, rows, seeds, only):
    header("Set", "Shape", *LOSSES, "Share of the largest size")
    found = []
    for path in sorted(path for folder in ("sets", "field") for path in (data / folder).glob("*.npz")):
        if only and path.stem not in only:
            continue
        table = np.load(path)
        kept = np.sort(np.random.default_rng(0).permutation(len(table["y"]))[:rows])
        X, y, groups = table["X"][kept], table["y"][kept], table["groups"][kept] if "groups" in table else None
        found.append(losses(X, y, groups, seeds))
        row(path.stem, size(X.shape), *(f"{each:z.2f}" for each in found[-1]))
    for name, average in (("Mean", np.mean), ("Median", np.median)):
        row(name, "", *(f"{each:z.2f}" for each in average(found, axis=0)))


if __name__ == "__main__":
    main()
