"""The thesis's conflict protocol (section 4.2) on any openSMILE table.

Features are ranked against a continuous score, and a linear SVM predicts the class. Size and C are chosen on the
development rows; then everything is refitted on train plus development and scored once on the test rows.

    python examples/thesis_conflict.py features.arff labels.csv

labels.csv has one row per clip, with the columns name, class, score and split (train, dev or test).
"""

import tempfile
from pathlib import Path

import click

import dfs


@click.command(help=__doc__)
@click.argument("table")
@click.argument("labels")
@click.option("--report", default="conflict.html", show_default=True)
def main(table: str, labels: str, report: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        store = dfs.ingest(table, Path(folder, "features.zarr"), ["class", "score", "split"], labels=labels)
        result = dfs.evaluate(
            store,
            "class",
            rank_by="score",
            split="split",
            refit=True,
            methods={
                "SLCCA-Rand": dfs.SLCCASelector(n_partitions=2, n_iterations=20),
                "SLCCA-Filter": dfs.SLCCASelector(n_partitions=1, n_iterations=1),
                "CFS": "cfs",
            },
            sizes=range(50, 1001, 50),
            verbose=True,
        )
    result.write_report(report)
    click.echo(result)


if __name__ == "__main__":
    main()
