"""`dfs ingest`."""

from typing import Any

import click

from dfs.cli.inputs import input_options


@click.command()
@click.argument("files", nargs=-1, required=True, metavar="FILE...")
@click.option("-o", "--output", required=True, metavar="STORE", help="The store to write: a folder or a URL.")
@click.option("--no-target", is_flag=True, help="Store features that have no target.")
@input_options
def ingest(files: tuple[str, ...], output: str, no_target: bool, options: dict[str, Any]) -> None:
    """Convert tables to a store, which every other command reads fastest.

    FILE is CSV or TSV, ARFF, svmlight, Parquet, .xlsx, .npy, .npz, .mat, HDF5, .h5ad or zarr; text may be gzipped.
    Several files are appended as rows, with columns matched by name.
    """
    from dfs.ingestion import api
    from dfs.ingestion.summary import summary

    store = api.ingest(files, output, need_target=not no_target, **options)
    click.echo(f"Wrote {store.location}\n{summary(store)}", err=True)
