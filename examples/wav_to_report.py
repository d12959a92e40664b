"""From a folder of WAV files to a report.

    pip install opensmile
    python examples/wav_to_report.py clips/ labels.csv

labels.csv has one row per clip, with the columns file, label and speaker. The features are extracted once, into
--features. If that file exists already, from any openSMILE front end, the opensmile package is not needed.
"""

import tempfile
from pathlib import Path

import click

import dfs


def extract(clips: Path, features: Path) -> None:
    """Write the 6,373 ComParE features of each clip."""
    files = sorted(str(path) for path in clips.rglob("*") if path.suffix.lower() == ".wav")
    if not files:
        raise click.ClickException(f"There is no WAV file in {clips}.")
    try:
        import opensmile
    except ImportError:
        raise click.ClickException("Extracting features needs openSMILE: pip install opensmile") from None
    smile = opensmile.Smile(opensmile.FeatureSet.ComParE_2016, opensmile.FeatureLevel.Functionals)
    smile.process_files(files).to_csv(features)


@click.command(help=__doc__)
@click.argument("clips", type=Path)
@click.argument("labels")
@click.option("--features", type=Path, default="features.csv", show_default=True)
@click.option("--report", default="speech.html", show_default=True)
def main(clips: Path, labels: str, features: Path, report: str) -> None:
    if not features.exists():
        extract(clips, features)
    with tempfile.TemporaryDirectory() as folder:
        store = dfs.ingest(features, Path(folder, "features.zarr"), "label", labels=labels, groups="speaker")
        result = dfs.evaluate(store, verbose=True)
    result.write_report(report)
    click.echo(result)


if __name__ == "__main__":
    main()
