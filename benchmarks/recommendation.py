"""Compare the default evaluation's recommended size with the best single size in hindsight.

    python -m benchmarks.recommendation DATA [--rows 1000] [--only SET]

DATA/sets and DATA/field hold .npz files with X, y and perhaps groups. Scores are UAR or R^2, in percent.
"At that size" is the curve at the recommended size. "Expected" is the headline, for which each fold chose its own size
without its test rows. The best in hindsight is the curve's peak, so luck adds to it: no rule can expect to reach it.
"""

from pathlib import Path

import click
import numpy as np

import dfs
from benchmarks.harness import header, row, size


@click.command(help=__doc__)
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--rows", type=int, help="Use a random sample of larger sets.")
@click.option("--only", multiple=True, help="A set's name.")
@click.option("--baselines", is_flag=True, help="Score all features too.")
def main(data, rows, only, baselines):
    header("Set", "Shape", "Size", "Largest", "At that size", "Expected", "Best in hindsight", "All features")
    losses, shares = [], []
    for path in sorted(path for folder in ("sets", "field") for path in (data / folder).glob("*.npz")):
        if only and path.stem not in only:
            continue
        table = np.load(path)
        kept = np.sort(np.random.default_rng(0).permutation(len(table["y"]))[:rows])
        X, y, groups = table["X"][kept], table["y"][kept], table["groups"][kept] if "groups" in table else None
        task, metric = ("regression", "r2") if y.dtype.kind == "f" else ("classification", "uar")
        result = dfs.evaluate(X, y, groups=groups, task=task, baselines=baselines)
        curve = 100 * result.table.query("method == @result.method").set_index("size")[metric]
        scores = 100 * result.summary[metric]
        figures = (curve[result.size], scores[result.method], curve.max(), scores.get("all features", np.nan))
        row(path.stem, size(X.shape), result.size, curve.index[-1], *(f"{x:.1f}" if x == x else "" for x in figures))
        losses.append([curve.max() - figures[0], curve.max() - figures[1], curve.max() - curve.iloc[-1]])
        shares.append(result.size / curve.index[-1])
    at_size, expected, largest = np.mean(losses, axis=0)
    print(f"\nMean points under the best in hindsight: {at_size:.2f} at the recommended size, {expected:.2f} expected,")
    print(
        f"and {largest:.2f} at the largest size. The median recommendation is {np.median(shares):.0%} of the largest."
    )


if __name__ == "__main__":
    main()
