"""`dfs ingest`, `dfs info` and `dfs select`."""

from typing import Any

import click

from dfs.cli.inputs import input_options, open_input, storage_option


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

    store = api.ingest(files, output, need_target=not no_target, **options)
    click.echo(f"Wrote {store.location}\n{api.summary(store.contents(), store.n_missing)}", err=True)


@click.command()
@click.argument("path", metavar="STORE")
@click.option("--verify", is_flag=True, help="Read every chunk and check its checksum.")
@storage_option
def info(path: str, verify: bool, storage_options: dict[str, Any] | None) -> None:
    """Describe a store: its shape, targets and missing values, and what ingest left out."""
    from dfs.errors import some_of
    from dfs.ingestion.api import summary
    from dfs.store.reader import open_store

    store = open_store(path, storage_options)
    click.echo(
        f"{store.location}\n{summary(store.contents(), store.n_missing)}\nFeatures: {some_of(store.feature_names)}"
    )
    if store.sample_ids is not None:
        click.echo(f"Samples: {some_of(store.sample_ids)}")
    if verify:
        store.verify()
        click.echo("Every chunk is sound.")


@click.command()
@click.argument("paths", nargs=-1, required=True, metavar="INPUT...")
@click.option("--ranking", "ranking_path", required=True, metavar="FILE", help="A ranking written by `dfs rank`.")
@click.option("-k", type=click.IntRange(min=1), metavar="N", help="How many to keep. By default, all in the ranking.")
@click.option("-o", "--output", required=True, help="A store (.zarr), or a .csv, .tsv, .arff, .parquet or .h5ad file.")
@input_options
def select(paths: tuple[str, ...], ranking_path: str, k: int | None, output: str, options: dict[str, Any]) -> None:
    """Write the best features, best first, with the sample names, groups and targets."""
    import numpy as np

    from dfs.data.dataset import Schema
    from dfs.errors import DfsError
    from dfs.ingestion.api import leading
    from dfs.store.export import export, output_format
    from dfs.store.locations import Location
    from dfs.store.outputs import check_harmless
    from dfs.store.publish import check_destination
    from dfs.store.ranking_file import read_ranking

    storage_options = options.get("storage_options")
    destination = Location.of(output, storage_options)
    check_harmless(destination, [*paths, ranking_path, options.get("labels")])
    if output_format(destination) == ".zarr":
        check_destination(destination)
    if not (ranked := read_ranking(ranking_path, storage_options)).names:
        raise DfsError(f"{ranking_path} lists only 0 features, so there is nothing to select.")
    levels = {place: np.empty(0, object) for place, name in enumerate(ranked.names) if name in ranked.categories}
    table = open_input(
        paths,
        options,
        need_target=False,
        like=Schema(np.array(ranked.names, object), levels),
        like_is_ranking=True,
        keeps_new_levels=True,
        matrix=None if "key" in options else ranked.matrix,
        # A shortened ranking does not say whether 02 was a number or a category. Written as text, it can stay either.
        keeps_padding=output_format(destination) in (".csv", ".tsv"),
    )
    contents = leading(table, k)
    export(contents, destination)
    click.echo(f"Wrote {contents.X.shape[0]:,} rows x {contents.X.shape[1]:,} features to {destination}", err=True)
