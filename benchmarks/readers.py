"""Time opening and ingesting each kind of input, beside another checkout of dfs, and print a Markdown table.

    python benchmarks/readers.py --baseline ../dfs-0.1.0

Each checkout runs in a process of its own, on the same files. A time is the best of three.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import timeit
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd


def tables(scale):
    rng, n_rows = np.random.default_rng(0), int(200_000 * scale)
    wide = pd.DataFrame(rng.normal(size=(200, int(30_000 * scale))).round(4)).add_prefix("g")
    tall = pd.DataFrame(rng.normal(size=(n_rows, 30)).round(4)).add_prefix("g")
    tall = tall.assign(id=np.arange(n_rows), count=rng.integers(0, 9, n_rows), site=rng.choice(list("abc"), n_rows))
    return wide.assign(y=np.arange(200) % 2), tall.assign(y=np.arange(n_rows) * 2 // n_rows)


def write_files(folder, scale):
    wide, tall = tables(scale)
    for name, frame in (("wide", wide), ("tall", tall)):
        frame.to_csv(folder / f"{name}.csv", index=False)
        frame.to_parquet(folder / f"{name}.parquet")
    tall.drop(columns="y").to_csv(folder / "unlabelled.csv", index=False)
    tall[["id", "y"]].sample(frac=1, random_state=0).to_csv(folder / "labels.csv", index=False)
    wide.T.rename_axis("gene").add_prefix("s").to_csv(folder / "genes.csv")


def measure(folder, scale):
    import dfs

    wide, tall = tables(scale)
    ingest = partial(dfs.ingest, store=folder / "s.zarr", target="y")
    runs = {name: partial(ingest, folder / name) for name in ("wide.csv", "tall.csv", "wide.parquet", "tall.parquet")}
    runs |= {
        "CSV with labels": partial(ingest, folder / "unlabelled.csv", labels=folder / "labels.csv"),
        "features in rows": partial(ingest, folder / "genes.csv", transpose=True),
        "wide frame": partial(ingest, wide),
        "tall frame": partial(ingest, tall),
        "dry run on a wide frame": partial(dfs.FTestSelector().dry_run, wide.iloc[:, :-1], wide["y"]),
    }
    print(json.dumps({name: min(timeit.repeat(run, number=1, repeat=3)) for name, run in runs.items()}))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--baseline", type=Path, help="the folder of the other checkout")
    parser.add_argument("--scale", type=float, default=1)
    parser.add_argument("--measure", type=Path, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.measure:
        measure(arguments.measure, arguments.scale)
        return
    times = {}
    with tempfile.TemporaryDirectory() as folder:
        write_files(Path(folder), arguments.scale)
        command = [sys.executable, __file__, "--measure", folder, "--scale", str(arguments.scale)]
        # The baseline goes first, since an older dfs may not replace a newer store.
        for checkout in filter(None, (arguments.baseline, Path(__file__).parents[1])):
            times[checkout] = json.loads(
                subprocess.check_output(command, env=os.environ | {"PYTHONPATH": str(checkout)})
            )
    print("| Input | " + " | ".join(map(str, times)) + " |\n|" + "---|" * (len(times) + 1))
    for name, row in pd.DataFrame(times).iterrows():
        print(f"| {name} | " + " | ".join(f"{seconds:.2f} s" for seconds in row) + " |")


if __name__ == "__main__":
    main()
