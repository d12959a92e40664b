"""The thesis's depression protocol (section 4.1) on any openSMILE table of segments.

Ten bagged trees predict a score for each segment, and a recording's predictions are averaged. The size is chosen on
the development rows and scored on the test rows.

    python examples/thesis_depression.py segments.arff labels.csv

labels.csv has one row per segment, with the columns name, score, recording and split (train, dev or test).
"""

import tempfile
from pathlib import Path

import click

import dfs


@click.command(help=__doc__)
@click.argument("table")
@click.argument("labels")
@click.option("--report", default="depression.html", show_default=True)
def main(table: str, labels: str, report: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        store = dfs.ingest(table, Path(folder, "segments.zarr"), ["score", "recording", "split"], labels=labels)
        result = dfs.evaluate(
            store,
            "score",
            task="regression",
            recordings="recording",
            split="split",
            methods={
                "SLCCA-Rand": dfs.SLCCASelector(n_partitions=2, n_iterations=20),
                "SLCCA-Filter": dfs.SLCCASelector(n_partitions=1, n_iterations=1),
            },
            sizes=range(50, 401, 50),
            learner="trees",
            learner_grid={"n_estimators": [10]},
            verbose=True,
        )
    result.write_report(report)
    click.echo(result)


if __name__ == "__main__":
    main()
