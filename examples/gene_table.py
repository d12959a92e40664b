"""Find a short gene signature in an expression table that has genes in rows and samples in columns.

    python examples/gene_table.py expression.tsv labels.tsv

labels.tsv has one row per sample: its name, and a column called label.
"""

import tempfile
from pathlib import Path

import click

import dfs


@click.command(help=__doc__)
@click.argument("table")
@click.argument("labels")
@click.option("--report", default="genes.html", show_default=True)
def main(table: str, labels: str, report: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        store = dfs.ingest(table, Path(folder, "genes.zarr"), "label", labels=labels, transpose=True)
        result = dfs.evaluate(store, methods=["random-cca", "mrmr"], sizes=[1, 2, 5, 10, 20, 50], verbose=True)
    result.write_report(report)
    click.echo(result)

    # With few samples, many genes enter by luck. Those that most folds select are the ones to follow up.
    steady = result.features().query("frequency > 0.5")
    click.echo(f"\nSelected by most folds: {', '.join(steady['feature']) or 'none'}")


if __name__ == "__main__":
    main()
