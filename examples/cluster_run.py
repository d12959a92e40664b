"""Evaluate a store on a Dask cluster.

    python examples/cluster_run.py features.zarr --scheduler tcp://scheduler:8786

The workers must see the store under the same path or URL. Without --scheduler, two workers start on this machine.
"""

from contextlib import ExitStack

import click
from distributed import LocalCluster

import dfs


@click.command(help=__doc__)
@click.argument("store")
@click.option("--scheduler", metavar="ADDRESS")
@click.option("--folds", default=5, show_default=True)
@click.option("--report", default="cluster.html", show_default=True)
def main(store: str, scheduler: str | None, folds: int, report: str) -> None:
    with ExitStack() as stack:
        if scheduler is None:
            cluster = LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0")
            scheduler = stack.enter_context(cluster).scheduler_address
        result = dfs.evaluate(store, cv=folds, scheduler=scheduler, verbose=True)
    result.write_report(report)
    click.echo(result)


if __name__ == "__main__":
    main()
