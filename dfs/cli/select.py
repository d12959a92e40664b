"""`dfs select`."""

from typing import Any

import click

from dfs.cli.inputs import input_options, opened_input


@click.command()
@click.argument("paths", nargs=-1, required=True, metavar="INPUT...")
@click.option("--ranking", "ranking_path", required=True, metavar="FILE", help="A ranking written by `dfs rank`.")
@click.option("-k", type=click.IntRange(min=1), metavar="N", help="How many to keep. By default, all in the ranking.")
@click.option("-o", "--output", required=True, help="A store (.zarr), or a .csv, .tsv, .arff or .parquet file.")
@input_options
def select(paths: tuple[str, ...], ranking_path: str, k: int | None, output: str, options: dict[str, Any]) -> None:
    """Write the best features, best first, with the sample names, groups and targets."""
    from dfs.ingestion.selection import selected
    from dfs.ranking_file import read_ranking
    from dfs.storage.export import export, output_format
    from dfs.storage.locations import Location
    from dfs.storage.outputs import check_harmless
    from dfs.storage.publish import check_destination

    storage_options = options.get("storage_options")
    destination = Location.of(output, storage_options)
    check_harmless(destination, [*paths, ranking_path, options.get("labels")])
    if output_format(destination) == ".zarr":
        check_destination(destination)
    ranking = read_ranking(ranking_path, storage_options)
    with opened_input(paths, options, need_target=False) as store:
        contents = selected(store, ranking, k)
        export(contents, destination)
    click.echo(f"Wrote {contents.X.shape[0]:,} rows x {contents.X.shape[1]:,} features to {destination}", err=True)
