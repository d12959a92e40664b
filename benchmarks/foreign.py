"""Rank one table as a store, and as zarr and Dask arrays in other chunks, and print a Markdown table.

python -m benchmarks.foreign FOLDER [--shape 1000 100000] [--workers]
"""

import argparse
import tempfile
from contextlib import nullcontext
from functools import partial

import dask.array as da
import zarr

import dfs
from benchmarks.harness import best_time, cluster, header, row, size, table


def main(options):
    X, y = table(*options.shape)
    with (
        tempfile.TemporaryDirectory(dir=options.folder) as place,
        cluster() if options.workers else nullcontext() as client,
    ):
        default = zarr.create_array(f"{place}/default", data=X)
        inputs = {
            "A store": dfs.ingest(X, f"{place}/store", y=y),
            f"zarr's defaults: Zstandard, {size(default.chunks)}": default,
            "Zstandard, 1,000 x 1,000": zarr.create_array(f"{place}/square", data=X, chunks=(1000, 1000)),
            "dask.array.from_zarr": da.from_zarr(default),
            "Dask, computed from zarr": -da.from_zarr(default),
        }
        selector = dfs.RandomCCASelector(random_state=0, scheduler=client)
        seconds = {name: best_time(partial(selector.fit, each, y), 3, 20) for name, each in inputs.items()}
    header(size(X.shape), "Seconds", "Times a store's")
    for name, each in seconds.items():
        row(name, each, each / seconds["A store"])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder")
    parser.add_argument("--shape", type=int, nargs=2, default=(1000, 100_000))
    parser.add_argument("--workers", action="store_true", help="use two workers of 750 MB, and not threads")
    main(parser.parse_args())
