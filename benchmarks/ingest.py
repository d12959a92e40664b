"""Time `dfs ingest` on large text files beside `pandas.read_csv`, and print a Markdown table.

    python benchmarks/ingest.py --megabytes 2000

Every run is a fresh process, and its time includes its imports. pandas only loads the CSV file; dfs also writes the
store. The folder needs free space of about three times the size, and pandas about twice the size in memory.
"""

import argparse
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

CASES = [("csv", 6_000), ("csv", 100_000), ("arff", 6_000)]
DISTINCT_CELLS = 2_000_000


def write_table(path: Path, n_columns: int, n_bytes: int) -> int:
    """Write rows as openSMILE does, with seven digits to a number, and return how many."""
    rng = random.Random(0)
    pool = [f"{rng.gauss(0, 10 ** rng.randint(-3, 3)):e}" for _ in range(100_000)]
    rows = [",".join(rng.choices(pool, k=n_columns)) for _ in range(DISTINCT_CELLS // n_columns)]
    names = [f"feature_{column}" for column in range(n_columns)]
    n_rows = max(2, n_bytes // len(rows[0]))
    with path.open("w") as file:
        if path.suffix == ".arff":
            file.write("@relation benchmark\n@attribute name string\n")
            file.writelines(f"@attribute {name} numeric\n" for name in names)
            file.write("@attribute class {a,b}\n@data\n")
        else:
            file.write(",".join(["name", *names, "class"]) + "\n")
        file.writelines(f"clip{row}.wav,{rows[row % len(rows)]},{'ab'[row % 2]}\n" for row in range(n_rows))
    return n_rows


def measure(*arguments: str) -> tuple[float, float, float]:
    """Run Python and return its seconds, its CPU seconds and its peak memory in MB."""
    start = time.perf_counter()
    process = subprocess.Popen([sys.executable, *arguments], stderr=subprocess.PIPE, text=True)
    messages = process.stderr.read()
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(messages)
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return time.perf_counter() - start, usage.ru_utime + usage.ru_stime, peak / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--megabytes", type=int, default=2000, help="the size of each file")
    parser.add_argument("--folder", help="where to put the files; by default the temporary folder")
    options = parser.parse_args()
    print("| File | Rows x columns | dfs s | dfs CPU s | dfs peak MB | pandas s | pandas peak MB | dfs / pandas |")
    print("|---|---|---|---|---|---|---|---|")
    baselines = {}
    for suffix, n_columns in CASES:
        with tempfile.TemporaryDirectory(dir=options.folder) as folder:
            path = Path(folder, f"table.{suffix}")
            n_rows = write_table(path, n_columns, options.megabytes * 10**6)
            if suffix == "csv":  # The ARFF file holds the same rows, and is compared with this.
                baselines[n_columns] = measure("-c", "import sys, pandas; pandas.read_csv(sys.argv[1])", str(path))
            seconds, cpu, peak = measure(
                "-m", "dfs", "ingest", str(path), "--target", "class", "-o", f"{folder}/s.zarr"
            )
            pandas_seconds, _, pandas_peak = baselines[n_columns]
            print(
                f"| {path.stat().st_size / 1e6:,.0f} MB {suffix.upper()} | {n_rows:,} x {n_columns:,} | {seconds:.1f} "
                f"| {cpu:.1f} | {peak:,.0f} | {pandas_seconds:.1f} | {pandas_peak:,.0f} "
                f"| {seconds / pandas_seconds:.2f} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
