"""`dfs info`."""

from typing import Any

import click

from dfs.cli.inputs import storage_option


@click.command()
@click.argument("path", metavar="STORE")
@click.option("--verify", is_flag=True, help="Read every chunk and check its checksum.")
@storage_option
def info(path: str, verify: bool, storage_options: dict[str, Any] | None) -> None:
    """Describe a store: its shape, targets and missing values, and what ingest left out."""
    from dfs.errors import some_of
    from dfs.ingestion.summary import summary
    from dfs.storage.store import open_store

    store = open_store(path, storage_options)
    click.echo(f"{store.location}\n{summary(store)}\nFeatures: {some_of(store.feature_names)}")
    if store.sample_ids is not None:
        click.echo(f"Samples: {some_of(store.sample_ids)}")
    if verify:
        import numpy as np

        for chunk in np.ndindex(store.X.cdata_shape):
            store.X.get_block_selection(chunk)
        click.echo("Every chunk is sound.")
